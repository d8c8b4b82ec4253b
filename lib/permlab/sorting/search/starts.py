"""Where the search for the worst pair begins. Pairs are held as one tensor of shape `(..., 2, n, d)`.

The worst pairs often lie in narrow minima that random starts miss, so the search also starts from constructed pairs.
"""

import math
from fractions import Fraction

import torch
from torch import Tensor
from torch.nn.functional import normalize

from permlab.sorting.collisions import Points, find_collision
from permlab.sorting.products import never_universal_up_to, product_collision
from permlab.sorting.search.padding import clearest_direction

_EXACT_BUDGET, _EXACT_ENTRIES = 20_000, 4096
"""The exact search may visit this many nodes. It is left out for a key with more entries than the second number."""
_TWO_POINT_COLUMNS, _TWO_POINT_DIMENSIONS = 12, 16
"""Up to this size of the key, `two_points` tries every split of the columns. For a larger key it samples splits."""
_TWO_POINT_ROUNDS = 4
"""How often it improves each split."""
_TWO_POINT_PAIRS = 8
"""How many pairs it returns."""


def as_pair(collision: tuple[Points, Points]) -> Tensor:
    """Whole numbers as float64, scaled down if they are too long to be held exactly."""
    largest = max(abs(entry) for points in collision for point in points for entry in point)
    scale = 1 if largest < 2**53 else 2 ** largest.bit_length()  # A power of two changes no digit.
    return torch.tensor([[[entry / scale for entry in p] for p in points] for points in collision], dtype=torch.float64)


def normalized(pairs: Tensor) -> Tensor:
    """Centre each pair and scale it to norm 1. Neither changes its ratio."""
    pairs = pairs - pairs.mean((-3, -2), keepdim=True)
    return pairs / torch.linalg.vector_norm(pairs, dim=(-3, -2, -1), keepdim=True).clamp_min(1e-30)


def grown(pairs: Tensor, n: int, key: Tensor, generator: torch.Generator) -> Tensor:
    """Fill pairs up to `n` points with copies of one common point, far off, which does not raise their ratios."""
    pairs = normalized(pairs)
    direction, clearance = clearest_direction(key, generator)
    far = direction * 3 / clearance.clamp_min(0.01)
    return torch.cat([pairs, far.expand(len(pairs), 2, n - pairs.shape[2], -1)], 2)


def exact_collision(key: Tensor, n: int) -> Tensor | None:
    """A collision from a short exact search. An entry within rounding of a simple fraction is read as that."""

    def as_fraction(entry: float) -> Fraction:
        simple = Fraction(entry).limit_denominator(10_000)
        return simple if abs(simple - entry) <= 1e-15 * abs(entry) else Fraction(entry)

    if key.numel() > _EXACT_ENTRIES:
        return None
    found = find_collision([[as_fraction(entry) for entry in column] for column in key.T.tolist()], n, _EXACT_BUDGET)
    return None if found.collision is None else as_pair(found.collision)[None]


def product(key: Tensor, n: int) -> list[Tensor]:
    """The collision of at most `n` points that the formulas of `products` give, if any, rounded to float64."""
    key = key[:, key.any(0)]
    if not 0 < key.shape[1] <= min(never_universal_up_to(n, len(key)), _EXACT_ENTRIES // len(key)):
        return []
    found = product_collision([[Fraction(entry) for entry in column] for column in key.T.tolist()], n)
    return [as_pair(found)[None]] if found else []


def translation(key: Tensor) -> Tensor:
    """The worst pair of single points: a step along the key's weakest direction."""
    weakest = torch.linalg.svd(key).U[:, -1]
    return torch.stack([weakest, -weakest])[None, :, None]


def two_points(key: Tensor, generator: torch.Generator) -> Tensor:
    """Pairs {x, −x} and {y, −y}, where x − y is nearly orthogonal to some columns, and x + y to the others.

    Over all ways to split the columns, the best of these is the worst pair of two points.
    """
    d, columns = key.shape
    if columns <= _TWO_POINT_COLUMNS and d <= _TWO_POINT_DIMENSIONS:
        bits = (torch.arange(2 ** (columns - 1))[:, None] >> torch.arange(columns)) & 1
        members = bits == 1  # Each row is one split, read from the binary digits of its number.
    else:
        u, v = (torch.randn(2, max(8, 4096 // d**2), d, generator=generator, dtype=torch.float64) @ key).abs()
        members = u < v
    # Each column moves to the side whose vector it is more nearly orthogonal to. That can only improve a split.
    for _ in range(_TWO_POINT_ROUNDS):
        values, vectors = torch.linalg.eigh((key * torch.stack([members, ~members])[:, :, None]) @ key.T)
        u, v = vectors[..., 0]
        members = (u @ key).abs() < (v @ key).abs()
    best = values[..., 0].sum(0).argsort()[:_TWO_POINT_PAIRS]
    points = torch.stack([u + v, v - u], 1)[best]
    return torch.stack([points, -points], 2)


def polygon(key: Tensor, n: int) -> list[Tensor]:
    """The alternate vertices of a regular 2D-gon, on which a fan of D columns collides, in the key's own basis."""
    units = normalize(key[:, key.any(0)], dim=0)
    if len(key) != 2 or not 3 <= units.shape[1] <= n:
        return []
    left, values, _ = torch.linalg.svd(key)
    basis = (left / values.clamp_min(1e-12)) @ left.T
    first, count = basis @ units[:, 0], units.shape[1]
    angles = first[1].atan2(first[0]) + math.pi / count * (0.5 + torch.arange(2 * count).double().view(count, 2).T)
    return [(torch.stack([angles.cos(), angles.sin()], -1) @ basis)[None]]


def scattered(key: Tensor, n: int, count: int, generator: torch.Generator) -> Tensor:
    """Gaussian pairs, pairs with Y = −X, and the alternate vertices of regular 2n-gons, on which fans collide."""
    d = len(key)
    pairs = torch.randn(count, 2, n, d, generator=generator, dtype=torch.float64)
    pairs[1::2, 1] = -pairs[1::2, 0]
    if d > 1:
        angles = math.pi / n * torch.arange(2 * n, dtype=torch.float64).view(n, 2).T
        planes = torch.linalg.qr(pairs[2::8, 0, :2].mT).Q.mT
        pairs[2::8] = torch.stack([angles.cos(), angles.sin()], -1) @ planes[:, None]
    return pairs
