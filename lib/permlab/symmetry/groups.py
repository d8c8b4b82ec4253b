"""Finite groups of orders or of matrices, listed from their generators."""

from collections.abc import Sequence

import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor
from permlab.symmetry.batches import ArrayLike

MAX_ELEMENTS = 50_000
_DIGITS = 4
"""Matrices that agree to this many decimal places count as equal."""
_OFFSET = 0.382
"""It is added before rounding down, so that common entries such as 1/2 do not lie where the result jumps."""


def generated_group(generators: Sequence[ArrayLike]) -> list[Tensor]:
    """List a finite group, by multiplying its generators until no new element appears.

    Args:
        generators: Orders of shape `(n,)`, or invertible `(d, d)` matrices. Give matrices to six decimal places or
            more. Products that agree to four places count as equal.

    Returns:
        Every element of the group, once, with the identity first. `group_average` takes this list. The group may have
        up to 50,000 elements.

    >>> len(generated_group([[1, 2, 3, 0], [3, 2, 1, 0]]))  # a square's turns and reflections
    8
    """
    given = [as_tensor(generator, "a generator").cpu() for generator in generators]
    if not given or any(one.shape != given[0].shape for one in given) or not all(map(_invertible, given)):
        raise PermlabError("pass generators of one shape: orders of 0 to n − 1, or invertible square matrices")
    orders, size = given[0].ndim == 1, len(given[0])
    stack = torch.stack([one.long() if orders else one.double() for one in given])
    if not orders and not torch.allclose(stack.det().abs(), torch.ones(()).double(), atol=2e-6, rtol=0):
        raise PermlabError(
            "a matrix whose determinant is not ±1 has infinitely many powers; "
            "give a rotation's entries in full precision, as math.cos and math.sin do"
        )
    elements = [torch.arange(size) if orders else torch.eye(size, dtype=torch.float64)]
    seen = {_name(elements[0])}
    for element in elements:  # the list grows while it is read
        for product in element[stack] if orders else element @ stack:
            if (name := _name(product)) not in seen:
                seen.add(name)
                elements.append(product)
        if len(elements) > MAX_ELEMENTS or element.abs().max() > 1e9:
            raise PermlabError(
                f"these generate more than {MAX_ELEMENTS:,} elements, or infinitely many; "
                "for all orders of a set use janossy, and give a rotation's entries in full precision"
            )
    return elements


def _invertible(element: Tensor) -> bool:
    if element.ndim == 1:
        return sorted(element.tolist()) == list(range(len(element)))
    square = element.ndim == 2 and len(element) == element.shape[1] and bool(element.isfinite().all())
    return square and int(torch.linalg.matrix_rank(element.double())) == len(element)


def _name(element: Tensor) -> bytes:
    """Bytes that are the same for two elements that count as equal."""
    if element.ndim == 2:
        element = (element * 10**_DIGITS + _OFFSET).floor()
    return element.numpy().tobytes()
