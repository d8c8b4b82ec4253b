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
    """Integers get the guess of a column in a file. Floats are quantities, unless all are 0 or 1."""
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
    note = f"The classes {listed(classes)} are numbered from 0. If they are quantities, pass targets.float()."
    return Targets(indices, classes, note)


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
