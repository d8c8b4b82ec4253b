"""Sets from NumPy's npy and npz files. Pickles are never loaded."""

import io

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.grouping import Grouped, Rows, counted, is_constant, numbered
from permlab.userdata.names import SETS, TARGETS, called, listed, tidy
from permlab.userdata.tables import Table, from_frame

_INPUTS = ("x", "sets", "inputs", "points", "features", "data", "arr0")
_SHAPES = "(sets, n) or (sets, n, features)"


def load_array(content: bytes) -> np.ndarray:
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise PermlabError(
            "it holds pickled Python objects, which permlab never loads; pad the sets to one size, and save plain "
            "arrays with np.savez(file, x=x, y=y, mask=mask)"
        ) from error
    limits.at_most(array.size, limits.MAX_CELLS, "numbers")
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


def read_npz(content: bytes) -> Table | Grouped:
    """Padded sets under `x`, with `y` and perhaps `mask`, `sizes` or `adj`. Or else columns of one length."""
    archive = limits.open_zip(content)
    arrays = {tidy(name.removesuffix(".npy")): load_array(archive.read(name)) for name in archive.namelist()}
    solid = [name for name, array in arrays.items() if array.ndim > 1 and array.dtype != bool]
    name = next(iter(called(arrays, _INPUTS) or solid), None)
    if name is None or arrays[name].ndim < 2 or (arrays[name].ndim == 2 and called(arrays, SETS[:3])):
        lengths = {array.shape[:1] for array in arrays.values()}
        if len(lengths) != 1 or any(array.ndim not in (1, 2) for array in arrays.values()):
            raise PermlabError(f"none of its arrays holds sets; save them as x, of shape {_SHAPES}, with targets y")
        return from_frame(pd.concat([_columns(name, array) for name, array in arrays.items()], axis=1))

    x, mask = arrays.pop(name), None
    for name in called(arrays, ("mask",)):
        mask = arrays.pop(name)
    for name in called(arrays, ("sizes", "lengths")):
        mask = np.arange(x.shape[1]) < arrays.pop(name)[..., None]
    if mask is not None and (mask.shape != x.shape[:2] or not np.isin(mask, (0, 1)).all()):
        raise PermlabError(f"its mask does not fit its sets; save one of shape {x.shape[:2]}, True at real elements")
    return _sets(x, None if mask is None else mask.astype(bool), arrays)


def _sets(x: np.ndarray, mask: np.ndarray | None, others: dict[str, np.ndarray]) -> Grouped:
    if x.ndim not in (2, 3) or not x.size:
        raise PermlabError(f"its array has shape {x.shape}; save sets in the shape {_SHAPES}")
    x, notes = np.atleast_3d(x), []
    limits.check_table(len(x), x.shape[2])
    if mask is None:
        mask = ~pd.isna(x).all(2)
        notes += ["Elements that are all NaN are read as padding."] * (not mask.all())
    owners = mask.nonzero()[0]
    elements = Rows(numbered(_columns("x", x[mask]), "element"), owners)

    edges = None
    for name in called(others, ("adj", "adjacency")):
        if (adjacency := others.pop(name)).shape != (*mask.shape, mask.shape[1]):
            raise PermlabError(f"{name} has shape {adjacency.shape}; save one of shape {(*mask.shape, mask.shape[1])}")
        graph, i, j = np.nonzero((adjacency != 0) & mask[:, :, None] & mask[:, None])
        places = mask.cumsum().reshape(mask.shape) - 1
        edges = np.stack([places[graph, i], places[graph, j]], 1)

    targets = {name: array.ravel() for name, array in others.items() if array.shape in ((len(x),), (len(x), 1))}
    unused = [name for name in others if name not in targets]
    for name in called(unused, TARGETS):
        raise PermlabError(f"{name} has shape {others[name].shape}; save one target for each of the {len(x):,} sets")
    notes += [f"Arrays that are not read: {listed(unused)}."] * bool(unused)
    labels = Rows.one_each(pd.DataFrame(targets), "set") if targets else elements
    return Grouped(counted(len(x)), elements, labels, edges, notes=tuple(notes))


def _columns(name: str, array: np.ndarray) -> pd.DataFrame:
    width = 1 if array.ndim == 1 else array.shape[1]
    return pd.DataFrame(array, columns=[name] if width == 1 else [name + place for place in counted(width)])


def _lie_together(owners: np.ndarray) -> bool:
    return bool((np.diff(owners) >= 0).all())
