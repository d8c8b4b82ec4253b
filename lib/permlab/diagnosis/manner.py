"""What is known about how to run a model, and whether it draws random numbers."""

import random
import sys
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch

from permlab._core import borrowed_generators
from permlab._core.seeds import global_generators, state_of
from permlab.calling import (
    Declared,
)
from permlab.calling.padding import Padding
from permlab.calling.styles import CallStyle

PLACES = ("trimmed", "padded", "in its batch")
"""Where an example runs. The later ones are for a model that takes only the shape that it was given."""


@dataclass
class Manner:
    """What the user has said about a model, and what its first calls have shown about how to run it."""

    declared: Declared = field(default_factory=Declared)
    axis: str | None = None
    place: str = PLACES[0]
    style: CallStyle | None = None
    """It is None before the first call."""
    stateful: bool = False
    """Whether a call changes the model, for example by filling a cache."""
    drifts: bool = False
    """Whether that changes its output in every call, as a running mean does. Each call then starts from one state."""
    draws: bool = False
    """Whether a call draws random numbers."""
    padding: Padding | None = None
    without_padding: Padding | None = None
    """How the model is told that nothing is padding, if a short trial has shown that."""
    together: dict[bool, bool] = field(default_factory=dict)
    """Whether the orders may share a call: under False those of one example, and under True those of several."""
    most_at_once: int = sys.maxsize
    """A limit on the examples in one call, where memory is scarce."""
    is_in_training: bool = False
    """Whether the model is trained between two measurements. It then always gets a sandbox."""


def global_states() -> list[Any]:
    return list(map(state_of, global_generators().values()))


def next_draws() -> tuple[float, ...]:
    return float(torch.rand((), dtype=torch.float64, device="cpu")), np.random.random(), random.random()


@cache
def first_draws() -> tuple[float, ...]:
    """What the global generators give in a sandbox in which nothing has drawn from them."""
    with borrowed_generators(0):
        return next_draws()
