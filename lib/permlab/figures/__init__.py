"""Results as plotly figures, in one theme. Positions and nodes are counted from 1 in a figure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
