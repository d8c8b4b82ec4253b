"""A small training with all that a measurement could disturb: dropout, batch norm and three random generators."""

import random

import numpy as np
import torch
from torch import nn

N = 5


def network():
    torch.manual_seed(0)
    layers = [nn.Linear(2, 4), nn.Flatten(), nn.Linear(4 * N, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 1)]
    return nn.Sequential(*layers)


def batch(count=8):
    x = torch.randn(count, N, 2, generator=torch.Generator().manual_seed(1))
    return x, x[..., 0].amax(1, keepdim=True)


def train(model, after_step=lambda loss: None, steps=12, before_backward=lambda loss: None, extra=lambda: 0):
    """Returns all that the training leaves behind."""
    torch.manual_seed(2), np.random.seed(2), random.seed(2)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(steps):
        x = torch.randn(8, N, 2) * random.uniform(1, 2) + np.random.rand()
        optimizer.zero_grad()
        loss = (model(x) - x[..., 0].amax(1, keepdim=True)).square().mean() + extra()
        before_backward(loss)
        loss.backward()
        optimizer.step()
        after_step(loss)
    tensors = [*model.state_dict().values(), *(weight.grad for weight in model.parameters()), torch.get_rng_state()]
    modes = [layer.training for layer in model.modules()]
    return [each.tolist() for each in tensors], modes, np.random.rand(), random.random()
