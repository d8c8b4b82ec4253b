"""What users write in `axes` and `returns`: a name for each axis of a tensor, and what the tensor holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from permlab._core import PermlabError

BATCH = "b"
"""The axis that counts the examples."""
OTHER = "_"
"""An axis that is left alone, such as that of the features."""
XYZ = "xyz"
"""The axis of the coordinates in `Points` and `Vectors`."""
IGNORED = -100
"""The label that PyTorch's losses ignore."""


@dataclass(frozen=True, repr=False)
class _Declaration:
    axes: str

    def __repr__(self) -> str:
        """The code that makes it, without the arguments that have their default values."""
        given = [each.name for each in fields(self)[1:] if getattr(self, each.name) != each.default]
        arguments = [written(self.axes), *(f"{name}={written(getattr(self, name))}" for name in given)]
        return f"permlab.{type(self).__name__}({', '.join(arguments)})"


@dataclass(frozen=True, repr=False)
class Mask(_Declaration):
    """Declares a tensor that tells the real elements from the padding.

    Args:
        axes: A name for each axis of the tensor, as in `"b n"`.
        real: Whether its nonzero entries mark the real elements. With False they mark the padding, as PyTorch's
            `key_padding_mask` does, and as an additive mask of 0 and -inf does.

    >>> Mask("b n", real=False)
    permlab.Mask("b n", real=False)
    """

    real: bool = True


@dataclass(frozen=True, repr=False)
class Lengths(_Declaration):
    """Declares a tensor that counts the real elements of each example. The padding follows those elements.

    Args:
        axes: A name for each axis of the tensor. That is `"b"`, or `""` where there is no batch.
        of: The axis along which it counts.

    >>> Lengths("b", of="t")
    permlab.Lengths("b", of="t")
    """

    of: str


@dataclass(frozen=True, repr=False)
class Index(_Declaration):
    """Declares a tensor that holds positions along an axis. It is renumbered when that axis is reordered.

    Args:
        axes: A name for each axis of the tensor, as in `"_ e"` for a list of edges of shape `(2, edges)`.
        into: The axis to which the positions belong. With `"b"`, the tensor names the example of each element, as
            PyG's `batch` vector does. The edges of a bipartite graph name an axis for each end, as in `"user item"`.
            A negative position points nowhere, and is left as it is.

    >>> Index("_ e", into="n")
    permlab.Index("_ e", into="n")
    """

    into: str


@dataclass(frozen=True, repr=False)
class Geometric(_Declaration):
    """Declares data on which a `group` acts. In all else it is data like any other."""

    own_axes: ClassVar[tuple[str, ...]] = (XYZ,)
    """The names of the axes on which the group acts. They hold no elements."""


@dataclass(frozen=True, repr=False)
class Points(Geometric):
    """Declares positions. A rotation turns them about the origin, and a translation shifts them.

    Args:
        axes: A name for each axis of the tensor, as in `"b n xyz"`. The axis of the coordinates is called `xyz`, also
            in the plane. If it is longer than the group needs, its first entries are the coordinates, and the others
            stay as they are.

    >>> Points("b n xyz")
    permlab.Points("b n xyz")
    """


@dataclass(frozen=True, repr=False)
class Vectors(Geometric):
    """Declares vectors, such as forces, velocities or the rows of a cell. They turn, and are never shifted.

    Args:
        axes: A name for each axis of the tensor. Every axis called `xyz` turns. So forces are `"b n xyz"`, a cell is
            `"b _ xyz"`, and a stress is `"b xyz xyz"`.
        pseudo: Whether a reflection changes the sign too, as it does for a cross product. A pseudo-scalar has no axis
            `xyz`, as in `Vectors("b", pseudo=True)`.

    >>> Vectors("b n xyz", pseudo=True)
    permlab.Vectors("b n xyz", pseudo=True)
    """

    pseudo: bool = False


@dataclass(frozen=True, repr=False)
class Irreps(Geometric):
    """Declares features in the layout of e3nn, which must be installed.

    Args:
        axes: A name for each axis of the tensor, as in `"n _"`. The last axis holds the irreps.
        irreps: A text such as `"4x0e+2x1o"`, or e3nn's own `Irreps`.

    >>> Irreps("n _", "4x0e+2x1o")
    permlab.Irreps("n _", "4x0e+2x1o")
    """

    irreps: str
    own_axes = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "irreps", str(self.irreps))

    def __repr__(self) -> str:
        return f"permlab.Irreps({written(self.axes)}, {written(self.irreps)})"


@dataclass(frozen=True, repr=False)
class Image(Geometric):
    """Declares pictures, on which quarter turns and flips act. Their pixels are never reordered in any other way.

    Args:
        axes: A name for each axis of the tensor, as in `"b _ h w"`. The height is called `h`, and the width `w`.

    >>> Image("b _ h w")
    permlab.Image("b _ h w")
    """

    own_axes = ("h", "w")


Spec = str | Mask | Lengths | Index | Geometric
"""The declaration of one tensor. A plain string declares data."""
Axes = Spec | Sequence["Axes"] | Mapping[str, "Axes"] | None
"""A declaration for each tensor, nested in the same way as the tensors are."""


def own_names(spec: Spec) -> tuple[str, ...]:
    """The name of each axis of the tensor, as it was written."""
    return tuple((spec if isinstance(spec, str) else spec.axes).replace(",", " ").split())


def names_of(spec: Spec) -> tuple[str, ...]:
    """The name of each axis of the tensor. Coordinates, heights and widths hold no elements, so they are `_` here."""
    if not isinstance(spec, Geometric):
        return own_names(spec)
    return tuple(OTHER if name in spec.own_axes else name for name in own_names(spec))


def is_data(spec: Any) -> bool:
    """Whether a declaration is one of data, and not of a mask, lengths or an index."""
    return isinstance(spec, str | Geometric)


def element_axes(spec: Spec) -> list[str]:
    """The names of the axes that hold elements."""
    return [name for name in names_of(spec) if name not in (BATCH, OTHER)]


def fitted(spec: Any, shape: tuple[int, ...], what: str) -> Spec:
    """Check a user's declaration against its tensor, and write out a `...` as the axes that it stands for."""
    text = spec.axes if isinstance(spec, _Declaration) else spec
    if not isinstance(text, str):
        raise PermlabError(
            f'{what} is declared as {spec!r}; write a string such as "b n _", a Mask, Lengths or Index, '
            "or Points, Vectors, Irreps or an Image"
        )
    names = list(own_names(spec))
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
    if problem := _misnamed(spec, names):
        raise PermlabError(f"{what} is declared as {written(spec)}; {problem}")
    return " ".join(names) if isinstance(spec, str) else replace(spec, axes=" ".join(names))


def _misnamed(spec: Spec, names: list[str]) -> str:
    """The remedy, if a declaration lacks the axes on which a group acts."""
    if isinstance(spec, Points) and names.count(XYZ) != 1:
        return 'call its one axis of coordinates xyz, as in "b n xyz"'
    if isinstance(spec, Vectors) and XYZ not in names and not spec.pseudo:
        return 'call its axis of coordinates xyz, as in "b n xyz"'
    if isinstance(spec, Irreps) and names[-1:] != [OTHER]:
        return 'its last axis holds the irreps, so write _ for it, as in "n _"'
    if isinstance(spec, Image) and (names.count("h"), names.count("w")) != (1, 1):
        return 'call its height h and its width w, as in "b _ h w"'
    return ""


def written(value: Any) -> str:
    """A declaration, or a tuple or mapping of them, as the Python code that a user can paste."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{written(key)}: {written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(written, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, str) and value.isprintable() and not set(value) & set('"\\'):
        return f'"{value}"'
    return repr(value)
