"""Sets from NumPy's npy and npz files. Pickles are never loaded."""

import io
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.grouping import Grouped, Rows, counted, is_constant, numbered
from permlab.userdata.names import SETS, TARGETS, called, listed, tidy
from permlab.userdata.tables import Table, from_frame

_INPUTS = ("x", "sets", "inputs", "points", "features", "data", "arr0")
_ADJACENCY = ("adj", "adjacency")
_SHAPES = "(sets, n) or (sets, n, features)"


def load_array(content: bytes) -> np.ndarray:
    file = io.BytesIO(content)
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    limits.at_most(prod(header(file)[0]), limits.MAX_CELLS, "numbers")
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise PermlabError(
            "it holds pickled Python objects, which permlab never loads; pad the sets to one size, and save plain "
            "arrays with np.savez(file, x=x, y=y, mask=mask)"
        ) from error
    if array.dtype.kind not in "biufUS" and not array.dtype.names:
        raise PermlabError(f"it holds values of type {array.dtype}; save real numbers")
    return array.astype(str) if array.dtype.kind == "S" else array


def read_npy(content: bytes) -> Table | Grouped:
    """Sets, unless the array is a table: one with named fields, or one that runs from a set column to a target."""
    array = load_array(content)
    if array.dtype.names:
        return from_frame(pd.DataFrame(array))
    if array.ndim == 2 and array.shape[1] > 2:
        owners, names = pd.factorize(array[:, 0], use_na_sentinel=False)
        if 1 < len(names) <= len(array) / 2 and is_constant(array[:, -1], owners) and _lie_together(owners):
            header = ["set", *(f"x{place}" for place in range(1, array.shape[1] - 1)), "target"]
            note = "The array is read as a table, with the set in its first column and the target in its last."
            return Table(from_frame(pd.DataFrame(array, columns=header)).cells, (note,))
    return _sets(array, None, {})


def read_npz(content: bytes, as_first_released: bool = False) -> Table | Grouped:
    archive = limits.open_zip(content)
    arrays = {tidy(name.removesuffix(".npy")): load_array(archive.read(name)) for name in archive.namelist()}
    return from_arrays(arrays, as_first_released)


def from_bags(bags: list[np.ndarray], others: dict[str, np.ndarray]) -> Grouped:
    """Sets that are each an array `(n, features)`. The other arrays may be their targets."""
    elements = Rows.of_sizes(_columns("x", np.concatenate(bags)), [len(bag) for bag in bags], "element")
    return _with_targets(elements, len(bags), others, [])


def from_arrays(arrays: dict[str, np.ndarray], as_first_released: bool = False) -> Table | Grouped:
    """Padded sets under `x`, with `y` and perhaps `mask`, `sizes` or `adj`. Or else the columns of a table."""
    adjacency = None if as_first_released else next(iter(called(arrays, _ADJACENCY)), None)
    set_arrays = called(arrays, SETS[:3]) if as_first_released else _set_arrays(arrays)
    name = next(iter(called(arrays, _INPUTS) or [name for name in _solid(arrays) if name != adjacency]), None)
    is_table = name is None or arrays[name].ndim < 2 or (arrays[name].ndim == 2 and set_arrays)
    if is_table and not (adjacency and arrays[adjacency].ndim == 3):
        return _table(arrays, [] if as_first_released else set_arrays)

    x = arrays.pop(name) if name else np.zeros((*arrays[adjacency or ""].shape[:2], 0))
    mask = None
    for name in called(arrays, ("mask",)):
        mask = arrays.pop(name)
    for name in called(arrays, ("sizes", "lengths")):
        mask = np.arange(x.shape[1]) < arrays.pop(name)[..., None]
    if mask is not None and (mask.shape != x.shape[:2] or not np.isin(mask, (0, 1)).all()):
        raise PermlabError(f"its mask does not fit its sets; save one of shape {x.shape[:2]}, True at real elements")
    return _sets(x, None if mask is None else mask.astype(bool), arrays)


def _solid(arrays: dict[str, np.ndarray]) -> list[str]:
    return [name for name, array in arrays.items() if array.ndim > 1 and array.dtype != bool]


def _set_arrays(arrays: dict[str, np.ndarray]) -> list[str]:
    """The arrays that say which set each row belongs to, such as `bag` or `bag_ids`."""
    return [name for name in arrays if called([name.removesuffix("s")], SETS[:3]) and arrays[name].ndim == 1]


def _table(arrays: dict[str, np.ndarray], set_arrays: list[str]) -> Table:
    """An array with one entry for each set, as targets often have, follows the order of the sets' ids."""
    for name in set_arrays[:1]:
        ids, owners = np.unique(arrays[name], return_inverse=True)
        of_sets = [other for other, array in arrays.items() if array.shape == ids.shape != owners.shape]
        if of_sets and ids.dtype.kind not in "iuf" and list(ids) != list(pd.unique(arrays[name])):
            raise PermlabError(f"nothing says which set each entry of {of_sets[0]!r} is for; save one for each row")
        arrays = arrays | {other: arrays[other][owners] for other in of_sets}
        arrays = {other.removesuffix("s") if other == name else other: array for other, array in arrays.items()}
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or any(array.ndim not in (1, 2) for array in arrays.values()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:6])
        raise PermlabError(
            f"none of its arrays holds sets ({shapes}); save them as x, of shape {_SHAPES}, with targets y, or save a "
            "row of x for each element, and its set in 'bag'"
        )
    return from_frame(pd.concat([_columns(name, array) for name, array in arrays.items()], axis=1))


def _sets(x: np.ndarray, mask: np.ndarray | None, others: dict[str, np.ndarray]) -> Grouped:
    adjacencies = called(others, _ADJACENCY)
    if x.ndim not in (2, 3) or not (x.size or adjacencies):
        raise PermlabError(f"its array has shape {x.shape}; save sets in the shape {_SHAPES}")
    x, notes = np.atleast_3d(x), []
    limits.check_table(len(x), x.shape[2])
    if mask is None:
        mask = ~pd.isna(x).all(2) if x.size else np.ones(x.shape[:2], bool)
        notes += ["Elements that are all NaN are read as padding."] * (not mask.all())
    elements = Rows(numbered(_columns("x", x[mask]), "element"), mask.nonzero()[0])
    if not adjacencies:
        return _with_targets(elements, len(x), others, notes)

    if (adjacency := others.pop(adjacencies[0])).shape != (shape := (*mask.shape, mask.shape[1])):
        raise PermlabError(f"{adjacencies[0]} has shape {adjacency.shape}; save one of shape {shape}")
    graph, i, j = np.nonzero((adjacency != 0) & mask[:, :, None] & mask[:, None])
    places = mask.cumsum().reshape(mask.shape) - 1
    edges, weights = np.stack([places[graph, i], places[graph, j]], 1), pd.DataFrame({"weight": adjacency[graph, i, j]})
    return replace(_with_targets(elements, len(x), others, notes), edges=edges, directed=True, edge_cells=weights)


def _with_targets(elements: Rows, count: int, others: dict[str, np.ndarray], notes: list[str]) -> Grouped:
    targets = {name: array.ravel() for name, array in others.items() if array.shape in ((count,), (count, 1))}
    unused = [name for name in others if name not in targets]
    for name in called(unused, TARGETS):
        raise PermlabError(f"{name} has shape {others[name].shape}; save one target for each of the {count:,} sets")
    notes += [f"Arrays that are not read: {listed(unused)}."] * bool(unused)
    labels = Rows.one_each(pd.DataFrame(targets), "set") if targets else elements
    return Grouped(counted(count), elements, labels, notes=tuple(notes))


def _columns(name: str, array: np.ndarray) -> pd.DataFrame:
    width = 1 if array.ndim == 1 else array.shape[1]
    return pd.DataFrame(array, columns=[name] if width == 1 else [name + place for place in counted(width)])


def _lie_together(owners: np.ndarray) -> bool:
    return bool((np.diff(owners) >= 0).all())
