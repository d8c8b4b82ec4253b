"""How the atoms of a molecule in space are drawn, and which of them are joined by a bond."""

from typing import NamedTuple

import torch
from torch import Tensor


class Element(NamedTuple):
    colour: str
    radius: float
    """Its covalent radius in ångström, rounded."""


_ELEMENTS = {
    1: Element("#BBDCF0", 0.3),
    6: Element("#555B66", 0.75),
    7: Element("#0072B2", 0.7),
    8: Element("#D55E00", 0.65),
}
_OTHER = Element("#009E73", 1.0)
_SLACK = 0.5
"""Two atoms are joined if their distance exceeds the sum of their radii by less than this, in ångström."""


def elements_of(numbers: Tensor) -> list[Element]:
    """The element of each atomic number."""
    return [_ELEMENTS.get(round(number), _OTHER) for number in numbers.tolist()]


def bonds_of(points: Tensor, numbers: Tensor) -> Tensor:
    """The `(bonds, 2)` pairs of atoms that are drawn as joined, from `(n, d)` points in ångström."""
    radii = torch.tensor([element.radius for element in elements_of(numbers)])
    return (torch.cdist(points, points) < radii[:, None] + radii + _SLACK).triu(1).nonzero()
