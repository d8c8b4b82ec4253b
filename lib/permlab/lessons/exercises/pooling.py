"""Checks on ways to pool a set. A check's docstring is what a right answer is told."""

from collections.abc import Callable

import torch
from torch import Tensor

from permlab.lessons.exercises.probing import Answer, Wrong, close, expect, result, same_rows, small_sets, text
from permlab.symmetry import all_orders


def variance_by_sums(phi: Answer, rho: Answer) -> None:
    """ρ of the summed φ is the variance, for every size of set tried."""
    for x in small_sets(sizes=(2, 3, 5, 1, 8)):
        codes = [result(phi, element) for element in x]
        if len({code.shape for code in codes}) > 1:
            raise Wrong(f"φ gives codes of different shapes for the elements of {text(x)}, so they cannot be added.")
        total = torch.stack(codes).sum(0)
        expect(rho, total, wanted=x.var(correction=0), because=f"that is the summed φ of {text(x)}, whose variance is")


def equal_power_sums(answer: Answer) -> None:
    """The sets differ, and no ρ could tell them apart from those two sums."""
    x, y = result(answer, shape=(2, 3))
    if same_rows(x, y):
        raise Wrong(f"{text(x)} and {text(y)} are the same set. Find two different ones.")
    for power, name in ((1, "sums"), (2, "sums of squares")):
        one, other = (x**power).sum(), (y**power).sum()
        if abs(one - other) > 1e-4 * (x - y).abs().max() ** power:
            raise Wrong(f"The {name} of {text(x)} and {text(y)} differ: {text(one)} and {text(other)}.")


def attention(answer: Answer) -> None:
    """It is the mean of the rows under weights that are positive and sum to 1."""
    for x in small_sets(2):
        for query in (torch.zeros(2), torch.tensor([1.0, -0.5])):
            weights = (x @ query).softmax(0)
            expect(answer, x, query, wanted=weights @ x, because=f"the rows' weights are {text(weights)}, which gives")


def k_ary(answer: Answer) -> None:
    """It agrees with the mean over all orders of the whole set, for every k tried."""

    def f(chosen: Tensor) -> Tensor:
        """t[0] ** 2 - t[0] * t[-1] + t[-1]"""
        return chosen[0] ** 2 - chosen[0] * chosen[-1] + chosen[-1]

    for x in small_sets(sizes=(2, 3, 4)):
        for k in range(1, len(x) + 1):
            wanted = torch.stack([f(x[order[:k]]) for order in all_orders(len(x))]).mean()
            expect(answer, f, x, k, wanted=wanted, because=f"the mean over all ordered choices of {k} elements is")


def variance_by_pairs(answer: Answer) -> None:
    """Its mean over ordered pairs is the sample variance, with no readout at all."""
    for x in small_sets():
        mean = torch.stack([result(answer, *pair, shape=()) for pair in x[all_orders(len(x), 2)]]).mean()
        if not close(mean, x.var()):
            raise Wrong(f"Over the pairs of {text(x)} your mean is {text(mean)}, but the variance is {text(x.var())}.")


def masked_maximum(answer: Answer) -> None:
    """It is the maximum of the real rows, whatever the padding holds."""
    _ignores_padding(answer, lambda real: real.amax(0), "the maximum of the real rows is")


def masked_attention(answer: Answer) -> None:
    """It is attention over the real rows alone, whatever the padding holds."""
    query = torch.tensor([1.0, -0.5])
    _ignores_padding(answer, lambda real: (real @ query).softmax(0) @ real, "the real rows alone give", query)


def _ignores_padding(answer: Answer, pool: Callable[[Tensor], Tensor], because: str, *more: Tensor) -> None:
    for real in (torch.tensor([[-3.0, 2.0]]), *small_sets(2, sizes=(2, 3))):
        for count, filler in ((0, 0.0), (1, 0.0), (2, 7.0)):
            x, mask = torch.cat([real, torch.full((count, 2), filler)]), torch.arange(len(real) + count) < len(real)
            expect(answer, x, mask, *more, wanted=pool(real), because=because)
