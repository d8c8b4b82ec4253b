"""Small models with the bugs of order and of rotation that public bug reports describe, each beside its repair."""

import inspect
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from permlab._core import borrowed_generators
from permlab.auditing.interface import audit
from permlab.auditing.report import Report
from permlab.models.layers import mlp
from permlab.symmetry import Sets

N, FEATURES, WIDTH = 5, 3, 8
LONGEST_SEQUENCE = 256


class Pooling(nn.Module):
    """A pooling written twice: `faulty`, and `mended`. Both have the same weights."""

    def __init__(self, is_mended: bool) -> None:
        super().__init__()
        self.is_mended = is_mended

    def forward(self, *inputs: Tensor) -> Tensor:
        return getattr(self, "mended" if self.is_mended else "faulty")(*inputs)


class PositionTable(Pooling):
    def __init__(self, is_mended: bool) -> None:
        super().__init__(is_mended)
        self.table = nn.Parameter(torch.randn(N, WIDTH))

    def faulty(self, h: Tensor) -> Tensor:
        return (h + self.table).tanh().sum(1)

    def mended(self, h: Tensor) -> Tensor:
        return (h + self.table[0]).tanh().sum(1)


class ScoredPooling(Pooling):
    def __init__(self, is_mended: bool) -> None:
        super().__init__(is_mended)
        self.score = nn.Linear(WIDTH, 1)

    def faulty(self, h: Tensor, mask: Tensor) -> Tensor:
        scores = self.score(h)
        weights = scores.softmax(1) * mask[..., None]
        return (weights * h).sum(1)

    def mended(self, h: Tensor, mask: Tensor) -> Tensor:
        scores = self.score(h)
        scores[~mask] = -torch.inf
        return (scores.softmax(1) * h).sum(1)


class Mean(Pooling):
    def faulty(self, h: Tensor, mask: Tensor) -> Tensor:
        h = h * mask[..., None]
        return h.mean(1)

    def mended(self, h: Tensor, mask: Tensor) -> Tensor:
        h = h * mask[..., None]
        return h.sum(1) / mask.sum(1, keepdim=True)


class SelfAttention(Pooling):
    def __init__(self, is_mended: bool) -> None:
        super().__init__(is_mended)
        self.attention = nn.MultiheadAttention(WIDTH, 2)

    def faulty(self, h: Tensor) -> Tensor:
        # h is (batch, n, d), and batch_first is False
        return self.attention(h, h, h)[0].sum(1)

    def mended(self, h: Tensor) -> Tensor:
        h = h.transpose(0, 1)
        return self.attention(h, h, h)[0].sum(0)


class DroppedSum(Pooling):
    def faulty(self, h: Tensor) -> Tensor:
        h = dropout(h, 0.3)
        return h.sum(1)

    def mended(self, h: Tensor) -> Tensor:
        h = dropout(h, 0.3, training=self.training)
        return h.sum(1)


class TopElement(Pooling):
    def faulty(self, h: Tensor) -> Tensor:
        score = h[..., -1:]
        best = score.argmax(1, keepdim=True)
        return h.take_along_dim(best, 1)[:, 0]

    def mended(self, h: Tensor) -> Tensor:
        score = h[..., -1:]
        best = score == score.amax(1, keepdim=True)
        return (h * best).sum(1) / best.sum(1)


class PositionCount(Pooling):
    def __init__(self, is_mended: bool) -> None:
        super().__init__(is_mended)
        self.table = nn.Parameter(torch.randn(LONGEST_SEQUENCE, WIDTH))

    def faulty(self, h: Tensor, mask: Tensor) -> Tensor:
        positions = torch.arange(h.shape[1])
        h = (h + self.table[positions]).tanh()
        return (h * mask[..., None]).sum(1)

    def mended(self, h: Tensor, mask: Tensor) -> Tensor:
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        h = (h + self.table[positions]).tanh()
        return (h * mask[..., None]).sum(1)


class NormalisedSum(Pooling):
    def __init__(self, is_mended: bool) -> None:
        super().__init__(is_mended)
        self.norm = nn.BatchNorm1d(WIDTH)

    def faulty(self, h: Tensor, mask: Tensor) -> Tensor:
        h = self.norm(h.mT).mT
        return (h.tanh() * mask[..., None]).sum(1)

    def mended(self, h: Tensor, mask: Tensor) -> Tensor:
        h = h.index_put((mask,), self.norm(h[mask]))
        return (h.tanh() * mask[..., None]).sum(1)


class VectorBias(Pooling):
    def __init__(self, is_mended: bool) -> None:
        super().__init__(is_mended)
        self.mix = nn.Linear(WIDTH, WIDTH)

    def faulty(self, h: Tensor, r: Tensor) -> Tensor:
        v = r[..., None] * h[:, :, None]  # (b, n, xyz, channels)
        v = self.mix(v)
        return v.norm(dim=2).sum(1)

    def mended(self, h: Tensor, r: Tensor) -> Tensor:
        v = r[..., None] * h[:, :, None]  # (b, n, xyz, channels)
        v = v @ self.mix.weight.T
        return v.norm(dim=2).sum(1)


class Forces(Pooling):
    def faulty(self, h: Tensor, r: Tensor) -> Tensor:
        forces = r * h[..., :1]
        return forces.tanh()  # keeps them bounded

    def mended(self, h: Tensor, r: Tensor) -> Tensor:
        forces = r * h[..., :1]
        lengths = forces.norm(dim=2, keepdim=True)
        return forces / (1 + lengths)


class CloudNetwork(nn.Sequential):
    def forward(self, pos: Tensor) -> Tensor:
        encoder, readout = self
        r = pos - pos.mean(1, keepdim=True)
        return readout(encoder(r.square().sum(2, keepdim=True)), r)


class SetNetwork(nn.Sequential):
    def forward(self, x: Tensor, *mask: Tensor) -> Tensor:
        encoder, pool, head = self
        return head(pool(encoder(x), *mask))


class GraphNetwork(nn.Sequential):
    def forward(self, batch: Any) -> Tensor:
        from torch_geometric.nn import global_mean_pool

        encoder, conv, head = self
        return head(global_mean_pool(conv(encoder(batch.x), batch.edge_index).tanh(), batch.batch))


@dataclass(frozen=True)
class Exhibit:
    story: str
    """What goes wrong, and why one shuffle with `allclose` may not show it."""
    code: tuple[str, str]
    """The faulty lines, and the mended ones."""
    make: Callable[[bool], tuple[nn.Module, Any]]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """What `audit` needs beside the model and its inputs."""

    def audit(self, mended: bool = False, *, seed: int = 0) -> Report:
        """The report on the faulty model, or on its repair."""
        return audit(*self.build(mended, seed=seed), seed=seed, **self.arguments)

    def build(self, mended: bool = False, *, seed: int = 0) -> tuple[nn.Module, Any]:
        """A model and its inputs, ready for `audit`."""
        with borrowed_generators(seed):
            return self.make(mended)


def _on_sets(story: str, pooling: Any, masked: bool = False, encoded: bool = True, **arguments: Any) -> Exhibit:
    """A sequence, for which `arguments` has `ordered`, is padded on the left."""

    def make(mended: bool) -> tuple[nn.Module, Any]:
        encoder = mlp(FEATURES, WIDTH, WIDTH, activation=nn.Tanh) if encoded else nn.Identity()
        parts = OrderedDict(encoder=encoder, pool=pooling(mended), head=nn.Linear(WIDTH if encoded else FEATURES, 4))
        x, mask = torch.randn(2, N, FEATURES), torch.arange(N) < torch.tensor([[N], [3]])
        mask = mask.flip(1) if "ordered" in arguments else mask
        return SetNetwork(parts), Sets(x * mask[..., None], mask) if masked else x

    return Exhibit(story, _both_versions(pooling), make, arguments)


def _both_versions(pooling: Any) -> tuple[str, str]:
    methods = pooling.faulty, pooling.mended
    faulty, mended = (textwrap.dedent(inspect.getsource(each).partition("\n")[2]) for each in methods)
    return faulty, mended


def _on_clouds(story: str, readout: Any) -> Exhibit:
    def make(mended: bool) -> tuple[nn.Module, Any]:
        parts = OrderedDict(encoder=mlp(1, WIDTH, WIDTH, activation=nn.Tanh), readout=readout(mended))
        return CloudNetwork(parts), 4 * torch.randn(2, N, 3)

    return Exhibit(story, _both_versions(readout), make, {"group": "E3"})


def _on_graphs(story: str, layer: str, option: str, values: tuple[object, object]) -> Exhibit:
    def make(mended: bool) -> tuple[nn.Module, Any]:
        import torch_geometric.nn
        from torch_geometric.data import Data

        conv = getattr(torch_geometric.nn, layer)(WIDTH, WIDTH, **{option: values[mended]})
        parts = OrderedDict(encoder=nn.Linear(FEATURES, WIDTH), conv=conv, head=nn.Linear(WIDTH, 4))
        house = torch.tensor([[1, 3, 4, 0, 2, 4, 1, 3, 0, 2, 0, 1], [0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 4]])
        return GraphNetwork(parts), Data(x=torch.randn(N, FEATURES), edge_index=house)

    faulty, mended = (f"conv = {layer}({WIDTH}, {WIDTH}, {option}={value!r})" for value in values)
    return Exhibit(story, (faulty, mended), make)


GALLERY = {
    "Padding in a softmax": _on_sets(
        "The mask comes after the softmax, so padding takes a share of the weight. Every shuffle passes.",
        ScoredPooling,
        masked=True,
    ),
    "A mean over the padded length": _on_sets(
        "Padding is zeroed, but it is still counted. Every shuffle passes.", Mean, masked=True
    ),
    "Parameters tied to position": _on_sets(
        "Each position has a learned row of its own. A shuffle passes for as long as the table is zero.", PositionTable
    ),
    "Attention over the wrong axis": _on_sets(
        "The layer takes the batch for the sequence, so sets attend to each other. One order for all sets passes.",
        SelfAttention,
    ),
    "Ties in a selection": _on_sets(
        "Of elements with the same score, the first is chosen. Random data has no ties, so every shuffle passes.",
        TopElement,
        encoded=False,
    ),
    "Dropout left on": _on_sets(
        "Functional dropout ignores eval(). A shuffle fails, and order gets the blame.", DroppedSum
    ),
    "A sequence padded on the left": _on_sets(
        "The order of a sequence is meant to matter. But the positions count the padding, so a short sequence changes "
        "with the length of its batch.",
        PositionCount,
        masked=True,
        ordered=True,
    ),
    "Batch norm in training": _on_sets(
        "In training, the norm takes its mean and variance over the padding too. In evaluation every check passes.",
        NormalisedSum,
        masked=True,
        training=True,
    ),
    "The order of messages": _on_graphs(
        "An LSTM reads a node's messages as the edge list gives them. Relabelling the nodes leaves that order alone.",
        "SAGEConv",
        "aggr",
        ("lstm", "mean"),
    ),
    "A stale cache": _on_graphs(
        "The layer keeps the first graph's edges, and uses them for every later graph. Its formula is not at fault.",
        "GCNConv",
        "cached",
        (True, False),
    ),
    "A bias on vectors": _on_clouds(
        "The layer adds the same number to x, y and z, and that offset does not turn with the points. Every shuffle "
        "passes, and so does every rotation for as long as the bias is zero.",
        VectorBias,
    ),
    "An activation on coordinates": _on_clouds(
        "tanh bounds each coordinate alone, so it bends a force toward the diagonals. Every quarter turn passes.",
        Forces,
    ),
}
