"""Clouds whose principal axes are not unique, and some that are on the way there."""

import math
from itertools import product

import torch

GENERIC = torch.randn(7, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
_CUBE = torch.tensor([*product((1.0, -1.0), repeat=3)]).double()
_LINE = torch.tensor([[0.0, 0, 0], [1.0, 0, 0], [3.0, 0, 0]]).double()


def _ring(count, radius=1.0, height=0.0):
    angles = torch.arange(count).double() * 2 * math.pi / count
    return torch.stack([radius * angles.cos(), radius * angles.sin(), torch.full_like(angles, height)], 1)


CLOUDS = {
    "generic": GENERIC,
    "plane": GENERIC * torch.tensor([1, 1, 0]),
    "cube": _CUBE,
    "methane": torch.cat([_CUBE[_CUBE.prod(1) > 0], torch.zeros(1, 3)]),
    "benzene": torch.cat([_ring(6, 1.4), _ring(6, 2.5)]),
    "long top": torch.cat([_ring(3), torch.tensor([[0.0, 0, 5]])]),
    "round without symmetry": torch.linalg.qr(GENERIC - GENERIC.mean(0)).Q,
    "nearly a cube": _CUBE * torch.tensor([1, 1.0075, 1.015]).double(),
    "line": _LINE,
    "nearly a line": _LINE + 0.01 * GENERIC[:3],
    "point": GENERIC[:1],
    "equal points": GENERIC[:1].repeat(3, 1),
}
