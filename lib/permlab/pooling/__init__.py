"""Poolings. Each module maps sets `(..., n, d)` to vectors through `forward(x, mask=None)`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
