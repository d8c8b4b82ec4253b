"""Birkhoff regularization (Murphy 2021, Chapter 5)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from permlab.errors import number
from permlab.symmetry.batches import as_batch
from permlab.symmetry.birkhoff import random_swaps, step_toward
from permlab.tensors import Seed


@dataclass(frozen=True)
class Birkhoff:
    r"""Penalise the change in a model's output along a random segment of the Birkhoff polytope.

    $$R = \lambda \, \lVert f(x) - f(T_D(x)) \rVert / \varepsilon$$

    Each example gets its own D. It acts on the positional encoding if the model declares one, and
    otherwise on the input. In `train`, f is in units of the target's standard deviation.

    Args:
        strength: λ.
        epsilon: ε, the Frobenius distance of D from the identity. At 2, D is an exact swap.
    """

    strength: float = 16.0
    epsilon: float = 0.01

    def __post_init__(self) -> None:
        number("the strength λ", self.strength)
        number("the distance ε", self.epsilon, positive=True, most=2)

    def __call__(self, model: nn.Module, inputs: Any, outputs: Tensor, *, seed: Seed = 0) -> Tensor:
        """The penalty for a batch, given the model's `outputs` for it."""
        batch = as_batch(inputs)
        steps = step_toward(random_swaps(batch.real, seed=seed), self.epsilon)
        name = getattr(model, "positional_encoding", None)
        if name is None:
            moved = batch.mix(steps).feed(model)
        else:
            encoding = model.get_parameter(name)[: batch.n]
            moved = batch.feed(lambda *args: torch.func.functional_call(model, {name: steps @ encoding}, args))
        return self.strength * (moved - outputs).reshape(len(batch), -1).norm(dim=1).mean() / self.epsilon
