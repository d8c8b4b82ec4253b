"""The diagnoses with a group, against a plain loop over rotations and against e3nn's test."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn

from permlab import Points, Vectors, orbit_variance, sensitivity
from permlab.symmetry import named_group
from speed.timing import Comparison, Row

ROUNDS, WIDTH = 7, 32
DECLARED = {"group": "O3", "axes": Points("b n xyz"), "returns": Vectors("b n xyz")}


class Pulls(nn.Module):
    """A vector for each point: the offsets to the other points, weighted by a network on their lengths."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Sequential(nn.Linear(1, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 1))

    def forward(self, pos: Tensor) -> Tensor:
        offsets = pos[:, :, None] - pos[:, None]
        return (self.weights(offsets.square().sum(-1, keepdim=True)) * offsets).sum(2)


@torch.no_grad()
def _loop(model: nn.Module, clouds: Tensor, count: int) -> Tensor:
    """The whole batch in one pose after another. The matrices are drawn at once."""
    matrices = named_group("O3").random(count).matrix.float()
    return torch.stack([model(clouds @ matrix.T) @ matrix for matrix in matrices]).var(0).sum((1, 2))


def motions() -> Iterator[Row]:
    from e3nn.util.test import equivariance_error

    torch.manual_seed(0)
    model = Pulls().eval()
    for count, n, samples in ((1, 9, 100), (1, 9, 1000), (1, 100, 100), (32, 9, 100)):
        clouds = torch.randn(count, n, 3)
        work = f"{count} cloud{'s' * (count > 1)} of {n} points, {samples:,} poses"
        ours = partial(orbit_variance, model, clouds, samples=samples, **DECLARED)  # type: ignore[arg-type]
        loop = partial(_loop, model, clouds, samples)
        yield Comparison.of(loop, ours, ROUNDS).as_fast(f"`orbit_variance` against a loop, {work}")
    cloud = torch.randn(1, 9, 3)
    options = {"irreps_in": ["1o"], "irreps_out": ["1o"], "do_translation": False}
    theirs = torch.no_grad()(partial(equivariance_error, model, [cloud], ntrials=50, **options))  # two parities each
    search = partial(sensitivity, model, cloud, samples=100, **DECLARED)
    yield Comparison.of(theirs, search, ROUNDS).as_fast("`sensitivity` against e3nn, 1 cloud of 9 points, 100 poses")
