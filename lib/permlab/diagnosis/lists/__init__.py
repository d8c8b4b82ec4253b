"""The effect of order on any function of a list, and its removal. docs/lists.md is the guide.

`effect` chooses orders (`designs`), asks the function (`calling`, `cache`, `checks`), and keeps what it said
(`replies`, `records`). The figures of the `result` all follow from those records (`measured`). `free` merges the
replies of several orders (`merging`). Nothing here needs torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
