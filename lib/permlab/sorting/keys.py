"""Keys: the `(d, D)` matrices whose columns are the directions along which a set is sorted."""

import math
import re
from itertools import combinations

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, as_tensor, require_finite, whole_number
from permlab._core.parsing import parse_matrix
from permlab.symmetry.batches import ArrayLike

MAX_COLUMNS = 2048
MAX_ROWS = 512
MAX_SUBSETS = 2_000_000
"""The limit on C(D, d)·d, the size of a list of every d columns."""


def as_key(key: ArrayLike, may_wait: bool = True) -> Tensor:
    """Check that `key` is a finite, non-empty matrix. Without `may_wait`, no value is read back from a GPU."""
    matrix = as_tensor(key, "the key")
    if matrix.ndim != 2 or matrix.numel() == 0:
        raise PermlabError(
            f"the key has shape {tuple(matrix.shape)}; pass a (d, D) matrix, with a row for each feature "
            "and a column for each direction, such as [[1, 0, 1], [0, 1, 1]]"
        )
    has_values = (may_wait or matrix.is_cpu) and not torch.compiler.is_compiling()
    return require_finite(matrix, "the key") if has_values else matrix


def checked_key(key: ArrayLike) -> Tensor:
    """The key in float64 on the CPU, once it is within the limits of a Lipschitz analysis."""
    matrix = as_key(key).detach().cpu().double()
    if len(matrix) > MAX_ROWS or matrix.shape[1] > MAX_COLUMNS:
        raise PermlabError(
            f"the key has shape {tuple(matrix.shape)}, but the limits are d = {MAX_ROWS:,} and D = {MAX_COLUMNS:,}; "
            "use a smaller key"
        )
    if not 1e-100 < float(matrix.abs().max()) < 1e100 and matrix.any():
        raise PermlabError("the key's largest entry is outside 1e-100 to 1e100; rescale the key")
    return matrix


def identity_and_ones(d: int) -> Tensor:
    """The key [I 1] from the experiments of Balan (2022). Its columns are the d axes and their sum.

    Args:
        d: The number of features of a point.

    Returns:
        A float64 matrix of shape `(d, d + 1)`.

    >>> identity_and_ones(2).tolist()
    [[1.0, 0.0, 1.0], [0.0, 1.0, 1.0]]
    """
    d = whole_number("d", d, 1, MAX_COLUMNS - 1)
    return torch.cat([torch.eye(d), torch.ones(d, 1)], 1).double()


def fan(columns: int) -> Tensor:
    """A key of D evenly spaced directions in the plane. Column k is (cos πk/D, sin πk/D).

    Args:
        columns: The number D of directions.

    Returns:
        A float64 matrix of shape `(2, columns)`.

    >>> fan(4).round(decimals=2).tolist()
    [[1.0, 0.71, 0.0, -0.71], [0.0, 0.71, 1.0, 0.71]]
    """
    columns = whole_number("the number of columns", columns, 1, MAX_COLUMNS)
    angles = math.pi * torch.arange(columns, dtype=torch.float64) / columns
    return torch.stack([angles.cos(), angles.sin()])


def random_key(d: int, columns: int, *, seed: Seed = 0) -> Tensor:
    """A key whose columns are unit vectors, drawn uniformly at random. With D ≥ d, it almost surely has full spark.

    Args:
        d: The number of features of a point.
        columns: The number D of directions.
        seed: A number or a `torch.Generator`, which fixes the draw.

    Returns:
        A float64 matrix of shape `(d, columns)`.

    >>> key = random_key(2, 5)
    >>> tuple(key.shape), full_spark(key)
    ((2, 5), True)
    """
    shape = whole_number("d", d, 1, MAX_COLUMNS), whole_number("the number of columns", columns, 1, MAX_COLUMNS)
    return torch.nn.functional.normalize(torch.randn(shape, generator=as_generator(seed), dtype=torch.float64), dim=0)


def column_subsets(key: Tensor) -> Tensor:
    """Every choice of d columns, as `(C(D, d), d, d)`."""
    d, columns = key.shape
    if math.comb(columns, d) * d > MAX_SUBSETS:
        raise PermlabError(f"{columns} columns have too many subsets of {d} to visit; pass a key with fewer columns")
    return key[:, torch.tensor(list(combinations(range(columns), d)))].transpose(0, 1)


def full_spark(key: ArrayLike) -> bool:
    """Decide whether a key has full spark, which means that every d of its columns are linearly independent.

    Args:
        key: The `(d, D)` matrix A.

    Returns:
        True if it has. Columns that are independent only because of rounding errors count as dependent.

    >>> full_spark([[1, 0, 1], [0, 1, 1]]), full_spark([[1, 0, 2], [0, 1, 0]])
    (True, False)
    """
    matrix = as_key(key).detach().cpu()
    if matrix.shape[1] < len(matrix):
        return False
    rounding = 8 * len(matrix) * torch.finfo(matrix.dtype if matrix.is_floating_point() else torch.float64).eps
    units = torch.nn.functional.normalize(matrix.double(), dim=0, eps=1e-300)
    return bool(torch.linalg.svdvals(column_subsets(units))[:, -1].min() > rounding)


def parse_key(text: str) -> Tensor:
    """Read a key from its name, `[I 1]`, `Fan D` or `Random dxD`, or from its entries."""
    name = re.sub(r"[\s\[\]_-]", "", text).lower()
    if name == "i1":
        return identity_and_ones(2)
    if match := re.fullmatch(r"fan(\d{1,9})", name):
        return fan(int(match[1]))
    if match := re.fullmatch(r"random(\d{1,9})[x×](\d{1,9})", name):
        return random_key(int(match[1]), int(match[2]))
    if re.fullmatch(r"(?!nan|inf)[a-z]\w*", name):
        raise PermlabError(f"unknown key {text[:30]!r}; write I1, fan5, random2x6, or rows such as '1 0 1; 0 1 1'")
    return torch.tensor(parse_matrix(text), dtype=torch.float64)
