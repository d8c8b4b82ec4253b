"""Canonical and poly-canonical orders: sorting, depth-first search and breadth-first search.

Each visits, at every step, an unvisited element of the highest priority. Where several have it, the traversal
branches: `traverse` follows one branch, and `all_traversals` follows every one.
"""

import torch
from torch import Tensor

from permlab._core import Device, PermlabError, Seed, as_generator, one_of, whole_number
from permlab.symmetry.batches import ArrayLike, Batch, Graphs, as_batch
from permlab.symmetry.orders import MAX_ORDERS

RULES = ("sorted", "dfs", "bfs")
_MAX_ENTRIES = 10_000_000
_PADDING, _VISITED = -1, -2
"""The priorities of padding and of visited elements. Both are below that of any real, unvisited element."""


def traverse(inputs: Batch | ArrayLike, rule: str = "dfs", *, k: int | None = None, seed: Seed | None = None) -> Tensor:
    """Put the elements of each example in order, by sorting or by a graph search (Murphy, 2021).

    Args:
        inputs: `Graphs`, `Sets`, or an array of shape `(batch, n, ...)`. A search needs `Graphs`.
        rule: `sorted` lists the elements by their features, in increasing dictionary order. `dfs` is depth-first search
            and `bfs` is breadth-first search. After one component of a graph, they go on to another.
        k: Return only the first k elements of each order.
        seed: With a seed, the first node and every later tie are chosen uniformly at random. Without one, the element
            that is listed first is chosen, so the result depends on the given order.

    Returns:
        One order for each example, of shape `(batch, n)` or `(batch, k)`. Padding comes last.

    >>> path = torch.tensor([[[0, 1, 1, 0], [1, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]]])  # 2 - 0 - 1 - 3
    >>> [traverse(Graphs(torch.ones(1, 4, 1), path), rule).tolist() for rule in ("dfs", "bfs")]
    [[[0, 1, 3, 2]], [[0, 1, 2, 3]]]
    """
    walk = _Walk(as_batch(inputs), rule, k)
    generator = None if seed is None else as_generator(seed)
    for _ in range(walk.length):
        chosen = walk.candidates().float()
        if generator:
            chosen = chosen * (1 + torch.rand(chosen.shape, generator=generator, dtype=torch.float64))
        walk.visit(chosen.argmax(1))
    return walk.orders


def first_visits(graphs: Graphs, rule: str, k: int) -> Tensor:
    """`traverse(graphs, rule, k=k)` for a search, computed on the device of the graphs and left there."""
    walk = _Walk(graphs, rule, k, graphs.x.device)
    for _ in range(walk.length):
        walk.visit(walk.priority.argmax(1))
    return walk.orders


def all_traversals(inputs: Batch | ArrayLike, rule: str = "dfs", *, k: int | None = None) -> tuple[Tensor, Tensor]:
    """List every order that `traverse` can give for one example, with its probability (Murphy, 2021).

    Args:
        inputs: A batch of one example: `Graphs`, `Sets`, or an array of shape `(1, n, ...)`.
        rule: `sorted`, `dfs` or `bfs`, as for `traverse`.
        k: List only the first k elements of each order.

    Returns:
        The orders, of shape `(count, length)`, and their probabilities, of shape `(count,)`. The probabilities are
        those of `traverse` with a seed, which breaks every tie uniformly at random.

    >>> orders, probabilities = all_traversals([[5, 2, 2]], "sorted")  # the two equal elements may come in either order
    >>> orders.tolist(), probabilities.tolist()
    ([[1, 2, 0], [2, 1, 0]], [0.5, 0.5])
    """
    example = as_batch(inputs)
    if len(example) != 1:
        raise PermlabError(f"the input holds {len(example)} examples; pass one, as inputs[:1]")
    walk, chances = _Walk(example, rule, k), torch.ones(1, dtype=torch.float64)
    for _ in range(min(walk.length, int(example.real.sum()))):
        candidates = walk.candidates()
        if int(candidates.sum()) > (limit := min(MAX_ORDERS, _MAX_ENTRIES // example.n)):
            raise PermlabError(
                f"this input has more than {limit:,} {walk.rule} orders, too many to visit; "
                "sample them instead, for example with samples=1000, or shorten them with k"
            )
        branches, chosen = candidates.nonzero().T
        chances = (chances / candidates.sum(1))[branches]
        walk.keep(branches)
        walk.visit(chosen)
    return walk.orders, chances


def feature_ranks(batch: Batch) -> Tensor:
    """`(batch, n)` integers on the CPU that compare as the elements' features do in a dictionary."""
    rows = batch.zeroed().x.detach().reshape(len(batch) * batch.n, -1).cpu()
    ranks = torch.zeros(len(rows), dtype=torch.long)
    for column in rows.T:
        ranks = (ranks * len(rows) + column.unique(return_inverse=True)[1]).unique(return_inverse=True)[1]
    return ranks.view(len(batch), batch.n)


class _Walk:
    """Traversals in progress, one a row. A real, unvisited element has a priority of 0 or more."""

    def __init__(self, batch: Batch, rule: str, k: int | None, device: Device = "cpu") -> None:
        self.rule, self.n = one_of("order", rule, RULES), batch.n
        self.length = batch.n if k is None else min(whole_number("k", k, 1, MAX_ORDERS), batch.n)
        if self.rule == "sorted":
            ranks = feature_ranks(batch)
            self.priority = ranks.max() - ranks
        elif isinstance(batch, Graphs):
            joined = batch.adj.detach().reshape(*batch.adj.shape[:3], -1).bool().any(-1).to(device)
            self.joined = joined | joined.mT
            self.priority = torch.zeros(len(batch), batch.n, dtype=torch.long, device=device)
        else:
            raise PermlabError(f"{self.rule} follows edges, and a set has none; pass Graphs, or choose 'sorted'")
        self.priority = self.priority.masked_fill(~batch.real.to(device), _PADDING)
        self.owner, self.orders = torch.arange(len(batch), device=device), self.priority.new_zeros(len(batch), 0)

    def candidates(self) -> Tensor:
        return self.priority == self.priority.amax(1, keepdim=True)

    def keep(self, rows: Tensor) -> None:
        self.priority, self.owner, self.orders = self.priority[rows], self.owner[rows], self.orders[rows]

    def visit(self, chosen: Tensor) -> None:
        """Depth-first search prefers the neighbours of the latest visit, and breadth-first those of the earliest."""
        self.orders = torch.cat([self.orders, chosen[:, None]], 1)
        self.priority.scatter_(1, chosen[:, None], _VISITED)
        if self.rule != "sorted":
            step = self.orders.shape[1]
            new_priority = step if self.rule == "dfs" else self.n + 1 - step
            reached = self.joined[self.owner, chosen] & (self.priority > _PADDING)
            self.priority = torch.where(reached, self.priority.clamp_min(new_priority), self.priority)
