"""Birkhoff regularization (Murphy 2021, Chapter 5): the polytope, ways to draw from it, and the penalty."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
