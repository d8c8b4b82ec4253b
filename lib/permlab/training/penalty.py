"""Birkhoff regularization (Murphy 2021, Chapter 5)."""

import re
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor, nn

from permlab.errors import number, one_of
from permlab.parsing import parse_options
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


def parse_penalty(text: str) -> Birkhoff | None:
    """Read `none`, `birkhoff`, or the penalty's settings, as in `strength=4 epsilon=0.1`."""
    if "=" not in text:
        return Birkhoff() if one_of("penalty", text, ("none", "birkhoff")) == "birkhoff" else None
    words = re.split(r"[\s,;]+(?=[\w-]+=)", re.sub(r"\s*=\s*", "=", text.strip()))
    names = [field.name for field in fields(Birkhoff)]
    return Birkhoff(
        **{one_of("setting of the penalty", name, names): value for name, value in parse_options(words).items()}
    )
