"""Learn, see and diagnose how neural networks depend on the order of their input.

Two conventions hold everywhere. A set is a tensor of shape `(..., n, d)`: n elements, d features each.
An order is a tensor of indices, and `x[order]` is the set in that order.

Each package lists its public names in `__init__.pyi`. They load on first use, so `import permlab` does not wait
for torch.
"""

import lazy_loader

__version__ = "0.2.0"
_SUBPACKAGES = (
    "auditing", "birkhoff", "datasets", "diagnosis", "experiments", "figures", "language", "lessons", "models",
    "pooling", "reports", "runs", "sharing", "sorting", "symmetry", "training", "userdata", "watching",
)  # fmt: skip
"""These are not in `__all__`, since some of them need optional packages, which `import *` must not ask for."""

_load_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_load_subpackage, _, _ = lazy_loader.attach(__name__, _SUBPACKAGES)


def __getattr__(name: str) -> object:
    """Load a public name or a subpackage on its first use.

    >>> import permlab
    >>> permlab.figures.GREY
    '#8A919C'
    """
    return _load_subpackage(name) if name in _SUBPACKAGES else _load_public_name(name)
