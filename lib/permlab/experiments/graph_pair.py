"""GIN and RP-GIN, trained side by side to tell two given graphs apart."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from permlab._core import Device, Seed, as_generator, borrowed_generators, choose_device, whole_number
from permlab._core.layers import layer_output
from permlab.datasets.examples import shuffled, take
from permlab.datasets.inputs import read_graphs
from permlab.models import Shape
from permlab.models.gin import GIN
from permlab.symmetry import Graphs
from permlab.training.optimizer import one_cycle

MAX_STEPS = 5000
_COPIES, _SHOWN, _PEAK_RATE = 16, 60, 0.01


@dataclass(frozen=True, eq=False)
class Embeddings:
    """One model's view of fresh relabellings of both graphs."""

    points: Tensor
    """`(2, copies, 2)`: the latent vectors along the direction that the readout decides on, in logits, and along
    the direction of greatest remaining spread, on the same scale."""
    accuracy: float
    """Sampled, from one order at a time."""


class PairTraining:
    """Both networks see a new relabelling of each graph at every step, which for RP-GIN is π-SGD."""

    def __init__(self, first: Any, second: Any, steps: int = 300, *, seed: int = 0, device: Device = "auto") -> None:
        self.total, self.steps = whole_number("steps", steps, 1, MAX_STEPS), 0
        self.seed, self.generator, self.device = seed, as_generator(seed), choose_device(device)
        self.pair: Graphs = take(read_graphs([first, second], 1), torch.arange(2)).to(self.device)
        shape = Shape(1, 2, self.pair.n, 1)
        with borrowed_generators(seed):
            self.models = {"GIN": GIN(shape, 32, 4, eps=0.3), "RP-GIN": GIN(shape, 32, 4, ids=self.pair.n)}
        parameters = [weight for model in self.models.values() for weight in model.to(self.device).eval().parameters()]
        self.optimizer = torch.optim.Adam(parameters, fused=self.device.type in ("cpu", "cuda"))

    @torch.enable_grad()
    def advance(self, steps: int) -> None:
        """Take up to `steps` more steps."""
        for _ in range(min(steps, self.total - self.steps)):
            labels, batch = self._relabelled(_COPIES, self.generator)
            self.optimizer.param_groups[0]["lr"] = _PEAK_RATE * one_cycle(self.steps / self.total)
            self.optimizer.zero_grad()
            for model in self.models.values():
                cross_entropy(batch.feed(model.train()), labels).backward()
                model.eval()
            self.optimizer.step()
            self.steps += 1

    @torch.no_grad()
    def embeddings(self, name: str) -> Embeddings:
        model, (labels, batch) = self.models[name], self._relabelled(_SHOWN, self.seed + 1)
        logits, latent = layer_output(model, "latent", lambda: batch.feed(model))
        deciding = (model.readout.weight[1] - model.readout.weight[0]).cpu()
        rest = (latent - latent.mean(0)).cpu()
        rest = rest - (rest @ deciding)[:, None] * deciding / deciding.square().sum()
        across = rest @ torch.linalg.svd(rest, full_matrices=False).Vh[0] * deciding.norm()
        points = torch.stack([logits.diff()[:, 0].cpu(), across * (1 if across[0] >= 0 else -1)], 1)
        return Embeddings(points.view(2, _SHOWN, 2), float((logits.argmax(1) == labels).float().mean()))

    @torch.no_grad()
    def probabilities(self, name: str, side: int, orders: Tensor) -> Tensor:
        """For graph `side` in each of `(m, its nodes)` orders, the probability given to its being the second graph."""
        return self.pair[side].trimmed().permute(orders).feed(self.models[name]).softmax(1)[:, 1].cpu()

    def _relabelled(self, copies: int, seed: Seed) -> tuple[Tensor, Graphs]:
        labels = torch.arange(2, device=self.device).repeat_interleave(copies)
        return labels, shuffled(self.pair[labels], seed)
