"""Checks on orders and symmetry. A check's docstring is what a right answer is told."""

import math
from collections import Counter

import torch
from torch import Tensor

from permlab.lessons.exercises.probing import (
    Answer,
    NotFinite,
    Wrong,
    called,
    close,
    expect,
    repeatable,
    result,
    same_rows,
    small_sets,
    text,
)
from permlab.symmetry import all_orders


def permutation_matrix(answer: Answer) -> None:
    """P @ x equals x[order] for every order of up to four elements."""
    for order in (order for n in (2, 3, 4) for order in all_orders(n)):
        x, matrix = 10.0 * torch.arange(1, len(order) + 1), result(answer, order, shape=(len(order), len(order)))
        for probe in (x, *torch.eye(len(order))):
            if not close(matrix @ probe, probe[order]):
                raise Wrong(
                    f"With order={text(order)} and x={text(probe)}, your P @ x is {text(matrix @ probe)}, "
                    f"but x[order] is {text(probe[order])}."
                )


def equivariant_layer(answer: Answer) -> None:
    """Its rows move with the input's in every order tried, and they hear from each other."""
    sets, mixes = [x for x in small_sets(2, sizes=(2, 3, 4)) if _is_defined(answer, x)], False
    for x in sets or small_sets(2):  # With no set left, the first one shows what is wrong.
        given = repeatable(answer, x, shape=tuple(x.shape))
        for order in all_orders(len(x)):
            if not close(moved := result(answer, x[order], shape=tuple(x.shape)), given[order]):
                raise Wrong(
                    f"It is not equivariant. {called(answer, x)} gives {text(given)}. In the order {text(order)} "
                    f"it should give {text(given[order])}, but gives {text(moved)}."
                )
        for other in (torch.cat([x[:1], x[1:] + 3]), torch.cat([x[:1], 2 * x[1:] - 9])):
            mixes |= _is_defined(answer, other) and not close(result(answer, other, shape=tuple(x.shape))[0], given[0])
    if not mixes:
        raise Wrong(
            f"Rows do not hear from each other: row 0 of the output is the same for {text(x)} and {text(other)}."
        )


def _is_defined(answer: Answer, x: Tensor) -> bool:
    """A good layer may divide by a sum or a deviation, which some small sets make zero."""
    try:
        result(answer, x, shape=tuple(x.shape))
    except NotFinite:
        return False
    return True


def orbit_variance(answer: Answer) -> None:
    """It agrees with the definition, and is 0 for an invariant function."""

    def first(x: Tensor) -> Tensor:
        """x[0]"""
        return x[0]

    def weighted(x: Tensor) -> Tensor:
        """x[0] * x[1] - x[-1]"""
        return x[0] * x[1] - x[-1]

    def total(x: Tensor) -> Tensor:
        """x.sum()"""
        return x.sum()

    for x in small_sets(sizes=(2, 3, 4)):
        for f in (first, weighted, total):
            outputs = torch.stack([f(x[order]) for order in all_orders(len(x))])
            because = f"the mean squared deviation of the outputs in all {len(outputs)} orders is"
            expect(answer, f, x, wanted=outputs.var(correction=0), because=because)


def canonical_order(answer: Answer) -> None:
    """Every order of a set gives the same list of its rows, ties included."""
    for x in (torch.tensor([[1.0, 5], [1, 2]]), torch.tensor([[1.0, 2], [2, 1]]), *small_sets(2, sizes=(2, 3, 4))):
        for points in (x, x.flip(1), x // 3):
            listed = repeatable(answer, points, shape=tuple(x.shape))
            if not same_rows(listed, points):
                raise Wrong(f"{called(answer, points)} gives {text(listed)}, which are other points. Keep rows whole.")
            for order in all_orders(len(x)):
                if not close(again := result(answer, points[order], shape=tuple(x.shape)), listed):
                    raise Wrong(
                        f"{called(answer, points)} gives {text(listed)}, but the same set listed as "
                        f"{text(points[order])} gives {text(again)}."
                    )


def shuffle_each(answer: Answer) -> None:
    """Each example keeps its elements and gets its own order, and the six orders are about equally common."""
    for x in (torch.arange(4.0).view(1, 2, 2), torch.arange(12.0).view(2, 3, 2)):
        for _ in range(5):
            shuffled = result(answer, x, shape=tuple(x.shape))
            if not all(map(same_rows, shuffled, x)):
                raise Wrong(f"{called(answer, x)} gives {text(shuffled)}. Each set should keep its own rows, whole.")
    copies = torch.arange(3.0).view(1, 3, 1).repeat(600, 1, 1)
    shuffled = result(answer, copies, shape=tuple(copies.shape))
    counts = Counter(map(text, shuffled[..., 0]))
    if len(counts) != 6 or not all(60 <= count <= 140 for count in counts.values()):
        seen = ", ".join(f"{order} {count} times" for order, count in counts.most_common(6))
        raise Wrong(f"A batch of 600 copies of [0, 1, 2] should hold each order about 100 times. Yours holds {seen}.")
    if close(result(answer, copies), shuffled):
        raise Wrong("Two calls on 600 copies of [0, 1, 2] gave the same orders. Each step of training needs new ones.")


def orders_needed(answer: Answer) -> None:
    """That many orders are enough, and one fewer is not."""
    for variance, error in ((9.0, 1.0), (4.0, 0.5), (2.5, 1.0), (50.0, 2.0), (0.25, 1.0), (0.0, 1.0)):
        wanted = max(1, math.ceil(variance / error**2))
        because = f"the least number of orders m ≥ 1 with √({variance:g}/m) ≤ {error:g} is"
        expect(answer, variance, error, wanted=wanted, because=because)


def tie_witness(answer: Answer) -> None:
    """These are two orders of one set, and the pooling gives them different outputs."""
    pair = result(answer)
    if pair.ndim != 3 or len(pair) != 2 or pair.numel() == 0:
        raise Wrong(f"You return the shape {tuple(pair.shape)}. Return two sets, each of shape (n, d).")
    x, y = pair
    if not same_rows(x, y):
        raise Wrong(f"{text(x)} and {text(y)} are different sets. A witness is one set in two orders.")
    one, other = (rows[rows[:, -1].argsort(descending=True, stable=True)] for rows in pair)
    if close(one, other):
        raise Wrong(f"Both {text(x)} and {text(y)} are pooled to {text(one)}, so they show no fault.")
