"""Networks. Set networks are called as `(x, mask=None)` and graph networks as `(x, adj, mask=None)`.

Each names its last hidden layer in `latent_layer`.
"""
