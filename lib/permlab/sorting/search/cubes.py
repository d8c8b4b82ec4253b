"""Starting pairs from the corners of a cube. They find small ratios for keys in many dimensions.

Take k vectors. Let X hold the sums of an even number of them, and Y the sums of an odd number. Adding or removing one
vector u matches X with Y, so in a column a the matched points differ by at most |u·a|. The pair's ratio is therefore
small if every column is nearly orthogonal to one of the vectors. Each vector can be orthogonal to d − 1 columns, so two
sets of 2^(k−1) points collide once k(d − 1) ≥ D.
"""

import math

import torch
from torch import Tensor

MOST_VECTORS = 12
"""The cube then has 2,048 points in each set, whose orbit distance takes seconds."""
_ROUNDS = 6


def vector_counts(key: Tensor, n: int) -> list[int]:
    """The numbers of vectors to try for sets of up to `n` points: one that gives a collision, or else all that fit."""
    colliding = max(2, math.ceil(int(key.any(0).sum()) / (len(key) - 1)))
    most = min(n.bit_length(), MOST_VECTORS)
    return [colliding] if colliding <= most else list(range(3, most + 1))


def cube(key: Tensor, count: int) -> Tensor:
    """The pair `(1, 2, 2^(count−1), d)` made of `count` vectors, each nearly orthogonal to one group of columns."""
    key = key[:, key.any(0)]
    d, columns = key.shape
    # In the plane, this order puts columns of nearly the same direction in one group.
    places = (key[1].atan2(key[0]) % math.pi).argsort().argsort()
    groups = places * count // columns
    if columns <= count * (d - 1):
        vectors = torch.stack([torch.linalg.svd(key[:, groups == group]).U[:, -1] for group in range(count)])
    else:
        for _ in range(_ROUNDS):  # each column joins the vector to which it is most nearly orthogonal
            members = (key[:, groups == group] for group in range(count))
            vectors = torch.linalg.eigh(torch.stack([some @ some.T for some in members])).eigenvectors[..., 0]
            groups = (vectors @ key).abs().argmin(0)
    if count > d:  # Dependent vectors of one length would make many sums equal, so they get irregular lengths.
        vectors = vectors * (1 + 0.3 * torch.arange(count, dtype=key.dtype).square().sin())[:, None]
    corners = (torch.arange(2**count)[:, None] >> torch.arange(count)) & 1
    sums, is_odd = corners.to(key) @ vectors, corners.sum(1) % 2 == 1
    return torch.stack([sums[~is_odd], sums[is_odd]])[None]
