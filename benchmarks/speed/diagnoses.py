"""The diagnoses and the penalty on dense batches, by this version and by version 0.1.0."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from permlab import Birkhoff, Sets, landscape, orbit_variance, sensitivity
from permlab.diagnosis.landscape import slopes_at
from speed.timing import Comparison, Row, Work, seconds
from speed.versions import both_versions, serve

ROUNDS, WIDTH = 21, 64


class Reader(nn.Module):
    """A network for sets of numbers: a layer that relates the elements, and then a masked sum."""

    def __init__(self, middle: nn.Module) -> None:
        super().__init__()
        self.lift, self.middle, self.readout = nn.Linear(1, WIDTH), middle, nn.Linear(WIDTH, 1)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        rows = self.middle(self.lift(x))
        rows = rows[0] if isinstance(rows, tuple) else rows
        return self.readout((rows if mask is None else rows * mask[..., None]).sum(1))


@cache
def _works() -> dict[str, Work]:
    torch.manual_seed(0)
    gru = Reader(nn.GRU(WIDTH, WIDTH, batch_first=True)).eval()
    mlp = Reader(nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))).eval()
    ragged = Sets(torch.randn(128, 30, 1), torch.arange(30) < torch.randint(5, 31, (128, 1)))
    one, many = torch.randn(1, 10, 1), torch.randn(256, 10, 1)
    sampled = partial(orbit_variance, samples=10)

    def penalised(penalty: Birkhoff) -> Work:
        return lambda: penalty(gru, many[:64]).backward()

    return {
        "Exact `orbit_variance` of `x[:, 0]`, 2 sets, n = 3": partial(orbit_variance, lambda x: x[:, 0], many[:2, :3]),
        "Exact `orbit_variance` of a GRU, 1 set, n = 7": partial(orbit_variance, gru, one[:, :7]),
        "Exact `orbit_variance` of DeepSets, 32 sets, n = 5": partial(orbit_variance, mlp, many[:32, :5]),
        "`orbit_variance` of a GRU, 10 samples, 8 sets, n = 10": partial(sampled, gru, many[:8]),
        "`orbit_variance` of a GRU, 10 samples, 256 sets, n = 10": partial(sampled, gru, many),
        "`orbit_variance` of DeepSets, 10 samples, 128 sets, n = 5 to 30": partial(sampled, mlp, ragged),
        "`sensitivity` of a GRU, n = 10": partial(sensitivity, gru, one),
        "`sensitivity` of DeepSets, n = 30": partial(sensitivity, mlp, ragged.x[:1]),
        "`landscape` of a GRU, n = 10": partial(landscape, gru, one),
        "The same without faces": partial(landscape, gru, one, faces=False),
        "Its slopes at all 24 vertices": partial(slopes_at, gru, one, landscape(gru, one), range(24)),
        "A shuffling penalty on a GRU with its gradient, 64 sets": penalised(Birkhoff.shuffling()),
        "The same with finite differences": penalised(Birkhoff(1.0, 0.01)),
    }


def diagnoses() -> Iterator[Row]:
    with both_versions(__name__) as versions:
        for name in _works():
            times = np.array([[ask(name) for ask in versions.values()] for _ in range(1 + ROUNDS)])
            yield Comparison(times[1:]).as_long(name)  # The first round loads libraries.


if __name__ == "__main__":
    torch.set_num_threads(1)
    serve(lambda name: seconds(_works()[name]))
