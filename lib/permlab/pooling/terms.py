"""The terms of a Janossy sum: which elements each reads, its weight, and the sum itself in bounded memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

from permlab._core import PermlabError, Seed, moved, one_of, whole_number, widest_float
from permlab._core.checkpoints import is_backward_pass
from permlab._core.nested import tensors_in, with_tensors
from permlab._core.tensors import fresh_generator
from permlab.pooling.batch_norm import NoBatchStatistics
from permlab.symmetry import MAX_ORDERS, Batch, Graphs, all_orders, random_orders
from permlab.symmetry.traversals import RULES, all_traversals, feature_ranks, traverse

ORDERS = ("all", "subsets", *RULES)
ELEMENTS_AT_ONCE = 2**16
"""How many elements `f` is given in one call. Each entry of an adjacency matrix counts as an eighth of one."""
_COMPARED_ROWS, _MOST_CHANGE = 64, 0.01
"""A second run of `f` must repeat this many of its results, to within this share of their norm."""
_STORED_ORDERS = ContextVar("stored_orders", default=False)


@dataclass(frozen=True, eq=False)
class Terms:
    rows: Tensor
    """`(m,)`: the example that each term belongs to."""
    picks: Tensor
    """`(m, length)`: the elements that it reads, in order."""
    weights: Tensor
    """`(m,)`, in float64. The weights of one example's terms add up to 1."""

    @classmethod
    def uniform(cls, rows: Tensor, picks: Tensor, count: int) -> "Terms":
        """Some terms of a plain mean, which has `count` terms for each example."""
        return cls(rows, picks, torch.full((len(rows),), 1 / count, dtype=torch.float64))


def terms_of(
    batch: Batch, order: str, k: int | None, samples: int | None, seed: Seed | None, shared: bool = False
) -> Iterator[Terms]:
    """Every term, in chunks that are small enough for one call. Padding must come last in `batch`.

    With `shared`, the draws for each example start again from `seed`, which must be a number.
    """
    order = one_of("order", order, ORDERS)
    generator = sampling_generator(samples, seed)
    k = k if k is None else whole_number("k", k, 1, 10_000)
    samples = samples if samples is None else whole_number("samples", samples, 1, MAX_ORDERS)
    sizes, graphs = batch.real.sum(1).cpu(), isinstance(batch, Graphs)
    if not sizes.all():
        raise PermlabError(f"set {int(sizes.argmin())} is empty; give every set at least one real element")
    if order == "subsets" and graphs:
        raise PermlabError("nodes with equal features have no sorted order; for graphs choose order='all' or 'dfs'")
    ranks = feature_ranks(batch) if order in ("subsets", "sorted") and not graphs else None

    for n in sizes.unique().flip(0).tolist():  # largest first, so that a set that is too large raises its error at once
        members, length = (sizes == n).nonzero()[:, 0], min(k or n, n)
        at_once = chunk_size(batch, k or n)
        if order in RULES and ranks is None:
            if samples is None:
                yield from _all_traversals(batch, members, order, length)
            elif shared:
                for alone in members.split(1):
                    yield from _sampled_traversals(batch, alone, n, order, length, samples, fresh_generator(seed))
            else:
                yield from _sampled_traversals(batch, members, n, order, length, samples, generator)
            continue
        listed = None
        if samples is None or order == "sorted":
            listed = listed_picks(order, n, length)
        elif shared:
            listed = random_orders(n, samples, seed=fresh_generator(seed))[:, :length]
        count = (samples or 1) if listed is None else len(listed)
        ascending = None if ranks is None else ranks[:, :n].argsort(dim=1, stable=True)
        for start in range(0, len(members) * count, at_once):
            index = torch.arange(start, min(start + at_once, len(members) * count))
            rows = members[index // count]
            picks = (
                random_orders(n, len(index), seed=generator)[:, :length] if listed is None else listed[index % count]
            )
            if ascending is not None:
                picks = ascending[rows[:, None], picks.sort(1).values]
            yield Terms.uniform(rows, picks, count)


def sampling_generator(samples: int | None, seed: Seed | None) -> torch.Generator:
    """The generator of the sampled orders. An exact sum leaves the global generator alone."""
    if samples is not None and isinstance(seed, torch.Generator) and is_backward_pass():
        raise PermlabError(
            "a checkpoint runs this pooling again in the backward pass, where its own generator would draw other "
            "orders and so give a wrong gradient; leave seed out, and fix the orders with torch.manual_seed"
        )
    return fresh_generator(0 if samples is None or (seed is None and uses_stored_orders()) else seed)


@contextmanager
def stored_orders(active: bool) -> Iterator[None]:
    """If `active`, sample the orders in this block as version 0.1.0 did, so that its runs keep their predictions.

    There, the default seed was 0, and a layer drew the orders of one example after another, without sorting them.
    """
    before = _STORED_ORDERS.set(active)
    try:
        yield
    finally:
        _STORED_ORDERS.reset(before)


def uses_stored_orders() -> bool:
    return not torch.compiler.is_compiling() and _STORED_ORDERS.get()


def chunk_size(batch: Batch, length: int) -> int:
    return max(1, ELEMENTS_AT_ONCE // (length + (length**2 // 8 if isinstance(batch, Graphs) else 0)))


def weighted_sum(
    evaluate: Callable[[Terms], Any], chunks: Iterable[Terms], examples: int, recompute: bool = False
) -> Any:
    """For each example, the sum of its terms' values times their weights.

    For a chunk of m terms, `evaluate` gives `(m, ...)`, or several such tensors in a tuple or a dictionary.
    """
    totals: list[Tensor | None] = []
    first, is_checked = None, not torch.is_grad_enabled()
    for terms in chunks:
        first = first or terms
        needs_check = not is_checked and _splits_the_batch(first, terms, examples)
        is_checked |= needs_check
        tracked = [total for total in totals if total is not None and total.requires_grad]
        with NoBatchStatistics() if needs_check else nullcontext():
            outputs = _recomputed(evaluate, terms, tracked[0].device) if recompute and tracked else evaluate(terms)
        values = tensors_in(outputs)
        wrong = [f"shape {tuple(each.shape)}" for each in values if each.shape[:1] != terms.rows.shape]
        if wrong or not values:
            raise PermlabError(
                f"f turned {len(terms.rows)} sequences into {wrong[0] if wrong else f'a {type(outputs).__name__}'}; "
                "it must return tensors that keep the first axis, with one result for each sequence"
            )
        pairs = zip(totals or [None] * len(values), values, strict=True)
        totals = [_added(total, each, terms, examples) for total, each in pairs]
    sums = (
        total.to(torch.result_type(each, 1.0)) for total, each in zip(totals, values, strict=True) if total is not None
    )
    return with_tensors(outputs, sums)


def _splits_the_batch(first: Terms, terms: Terms, examples: int) -> bool:
    """Whether two chunks hold sequences of different lengths, or the first holds only one of several examples."""
    return first.picks.shape[1] != terms.picks.shape[1] or (examples > 1 and len(first.rows.unique()) == 1)


def _recomputed(evaluate: Callable[[Terms], Any], terms: Terms, device: torch.device) -> Any:
    """`evaluate(terms)`, which runs again in the backward pass. Another result there would give a wrong gradient."""
    first: list[Tensor] = []

    def checked(_: Tensor) -> Any:
        outputs = evaluate(terms)
        rows = [torch.atleast_1d(each)[:_COMPARED_ROWS].detach().float().clone() for each in tensors_in(outputs)]
        if not first:
            first.extend(rows)
        elif any((new - old).norm() > _MOST_CHANGE * old.norm() for new, old in zip(rows, first, strict=True)):
            raise PermlabError(
                "f gave another result when it ran again in the backward pass, as it does with a random generator of "
                "its own, or with weights that are replaced for one call; pass recompute=False"
            )
        return outputs

    with set_checkpoint_early_stop(False):
        # The tensor tells checkpoint which device's random state to keep, for dropout.
        return checkpoint(checked, torch.empty(0, device=device), use_reentrant=False)


def _added(total: Tensor | None, values: Tensor, terms: Terms, examples: int) -> Tensor:
    # A million terms are too many to add up in float32. Apple's GPUs have no float64, though.
    wide = torch.promote_types(values.dtype, widest_float(values.device))
    weights = moved(terms.weights, values.device, wide).view(-1, *[1] * (values.ndim - 1))
    if total is None:
        total = values.new_zeros(examples, *values.shape[1:], dtype=wide)
    elif total.shape[1:] != values.shape[1:]:
        raise PermlabError(
            f"f gave results of shape {tuple(total.shape[1:])} for one size of set and {tuple(values.shape[1:])} "
            "for another; make it return one shape, or use equivariant_janossy for a row for each element"
        )
    return total.index_add(0, terms.rows.to(values.device), weights * values)


def listed_picks(order: str, n: int, length: int) -> Tensor:
    """`(terms, length)`: the places that each term reads. For `subsets` and `sorted` they are ranks."""
    if order == "all":
        return all_orders(n, length)
    if order == "sorted":
        return torch.arange(length)[None]
    if math.comb(n, length) > min(MAX_ORDERS, 20 * MAX_ORDERS // length):
        raise PermlabError(
            f"{n} elements have too many subsets of {length} to visit; sample them, for example with samples=1000"
        )
    return torch.from_numpy(np.fromiter(chain.from_iterable(combinations(range(n), length)), np.int64)).view(-1, length)


def _all_traversals(batch: Batch, members: Tensor, rule: str, length: int) -> Iterator[Terms]:
    for row in members.tolist():
        picks, chances = all_traversals(batch[row], rule, k=length)
        for index in torch.arange(len(picks)).split(chunk_size(batch, length)):
            yield Terms(torch.full_like(index, row), picks[index], chances[index])


def _sampled_traversals(
    batch: Batch, members: Tensor, n: int, rule: str, length: int, samples: int, generator: torch.Generator
) -> Iterator[Terms]:
    at_once, count = chunk_size(batch, n), len(members) * samples
    for start in range(0, count, at_once):
        rows = members[torch.arange(start, min(start + at_once, count)) // samples]
        picks = traverse(batch.select(rows, torch.arange(n)[None]), rule, k=length, seed=generator)
        yield Terms.uniform(rows, picks, samples)
