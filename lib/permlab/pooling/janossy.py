"""Janossy pooling: make any function invariant by averaging it over orders (Murphy 2021, Chapter 4)."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from permlab._core import PermlabError, Seed, as_generator, one_of, whole_number
from permlab._core.nested import label_each, tensors_in, with_tensors
from permlab.calling import Declared, Subject, is_plain_batch
from permlab.calling.declarations import Axes
from permlab.pooling.libraries import OnTensors, given_back
from permlab.pooling.structured import structured_janossy
from permlab.pooling.terms import ORDERS, Terms, chunk_size, terms_of, uses_stored_orders, weighted_sum
from permlab.pooling.traceable import ascending_orders, traceable_janossy
from permlab.pooling.votes import Votes, is_discrete, most_frequent
from permlab.symmetry import MAX_ORDERS, Batch, Graphs, Model, Sets, on_model_device
from permlab.symmetry.batches import ArrayLike, OutputKinds, as_sets, real_first
from permlab.symmetry.traversals import feature_ranks

OUTPUTS = ("invariant", "equivariant")


def janossy(
    f: Callable[..., Any],
    x: object,
    mask: ArrayLike | None = None,
    *,
    k: int | None = None,
    samples: int | None = None,
    order: str = "all",
    output: OutputKinds | None = None,
    recompute: bool = False,
    seed: Seed | None = None,
    shared: bool = False,
    axes: Axes = None,
    returns: Axes = None,
    ordered: bool | str | tuple[str, ...] = (),
) -> Any:
    r"""Janossy pooling: the mean of `f` over the orders of each set or graph (Murphy, 2021, Chapter 4).

    $$\bar f(x) = \frac{1}{n!} \sum_\pi f(x_{\pi(1)}, \dots, x_{\pi(k)})$$

    Args:
        f: Maps sequences `(m, length, d)` to `(m, ...)`; for graphs it is called as `f(x, adj)`. It never sees
            padding, so with a mask and no `k` the length is each example's own size. A mask or lengths that it
            requires say so. It may return a tuple or a dictionary of such tensors. A function of NumPy or JAX arrays
            gets such arrays.
        x: Sets of shape `(batch, n, d)`, `Sets` or `Graphs`. Any other batch that `audit` takes is passed to `f` in its
            own form, one example and one order at a time. It takes no `mask`, `k` or `recompute`.
        mask: `(batch, n)`, True at real elements.
        k: Give `f` only the first k elements of each order. A smaller example is filled up with zeros.
        samples: Estimate the mean, without bias, from this many random orders of each example. By default it is exact.
        order: Which orders take part. `all`: every one. `subsets`: each subset of k elements once, sorted. `sorted`:
            the one canonical order; for a graph, every way to break its ties. `dfs` and `bfs`: every search of a
            graph, weighted by its chance when each free choice is uniform.
        output: `equivariant` for a result with a row for each element, which then goes back to its element before
            the mean is taken. For several results, a tuple or a dictionary of these words, as `f` returns them.
            The default is `invariant` for an array, `Sets` or `Graphs`. Otherwise it is found as in `audit`.
        recompute: Save memory in training: keep no activations, and run `f` again in the backward pass.
            If `f` then gives another result, that pass raises an error. Dropout gives the same result.
        seed: A number or a `torch.Generator`, which fixes the sampled orders. By default every call draws new ones,
            and `torch.manual_seed` fixes them as it fixes dropout.
        shared: Give all examples of one size the same sampled orders, so that an example's result does not depend on
            the rest of the batch. `seed` must then be a number.
        axes: A name for each axis of each input, such as `"b n _"`, as for `audit`.
        returns: The same for the outputs, in place of `output`.
        ordered: The axes whose order is meant to matter, as for `audit`. They are never reordered.

    Returns:
        An array of shape `(batch, ...)`, or a tuple or a dictionary of them, of the type that `f` returns. An
        equivariant result has shape `(batch, n, ...)`, with zeros at padding. For other inputs than an array, `Sets` or
        `Graphs`, it has the shape of `f`'s own output for the batch, and that output's values at the padding.

    >>> janossy(lambda pair: pair.prod(1), torch.tensor([[[1.0], [2.0], [4.0]]]), k=2)  # (2 + 4 + 8) / 3
    tensor([[4.6667]])
    """
    if shared and not isinstance(seed, int):
        raise PermlabError("shared orders come from a seed that is a number; pass seed=0")
    if axes or returns or ordered or not (isinstance(x, (Tensor, Batch)) or is_plain_batch(x)):
        if mask is not None or k is not None or recompute:
            raise PermlabError("mask, k and recompute need one array, Sets or Graphs without axes; leave them out")
        kind = None if returns or output is None else one_of("output", output, OUTPUTS)
        subject = Subject(f, x, Declared(axes, ordered, returns, kind, find_padding=False))
        subject.structure.schema.require_set()
        with subject.sandboxed():  # The calls that find the axes of the outputs must leave no trace.
            subject.outputs  # noqa: B018
        return structured_janossy(subject, order, samples, seed, shared)
    output = "invariant" if output is None else output
    return dense_janossy(f, x, mask, output, order, samples, seed, shared, k=k, recompute=recompute)


def dense_janossy(
    f: Callable[..., Any],
    x: object,
    mask: ArrayLike | None,
    output: OutputKinds,
    order: str,
    samples: int | None,
    seed: Seed | None,
    shared: bool,
    *,
    k: int | None = None,
    recompute: bool = False,
    vote: bool = False,
) -> Any:
    """`janossy` for an array, `Sets` or `Graphs`. With `vote`, integers and booleans get their most frequent value."""
    given, votes = examples_for(f, x, mask), Votes()
    if torch.compiler.is_compiling() and output == "invariant" and not vote:
        return traceable_janossy(f, given, k, samples, order, seed, shared)
    batch, call = given.trimmed(), OnTensors(f, x, given)
    chunks = terms_of(batch, order, k, samples, seed, shared)
    if k is not None:
        chunks, batch = _of_one_length(chunks, batch, k), batch.zeroed().padded(batch.n + 1)

    def evaluate(terms: Terms) -> Any:
        def to_own_elements(rows: Tensor) -> Tensor:
            if k is not None or rows.shape[:2] != terms.picks.shape:
                raise PermlabError(
                    "an equivariant result needs a row for each element, in a shape that begins "
                    f"{(*terms.picks.shape,)}, and no k; f returned {tuple(rows.shape)}"
                )
            return Sets(rows).permute(terms.picks.argsort(1)).padded(given.n).x

        results = _on_equivariant(to_own_elements, call(*batch.select(terms.rows, terms.picks).values), output)
        for place, values in enumerate(tensors_in(results)) if vote else ():
            if is_discrete(values) and values.shape[:1] == terms.rows.shape:
                apart = int(label_each(output, results, OUTPUTS)[place] == "equivariant")
                for row in terms.rows.unique().tolist():
                    votes.add(place, row, values[terms.rows == row], terms.weights[terms.rows == row], apart)
        return results

    def to_given_places(rows: Tensor) -> Tensor:
        if order != "all" and isinstance(given, Sets):
            rows = _shared_among_equals(rows, batch.padded(given.n))
        return Sets(rows).permute(real_first(given.real).argsort(1)).x

    means = weighted_sum(evaluate, chunks, len(batch), recompute)
    if vote:
        means = with_tensors(means, [votes.in_place_of(each, place) for place, each in enumerate(tensors_in(means))])
    return given_back(_on_equivariant(to_given_places, means, output), call.result)


class JanossyPooling(nn.Module):
    """`janossy` as a layer, which makes the network `f` invariant (Murphy, 2021, Chapter 4).

    It maps sets `(batch, n, d)`, and an optional mask `(batch, n)`, to `(batch, ...)`.

    Args:
        f: A module or a function that maps sequences `(m, length, d)` to `(m, ...)`.
        k: Give `f` only the first k elements of each order. By default it gets all of them.
        order: Which orders take part: `all`, `subsets`, `sorted`, `dfs` or `bfs`. See `janossy`.
        samples: How many orders are averaged in evaluation mode; by default all. Each set is sorted first, and
            always gets the same orders. So it has one answer, whatever its order and whatever else is in the batch.
        train_samples: How many orders are averaged in training mode, where every call draws new ones. Training with one
            random order is called π-SGD. By default it is `samples`.
        recompute: Save memory in training, by running `f` again in the backward pass. See `janossy`.
        seed: Fixes the sampled orders. By default those of training follow `torch.manual_seed`, as dropout does, and
            those of evaluation come from seed 0.

    >>> pool = JanossyPooling(nn.Flatten(), k=2, order="subsets")
    >>> pool(torch.tensor([[[4.0], [1.0], [2.0]]]))  # the mean of (1, 2), (1, 4) and (2, 4)
    tensor([[1.3333, 3.3333]])
    """

    def __init__(
        self,
        f: Model,
        *,
        k: int | None = None,
        order: str = "all",
        samples: int | None = None,
        train_samples: int | None = None,
        recompute: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        for name, count in (("k", k), ("samples", samples), ("train_samples", train_samples)):
            if count is not None:
                whole_number(name, count, 1, MAX_ORDERS)
        self.f, self.k, self.order, self.recompute = f, k, one_of("order", order, ORDERS), recompute
        self.samples, self.train_samples = samples, samples if train_samples is None else train_samples
        self.seed, self.generator = seed or 0, None if seed is None else as_generator(seed)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Pool sets `(batch, n, d)` to `(batch, ...)`. The mask `(batch, n)` is True at real elements."""
        return self.pool(Sets(x, mask))

    def pool(self, batch: Batch) -> Tensor:
        """Pool a batch that is given as `Sets` or `Graphs`."""
        pooled = partial(janossy, self.f, k=self.k, order=self.order, recompute=self.recompute)
        if self.training:
            return pooled(batch, samples=self.train_samples, seed=self.generator)
        if uses_stored_orders():
            return pooled(batch, samples=self.samples, seed=self.seed)
        if self.samples is not None and isinstance(batch, Sets):
            batch = examples_for(self.f, batch, None).zeroed()
            batch = batch.permute(ascending_orders(batch.x))
        return pooled(batch, samples=self.samples, seed=self.seed, shared=True)

    def extra_repr(self) -> str:
        return f"k={self.k}, order={self.order!r}, samples={self.samples}, train_samples={self.train_samples}"


class RelationalPooling(JanossyPooling):
    """Relational pooling: the mean of a graph network over the orders of the nodes (Murphy, 2021).

    It is `JanossyPooling` for dense graphs. It maps `x`, `adj` and an optional mask to `(batch, ...)`.

    Args:
        f: A module or a function that maps `x` of shape `(m, n, d)` and `adj` of shape `(m, n, n)` to `(m, ...)`.
        k: Give `f` only the subgraph of the first k nodes of each order. By default it gets the whole graph.
        order: Which orders take part: `all`, `subsets`, `sorted`, `dfs` or `bfs`. See `janossy`.
        samples: How many orders are averaged in evaluation mode; by default all. A graph always gets the same orders,
            whatever else is in the batch. Other numbers for its nodes give another estimate.
        train_samples: How many orders are averaged in training mode; by default `samples`. 1 is π-SGD.
        recompute: Save memory in training, by running `f` again in the backward pass. See `janossy`.
        seed: Fixes the sampled orders, as for `JanossyPooling`.

    >>> pool = RelationalPooling(lambda x, adj: adj[:, 0, 1])  # Is there an edge between the first two nodes?
    >>> path = torch.tensor([[[0.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]])
    >>> pool(torch.ones(1, 3, 1), path)  # There is in two thirds of the orders.
    tensor([0.6667])
    """

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:  # type: ignore[override]
        """Pool graphs with features `(batch, n, d)` and adjacency matrices `(batch, n, n)` to `(batch, ...)`."""
        return self.pool(Graphs(x, adj, mask))


def examples_for(f: Model, x: Any, mask: ArrayLike | None) -> Batch:
    """Check what a pooling was given, and bring it to `f`'s device."""
    if isinstance(x, Batch) and mask is not None:
        raise PermlabError(f"x is {type(x).__name__}, which holds its own mask; leave the argument mask out")
    batch = on_model_device(f, x if isinstance(x, Batch) else as_sets(x, mask))
    if batch.x.ndim != 3 or len(batch) == 0:
        raise PermlabError(
            f"x has shape {tuple(batch.x.shape)}; pass at least one set in shape (batch, n, d), "
            "with x[..., None] for sets of plain numbers"
        )
    if isinstance(batch, Graphs) and batch.x.is_floating_point():
        return batch.with_values(batch.x, batch.adj if batch.adj.is_floating_point() else batch.adj.to(batch.x.dtype))
    return batch


def _on_equivariant(change: Callable[[Tensor], Tensor], results: Any, output: Any) -> Any:
    """The results, with `change` applied to those that `output` calls equivariant."""
    pairs = zip(tensors_in(results), label_each(output, results, OUTPUTS), strict=True)
    return with_tensors(results, [change(each) if label == "equivariant" else each for each, label in pairs])


def _shared_among_equals(rows: Tensor, batch: Batch) -> Tensor:
    """Sorting leaves equal elements in their given order, so each gets the mean of their rows, or their vote."""
    kinds = feature_ranks(batch).to(rows.device).where(batch.real.to(rows.device), -1)
    if is_discrete(rows):
        rows = rows.clone()
        for own, kind in zip(rows, kinds, strict=True):
            for equal in (kind == each for each in kind.unique() if (kind == each).sum() > 1):
                own[equal] = most_frequent(own[equal], torch.ones(int(equal.sum())))
        return rows
    weights = (kinds[:, :, None] == kinds[:, None]).to(rows.dtype)
    return (weights / weights.sum(2, keepdim=True) @ rows.reshape(*rows.shape[:2], -1)).view_as(rows)


def _of_one_length(chunks: Iterable[Terms], batch: Batch, k: int) -> Iterator[Terms]:
    """Fill short terms up with the element of zeros at place n. Examples of all sizes can then share a call."""
    waiting: list[tuple[Tensor, Tensor, Tensor]] = []
    for terms in chunks:
        if waiting and len(terms.rows) + sum(len(rows) for rows, _, _ in waiting) > chunk_size(batch, k):
            yield Terms(*map(torch.cat, zip(*waiting, strict=True)))
            waiting.clear()
        waiting.append((terms.rows, pad(terms.picks, (0, k - terms.picks.shape[1]), value=batch.n), terms.weights))
    yield Terms(*map(torch.cat, zip(*waiting, strict=True)))
