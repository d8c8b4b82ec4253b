"""Orbit variance: how much a model's output varies over the orders of one input."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_float, as_generator, as_rows, one_of, whole_number
from permlab.diagnosis.orbits import Declared, orbits_of
from permlab.symmetry import Batch, Model, on_model_device
from permlab.symmetry.orders import MAX_ORDERS, all_orders, random_orders, shuffling_orders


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
    model: Model,
    inputs: Any,
    *,
    samples: int | None = None,
    seed: Seed = 0,
    scaling: str = "mean",
    axes: Any = None,
    returns: Any = None,
    ordered: bool | str = False,
    axis: str | None = None,
) -> OrbitVariance:
    r"""The variance of the output over all orders of each example. It is zero for an invariant model.

    $$\frac{1}{n!} \sum_\pi \lVert f(\pi x) - \bar f(x) \rVert^2$$

    Args:
        model: Any callable. It runs in the mode that it is in.
        inputs: `Sets`, `Graphs`, an array of shape `(batch, n, ...)`, or any other batch that `audit` takes.
        samples: Give an unbiased estimate from this many random orders. By default the sum is exact.
        scaling: `"mean"` is the formula above. `"thesis"` is Murphy's Equation 4.16, the sum over all
            pairs of orders: 2(n!)² times as much, after vector outputs are scaled to unit norm.
        seed: Fixes the sampled orders.
        axes, returns, ordered: As for `audit`. The rows of an output that has one for each element are lined up.
        axis: The axis to reorder, where the inputs have several sets. By default it is the first.

    Returns:
        An `OrbitVariance`, with one value for each example.

    >>> orbit_variance(lambda x: x[:, 0], [[0.0, 2.0]]).values
    tensor([1.], dtype=torch.float64)
    """
    declared = Declared(axes, returns, ordered or (), axis)
    # A plain batch with sampled orders takes one call for each sample, and needs no orbit of a single example.
    batch = on_model_device(model, inputs) if samples is not None and declared.is_plain(inputs) else None
    orbits = orbits_of(model, inputs, declared) if batch is None else []
    sizes = torch.tensor([orbit.n for orbit in orbits]) if batch is None else batch.real.sum(1).cpu()
    if not len(sizes):
        raise PermlabError("the batch holds no example; pass at least one")
    thesis = one_of("scaling", scaling, ("mean", "thesis")) == "thesis"

    def variance(outputs: Tensor, correction: int) -> Tensor:
        outputs = outputs.double()
        if thesis and outputs.shape[-1] > 1:
            outputs = torch.nn.functional.normalize(outputs, dim=-1)
        return outputs.var(0, correction=correction).sum(-1)

    if samples is None:
        values = torch.stack([variance(orbit.outputs(all_orders(orbit.n)), 0) for orbit in orbits])
    else:
        samples, generator = whole_number("samples", samples, 2, MAX_ORDERS), as_generator(seed)
        if batch is not None:
            values = variance(shuffled_outputs(model, batch, samples, generator), 1)
        else:
            orders = (random_orders(orbit.n, samples, seed=generator) for orbit in orbits)
            values = torch.stack([variance(orbit.outputs(each), 1) for orbit, each in zip(orbits, orders, strict=True)])
    if thesis:
        # (n!)² overflows from n = 99, so the product is taken in logarithms, where a variance of 0 stays 0.
        values = 2 * (values.log() + 2 * torch.lgamma(sizes.double() + 1)).exp()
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
