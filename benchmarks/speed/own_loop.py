"""`train` on a user's module against the loop that the user would write."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from permlab import Sets, train
from permlab._core import as_generator, borrowed_generators
from permlab.training.optimizer import one_cycle
from speed.timing import Comparison, Row

EXAMPLES, STEPS, BATCH, RATE = 2000, 1000, 64, 0.002


class Pooled(nn.Module):
    """Some layers on each element, a sum over the real elements, and a perceptron."""

    def __init__(self, width: int, attends: bool) -> None:
        super().__init__()
        self.lift = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, width))
        self.attend = nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True) if attends else None
        self.readout = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        h = self.attend(self.lift(x)) if self.attend else self.lift(x)
        return self.readout((h if mask is None else h * mask[..., None]).sum(1))[:, 0]


def own_modules() -> Iterator[Row]:
    yield _compared("A perceptron of width 32 on sets of 10", 32, 10, rounds=3)
    yield _compared("A perceptron of width 64 on sets of 20", 64, 20, rounds=3)
    yield _compared("The same on padded sets of up to 20", 64, 20, rounds=3, padded=True)
    yield _compared("Attention of width 32, with dropout, on sets of 10", 32, 10, rounds=3, attends=True)


def _compared(work: str, width: int, n: int, rounds: int, padded: bool = False, attends: bool = False) -> Row:
    """Both must learn: their errors on new sets are under half of that of the best constant."""
    generator = as_generator(0)
    x = torch.randn(2 * EXAMPLES, n, 3, generator=generator)
    sizes = torch.randint(n // 2, n + 1, (len(x), 1), generator=generator)
    sets = Sets(x, torch.arange(n) < sizes if padded else None).zeroed()
    targets, trained = sets.x.square().sum((1, 2)) / n, dict[str, Any]()
    with borrowed_generators(0):
        module = Pooled(width, attends)

    def loop() -> None:
        trained["loop"] = _own_loop(copy.deepcopy(module), sets[:EXAMPLES], targets[:EXAMPLES])

    def ours() -> None:
        data = sets[:EXAMPLES] if padded else x[:EXAMPLES], targets[:EXAMPLES]
        trained["ours"] = train(data, module, steps=STEPS, batch_size=BATCH, learning_rate=RATE, device="cpu").module

    comparison, truth = Comparison.of(loop, ours, rounds), targets[EXAMPLES:]
    for each in trained.values():
        assert l1_loss(sets[EXAMPLES:].feed(each), truth) < (truth - truth.median()).abs().mean() / 2
    return comparison.as_long(work)


def _own_loop(module: nn.Module, sets: Sets, targets: Tensor) -> nn.Module:
    """It indexes tensors that are in memory, which is faster than a `DataLoader`, and it evaluates nothing."""
    optimizer = torch.optim.AdamW(module.parameters(), RATE, weight_decay=0)
    inputs = [sets.x] if sets.mask is None else [sets.x, sets.mask]
    for step in range(STEPS):
        rows = torch.randint(len(targets), (BATCH,))
        optimizer.param_groups[0]["lr"] = RATE * one_cycle(step / STEPS)
        optimizer.zero_grad()
        l1_loss(module(*(each[rows] for each in inputs)), targets[rows]).backward()
        optimizer.step()
    return module.eval()
