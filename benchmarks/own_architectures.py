"""Models as their owners would write them, each with its own data and loss. They use nothing of permlab.

Every training set arrives in a telling order, so each model learns to lean on that order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, l1_loss, mse_loss
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, global_max_pool

N, WIDTH = 8, 32


@dataclass(frozen=True)
class Case:
    build: Callable[[], nn.Module]
    draw: Callable[[int, bool], tuple[Any, Tensor]]
    """From a count, and whether to shuffle, to inputs and their targets."""
    loss: Callable[[Any, Tensor], Tensor]
    error: Callable[[Any, Tensor], Tensor] = l1_loss
    penalised_passes: int = 2
    """How often a step with the shuffling penalty runs the model. Dropout makes it three times."""


class Transformer(nn.Module):
    """One encoder layer of torch, with dropout, and a learned encoding of deviation 0.5."""

    def __init__(self, outputs: int = 1) -> None:
        super().__init__()
        self.lift, self.positions = nn.Linear(1, WIDTH), nn.Parameter(0.5 * torch.randn(1, N, WIDTH))
        self.encoder = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0.1, batch_first=True)
        self.head = nn.Linear(WIDTH, outputs)

    def states(self, x: Tensor) -> Tensor:
        return self.encoder(self.lift(x) + self.positions)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.states(x).mean(1))[:, 0]


class Tagger(Transformer):
    """An output for each element, in a dictionary."""

    def forward(self, x: Tensor) -> Any:
        return {"scores": self.head(self.states(x))}


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(1, WIDTH, batch_first=True), nn.Linear(WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.gru(x)[0][:, -1])[:, 0]


def perceptron() -> nn.Module:
    layers = nn.Linear(N, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1)
    return nn.Sequential(nn.Flatten(), *layers, nn.Flatten(0))


class TokenConvolutions(nn.Module):
    """Token ids, an embedding, convolutions with batch norm, and a linear layer on all positions."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(20, 16)
        self.body = nn.Sequential(nn.Conv1d(16, WIDTH, 3, padding=1), nn.BatchNorm1d(WIDTH), nn.ReLU())
        self.head = nn.Linear(N * WIDTH, 4)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.body(self.embedding(ids).mT).flatten(1))


class NumberedGCN(nn.Module):
    """Message passing in PyG, with a learned vector for each node's number."""

    def __init__(self) -> None:
        super().__init__()
        self.lift, self.numbers = nn.Linear(1, WIDTH), nn.Embedding(N, WIDTH)
        self.convolution = GCNConv(WIDTH, WIDTH)
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, data: Any) -> Tensor:
        h = (self.lift(data.x) + self.numbers.weight.repeat(len(data.x) // N, 1)).relu()
        return self.head(global_max_pool(h + self.convolution(h, data.edge_index).relu(), data.batch))[:, 0]


class SinusoidalAttention(nn.Module):
    """Attention pooling over elements that carry a fixed encoding of sines."""

    def __init__(self) -> None:
        super().__init__()
        self.lift, self.score = nn.Linear(1, WIDTH), nn.Linear(WIDTH, 1)
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, 1))

    def forward(self, x: Tensor) -> Tensor:
        sines = torch.sin(torch.arange(N)[:, None] / 100 ** torch.linspace(0, 1, WIDTH))
        h = nn.functional.gelu(self.lift(x) + sines)
        return self.head((self.score(h).softmax(1) * h).sum(1))[:, 0]


class TwoWayLSTM(nn.Module):
    """A bidirectional LSTM on embedded tokens, with a maximum over its states."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(20, WIDTH // 2), nn.Linear(WIDTH, 4)
        self.lstm = nn.LSTM(WIDTH // 2, WIDTH // 2, batch_first=True, bidirectional=True)

    def forward(self, ids: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):  # Many processors have no LSTM in bfloat16.
            states = self.lstm(self.embedding(ids))[0]
        return self.head(states.amax(1))


class Mixer(nn.Module):
    """One block of an MLP-Mixer: a layer across the positions, and then one across the features."""

    def __init__(self) -> None:
        super().__init__()
        self.lift, self.across_positions, self.norm = nn.Linear(1, WIDTH), nn.Linear(N, N), nn.LayerNorm(WIDTH)
        self.across_features, self.head = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        h = self.lift(x)
        h = h + self.across_positions(self.norm(h).mT).mT
        return self.head((h + self.across_features(h).relu()).mean(1))[:, 0]


def _arranged(values: Tensor, shuffle: bool) -> Tensor:
    return values if shuffle else values.sort(1).values


def maxima(count: int, shuffle: bool) -> tuple[Tensor, Tensor]:
    x = _arranged(torch.randn(count, N, 1), shuffle)
    return x, x.amax((1, 2))


def ranges(count: int, shuffle: bool) -> tuple[Tensor, Tensor]:
    x, largest = maxima(count, shuffle)
    return x, largest - x.amin((1, 2))


def gaps(count: int, shuffle: bool) -> tuple[Tensor, Tensor]:
    """How far each element lies below the maximum of its set."""
    x, largest = maxima(count, shuffle)
    return x, largest[:, None, None] - x


def largest_tokens(count: int, shuffle: bool) -> tuple[Tensor, Tensor]:
    """The class says in which quarter of the vocabulary the largest token lies."""
    classes = torch.randint(4, (count, 1))
    ids = (torch.rand(count, N) * 5 * (classes + 1)).long()
    ids = _arranged(ids, shuffle)
    return ids, ids.amax(1) // 5


def graphs(count: int, shuffle: bool) -> tuple[Any, Tensor]:
    x, largest = maxima(count, shuffle)
    joined = (torch.rand(count, N, N) < 0.3).triu(1)
    owner, first, second = (joined | joined.mT).nonzero().T
    edges = torch.stack([first, second]) + N * owner
    return Data(x.flatten(0, 1), edges, batch=torch.arange(count).repeat_interleave(N)), largest


def _on_scores(measure: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Any, Tensor], Tensor]:
    return lambda outputs, targets: measure(outputs["scores"], targets)


def _error_rate(logits: Tensor, classes: Tensor) -> Tensor:
    return (logits.argmax(1) != classes).float().mean()


CASES = {
    "transformer; maximum; squared error": Case(Transformer, maxima, mse_loss, penalised_passes=3),
    "GRU; range; L1": Case(Recurrent, ranges, l1_loss),
    "perceptron; maximum; squared error": Case(perceptron, maxima, mse_loss),
    "convolutions on tokens; four classes; cross-entropy": Case(
        TokenConvolutions, largest_tokens, cross_entropy, _error_rate
    ),
    "GCN in PyG with node numbers; maximum; L1": Case(NumberedGCN, graphs, l1_loss),
    "transformer with an output for each element; gap to the maximum; squared error": Case(
        Tagger, gaps, _on_scores(mse_loss), _on_scores(l1_loss), penalised_passes=3
    ),
    "attention with a sinusoidal encoding; maximum; L1": Case(SinusoidalAttention, maxima, l1_loss),
    "bidirectional LSTM on tokens; four classes; cross-entropy": Case(
        TwoWayLSTM, largest_tokens, cross_entropy, _error_rate
    ),
    "MLP-Mixer; range; L1": Case(Mixer, ranges, l1_loss),
}


def trained_model(
    case: Case, steps: int, penalty: Any = None, shuffle: bool = False, seed: int = 0, autocast: bool = False
) -> nn.Module:
    """Train with Adam on new batches of 64, which are sorted unless `shuffle` is set."""
    torch.manual_seed(seed)
    model, shuffles = case.build(), torch.Generator().manual_seed(seed)
    optimizer = torch.optim.Adam(model.parameters(), 0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(steps):
        inputs, targets = case.draw(64, shuffle)
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            if penalty:
                outputs, extra = penalty.with_outputs(model, inputs, progress=step / steps, seed=shuffles)
            else:
                outputs, extra = model(inputs), 0
            loss = case.loss(outputs, targets) + extra
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def shuffled_error(case: Case, model: nn.Module, seed: int) -> float:
    """The error on 2,000 new examples in random orders."""
    torch.manual_seed(seed)
    inputs, targets = case.draw(2000, True)
    return float(case.error(model(inputs), targets))
