"""Forces from a model of an energy."""

import torch
from torch import Tensor, nn


class WithForces(nn.Module):
    """A model of one number for each set of points, together with minus that number's gradient at each point.

    If the number is an energy, those vectors are the forces. If no rotation changes it, they turn with the points.

    Args:
        model: Takes `(batch, n, d + features)` sets, in which the coordinates come first, and returns `(batch,)`.
        names: The names of the number and of the vectors, in the dictionary that is returned.

    >>> springs = WithForces(lambda x: x[..., :2].square().sum((1, 2)) / 2)
    >>> springs(torch.tensor([[[3.0, 4.0]]]), torch.zeros(1, 1, 0))
    {'energy': tensor([12.5000]), 'forces': tensor([[[-3., -4.]]])}
    """

    def __init__(self, model: nn.Module, names: tuple[str, str] = ("energy", "forces")) -> None:
        super().__init__()
        self.model, self.names = model, names

    @torch.enable_grad()
    def forward(self, points: Tensor, features: Tensor) -> dict[str, Tensor]:
        """From `(batch, n, d)` points and their `(batch, n, features)` further features. No result has a gradient."""
        points = points.detach().requires_grad_()
        energy = self.model(torch.cat([points, features], -1))
        (gradient,) = torch.autograd.grad(energy.sum(), points)
        return dict(zip(self.names, (energy.detach(), -gradient), strict=True))
