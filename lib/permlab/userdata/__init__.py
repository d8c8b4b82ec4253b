"""The user's own sets and graphs. docs/data.md is the guide.

A file is opened (`opening`), its rows are grouped into examples (`grouping`, `arrays`, `graphs`), and its columns get
their meaning (`meaning`). `task` makes the result something to train on.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
