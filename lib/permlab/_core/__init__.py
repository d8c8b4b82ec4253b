"""General helpers that every other package uses. They contain no mathematics of sets or orders."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
