"""Janossy pooling: make any function invariant by averaging it over orders (Murphy 2021, Chapter 4)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from permlab.errors import PermlabError, whole_number
from permlab.symmetry.batches import Sets, on_model_device
from permlab.symmetry.orders import MAX_ORDERS, all_orders, random_orders
from permlab.tensors import Seed, as_generator

_ELEMENTS_AT_ONCE = 2**16


def janossy(
    f: Callable[[Tensor], Tensor],
    x: Any,
    mask: Any = None,
    *,
    k: int | None = None,
    samples: int | None = None,
    seed: Seed = 0,
) -> Tensor:
    r"""The mean of `f` over the orders of each set.

    $$\bar f(x) = \frac{1}{n!} \sum_\pi f(x_{\pi(1)}, \dots, x_{\pi(k)})$$

    Args:
        f: Maps sequences `(m, length, d)` to `(m, ...)`. It never sees padding, so with a mask and
            no `k` the length is each set's own size.
        x: Sets of shape `(batch, n, d)`.
        mask: `(batch, n)`, True at real elements.
        k: Give `f` only the first k elements of each order. A smaller set is filled up with zeros.
        samples: Estimate the mean from this many random orders of each set. By default it is exact.

    Returns:
        `(batch, ...)`

    >>> janossy(lambda pair: pair.prod(1), torch.tensor([[[1.0], [2.0], [4.0]]]), k=2)  # (2 + 4 + 8) / 3
    tensor([[4.6667]])
    """
    sets = on_model_device(f, Sets(x, mask)).trimmed()
    if sets.x.ndim != 3 or len(sets) == 0:
        raise PermlabError(
            f"x has shape {tuple(sets.x.shape)}; pass at least one set in shape (batch, n, d), "
            "with x[..., None] for sets of plain numbers"
        )
    k = k if k is None else whole_number("k", k, 1, 10_000)
    samples = samples if samples is None else whole_number("samples", samples, 1, MAX_ORDERS)
    sizes, generator = sets.real.sum(1).cpu(), as_generator(seed)
    if not sizes.all():
        raise PermlabError(f"set {int(sizes.argmin())} is empty; give every set at least one real element")

    means, members = [], []
    for size in sizes.unique().flip(0).tolist():  # largest first, so that a refusal comes at once
        rows = (sizes == size).nonzero()[:, 0]
        means.append(_mean_over_orders(f, sets.x[rows, :size], k or size, samples, generator))
        members.append(rows)
    return torch.cat(means)[torch.cat(members).argsort()]


def _mean_over_orders(
    f: Callable[[Tensor], Tensor], x: Tensor, k: int, samples: int | None, generator: torch.Generator
) -> Tensor:
    batch, n, _ = x.shape
    chunk = max(1, _ELEMENTS_AT_ONCE // (batch * k))
    if samples is None:
        listed = all_orders(n, min(k, n))
        count, chunks = len(listed), (orders.expand(batch, -1, -1) for orders in listed.split(chunk))
    else:
        lengths = [min(chunk, samples - start) for start in range(0, samples, chunk)]
        count, chunks = (
            samples,
            (random_orders(n, batch * m, seed=generator).view(batch, m, n) for m in lengths),
        )

    total: Any = 0
    for orders in chunks:
        sequences = x[torch.arange(batch).view(-1, 1, 1), orders[..., :k]].flatten(0, 1)
        outputs = f(pad(sequences, (0, 0, 0, k - sequences.shape[1])))
        if outputs.shape[:1] != sequences.shape[:1]:
            raise PermlabError(
                f"f turned {len(sequences)} sequences into shape {tuple(outputs.shape)}; "
                "it must keep the first axis, with one result for each sequence"
            )
        total = total + outputs.unflatten(0, (batch, -1)).sum(1)
    return total / count
