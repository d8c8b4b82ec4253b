"""Keys: the `(d, D)` matrices whose columns are the directions along which a set is sorted."""

import math
import re
from typing import Any

import torch
from torch import Tensor

from permlab.errors import PermlabError, whole_number
from permlab.parsing import parse_matrix
from permlab.tensors import as_tensor, require_finite

MAX_COLUMNS = 1024


def as_key(key: Any) -> Tensor:
    """Check that `key` is a finite, non-empty matrix."""
    matrix = as_tensor(key, "the key")
    if matrix.ndim != 2 or matrix.numel() == 0:
        raise PermlabError(
            f"the key has shape {tuple(matrix.shape)}; pass a (d, D) matrix, with a row for each feature "
            "and a column for each direction, such as [[1, 0, 1], [0, 1, 1]]"
        )
    return require_finite(matrix, "the key")


def identity_and_ones(d: int) -> Tensor:
    """The key [I 1] of Balan's experiments: the axes, and their sum.

    >>> identity_and_ones(2).tolist()
    [[1.0, 0.0, 1.0], [0.0, 1.0, 1.0]]
    """
    d = whole_number("d", d, 1, MAX_COLUMNS - 1)
    return torch.cat([torch.eye(d), torch.ones(d, 1)], 1).double()


def fan(columns: int) -> Tensor:
    """D evenly spaced directions in the plane: the columns (cos πk/D, sin πk/D)."""
    columns = whole_number("the number of columns", columns, 1, MAX_COLUMNS)
    angles = math.pi * torch.arange(columns, dtype=torch.float64) / columns
    return torch.stack([angles.cos(), angles.sin()])


def parse_key(text: str) -> Tensor:
    """Read a key from its name, `[I 1]` or `Fan D`, or from its entries."""
    name = re.sub(r"[\s\[\]_-]", "", text).lower()
    if name == "i1":
        return identity_and_ones(2)
    if match := re.fullmatch(r"fan(\d{1,9})", name):
        return fan(int(match[1]))
    if re.fullmatch(r"(?!nan|inf)[a-z]\w*", name):
        raise PermlabError(f"unknown key {text[:30]!r}; write I1, a fan such as fan5, or rows such as '1 0 1; 0 1 1'")
    return torch.tensor(parse_matrix(text), dtype=torch.float64)
