"""Poolings that sort, round or cancel."""

import torch
from torch import nn

from architectures.case import Case
from architectures.examples import normal, rows
from architectures.parts import WIDTH, mlp


def around(pool, width=WIDTH):
    return nn.Sequential(mlp(4), pool, nn.Linear(width, 3))


class FSPool(nn.Module):
    """Sorts each feature, and weights its values by their relative rank."""

    def forward(self, x):
        return (x.sort(1).values * torch.linspace(0, 3, x.shape[1], dtype=x.dtype).cos()[:, None]).mean(1)


class StatisticsPooling(nn.Module):
    """An x-vector's variance as E[x²] − E[x]², in float32. Far from the origin, most of its digits cancel."""

    precision = torch.float32

    def forward(self, x):
        x = x.to(self.precision)
        return x.square().mean(1) - x.mean(1).square()


class HalfPrecisionSum(nn.Module):
    """A running sum kept in bfloat16, so that rounding is about 1e-2 of the result."""

    precision = torch.bfloat16

    def forward(self, x):
        return sum(x.to(self.precision).unbind(1)).to(x.dtype)


class CentredSum(nn.Module):
    """The net force after the mean is removed: 0 in theory, and nothing but rounding in practice."""

    def forward(self, x):
        return (x - x.mean(1, keepdim=True)).sum(1)


class Ranks(nn.Module):
    """Each value's rank in its column. Equal values should share one, and two argsorts split them by position."""

    faulty = True

    def forward(self, x):
        if self.faulty:
            return x.argsort(dim=1, stable=True).argsort(dim=1).to(x.dtype)
        return (x[:, :, None] > x[:, None]).sum(2).to(x.dtype)


class Quantise(nn.Module):
    """Dynamic 8-bit quantisation, with one step size for the whole batch."""

    faulty = True

    def forward(self, x):
        step = x.abs().amax((0, 1, 2) if self.faulty else (1, 2), keepdim=True) / 127
        return (x / step).round() * step


class Violations(nn.Module):
    """A pairwise ranking loss over neighbours in the list, not all pairs. It is exactly 0 on a sorted list."""

    faulty = True

    def forward(self, x):
        if self.faulty:
            return (x[:, :-1] - x[:, 1:]).relu().sum(1)
        return (x[:, :, None] - x[:, None]).relu().sum((1, 2))


CASES = [
    Case("fspool", lambda: around(FSPool()), rows),
    Case("variance-by-cancellation", lambda: nn.Sequential(StatisticsPooling()), lambda: 30 + rows(50)),
    Case("sum-in-bfloat16", lambda: around(HalfPrecisionSum()), rows),
    Case("centred-sum", lambda: nn.Sequential(mlp(4), CentredSum()), rows, scale=1.0),
    Case("rank-features", lambda: nn.Sequential(Ranks(), mlp(4)), rows, {"ties": "0"}, output="equivariant"),
    Case("quantised-with-one-step", lambda: nn.Sequential(Quantise(), around(FSPool())), rows, {"batch": "0"}),
    Case(
        "ranking-loss-on-sorted-lists",
        lambda: nn.Sequential(nn.Tanh(), Violations()),
        lambda: normal(3, 6, 2).sort(1).values,
        {"order": "1"},
    ),
]
