"""Colour refinement, the one-dimensional Weisfeiler–Leman test. It bounds what message passing can tell apart."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx

from permlab._core import PermlabError, whole_number
from permlab.symmetry.placements import Coloured, alike

MAX_WORK = 15_000_000
"""The limit of `refine_colours` on the number of nodes and edge ends, summed over all rounds."""


@dataclass(frozen=True)
class Refinement:
    """The result of `refine_colours`. The graphs share their colours, so a colour means the same in each graph."""

    rounds: tuple[tuple[tuple[int, ...], ...], ...]
    """`rounds[r][g][i]` is the colour of node i of graph g after r rounds. The last round is stable."""

    def counts(self, round_: int = -1) -> list[Counter[int]]:
        """For each graph, how many of its nodes have each colour."""
        return [Counter(colours) for colours in self.rounds[round_]]

    @property
    def separated_at(self) -> int | None:
        """The first round in which the graphs' counts of colours are not all the same, or None if there is none.

        Differing counts prove that graphs differ. Equal counts prove nothing.
        """
        differs = (any(one != counts[0] for one in counts) for counts in map(self.counts, range(len(self.rounds))))
        return next((index for index, found in enumerate(differs) if found), None)


def refine_colours(graphs: Sequence[nx.Graph], colours: Sequence[Sequence[Hashable]] | None = None) -> Refinement:
    """Run colour refinement, the one-dimensional Weisfeiler–Leman test, on several graphs together.

    In each round, a node gets a new colour that depends on its own colour and on the multiset of its neighbours'
    colours. The rounds stop when no class of nodes splits any more. Message passing cannot tell two graphs apart if
    this test cannot.

    Args:
        graphs: networkx graphs. Nodes are taken in the graph's own order. Parallel edges count, and in a directed graph
            a node's neighbours are those that it points to.
        colours: For each graph, the colour that each node starts with. By default all nodes start with one colour.

    Returns:
        A `Refinement`, with the colours of every round, and the first round that tells the graphs apart.

    >>> import networkx as nx
    >>> refine_colours([nx.path_graph(4), nx.star_graph(3)]).separated_at
    1
    """
    neighbours = _neighbours(graphs)
    colours = [[0] * len(graph) for graph in graphs] if colours is None else colours
    if [len(one) for one in colours] != [len(graph) for graph in graphs]:
        raise PermlabError("colours must hold one list for each graph, with one colour for each of its nodes")
    return _refine(neighbours, [one.tolist() if hasattr(one, "tolist") else one for one in colours])


@dataclass(frozen=True)
class PooledRefinement:
    """Refinement of two graphs after every way to give ids to some nodes, as in relational pooling."""

    separated: bool
    """Whether the graphs' multisets of results differ, which proves that they are not isomorphic."""
    choices: tuple[int, ...]
    """For each graph, the number of ways to place the ids."""
    named: tuple[tuple[int, ...], ...]
    """For each graph, the nodes with ids in one example. The two refine differently exactly if `separated` is True."""
    shown: Refinement
    """The refinement of the two examples in `named`."""


def pooled_refinement(first: nx.Graph, second: nx.Graph, ids: int) -> PooledRefinement:
    """Give ids to `ids` nodes in every possible way, refine, and compare the two graphs' multisets of results.

    One way alone would prove nothing, since it can make even two copies of one graph look different.

    >>> import networkx as nx
    >>> pair = nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    >>> [pooled_refinement(*pair, ids).separated for ids in (0, 1)]
    [False, True]
    """
    graphs = _neighbours([first, second])
    ids = whole_number("the number of ids", ids, 0, min(map(len, graphs)))
    _, placed = alike([Coloured(graph, [0] * len(graph)) for graph in graphs], ids)
    tallies = [Counter(side.results.tolist()) for side in placed]
    # Each graph shows a result that it has more often than the other. If it has none, any that both have will do.
    picks = [next(iter(tallies[side] - tallies[1 - side] or tallies[0] & tallies[1])) for side in (0, 1)]
    ways = (side.ways[side.results.tolist().index(pick)] for side, pick in zip(placed, picks, strict=True))
    examples = tuple(tuple(way.tolist()) for way in ways)
    colours = [
        [way.index(node) + 1 if node in way else 0 for node in range(len(graph))]
        for graph, way in zip(graphs, examples, strict=True)
    ]
    choices = tuple(tally.total() for tally in tallies)
    return PooledRefinement(tallies[0] != tallies[1], choices, examples, _refine(graphs, colours))


def pooled_classes(
    graphs: Sequence[nx.Graph], most_ids: int, colours: Sequence[Sequence[Hashable]] | None = None
) -> list[list[int]]:
    """For 0 to `most_ids` ids, a number for each graph. Pooled refinement separates graphs whose numbers differ.

    More ids separate all that fewer do, so they are placed only in the graphs that are still alike.

    >>> import networkx as nx
    >>> triangles = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    >>> pooled_classes([nx.cycle_graph(6), nx.path_graph(6), triangles], 1)
    [[0, 1, 0], [0, 1, 2]]
    """
    first = _numbered([[0] * len(graph) for graph in graphs] if colours is None else colours)
    coloured = [Coloured(*each) for each in zip(_neighbours(graphs), first, strict=True)]
    groups, found = [list(range(len(graphs)))], []
    for ids in range(most_ids + 1):
        finer = []
        for group in groups:
            parts = alike([coloured[index] for index in group], ids)[0] if len(group) > 1 else [[0]]
            finer += [[group[place] for place in part] for part in parts]
        groups = finer
        numbers = {index: group[0] for group in groups for index in group}
        found.append([numbers[index] for index in range(len(graphs))])
    return found


def _neighbours(graphs: Sequence[nx.Graph]) -> list[list[list[int]]]:
    if isinstance(graphs, nx.Graph) or not graphs or not all(isinstance(graph, nx.Graph) for graph in graphs):
        raise PermlabError("colour refinement reads a list of networkx graphs; for one graph pass [graph]")
    numbers = ({node: number for number, node in enumerate(graph)} for graph in graphs)
    return [
        [[number[other] for _, other in graph.edges(node)] for node in graph]
        for graph, number in zip(graphs, numbers, strict=True)
    ]


def _refine(neighbours: Sequence[list[list[int]]], colours: Sequence[Sequence[Hashable]]) -> Refinement:
    rounds, work = [_numbered(colours)], sum(len(lists) + sum(map(len, lists)) for lists in neighbours)
    while True:
        if len(rounds) * work > MAX_WORK:
            raise PermlabError(
                f"the colours still split after {len(rounds) - 1} rounds; pass smaller graphs, or fewer ids"
            )
        signatures = [
            [(old[node], *sorted(map(old.__getitem__, others))) for node, others in enumerate(lists)]
            for old, lists in zip(rounds[-1], neighbours, strict=True)
        ]
        refined = _numbered(signatures)
        if _palette_size(refined) == _palette_size(rounds[-1]):
            return Refinement(tuple(rounds))
        rounds.append(refined)


def _numbered(signatures: Sequence[Sequence[Any]]) -> tuple[tuple[int, ...], ...]:
    """Number the signatures in sorted order, so that no colour depends on how the nodes are listed."""
    distinct = {signature for graph in signatures for signature in graph}
    palette = {signature: index for index, signature in enumerate(sorted(distinct, key=repr))}
    return tuple(tuple(palette[signature] for signature in graph) for graph in signatures)


def _palette_size(colours: Sequence[Sequence[int]]) -> int:
    return len({colour for graph in colours for colour in graph})
