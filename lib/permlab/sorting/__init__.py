"""The sorting embedding of Balan, Haghani and Singh (arXiv 2203.07546), and its Lipschitz constants."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
