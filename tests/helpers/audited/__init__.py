"""Models whose verdict is known. Each case is a function that returns a model and its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import nn
from torch_geometric.data import Batch, Data

from permlab import Sets


@dataclass(frozen=True)
class Case:
    build: Callable
    expected: dict[str, str]
    """The layer of each kind of finding."""
    output: str


CASES: dict[str, Case] = {}


def case(output="invariant", **expected):
    def register(build):
        CASES[build.__name__] = Case(build, {kind.replace("_", "-"): at for kind, at in expected.items()}, output)
        return build

    return register


class Net(nn.Module):
    """A module from its forward function and its parts."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.code = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.code(self, *inputs)


def mlp(*widths):
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def ragged(*sizes, d=4, width=None):
    mask = torch.arange(width or max(sizes)) < torch.tensor(sizes)[:, None]
    return Sets(torch.randn(*mask.shape, d) * mask[..., None], mask)


def masked_mean(h, mask):
    return (h * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def adjacency(n, cycle=False):
    adj = torch.diag(torch.ones(n - 1), 1)
    adj[0, -1] += cycle
    return adj + adj.T


def random_adjacency(n):
    chords = (torch.rand(n, n) < 0.3).float().triu(2)
    return adjacency(n) + chords + chords.T


def graphs(*sizes, d=4, constant=False, path=False, by_target=False, **more):
    """A PyG batch. `more` gives the widths of `pos` and `edge_attr`."""

    def one(n):
        edges = (adjacency(n) if path else random_adjacency(n)).nonzero().T
        rows = {"pos": n, "edge_attr": edges.shape[1]}
        fields = {name: torch.randn(rows[name], width) for name, width in more.items()}
        x = torch.ones(n, d) if constant else torch.randn(n, d)
        return Data(x=x, edge_index=edges.flip(0) if by_target else edges, **fields)

    return Batch.from_data_list([one(n) for n in sizes])
