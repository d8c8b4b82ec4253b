"""What every builder yields: one model, called in one way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from atlas.probe.verdict import Examples

SEED = 0
NOISE = 0.2


class LeftOut(Exception):
    """The model cannot be called in this way. The message says why."""


@dataclass(frozen=True)
class Built:
    """A model, its examples, and the arguments that the manual tells its owner to give to the audit.

    `stand_ins` replace functions of the model's library while it runs. Each is given by its dotted name.
    """

    model: Any
    examples: Examples
    arguments: dict[str, Any] = field(default_factory=dict)
    stand_ins: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """One row of the atlas, before it is built. `make` draws from torch's global generator, as the libraries do."""

    library: str
    model: str
    call: str
    make: Callable[[], Built]

    @property
    def name(self) -> str:
        return f"{self.library}/{self.model}/{self.call}"

    def build(self) -> Built:
        torch.manual_seed(SEED)
        return self.make()


def with_noise(model: torch.nn.Module) -> torch.nn.Module:
    """Add noise to every weight. Libraries start with tiny weights and with biases of zero, which would hide faults."""
    with torch.no_grad():
        for weight in model.parameters():
            if weight.is_floating_point():
                weight.add_(NOISE * torch.randn_like(weight))
    return model.eval()
