"""What the notebooks use to show figures and controls, and to check exercises. It needs the `notebooks` extra."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
