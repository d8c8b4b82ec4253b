"""The toy of Murphy's Figure 5.9: what noise and a norm penalty do to the size of a hidden layer."""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from permlab._core import as_generator, borrowed_generators, number, whole_number
from permlab.birkhoff import noisy_latent
from permlab.models.layers import mlp


def latent_noise_toy(*, steps: int = 3000, gamma: float = 0.01, seed: int = 0) -> dict[str, Tensor]:
    """Fit a linear function of ten inputs with one hidden layer of 16 units, in three ways.

    Returns:
        For each way, the hidden layer's mean norm at every step, before any noise is added.
    """
    steps, gamma = whole_number("steps", steps, 1, 1_000_000), number("gamma", gamma)
    ways = {"plain": (0.0, 0.0), "noise": (1.0, 0.0), "noise and norm penalty": (1.0, gamma)}
    return {name: _train(noise, weight, steps, seed) for name, (noise, weight) in ways.items()}


def _train(noise: float, gamma: float, steps: int, seed: int) -> Tensor:
    generator = as_generator(seed)
    x = torch.randn(256, 10, generator=generator)
    y = x @ torch.randn(10, 1, generator=generator)
    with borrowed_generators(seed):
        model = mlp(10, 16, 1)
    optimizer, norms = torch.optim.Adam(model.parameters(), 0.01), []
    for _ in range(steps):
        with noisy_latent(model, "1", noise, seed=generator) as latent:
            loss = mse_loss(model(x), y) + gamma * latent.norm
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        norms.append(latent.norm.detach())
    return torch.stack(norms)
