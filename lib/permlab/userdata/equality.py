"""Which examples are equal, as they are given or in any order.

Examples are compared by 64-bit hashes. A sum of hashes stands for a multiset, since it does not depend on their order.
The groups decide the split of stored runs, so a change here must leave the groups as they are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

_MOST_ROUNDS, _ROOTED_ROUNDS = 30, 8
_MOST_ROOTED_WORK = 10**6
"""The largest product of a graph's nodes and edges for which each node is tried as a root."""


@dataclass(frozen=True, eq=False)
class Equality:
    """Sets or graphs, without padding. Each property numbers the groups of equal examples in order of appearance.

    >>> sets = Equality(np.array([[1], [2], [2], [1], [1], [2]]), sizes=np.array([2, 2, 2]))
    >>> sets.as_given, sets.in_any_order
    (array([0, 1, 0]), array([0, 0, 0]))
    """

    x: np.ndarray
    """`(elements, features)`: the elements of all examples, one example after another."""
    sizes: np.ndarray
    """`(examples,)`: the number of elements of each."""
    edges: np.ndarray | None = None
    """`(edges, 2)` rows of `x`. An undirected edge is listed in both directions."""
    edge_values: np.ndarray | None = None
    """`(edges, features)`: the weight or the type of each edge."""

    @cached_property
    def as_given(self) -> np.ndarray:
        """`(examples,)`: the group of each example, where order counts."""
        places = np.arange(len(self.x)) - (self.sizes.cumsum() - self.sizes)[self._owners]
        return _numbered(self._totals(self._refined(_mixed(self.elements, places.astype(np.uint64)))))

    @cached_property
    def in_any_order(self) -> np.ndarray:
        """`(examples,)`: the group of each example, where order does not count.

        Isomorphic graphs always share a group. Different graphs do so only if they are as hard to tell apart as
        strongly regular ones, or are large and pass the Weisfeiler-Leman test.
        """
        colours, count = self.elements, 0
        groups = _numbered(self._totals(colours))
        if self.edges is None:
            return groups
        for _ in range(_MOST_ROUNDS):  # This is the Weisfeiler-Leman test.
            if groups.max() == len(groups) - 1 or groups.max() == self.as_given.max():
                return groups
            colours, earlier_count = self._refined(colours), count
            groups, count = _numbered(self._totals(colours)), len(pd.unique(colours))
            if count == earlier_count:
                break
        return self._told_apart_by_roots(colours)

    @cached_property
    def elements(self) -> np.ndarray:
        """`(elements,)`: the hash of each element."""
        return _row_hashes(self.x)

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def _neighbours(self) -> sparse.csr_array:
        """A weight for each pair of joined nodes. It depends on the edges from each of the two to the other."""
        assert self.edges is not None
        values = np.ones((len(self.edges), 1)) if self.edge_values is None else self.edge_values
        weights, ends = _row_hashes(values), np.concatenate([self.edges, self.edges[:, ::-1]])
        both_ways = np.concatenate([weights, _mixed(weights, weights)])
        matrix = sparse.csr_array((both_ways, tuple(ends.T)), shape=(len(self.x), len(self.x)))
        matrix.data |= np.uint64(1)  # A product with an odd number loses no bits.
        return matrix

    def _totals(self, colours: np.ndarray) -> np.ndarray:
        return np.add.reduceat(colours, self.sizes.cumsum() - self.sizes)

    def _refined(self, colours: np.ndarray) -> np.ndarray:
        """A new colour for each node, from its own and those of its neighbours."""
        return colours if self.edges is None else _mixed(colours, self._neighbours @ colours)

    def _told_apart_by_roots(self, colours: np.ndarray) -> np.ndarray:
        """Where that test finds graphs equal, repeat it with each node marked in turn, as regular graphs need."""
        totals, ends = self._totals(colours), self.sizes.cumsum()
        firsts = np.unique(self.as_given, return_index=True)[1]
        for graph in firsts[pd.Series(totals[firsts]).duplicated(keep=False)]:
            nodes = slice(ends[graph] - self.sizes[graph], ends[graph])
            own, neighbours = colours[nodes], self._neighbours[nodes, nodes]
            if len(set(own)) < len(own) and len(own) * (len(own) + neighbours.nnz) <= _MOST_ROOTED_WORK:
                rooted = _mixed(own[:, None], np.eye(len(own), dtype=np.uint64))
                for _ in range(_ROOTED_ROUNDS):
                    rooted = _mixed(rooted, neighbours @ rooted)
                totals[graph] = _mixed(own, rooted.sum(0)).sum()
        return _numbered(totals[firsts][self.as_given])


def _row_hashes(rows: np.ndarray) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(rows + 0), index=False).to_numpy()  # −0.0 + 0 is 0.0


def _mixed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The hash of each pair."""
    pairs = first + pd.util.hash_array(~second.ravel()).reshape(second.shape)
    return pd.util.hash_array(pairs.ravel()).reshape(pairs.shape)


def _numbered(hashes: np.ndarray) -> np.ndarray:
    return pd.factorize(hashes)[0]
