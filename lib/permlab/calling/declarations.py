"""What users write in `axes` and `returns`: a name for each axis of a tensor, and what the tensor holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from permlab._core import PermlabError

BATCH = "b"
"""The axis that counts the examples."""
OTHER = "_"
"""An axis that is left alone, such as that of the features."""
IGNORED = -100
"""The label that PyTorch's losses ignore."""


@dataclass(frozen=True, repr=False)
class Mask:
    """Declares a tensor that tells the real elements from the padding.

    Args:
        axes: A name for each axis of the tensor, as in `"b n"`.
        real: Whether its nonzero entries mark the real elements. With False they mark the padding, as PyTorch's
            `key_padding_mask` does, and as an additive mask of 0 and -inf does.

    >>> Mask("b n", real=False)
    permlab.Mask("b n", real=False)
    """

    axes: str
    real: bool = True

    def __repr__(self) -> str:
        return f'permlab.Mask("{self.axes}")' if self.real else f'permlab.Mask("{self.axes}", real=False)'


@dataclass(frozen=True, repr=False)
class Lengths:
    """Declares a tensor that counts the real elements of each example. The padding follows those elements.

    Args:
        axes: A name for each axis of the tensor. That is `"b"`, or `""` where there is no batch.
        of: The axis along which it counts.

    >>> Lengths("b", of="t")
    permlab.Lengths("b", of="t")
    """

    axes: str
    of: str

    def __repr__(self) -> str:
        return f'permlab.Lengths("{self.axes}", of="{self.of}")'


@dataclass(frozen=True, repr=False)
class Index:
    """Declares a tensor that holds positions along an axis. It is renumbered when that axis is reordered.

    Args:
        axes: A name for each axis of the tensor, as in `"_ e"` for a list of edges of shape `(2, edges)`.
        into: The axis to which the positions belong. With `"b"`, the tensor names the example of each element, as
            PyG's `batch` vector does. The edges of a bipartite graph name an axis for each end, as in `"user item"`.
            A negative position points nowhere, and is left as it is.

    >>> Index("_ e", into="n")
    permlab.Index("_ e", into="n")
    """

    axes: str
    into: str

    def __repr__(self) -> str:
        return f'permlab.Index("{self.axes}", into="{self.into}")'


Spec = str | Mask | Lengths | Index
"""The declaration of one tensor. A plain string declares data."""
Axes = Spec | Sequence["Axes"] | Mapping[str, "Axes"] | None
"""A declaration for each tensor, nested in the same way as the tensors are."""


def names_of(spec: Spec) -> tuple[str, ...]:
    """The name of each axis of the tensor."""
    return tuple((spec if isinstance(spec, str) else spec.axes).replace(",", " ").split())


def element_axes(spec: Spec) -> list[str]:
    """The names of the axes that hold elements."""
    return [name for name in names_of(spec) if name not in (BATCH, OTHER)]


def fitted(spec: Any, shape: tuple[int, ...], what: str) -> Spec:
    """Check a user's declaration against its tensor, and write out a `...` as the axes that it stands for."""
    text = spec.axes if isinstance(spec, Mask | Lengths | Index) else spec
    if not isinstance(text, str):
        raise PermlabError(f'{what} is declared as {spec!r}; write a string such as "b n _", a Mask, Lengths or Index')
    names = list(names_of(spec))
    if names.count("...") == 1:
        place = names.index("...")
        names[place : place + 1] = [OTHER] * (len(shape) - len(names) + 1)
    if len(names) != len(shape):
        raise PermlabError(
            f"{what} has shape {tuple(shape)}, which does not fit {written(spec)}; write {len(shape)} names with "
            "spaces between them: b for the examples, _ for an axis to leave alone, and any other for the elements"
        )
    if names.count(BATCH) > 1:
        raise PermlabError(f"{what} names the axis b twice; write b once, and declare an output of all pairs as None")
    return " ".join(names) if isinstance(spec, str) else replace(spec, axes=" ".join(names))


def written(value: Any) -> str:
    """A declaration, or a tuple or mapping of them, as the Python code that a user can paste."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{written(key)}: {written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(written, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, str) and value.isprintable() and not set(value) & set('"\\'):
        return f'"{value}"'
    return repr(value)
