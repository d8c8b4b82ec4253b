"""Questions with options, and a Hugging Face model that scores them. Only the model needs the `language` extra."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
