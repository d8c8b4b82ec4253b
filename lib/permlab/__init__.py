"""Learn, see and diagnose how neural networks depend on the order of their input.

Two conventions hold everywhere. A set is a tensor of shape `(..., n, d)`: n elements, d features each.
An order is a tensor of indices, and `x[order]` is the set in that order.

Each package lists its public names in `__init__.pyi`. They load on first use, so `import permlab` does not wait
for torch.
"""

import sys

import lazy_loader

from permlab._core.aliases import AliasImporter

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
sys.meta_path.insert(0, AliasImporter())
