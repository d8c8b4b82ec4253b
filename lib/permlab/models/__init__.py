"""Networks. Set networks are called as `(x, mask=None)` and graph networks as `(x, adj, mask=None)`."""
