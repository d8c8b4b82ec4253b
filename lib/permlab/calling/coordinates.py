"""Which inputs are points, vectors, irreps or images, as their names and shapes say."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice, product
from typing import Any

from torch import Tensor

from permlab._core import PermlabError
from permlab.calling.actions import require_fit
from permlab.calling.clues import Named, looks_like_mask, named_polarity, names_a_mask
from permlab.calling.declarations import (
    BATCH,
    OTHER,
    XYZ,
    Geometric,
    Image,
    Index,
    Irreps,
    Mask,
    Points,
    Spec,
    Vectors,
    names_of,
    written,
)
from permlab.calling.discovery import find_modules
from permlab.calling.guessing import Unclear, axis_letters, filled, guess_axes
from permlab.calling.structure import Structure
from permlab.symmetry import Group

_ROLES = {
    "scalars": r"frac\w*|scaled|unit shifts?|pbc|colou?rs?|rgb|feat\w*|emb\w*|logits?|class\w*|probs?|scores?|labels?"
    r"|charges?|energy|energies|scalars?|types?|species|hot|lengths|angles|seg\w*|^[hz]$",
    "offsets": r"shifts?|offsets?",
    "cell": r"cells?|lattices?|box(es)?",
    "tensor": r"stress(es)?|virials?|strain|polari[sz]ability|inertia",
    "pseudo": r"spins?|magmoms?|magnetic|torques?|angular|vorticity|pseudo\w+",
    "vectors": r"vec\w*|vel\w*|forces?|normals?|norms?|dipoles?|disp\w*|directions?|dirs?|rel\w*|diffs?|deltas?"
    r"|momentum|momenta|acc|accel\w*|gravity|field|r ?ij|d(x|r|pos)|v",
    "points": r"pos|positions?|coords?|coors|coordinates?|xyz|points?|pts|clouds?|locs?|locations?|vertices|verts|r",
}
"""The first role that has a word of a tensor's name is that tensor's."""
MOST_READINGS = 9
_MOST_COLOURS = 4


def role_of(name: str) -> str:
    """What a name says about a tensor: a key of `_ROLES`, or `""` if it says nothing."""
    words = " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    roles = (role for role, pattern in _ROLES.items() if re.search(rf"\b({pattern})\b", words))
    return next((role for role in roles if role != "scalars" or "vec" not in words), "")  # as in `vector_features`


def renamed(spec: Spec, new: Mapping[int, str]) -> str:
    """The axes of a declaration, with other names at some places."""
    return " ".join(new.get(dim, name) for dim, name in enumerate(names_of(spec)))


def free_dims(spec: Spec, shape: Collection[int], length: int | None = None) -> list[int]:
    """The axes that hold neither examples nor elements, or those of them that have this length."""
    pairs = enumerate(zip(names_of(spec), shape, strict=True))
    return [dim for dim, (name, size) in pairs if name == OTHER and length in (None, size)]


def irreps_of(model: Any, *names: str) -> Iterator[Any]:
    """The irreps that a module of e3nn's kind states in these attributes, such as `irreps_out`."""
    modules = list(find_modules(model))
    found = (getattr(modules[0], name, None) for name in names) if len(modules) == 1 else ()
    return (each for each in found if type(each).__module__.startswith("e3nn"))


def _stated_irreps(tensors: Named, model: Any) -> dict[str, Any]:
    """The irreps of each input for which the model states them."""
    keys = [key for key, each in tensors.items() if each.is_floating_point() and each.ndim]
    features = [key for key in keys if role_of(key) in ("", "scalars")]
    found: dict[str, Any] = {}
    for place, key in enumerate(features):
        first = ("irreps_in", "irreps_node_input") if place == 0 else ()
        for irreps in irreps_of(model, f"irreps_{key}", f"irreps_in{place + 1}", *first):
            if irreps.dim == tensors[key].shape[-1]:
                found.setdefault(key, irreps)
    return found


def picture_dims(shape: Collection[int], dims: list[int]) -> dict[int, str]:
    """Which of these axes are the height and the width: the last two, unless the channels come last."""
    sizes = [size for dim, size in enumerate(shape) if dim in dims]
    if len(sizes) == 3:
        first, middle, last = sizes
        is_large = min(first, middle) > _MOST_COLOURS
        if (is_large and last <= _MOST_COLOURS) or (first == middle != last and (is_large or last == 1)):
            return {dims[0]: "h", dims[1]: "w"}
    return {dims[-2]: "h", dims[-1]: "w"} if len(dims) > 1 else {}


def guess_axes_in_space(tensors: Named, group: Group, model: Any, ordered: bool | tuple[str, ...]) -> dict[str, Spec]:
    """Like `guess_axes`, which would take the coordinates, or the rows of a cell or an image, for a set."""
    if group.finite:
        picture = max(tensors.values(), key=Tensor.dim)
        batched = [key for key, each in tensors.items() if picture.ndim > 2 and len(each) == len(picture)]
        return {key: filled(each, {0: BATCH} if key in batched else {}) for key, each in tensors.items()}
    dims, whole = _coordinates_among(tensors, group.dimension, model)
    # The other axes are guessed while each axis of coordinates stands last, with a length of 1.
    thin = {key: each for key, each in tensors.items() if key not in whole}
    thin |= {key: thin[key].movedim(dim, -1)[..., :1] for key, dim in dims.items()}
    main = next(iter(dims), "")
    # Points of shape (n, 3), and vector features of shape (n, 3, channels), have no axis for the examples.
    if main and (thin[main].ndim == 2 or (role_of(main), thin[main].ndim, dims[main]) == ("vectors", 3, 1)):
        specs = _of_rows(thin, len(thin[main]), ordered)
    else:
        specs = guess_axes(thin, ordered) if thin else {}
    for key, dim in dims.items():
        names = names_of(specs[key])[:-1]
        specs[key] = " ".join([*names[:dim], OTHER, *names[dim:]])
    is_batch = not specs or any(BATCH in (*names_of(spec), getattr(spec, "into", "")) for spec in specs.values())
    for key in whole:
        specs[key] = filled(tensors[key], {0: BATCH} if is_batch and tensors[key].ndim > 2 else {})
    return {key: specs[key] for key in tensors}


def _coordinates_among(tensors: Named, d: int, model: Any) -> tuple[dict[str, int], list[str]]:
    """The axis that may hold coordinates in each tensor, with the points first, and the tensors without elements."""
    irreps = _stated_irreps(tensors, model)
    roles = {key: role_of(key) for key, each in tensors.items() if each.is_floating_point() and d in each.shape}
    named = [key for key, role in roles.items() if role not in ("", "scalars")]
    unnamed = [key for key, role in roles.items() if not role and d in tensors[key].shape[1:] and key not in irreps]
    points = [key for key in named if roles[key] == "points"] or unnamed[:1]
    whole = [key for key in named if roles[key] in ("cell", "tensor") or tensors[key].shape in ((d,), (1, d))]
    matrices = [key for key in unnamed if tensors[key].shape[-2:] == (d, d) and tensors[key].ndim <= 3]
    whole += [key for key in matrices if key not in points]
    keys = [key for key in (*points, *irreps, *named, *unnamed) if key not in whole]
    return {key: tensors[key].ndim - 1 if key in irreps else _last_of_length(tensors[key], d) for key in keys}, whole


def _last_of_length(values: Tensor, length: int) -> int:
    return max(dim for dim, size in enumerate(values.shape) if size == length)


def _of_rows(tensors: Named, count: int, ordered: bool | tuple[str, ...]) -> dict[str, Spec]:
    """One cloud of `count` points, or the nodes of some graphs."""
    if any(len(each) != count or re.search("batch|index|edges", key) for key, each in tensors.items()):
        specs = guess_axes(tensors, ordered)
        if any(isinstance(spec, Index) for spec in specs.values()):
            return specs
        raise Unclear("not every tensor has a row for each point")
    n = next(axis_letters(ordered))
    specs = {key: filled(each, {0: n, 1: n} if _is_for_pairs(key, each) else {0: n}) for key, each in tensors.items()}
    masks = [
        key for key, each in tensors.items() if each.ndim == 1 and names_a_mask(key) and looks_like_mask(key, each)
    ]
    return specs | {key: Mask(n, named_polarity(key) is not False) for key in masks}


def _is_for_pairs(key: str, values: Tensor) -> bool:
    return values.shape[1:2] == (len(values),) and bool(re.search("adj|pair|dist|mask|bond|edge", key))


def with_geometry(structure: Structure, group: Group, model: Any) -> Structure:
    """The inputs, in which the tensors that the group acts on are declared. The user's own declarations stay."""
    fields, first = structure.schema.fields, structure.examples[0]
    for key, field in fields.items():
        if XYZ in field.dims:
            raise PermlabError(
                f"{key} is declared as {written(field.spec)}, which makes xyz a set of elements; "
                f"write permlab.Points({written(field.spec)}) for positions, or permlab.Vectors"
            )
        require_fit(field.spec, first.tensors[key], group, key)
    tensors = {key: first.tensors[key].reshape(first.shape_of(key)) for key, field in fields.items() if field.is_data}
    free = {key: each for key, each in tensors.items() if key not in structure.told}
    options = _images(structure, free) if group.finite else _in_space(structure, free, group, model)
    readings = (dict(zip(options, each, strict=True)) for each in islice(product(*options.values()), 256))
    usual, *others = sorted(readings, key=lambda each: sum(each[key] != options[key][0] for key in each))
    structure.group = group
    structure = structure.redeclared(usual)
    if not any(isinstance(field.spec, Geometric) for field in structure.schema.fields.values()):
        shapes = ", ".join(f"{key} {written(fields[key].spec)}" for key in tensors)
        example = 'permlab.Image("b _ h w")' if group.finite else 'permlab.Points("b n xyz")'
        longer = "" if group.finite else f". If xyz is longer, its first {group.dimension} entries are the coordinates"
        for key, values in free.items():
            if role_of(key) == "points" and not (group.finite or values.is_floating_point()):
                raise PermlabError(f"{key} holds {values.dtype} values, which cannot be turned; pass real numbers")
        raise PermlabError(
            f"cannot tell on which input {group} acts, among {shapes}; declare it in axes, as in {example}{longer}"
        )
    structure.other_geometries = others[: MOST_READINGS - 1]
    return structure


def _images(structure: Structure, tensors: Named) -> dict[str, list[Spec]]:
    """Every tensor that has the height and the width of the largest picture is an image."""
    specs = {key: structure.schema.fields[key].spec for key in tensors}
    dims = {key: picture_dims(each.shape, free_dims(specs[key], each.shape)) for key, each in tensors.items()}
    sizes = {key: [tensors[key].shape[dim] for dim in found] for key, found in dims.items() if found}
    largest = max(sizes.values(), key=min, default=None)
    return {key: [Image(renamed(specs[key], dims[key]))] for key, size in sizes.items() if size == largest}


def _in_space(structure: Structure, tensors: Named, group: Group, model: Any) -> dict[str, list[Spec]]:
    """For each tensor that may turn, its possible declarations. The first is the likeliest.

    A tensor whose name is clear has only one. Otherwise a model that mixes up its inputs could pass.
    """
    schema, d = structure.schema, group.dimension
    irreps = _stated_irreps(tensors, model) if d == 3 else {}
    options: dict[str, list[Spec]] = {
        key: [Irreps(renamed(schema.fields[key].spec, {}), each)] for key, each in irreps.items()
    }
    unnamed = {}
    for key, values in tensors.items():
        field, role = schema.fields[key], role_of(key)
        dims = free_dims(field.spec, values.shape, d)
        if not dims or not values.is_floating_point() or role == "scalars" or key in irreps:
            continue
        last, both, other = (
            renamed(field.spec, dict.fromkeys(each, XYZ)) for each in (dims[-1:], dims[-2:], dims[-2:][:1])
        )
        is_whole = all(each.tensors[key].eq(each.tensors[key].round()).all() for each in structure.examples)
        of_edges = field.is_square or any(schema.axes[field.dims[dim]].of_edges for dim in field.element_dims)
        is_simple = not of_edges and field.dims.count(OTHER) == 1
        vectors: list[Spec] = [Vectors(last), *[Vectors(other)] * (last != other)]
        if role == "offsets":  # Whole numbers count the cells by which an edge is shifted.
            has_one = any(each.tensors[key].abs().eq(1).any() for each in structure.examples)
            options[key] = [field.spec] if is_whole and has_one else [*vectors, field.spec]
        elif role == "cell":  # Its rows are the vectors. To read its columns is a known fault.
            options[key] = vectors[:1]
        elif role == "points" and not of_edges:
            options[key] = [Points(last)]
        elif role in ("tensor", "pseudo"):
            options[key] = [Vectors(both) if role == "tensor" else Vectors(last, pseudo=True)]
        elif role:
            options[key] = vectors
        else:
            unnamed[key] = Points(last) if is_simple and field.element_dims else Vectors(last)
            is_code = is_whole and len(dims) == 1  # such as a one-hot type
            options[key] = [field.spec] if is_code else [field.spec, *vectors, *[Points(last)] * (not of_edges)]
    declared = [*(field.spec for field in schema.fields.values()), *(each[0] for each in options.values())]
    if unnamed and not any(isinstance(spec, Points) for spec in declared):
        key = min(unnamed, key=lambda key: (not isinstance(unnamed[key], Points), len(options[key]) == 1))
        if isinstance(unnamed[key], Points):
            options[key] = [unnamed[key]]
        elif not any(isinstance(spec, Geometric) for spec in declared):
            # A group with translations needs something to shift, such as the four atoms of each residue.
            points = [spec for spec in options[key] if isinstance(spec, Points) and group.translations]
            options[key] = [points[0] if points else unnamed[key]]
    return options
