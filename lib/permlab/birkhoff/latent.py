"""Keeping the scale of a latent layer steady (Murphy 2021, Sections 5.2.2 and 5.5.2).

A network can lower a penalty on a latent layer, with no change in its predictions, by shrinking that layer and
enlarging the next. Noise prevents this, because it hides a small latent vector. A penalty on the vector's norm then
stops the network from making it ever larger than the noise.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, Seed, number
from permlab._core.checkpoints import changed_output, is_backward_pass
from permlab._core.layers import Kept, tapped
from permlab._core.tensors import fresh_generator
from permlab.birkhoff.passes import IS_TRIAL


@dataclass
class Latent:
    """The output of the layer, as `noisy_latent` recorded it."""

    value: Tensor | None = None
    """The layer's output in the last pass, before any noise."""

    @property
    def norms(self) -> Tensor:
        """‖h‖ for each example."""
        if self.value is None:
            raise PermlabError("the latent layer has not run; call the model inside the with block")
        return self.value.reshape(len(self.value), -1).norm(dim=1)

    @property
    def norm(self) -> Tensor:
        """The mean of ‖h‖ over the examples. Add γ times this to the loss."""
        return self.norms.mean()


@contextmanager
def noisy_latent(
    model: nn.Module, layer: str = "latent", noise: float = 1.0, *, seed: Seed | None = None
) -> Iterator[Latent]:
    """Add Gaussian noise to the output of one layer, inside a `with` block (Murphy, 2021, Section 5.5.2).

    The noise stops a network from lowering a penalty on that layer merely by shrinking its output. Every pass within
    one block gets the same noise, so the noise cancels in a finite difference. If the layer runs inside
    `torch.utils.checkpoint`, call `backward` inside the block.

    Args:
        model: The network.
        layer: The name of the layer, as in `model.named_modules()`. `latent` takes the model's `latent_layer`.
        noise: The standard deviation of the noise. With 0, the output is only recorded.
        seed: A number or a `torch.Generator`, which fixes the noise. By default each block gets new noise, and
            `torch.manual_seed` fixes it as it fixes dropout.

    Returns:
        A context manager that gives a `Latent`. That holds the layer's output before the noise, and its mean `norm`.

    >>> model, x = nn.Sequential(nn.Identity()), torch.tensor([[3.0, 4.0]])
    >>> with noisy_latent(model, "0") as latent:
    ...     output = model(x)
    >>> torch.equal(output, x), float(latent.norm)
    (False, 5.0)
    """
    latent, generator, noise = Latent(), fresh_generator(seed), number("the noise", noise)
    drawn: dict[torch.Size, Tensor] = {}
    last: Kept | None = None

    def add_noise(output: Tensor) -> Tensor:
        nonlocal last
        if IS_TRIAL.get():
            return output
        if not is_backward_pass():
            last = Kept(output)
            latent.value = last.copy
        if noise and output.shape not in drawn:
            drawn[output.shape] = noise * torch.randn(output.shape, generator=generator).to(output)
        return output + drawn[output.shape] if noise else output

    remedy = "call backward() inside the with block, or put the noise on a layer outside the checkpoint"
    with changed_output(model, layer, add_noise, remedy) if noise else tapped(model, layer, add_noise):
        yield latent
    if last is not None:
        latent.value = last.value
