"""The options of the training loop. A task and a model each declare their own."""

from dataclasses import dataclass
from typing import Annotated

from permlab._core import Option

StandardizeTarget = Annotated[
    bool,
    Option(
        "For regression: shift and scale the target to mean 0 and standard deviation 1 for training.",
        before=True,
        stored_if_changed=True,
    ),
]

Rotations = Annotated[
    bool,
    Option(
        "Turn every training example by a new random rotation, and average 20 rotations in a prediction.",
        before=False,
        stored_if_changed=True,
    ),
]
TangentProp = Annotated[
    float,
    Option(
        "The weight in the loss of the output's squared slope under rotations (TangentProp).",
        before=0.0,
        stored_if_changed=True,
    ),
]
Coordinates = Annotated[
    int,
    Option(
        "How many of the first features are coordinates: 2 or 3. With 0, they are columns named x, y and z, if needed.",
        most=3,
        before=0,
        stored_if_changed=True,
    ),
]


@dataclass(frozen=True)
class TrainingOptions:
    """These defaults hold wherever a task's recipe gives no other."""

    steps: Annotated[int, Option("Optimiser steps.", 1, 10_000_000)] = 1000
    batch_size: Annotated[int, Option("Examples in each step.", 2, 65_536)] = 64
    learning_rate: Annotated[float, Option("The peak of AdamW's one-cycle schedule.", positive=True)] = 0.005
    beta2: Annotated[float, Option("AdamW's β₂, the decay of squared gradients.", most=0.99999, before=0.999)] = 0.999
    weight_decay: Annotated[float, Option("AdamW's weight decay.")] = 0.0
    jitter: Annotated[float, Option("The standard deviation of Gaussian noise on the standardised features.")] = 0.0
    latent_noise: Annotated[float, Option("The standard deviation of Gaussian noise on the latent layer.")] = 0.0
    latent_norm: Annotated[float, Option("γ, the weight of the latent layer's norm in the loss.")] = 0.0
    pi_sgd: Annotated[bool, Option("Shuffle every training example, and average 20 orders in a prediction.")] = False
    copies: Annotated[int, Option("Relabelled copies of each training graph.", 0, 1000)] = 0
    """Only a model that gives it a default has this option."""
    standardize_target: StandardizeTarget = True
    """Only a built-in model on a regression task has this option."""
    rotations: Rotations = False
    tangent_prop: TangentProp = 0.0
    """Only a task whose elements may be points in space has these two options."""
    coordinates: Coordinates = 0
    """Only a user's own data has this option. It sets `Task.coordinates`."""
