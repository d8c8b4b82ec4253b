"""The targets of a user's tensors, as classes or as quantities."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor, require_finite
from permlab.userdata import limits
from permlab.userdata.meaning import FEW_CLASSES, are_classes
from permlab.userdata.names import listed
from permlab.userdata.splitting import FEWEST

_IN_USE, _SPREAD = 0.9, 0.75
"""Labels use this share of the numbers up to the largest, and have this share of the variance of an even use."""


class Targets(NamedTuple):
    values: Tensor
    """`(examples,)`: the index of a class in int64, or a quantity in floating point."""
    classes: tuple[str, ...] = ()
    note: str = ""
    """What was guessed, unless it is plain."""


def read_targets(targets: Any, count: int) -> Targets:
    """Strings are classes. Integers get the guess for a file. Floats are quantities, unless all are 0 or 1."""
    targets = _with_strings_as_classes(targets)
    if isinstance(getattr(targets, "dtype", None), pd.CategoricalDtype):
        stated = pd.Categorical(targets)
        if stated.isna().any():
            raise PermlabError("some targets are missing; leave those examples out")
        limits.at_most(len(stated.categories), limits.MAX_CLASSES, "classes", "pass fewer")
        return Targets(_checked(stated.codes.astype(np.int64), count), tuple(map(str, stated.categories)))
    values = _checked(targets, count)
    if values.is_floating_point() and not ((values == 0) | (values == 1)).all():
        return Targets(values)
    values = values.long()
    if not are_classes(values.numpy(), count, are_labels=_look_like_labels(values)):
        note = "The integer targets are read as quantities. If they are classes, pass pandas.Categorical(targets)."
        return Targets(values.double(), note=note)
    distinct, indices = values.unique(return_inverse=True)
    if distinct[0] >= 0 and distinct[-1] < min(max(FEW_CLASSES, 2 * len(distinct)), limits.MAX_CLASSES):
        return Targets(values, tuple(map(str, range(distinct[-1] + 1))))
    classes = tuple(map(str, distinct.tolist()))
    note = f"The outputs stand for the classes {listed(classes)}. If they are quantities, pass targets.float()."
    return Targets(indices, classes, note)


def _with_strings_as_classes(targets: Any) -> Any:
    """A sequence of strings as a `Categorical`, in which an empty one is missing. Anything else stays as it is."""
    if isinstance(targets, Tensor) or isinstance(getattr(targets, "dtype", None), pd.CategoricalDtype):
        return targets
    try:
        cells = np.asarray(targets, object)
    except (ValueError, TypeError, RuntimeError):
        return targets
    if cells.shape[1:] not in ((), (1,)) or not cells.ndim:
        return targets
    cells = pd.Series(cells.ravel(), dtype=object).map(
        lambda cell: cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell
    )
    if not any(isinstance(cell, str) for cell in cells):
        return targets
    classes = pd.Categorical(cells.map(str, na_action="ignore").mask(cells.isin([""])))
    if len(classes.categories) == 1:
        raise PermlabError(f"the only class is {listed(classes.categories)}, so there is nothing to learn; add others")
    if 2 * len(classes.categories) > max(len(cells), 2 * FEW_CLASSES):
        raise PermlabError(
            "the targets are strings, but too few of them repeat to be classes; pass quantities as numbers, "
            "or classes as pandas.Categorical(targets)"
        )
    return classes


def _look_like_labels(values: Tensor) -> bool:
    """A tensor has no name such as `label`. But labels fill the range from 0 up, whereas sums gather in its middle."""
    numbers = int(values.max()) + 1
    if values.min() < 0 or len(values.unique()) < _IN_USE * numbers:
        return False
    return bool(values.double().var() >= _SPREAD * numbers**2 / 12)


def _checked(targets: Any, count: int) -> Tensor:
    values = as_tensor(targets, "targets").detach().cpu()
    if values.shape not in ((count,), (count, 1)):
        raise PermlabError(
            f"there are {count:,} examples, but the targets have shape {tuple(values.shape)}; "
            "pass one number or one class for each example"
        )
    if count < FEWEST:
        raise PermlabError(f"there are {count} examples, and training needs {FEWEST}; add more")
    values = require_finite(values.flatten(), "targets")
    if torch.all(values == values[0]):
        raise PermlabError(f"every example has the target {values[0]:g}, so there is nothing to learn; add others")
    return values
