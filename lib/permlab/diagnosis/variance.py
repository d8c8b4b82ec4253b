"""Orbit variance: how much a model's output varies over the orders of one input."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_float, as_generator, as_rows, one_of, whole_number
from permlab.diagnosis.probing import outputs_in_orders
from permlab.symmetry import Batch, Model, on_model_device
from permlab.symmetry.orders import MAX_ORDERS, all_orders, shuffling_orders


@dataclass(frozen=True, eq=False)
class OrbitVariance:
    values: Tensor
    """One variance for each example, in float64."""
    samples: int | None
    """The number of orders sampled for each example, or None if every order was visited."""

    @property
    def exact(self) -> bool:
        return self.samples is None

    @property
    def mean(self) -> float:
        return float(self.values.mean())


@torch.no_grad()
def orbit_variance(
    model: Model, inputs: Any, *, samples: int | None = None, seed: Seed = 0, scaling: str = "mean"
) -> OrbitVariance:
    r"""The variance of the output over all orders of each example. It is zero for an invariant model.

    $$\frac{1}{n!} \sum_\pi \lVert f(\pi x) - \bar f(x) \rVert^2$$

    Args:
        inputs: `Sets`, `Graphs`, or an array of shape `(batch, n, ...)`.
        samples: Give an unbiased estimate from this many random orders. By default the sum is exact.
        scaling: `"mean"` is the formula above. `"thesis"` is Murphy's Equation 4.16, the sum over all
            pairs of orders: 2(n!)² times as much, after vector outputs are scaled to unit norm.

    >>> orbit_variance(lambda x: x[:, 0], [[0.0, 2.0]]).values
    tensor([1.], dtype=torch.float64)
    """
    batch = on_model_device(model, inputs)
    if len(batch) == 0:
        raise PermlabError("the batch holds no example; pass at least one")
    thesis = one_of("scaling", scaling, ("mean", "thesis")) == "thesis"

    def variance(outputs: Tensor, correction: int) -> Tensor:
        outputs = outputs.double()
        if thesis and outputs.shape[-1] > 1:
            outputs = torch.nn.functional.normalize(outputs, dim=-1)
        return outputs.var(0, correction=correction).sum(-1)

    if samples is None:
        examples = (batch[index].trimmed() for index in range(len(batch)))
        values = torch.stack([variance(outputs_in_orders(model, one, all_orders(one.n)), 0) for one in examples])
    else:
        values = variance(shuffled_outputs(model, batch, whole_number("samples", samples, 2, MAX_ORDERS), seed), 1)
    if thesis:
        # (n!)² overflows from n = 99, so the product is taken in logarithms, where a variance of 0 stays 0.
        values = 2 * (values.log() + 2 * torch.lgamma(batch.real.sum(1).cpu().double() + 1)).exp()
    return OrbitVariance(values, samples)


def shuffled_outputs(model: Model, batch: Batch, samples: int, seed: Seed) -> Tensor:
    """The outputs for `samples` independent shuffles of each example, as `(samples, batch, outputs)`."""
    generator = as_generator(seed)
    shuffles = (batch.permute(shuffling_orders(batch.real, seed=generator)) for _ in range(samples))
    return torch.stack([as_rows(shuffled.feed(model), len(batch)).cpu() for shuffled in shuffles])


def encoding_variance(encoding: Any) -> float:
    """The positional encoding variance of an `(n, d)` encoding: each column's variance over positions, summed.

    Zero makes a transformer invariant. The converse fails, since a network may ignore its encoding, so read this
    beside the variance of the output.

    >>> encoding_variance([[0.0, 5.0], [2.0, 5.0]])
    1.0
    """
    return float(as_float(encoding, "the encoding").detach().var(0, correction=0).sum().cpu())
