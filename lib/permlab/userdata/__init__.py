"""The user's own sets and graphs. docs/data.md is the guide.

A file is opened (`opening`) by the reader of its format, its rows are grouped into examples (`grouping`), and its
columns get their meaning (`meaning`). `task` makes the result something to train on, and `matching` reads new files as
that one was read. `tensors` makes a task of data that is in memory already.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
