"""The tasks. Each owns its data, its loss, its decision, its units and its batching."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
