"""The extensions of Janossy pooling that Section 4.3 of Murphy (2021) defines: other outputs, and other groups."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_float, as_tensor, whole_number
from permlab.pooling.janossy import janossy
from permlab.pooling.libraries import OnTensors, given_back
from permlab.pooling.terms import ELEMENTS_AT_ONCE, Terms, sampling_generator, weighted_sum
from permlab.symmetry import MAX_ORDERS, all_orders, random_orders
from permlab.symmetry.batches import ArrayLike, Batch, Model, Sets, as_sets, on_model_device


def equivariant_janossy(
    f: Model,
    x: object,
    mask: ArrayLike | None = None,
    *,
    samples: int | None = None,
    order: str = "all",
    seed: Seed | None = None,
) -> Any:
    r"""Make a function equivariant: run it in every order, move each row back to its element, and average.

    $$\bar f(x) = \frac{1}{n!} \sum_\pi \pi^{-1} f(\pi x)$$

    This is `janossy` with `output="equivariant"` (Murphy, 2021, Section 4.3).

    Args:
        f: Maps `(m, n, d)`, or a graph's `x` and `adj`, to `(m, n, ...)`, with a row for each element.
        x: Sets of shape `(batch, n, d)`, `Sets`, `Graphs`, or any other batch that `janossy` takes.
        mask: Booleans of shape `(batch, n)`, True at real elements.
        samples: Estimate the mean from this many random orders of each example. By default it is exact.
        order: Which orders take part, as for `janossy`.
        seed: A number or a `torch.Generator`, which fixes the sampled orders. By default every call draws new ones.

    Returns:
        A tensor of shape `(batch, n, ...)`, with zeros at padding.

    >>> equivariant_janossy(lambda x: x.cumsum(1), torch.tensor([[[1.0], [10.0]]]))  # itself, and half the other
    tensor([[[ 6.0000],
             [10.5000]]])
    """
    return janossy(f, x, mask, samples=samples, order=order, output="equivariant", seed=seed)


def separate_janossy(
    f: Model,
    matrix: ArrayLike,
    row_mask: ArrayLike | None = None,
    column_mask: ArrayLike | None = None,
    *,
    samples: int | None = None,
    seed: Seed | None = None,
) -> Any:
    r"""The mean of `f` over the orders of the rows of a matrix and, independently, the orders of its columns.

    $$\bar f(M) = \frac{1}{r!\,c!} \sum_{\pi, \sigma} f(P_\pi M P_\sigma^\top)$$

    This suits bipartite data, in which rows and columns stand for different things (Murphy, 2021, Section 4.3).

    Args:
        f: Maps `(m, rows, columns, ...)` to `(m, ...)`. It never sees padding.
        matrix: An array of shape `(batch, rows, columns, ...)`, such as the ratings of films by users.
        row_mask: Booleans of shape `(batch, rows)`, True at real rows.
        column_mask: Booleans of shape `(batch, columns)`, True at real columns.
        samples: Estimate the mean from this many random pairs of orders. By default it is exact.
        seed: A number or a `torch.Generator`, which fixes the sampled orders. By default every call draws new ones.

    Returns:
        An array of shape `(batch, ...)`, of the type that `f` returns.

    >>> separate_janossy(lambda m: m[:, 0, 0], torch.tensor([[[1.0, 2.0], [3.0, 6.0]]]))  # each entry is first once
    tensor([3.])
    """
    by_row = on_model_device(f, as_sets(matrix, row_mask))
    if by_row.x.ndim < 3 or len(by_row) == 0:
        raise PermlabError(f"matrix has shape {tuple(by_row.x.shape)}; pass (batch, rows, columns, ...)")
    masks = by_row.real.cpu(), as_sets(by_row.x.transpose(1, 2), column_mask).real.cpu()
    generator, call = sampling_generator(samples, seed), OnTensors(f, matrix)

    def chunks() -> Iterator[Terms]:
        for index in range(len(by_row)):
            rows, columns = (mask[index].nonzero()[:, 0] for mask in masks)
            for count, first, second in _pairs_of_orders(len(rows), len(columns), samples, generator):
                picks = torch.cat([rows[first], columns[second]], 1)
                yield Terms.uniform(torch.full((len(first),), index), picks, count)

    def evaluate(terms: Terms) -> Tensor:
        rows, columns = terms.picks.tensor_split([int(masks[0][terms.rows[0]].sum())], 1)
        return call(by_row.x[terms.rows[:, None, None], rows[:, :, None], columns[:, None]])

    return given_back(weighted_sum(evaluate, chunks(), len(by_row)), call.result)


def group_average(
    f: Model,
    x: Batch | ArrayLike,
    group: Sequence[ArrayLike | Callable[..., Any]],
    *,
    samples: int | None = None,
    seed: Seed | None = None,
) -> Any:
    r"""The mean of `f` over any finite group, which makes it invariant to that group (Murphy, 2021, Section 4.3).

    $$\bar f(x) = \frac{1}{|G|} \sum_{g \in G} f(g x)$$

    Args:
        f: Maps a batch of m examples to `(m, ...)`. With a mask, it gets the mask as its last argument.
        x: An array of shape `(batch, n, ...)`, `Sets` or `Graphs`.
        group: Every element of the group, once; `generated_group` lists them. An element is a function of the batch, an
            order of shape `(n,)`, applied as `x[:, order]`, or a `(d, d)` matrix g, applied to each row as g·row.
        samples: Estimate the mean from this many elements, drawn with replacement. By default it is exact.
        seed: A number or a `torch.Generator`, which fixes the sampled elements. By default every call draws new ones.

    Returns:
        An array of shape `(batch, ...)`, of the type that `f` returns.

    >>> group_average(lambda x: x[:, 0], torch.tensor([[1.0, 2.0, 6.0]]), [[0, 1, 2], [1, 2, 0], [2, 0, 1]])
    tensor([3.])
    """
    whole_number("the size of the group", len(group), 1, MAX_ORDERS)
    batch, call = on_model_device(f, x), OnTensors(f, x)
    chosen = torch.arange(len(group))
    if samples is not None:
        samples = whole_number("samples", samples, 1, MAX_ORDERS)
        chosen = torch.randint(len(group), (samples,), generator=sampling_generator(samples, seed))

    def evaluate(terms: Terms) -> Tensor:
        moved = [_act(group[index], batch, x) for index in terms.picks[:: len(batch), 0].tolist()]
        fields = zip(*((*one.values, *([] if one.mask is None else [one.mask])) for one in moved), strict=True)
        return call(*map(torch.cat, fields))

    def terms_for(elements: Tensor) -> Terms:
        rows = torch.arange(len(batch)).repeat(len(elements))
        return Terms.uniform(rows, elements.repeat_interleave(len(batch))[:, None], len(chosen))

    at_once = max(1, ELEMENTS_AT_ONCE // (len(batch) * batch.n))
    return given_back(weighted_sum(evaluate, map(terms_for, chosen.split(at_once)), len(batch)), call.result)


def _act(element: Any, batch: Batch, given: Any) -> Batch:
    if callable(element):
        return batch.with_values(OnTensors(element, given)(batch.x)) if isinstance(batch, Sets) else element(batch)
    element = as_tensor(element, "an element of the group")
    if element.ndim == 1:
        if sorted(element.tolist()) != list(range(batch.n)):
            raise PermlabError(
                f"{element.tolist()} is no order of {batch.n} elements; list 0 to {batch.n - 1}, each once"
            )
        return batch.permute(element)
    d = batch.x.shape[-1]
    if element.shape != (d, d):
        raise PermlabError(f"a matrix of the group has shape {tuple(element.shape)}; x needs one of shape {(d, d)}")
    x = as_float(batch.x, "x")
    return batch.with_values(x @ element.to(x).T, *batch.values[1:])


def _pairs_of_orders(
    rows: int, columns: int, samples: int | None, generator: torch.Generator
) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Pairs of orders, in chunks. Each item is the total number of pairs, the row orders and the column orders."""
    if not rows or not columns:
        raise PermlabError("a matrix has no real row or no real column; give each at least one of both")
    at_once = max(1, ELEMENTS_AT_ONCE // (rows * columns))
    if samples is not None:
        for start in range(0, whole_number("samples", samples, 1, MAX_ORDERS), at_once):
            count = min(at_once, samples - start)
            yield samples, random_orders(rows, count, seed=generator), random_orders(columns, count, seed=generator)
        return
    first, second = all_orders(rows), all_orders(columns)
    if (count := len(first) * len(second)) > MAX_ORDERS:
        raise PermlabError(
            f"{rows} rows and {columns} columns have more than {MAX_ORDERS:,} pairs of orders, too many to visit; "
            "sample them instead, for example with samples=1000"
        )
    for index in torch.arange(count).split(at_once):
        yield count, first[index // len(second)], second[index % len(second)]
