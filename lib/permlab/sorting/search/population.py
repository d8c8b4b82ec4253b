"""An evolutionary search. It keeps the best pairs of one size, and improves them by small changes to their sortings."""

import torch
from torch import Tensor

from permlab.sorting.search.polish import RATES, affordable, climb, pair_ratios, polish, ranks_of
from permlab.sorting.search.starts import normalized

_KEPT_GROUPS = 32
"""The population keeps the best pair of this many groups, for each of its two ways to group pairs."""
_COPIES = len(RATES)
"""A pair is repeated this often before `climb`, so that it is tried with each first step length."""
MOST_CHANGES = 4
"""Successive generations make 1, 2, and up to this many changes to the ranks of a child."""
_MOST_NOISE = 3
"""The longest noise vector that is added to a child."""
_PAIRS_AT_ONCE = 2048
_SEPARATE_PAIRS, _SEPARATE_CHILDREN, _SEPARATE_GENERATIONS = 256, 384, 8
"""The separate population of `absorb`: its first pairs, the children of each generation, and its generations."""
_FINISHED_PAIRS, _POLISHED_PAIRS = 12, 4
"""At the end, this many of the best pairs get a long `climb`, and this many get `polish`."""


class Population:
    """Pairs in float64, with the least ratio first. To keep them varied, only the best of similar pairs stays."""

    def __init__(self, pairs: Tensor, key: Tensor) -> None:
        self.key, self.pairs = key, pairs[:0].to(key)
        self.admit(pairs.to(key))

    @property
    def least(self) -> float:
        """The least ratio so far."""
        return float(pair_ratios(self.pairs[0], self.key))

    def admit(self, pairs: Tensor) -> None:
        """Add pairs, and then keep only the best pair of each group of similar ones.

        Pairs are grouped in two ways. The fine way asks in which columns each x_i is matched with each y_j. The coarse
        way asks only in how many. Neither depends on how the points are numbered.
        """
        pairs = ranked(torch.cat([self.pairs, normalized(pairs)]), self.key)
        order, n = (pairs @ self.key).argsort(-2), pairs.shape[2]
        matches = (order[:, 0] * n + order[:, 1]).flatten(1)  # i·n + j, wherever a column matches x_i with y_j
        # Each column gets an irregular weight, so that different sets of columns have different sums.
        fine = 2 + torch.arange(self.key.shape[1]).to(self.key).square().sin().repeat(n)
        coarse = torch.ones_like(fine)
        kept = []
        for weights in (fine, coarse):
            totals = pairs.new_zeros(len(pairs), n * n).scatter_add(1, matches, weights.expand_as(matches))
            hashes = totals.pow(1.5).sum(1)  # A sum of powers does not depend on the order of its terms.
            kept.append(_first_of_each(hashes)[:_KEPT_GROUPS])
        self.pairs = pairs[torch.cat(kept).unique()]

    def climb_from(self, pairs: Tensor, sortings: int, most: int) -> None:
        """Improve the best `most` of these pairs with `climb`, and add the results."""
        if len(pairs):
            pairs = ranked(pairs.to(self.key), self.key)[: min(most, affordable(pairs, self.key))]
            self.admit(climb(pairs, self.key, sortings))

    def absorb(self, pairs: Tensor, generator: torch.Generator) -> None:
        """Take in very many pairs. Each is improved a little, and the best then evolve as a separate population.

        If they joined at once, the older and better developed pairs would displace them.
        """
        pairs = ranked(torch.cat([climb(some, self.key, sortings=3) for some in pairs.split(_PAIRS_AT_ONCE)]), self.key)
        best = pairs[:_SEPARATE_PAIRS].repeat_interleave(_COPIES, 0)
        separate = Population(climb(best, self.key, sortings=12), self.key)
        for generation in range(_SEPARATE_GENERATIONS):
            separate.breed(_SEPARATE_CHILDREN, 1 + generation % MOST_CHANGES, generator)
        separate.finish()
        self.admit(separate.pairs)

    def breed(self, count: int, changes: int, generator: torch.Generator) -> None:
        """Make `count` children, improve them with `climb`, and add them.

        A child is a copy of a pair with noise added. In it, `changes` times, two neighbouring ranks of Y are swapped in
        a random column.
        """
        count = min(count, affordable(self.pairs, self.key))
        parents = self.pairs[torch.arange(count) // _COPIES % len(self.pairs)]
        ranks, rows = ranks_of(parents, self.key).cpu(), torch.arange(count)
        for _ in range(changes):
            column = torch.randint(ranks.shape[3], (count,), generator=generator)
            lower = torch.randint(ranks.shape[2] - 1, (count, 1), generator=generator)
            old = ranks[rows, 1, :, column]
            ranks[rows, 1, :, column] = old + (old == lower).long() - (old == lower + 1).long()
        noise = torch.randn(parents.flatten(1).shape, generator=generator, dtype=parents.dtype)
        noise *= _MOST_NOISE * torch.rand(count, 1, generator=generator).square() / noise.norm(dim=1, keepdim=True)
        self.admit(
            climb(parents, self.key, sortings=4, ranks=ranks.to(self.key.device), noise=noise.to(self.key.device))
        )

    def finish(self) -> None:
        """Improve the best few pairs as far as possible."""
        best = self.pairs[:_FINISHED_PAIRS].repeat_interleave(_COPIES, 0)
        self.climb_from(best, sortings=20, most=_FINISHED_PAIRS * _COPIES)
        self.admit(polish(self.pairs[: min(_POLISHED_PAIRS, affordable(self.pairs, self.key))], self.key))


def ranked(pairs: Tensor, key: Tensor) -> Tensor:
    """The pairs, with the least ratio first. Among ratios that agree up to rounding, the earlier pair comes first."""
    return pairs[pair_ratios(normalized(pairs), key).round(decimals=13).argsort(stable=True)]


def _first_of_each(values: Tensor) -> Tensor:
    """The index at which each distinct value first occurs, in increasing order."""
    groups = values.cpu().round(decimals=6).unique(return_inverse=True)[1]
    firsts = torch.full((int(groups.max()) + 1,), len(groups))
    return firsts.scatter_reduce(0, groups, torch.arange(len(groups)), "amin").sort().values
