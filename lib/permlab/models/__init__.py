"""Networks. Set networks are called as `(x, mask=None)` and graph networks as `(x, adj, mask=None)`.

Each names its last hidden layer in `latent_layer`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
