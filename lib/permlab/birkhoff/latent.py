"""Holding a latent layer's scale steady (Murphy 2021, Sections 5.2.2 and 5.5.2).

A network can cheat a penalty on a latent layer by shrinking that layer and enlarging the next. Noise makes a small
latent useless, and a penalty on its norm stops it from growing without end to escape the noise.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, Seed, as_generator, number, tapped


@dataclass
class Latent:
    """What `noisy_latent` saw."""

    value: Tensor | None = None
    """The layer's output in the last pass, before any noise."""

    @property
    def norm(self) -> Tensor:
        """The mean of ‖h‖ over the examples. Add γ times this to the loss."""
        if self.value is None:
            raise PermlabError("the latent layer has not run; call the model inside the with block")
        return self.value.reshape(len(self.value), -1).norm(dim=1).mean()


@contextmanager
def noisy_latent(model: nn.Module, layer: str = "latent", noise: float = 1.0, *, seed: Seed = 0) -> Iterator[Latent]:
    """Within the block, add Gaussian noise of deviation `noise` to a layer's output.

    Every pass within one block gets the same noise, so that it cancels in a finite difference. Pass a generator as
    `seed`, so that each block gets new noise.
    """
    latent, generator, noise = Latent(), as_generator(seed), number("the noise", noise)
    drawn: dict[torch.Size, Tensor] = {}

    def add_noise(output: Tensor) -> Tensor:
        latent.value = output
        if noise and output.shape not in drawn:
            drawn[output.shape] = noise * torch.randn(output.shape, generator=generator).to(output)
        return output + drawn[output.shape] if noise else output

    with tapped(model, layer, add_noise):
        yield latent
