"""Colour refinement after every placement of some ids, for all placements at once.

A colour is a 64-bit hash here. Different hashes prove that two results differ. Equal hashes prove nothing, so each
such match is checked without hashes. The answers are therefore exact.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, permutations

import numpy as np
from scipy.sparse import csr_array

from permlab._core import PermlabError

MAX_WORK = 200_000_000
"""The most nodes and edge ends of one graph, summed over all ways to place the ids."""
_ROUNDS = 40
"""The most rounds at that size. Smaller graphs may take more, in proportion."""
_AT_ONCE = 30_000
"""So many colours fit into a processor's cache."""
_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


@dataclass(frozen=True, eq=False)
class Coloured:
    """A graph with the nodes 0 to n − 1."""

    neighbours: list[list[int]]
    colours: Sequence[int]
    """The colour that each node starts with, counted from 0."""

    def work(self, ids: int) -> int:
        return math.perm(len(self.neighbours), ids) * (len(self.neighbours) + sum(map(len, self.neighbours)))

    @cached_property
    def adjacency(self) -> csr_array:
        starts, n = np.cumsum([0, *map(len, self.neighbours)]), len(self.neighbours)
        return csr_array((np.ones(starts[-1], np.uint64), list(chain(*self.neighbours)), starts), shape=(n, n))

    @cached_property
    def table(self) -> np.ndarray:
        """`(n, largest degree)`: each node's neighbours, filled up with the number n."""
        width, n = max(map(len, self.neighbours), default=0), len(self.neighbours)
        return np.array([others + [n] * (width - len(others)) for others in self.neighbours], np.intp).reshape(n, width)


class Placements:
    """The stable colours of one graph, for each way to place the ids. Another `salt` gives other hashes."""

    def __init__(self, graph: Coloured, ids: int, salt: int) -> None:
        if graph.work(ids) > MAX_WORK:
            raise PermlabError(f"these graphs have too many ways to place {ids} ids; give ids to fewer nodes")
        self.graph, n = graph, len(graph.neighbours)
        ways = np.array(list(permutations(range(n), ids)), np.intp).reshape(math.perm(n, ids), ids)
        self.ways = ways
        """`(placements, ids)`: the nodes that get the ids."""
        self.results = np.zeros(len(ways), np.uint64)
        """For each placement, a hash of the multiset of its colours."""
        self._ranks = np.zeros((len(ways), n), np.min_scalar_type(n))
        for rows in self.in_lots(np.arange(len(ways))):
            self._refine(rows, salt)

    def in_lots(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        size = max(1, _AT_ONCE // (1 + len(self.graph.neighbours)))
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def _first_colours(self, rows: np.ndarray) -> np.ndarray:
        """`(rows, n)`: each node's own colour and its id, as one number."""
        ids = self.ways.shape[1]
        colours = np.tile(np.array(self.graph.colours, np.int64) * (ids + 1), (len(rows), 1))
        colours[np.arange(len(rows))[:, None], self.ways[rows]] += np.arange(1, ids + 1)
        return colours

    def _refine(self, rows: np.ndarray, salt: int) -> None:
        """Each placement stops when two rounds have split no class, whatever the others do."""
        hashes = _mixed(self._first_colours(rows).T.astype(np.uint64, order="C") + np.uint64(1 + (salt << 40)))
        classes, work = np.zeros(len(rows), np.intp), self.graph.work(self.ways.shape[1])
        for rounds in count(2, 2):
            for _ in range(2):
                sums = self.graph.adjacency @ hashes
                sums += hashes * _ODD[0]
                hashes = _mixed(sums)
            in_order = hashes.T.copy()
            in_order.sort()
            before, classes = classes, 1 + np.count_nonzero(in_order[:, 1:] != in_order[:, :-1], axis=1)
            if (stable := classes <= before).any():
                self.results[rows[stable]] = in_order[stable].sum(1)
                self._ranks[rows[stable]] = _ranks(hashes.T[stable])
                rows, classes, hashes = rows[~stable], classes[~stable], hashes.compress(~stable, axis=1)
            if not len(rows):
                return
            if rounds * work > _ROUNDS * MAX_WORK:
                raise PermlabError(f"the colours still split after {rounds} rounds; pass smaller graphs, or fewer ids")

    def descriptions(self, rows: np.ndarray) -> np.ndarray:
        """`(rows, n, 2 + largest degree)`: each node's class, first colour and neighbours' classes, sorted by class."""
        ranks = self._ranks[rows].astype(np.int32)
        filled = np.pad(ranks, ((0, 0), (0, 1)), constant_values=-1)
        around = np.sort(filled.take(self.graph.table, axis=1))
        described = np.concatenate([ranks[..., None], self._first_colours(rows)[..., None], around], 2, dtype=np.int32)
        return described[np.arange(len(rows))[:, None], ranks.argsort()]


def refine_alike(first: Placements, second: Placements) -> bool:
    """Check, without hashes, that the placements with equal hashes have equal results.

    If nodes of one class have the same first colour and equally many neighbours in each class, in both graphs, then no
    round of refinement can split a class.
    """
    lots = (side.in_lots(side.results.argsort()) for side in (first, second))
    for left, right in zip(*lots, strict=True):
        described = first.descriptions(left)
        earlier, later = described[:, :-1], described[:, 1:]
        splits = (earlier != later) & (earlier[..., :1] == later[..., :1])
        if splits.any() or not np.array_equal(described, second.descriptions(right)):
            return False
    return True


def alike(graphs: Sequence[Coloured], ids: int) -> tuple[list[list[int]], list[Placements]]:
    """The groups of graphs that have the same multiset of results, and the placements of each graph."""
    salt = 0
    while True:
        placed, groups = [Placements(graph, ids, salt) for graph in graphs], defaultdict(list)
        for index, each in enumerate(placed):
            groups[len(each.graph.neighbours), np.sort(each.results).tobytes()].append(index)
        if all(refine_alike(placed[first], placed[other]) for first, *others in groups.values() for other in others):
            return list(groups.values()), placed
        salt += 1  # Two different colours had one hash.


def _mixed(values: np.ndarray) -> np.ndarray:
    """Scramble the bits in place, so that sums of different multisets almost never agree."""
    for factor in _ODD:
        values ^= values >> np.uint64(31)
        values *= factor
    return values


def _ranks(hashes: np.ndarray) -> np.ndarray:
    """In each row, how many different values are smaller than each value."""
    order = hashes.argsort()
    in_order, ranks = np.take_along_axis(hashes, order, 1), np.zeros(hashes.shape, np.intp)
    np.put_along_axis(ranks, order[:, 1:], (in_order[:, 1:] != in_order[:, :-1]).cumsum(1), 1)
    return ranks
