"""Measuring how a model depends on order.

A model is any callable. It is called as `model(x)` or `model(x, mask)` for sets, and as `model(x, adj)` or
`model(x, adj, mask)` for graphs. It is used as it is, so put a module with dropout in `eval()` mode first.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
