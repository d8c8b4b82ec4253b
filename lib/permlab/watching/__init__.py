"""Measuring a model while the user's own loop trains it. It needs neither plotly nor Streamlit.

`permlab.watching.huggingface` and `permlab.watching.lightning` hold the callbacks for those two trainers.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
