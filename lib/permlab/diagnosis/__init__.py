"""Measuring how a model depends on order.

A model is any callable, and it is called as `audit` calls it. It runs in evaluation mode, and is left as it was.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
