"""The best pairs of one size so far, and their improvement by small changes to their sortings."""

import torch
from torch import Tensor

from permlab.sorting.search.polish import affordable, climb, pair_ratios, polish, ranks_of
from permlab.sorting.search.starts import normalized

_NICHES = 32


class Population:
    """Pairs in float64, best first. To stay varied, it keeps only the best pair of each kind."""

    def __init__(self, pairs: Tensor, key: Tensor) -> None:
        self.key, self.pairs = key, pairs[:0].to(key)
        self.admit(pairs.to(key))

    @property
    def least(self) -> float:
        return float(pair_ratios(self.pairs[0], self.key))

    def admit(self, pairs: Tensor) -> None:
        """A fine kind is a set of sortings, up to relabelling. A coarse kind says only how often points meet."""
        pairs = ranked(torch.cat([self.pairs, normalized(pairs)]), self.key)
        order, n = (pairs @ self.key).argsort(-2), pairs.shape[2]
        met = (order[:, 0] * n + order[:, 1]).flatten(1)  # who meets whom, in each column
        fine = 2 + torch.arange(self.key.shape[1]).to(self.key).square().sin().repeat(n)
        tallies = (pairs.new_zeros(len(met), n * n).scatter_add(1, met, w.expand_as(met)) for w in (fine, fine**0))
        kinds = (tally.pow(1.5).sum(1) for tally in tallies)
        self.pairs = pairs[torch.cat([_first_of_each(kind)[:_NICHES] for kind in kinds]).unique()]

    def climb_from(self, pairs: Tensor, sortings: int, most: int) -> None:
        if len(pairs):
            pairs = ranked(pairs.to(self.key), self.key)[: min(most, affordable(pairs, self.key))]
            self.admit(climb(pairs, self.key, sortings))

    def absorb(self, pairs: Tensor, generator: torch.Generator) -> None:
        """Of very many starts, all climb a little. The best then breed apart, or older pairs would crowd them out."""
        pairs = ranked(torch.cat([climb(some, self.key, 3) for some in pairs.split(2048)]), self.key)
        island = Population(climb(pairs[:256].repeat_interleave(3, 0), self.key, 12), self.key)
        for generation in range(8):
            island.breed(384, 1 + generation % 4, generator)
        island.finish()
        self.admit(island.pairs)

    def breed(self, count: int, changes: int, generator: torch.Generator) -> None:
        """In each of `count` children, exchange the partners of two points in a few columns, kick it, and climb."""
        count = min(count, affordable(self.pairs, self.key))
        parents = self.pairs[torch.arange(count) // 3 % len(self.pairs)]
        ranks, rows = ranks_of(parents, self.key).cpu(), torch.arange(count)
        for _ in range(changes):
            column = torch.randint(ranks.shape[3], (count,), generator=generator)
            lower = torch.randint(ranks.shape[2] - 1, (count, 1), generator=generator)
            old = ranks[rows, 1, :, column]
            ranks[rows, 1, :, column] = old + (old == lower).long() - (old == lower + 1).long()
        kicks = torch.randn(parents.flatten(1).shape, generator=generator, dtype=parents.dtype)
        kicks *= 3 * torch.rand(count, 1, generator=generator).square() / kicks.norm(dim=1, keepdim=True)
        self.admit(climb(parents, self.key, 4, ranks.to(self.key.device), kicks.to(self.key.device)))

    def finish(self) -> None:
        self.climb_from(self.pairs[:12].repeat_interleave(3, 0), 20, 36)
        self.admit(polish(self.pairs[: min(4, affordable(self.pairs, self.key))], self.key))


def ranked(pairs: Tensor, key: Tensor) -> Tensor:
    """Best first. Among ratios that agree to rounding, the earlier pair comes first."""
    return pairs[pair_ratios(normalized(pairs), key).round(decimals=13).argsort(stable=True)]


def _first_of_each(values: Tensor) -> Tensor:
    groups = values.cpu().round(decimals=6).unique(return_inverse=True)[1]
    firsts = torch.full((int(groups.max()) + 1,), len(groups))
    return firsts.scatter_reduce(0, groups, torch.arange(len(groups)), "amin").sort().values
