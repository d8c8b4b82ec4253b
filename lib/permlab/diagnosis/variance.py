"""Orbit variance: how much a model's output varies over the orders of one input."""

from dataclasses import dataclass

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_float, as_generator, as_rows, one_of, whole_number
from permlab.calling.declarations import Axes
from permlab.diagnosis.orbits import Declared, orbits_of
from permlab.symmetry import Batch, Model, on_model_device
from permlab.symmetry.batches import ArrayLike
from permlab.symmetry.orders import MAX_ORDERS, all_orders, random_orders, shuffling_orders


@dataclass(frozen=True, eq=False)
class OrbitVariance:
    """The result of `orbit_variance`."""

    values: Tensor
    """One variance for each example, as `(batch,)` in float64."""
    samples: int | None
    """The number of orders sampled for each example, or None if every order was visited."""

    @property
    def exact(self) -> bool:
        """Whether every order was visited."""
        return self.samples is None

    @property
    def mean(self) -> float:
        """The mean of the variances over the examples."""
        return float(self.values.mean())


@torch.no_grad()
def orbit_variance(
    model: Model,
    inputs: object,
    *,
    samples: int | None = None,
    seed: Seed = 0,
    scaling: str = "mean",
    axes: Axes = None,
    returns: Axes = None,
    ordered: bool | str = False,
    axis: str | None = None,
) -> OrbitVariance:
    r"""The variance of the output over all orders of each example. It is zero for an invariant model.

    $$\frac{1}{n!} \sum_\pi \lVert f(\pi x) - \bar f(x) \rVert^2$$

    Args:
        model: A module or a function. Its mode is not changed, so call `model.eval()` first to switch dropout off.
        inputs: `Sets`, `Graphs`, an array of shape `(batch, n, ...)`, or any other batch that `audit` takes.
        samples: Give an unbiased estimate from this many random orders. By default the sum is exact.
        scaling: `"mean"` is the formula above. `"thesis"` is Equation 4.16 of Murphy (2021), a sum over all pairs of
            orders. It is 2(n!)² times as large, after vector outputs are scaled to unit norm.
        seed: Fixes the sampled orders.
        axes: A name for each axis of each input, such as `"b n _"`, as for `audit`. By default they are inferred.
        returns: The same for the outputs. An output with a row for each element is compared element by element.
        ordered: The axes whose order is meant to matter, as for `audit`. They are never reordered.
        axis: The name of the axis to reorder, where the inputs hold several sets. By default it is the first.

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
    sums_over_pairs = one_of("scaling", scaling, ("mean", "thesis")) == "thesis"

    def variance(outputs: Tensor, correction: int) -> Tensor:
        outputs = outputs.double()
        if sums_over_pairs and outputs.shape[-1] > 1:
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
    if sums_over_pairs:
        # (n!)² overflows from n = 99, so the product is taken in logarithms, where a variance of 0 stays 0.
        values = 2 * (values.log() + 2 * torch.lgamma(sizes.double() + 1)).exp()
    return OrbitVariance(values, samples)


def shuffled_outputs(model: Model, batch: Batch, samples: int, seed: Seed) -> Tensor:
    """The outputs for `samples` independent shuffles of each example, as `(samples, batch, outputs)`."""
    generator = as_generator(seed)
    shuffles = (batch.permute(shuffling_orders(batch.real, seed=generator)) for _ in range(samples))
    return torch.stack([as_rows(shuffled.feed(model), len(batch)).cpu() for shuffled in shuffles])


def encoding_variance(encoding: ArrayLike) -> float:
    """How much a positional encoding differs between positions: the sum of the variances of its columns.

    A transformer whose encoding has no variance is invariant. A transformer may also be invariant with a large
    variance, because it can ignore its encoding. So read this number together with `orbit_variance`.

    Args:
        encoding: An array of shape `(n, d)`, with a row for each position.

    Returns:
        The variance, which is 0 or more.

    >>> encoding_variance([[0.0, 5.0], [2.0, 5.0]])
    1.0
    """
    return float(as_float(encoding, "the encoding").detach().var(0, correction=0).sum().cpu())
