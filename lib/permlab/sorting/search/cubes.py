"""Starts from the corners of a cube, which find the weak spots of a key in many dimensions.

Take k vectors, and let X hold their sums of even length and Y those of odd length. Adding or removing one vector u
matches X with Y, so a column a sees a gap of at most |u·a| at each point. The pair's ratio is therefore small if every
column is nearly orthogonal to one of the vectors. Each vector can be orthogonal to d − 1 columns, so the 2^(k−1) points
collide once k(d − 1) ≥ D.
"""

import math

import torch
from torch import Tensor

MOST_VECTORS = 12
"""The cube then has 2,048 points in each set, whose orbit distance takes seconds."""
_ROUNDS = 6


def vector_counts(key: Tensor, n: int) -> list[int]:
    """The cubes of 4 to `n` points that are worth trying: the one that collides, or else all."""
    colliding = max(2, math.ceil(int(key.any(0).sum()) / (len(key) - 1)))
    most = min(n.bit_length(), MOST_VECTORS)
    return [colliding] if colliding <= most else list(range(3, most + 1))


def cube(key: Tensor, count: int) -> Tensor:
    """The pair `(1, 2, 2^(count−1), d)` of `count` vectors, each of which is least seen by a group of columns."""
    key = key[:, key.any(0)]
    d, columns = key.shape
    # In the plane, this order puts columns of nearly the same direction in one group.
    places = (key[1].atan2(key[0]) % math.pi).argsort().argsort()
    groups = places * count // columns
    if columns <= count * (d - 1):
        vectors = torch.stack([torch.linalg.svd(key[:, groups == group]).U[:, -1] for group in range(count)])
    else:
        for _ in range(_ROUNDS):  # each column joins the vector that it sees least
            members = (key[:, groups == group] for group in range(count))
            vectors = torch.linalg.eigh(torch.stack([some @ some.T for some in members])).eigenvectors[..., 0]
            groups = (vectors @ key).abs().argmin(0)
    if count > d:  # dependent vectors of one length would make many sums equal
        vectors = vectors * (1 + 0.3 * torch.arange(count, dtype=key.dtype).square().sin())[:, None]
    corners = (torch.arange(2**count)[:, None] >> torch.arange(count)) & 1
    sums, is_odd = corners.to(key) @ vectors, corners.sum(1) % 2 == 1
    return torch.stack([sums[~is_odd], sums[is_odd]])[None]
