"""Pairs of graphs that colour refinement cannot tell apart, and graphs that a person types."""

import re
from itertools import product

import networkx as nx

from permlab._core import PermlabError
from permlab.datasets.smiles import parse_smiles

MAX_TYPED_NODES = 64
CONFUSED_MOLECULES = (
    {"decalin": "C1CCC2CCCCC2C1", "bicyclopentyl": "C1CCC(C1)C1CCCC1"},
    {"bicyclo[2.2.0]hexane": "C1CC2CCC12", "bicyclopropyl": "C1CC1C1CC1"},
    {"octahydropentalene": "C1CC2CCCC2C1", "bicyclobutyl": "C1CC(C1)C1CCC1"},
    {"cubane": "C12C3C4C1C5C2C3C45", "cuneane": "C12C3C4C3C1C5C2C45"},
)
"""Pairs of saturated hydrocarbons, with their SMILES. An atom's usual features follow from its number of bonds."""
_HOW = "write one edge a line, as in 'a b', or paste a graph6 string"


def hexagon_and_triangles() -> tuple[nx.Graph, nx.Graph]:
    """The smallest such pair: one cycle of six nodes, and two of three."""
    return nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))


def rook_and_shrikhande() -> tuple[nx.Graph, nx.Graph]:
    """The two strongly regular graphs with 16 nodes of degree 6, in which any two nodes share two neighbours.

    In the 4 × 4 rook's graph a node's neighbours form two triangles. In Shrikhande's graph they form a hexagon.
    """

    def on_torus(*steps: tuple[int, int]) -> nx.Graph:
        graph = nx.empty_graph(16)
        for row, column, (down, right) in product(range(4), range(4), steps):
            graph.add_edge(4 * row + column, 4 * ((row + down) % 4) + (column + right) % 4)
        return graph

    return on_torus((0, 1), (0, 2), (1, 0), (2, 0)), on_torus((0, 1), (1, 0), (1, 1))


def skeleton(smiles: str, name: str = "") -> nx.Graph:
    """The bonds between a molecule's atoms other than hydrogen. Reading them needs RDKit."""
    molecule = parse_smiles(smiles)
    graph = nx.empty_graph(molecule.GetNumAtoms())
    graph.add_edges_from((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in molecule.GetBonds())
    graph.name = name
    return graph


def parse_graph(text: str, name: str = "the graph") -> nx.Graph:
    """A networkx graph from one graph6 string, or from edges, one a line or between semicolons.

    An edge is two names with a space, comma or dash between them. A name alone is a node without edges.

    >>> list(parse_graph("a-b; b, c; d").degree)
    [('a', 1), ('b', 2), ('c', 1), ('d', 0)]
    """
    text = text.strip().removeprefix(">>graph6<<")
    if len(text) > 50_000:
        raise PermlabError(f"{name} is over 50,000 characters long; pass it to the library instead")
    if re.fullmatch(r"[?-~]{2,}", text):
        try:
            graph = nx.from_graph6_bytes(text.encode())
        except (nx.NetworkXError, IndexError) as error:
            raise PermlabError(f"{name} is one word, and no graph6 string; {_HOW}") from error
    else:
        graph = nx.Graph()
        # Lists such as "a-b, b-c" and "[(0, 1), (1, 2)]" become one edge a line too.
        text = re.sub(r"(\w\s*[-–]+\s*\w+)[ ,]+", r"\1\n", text)
        lines = re.split(r"[\n;]|[)\]]\s*,\s*[(\[]", text)
        if len(lines) > 1 and all(re.fullmatch(r"\s*\w*\s*", line) for line in lines):
            raise PermlabError(f"{name} lists nodes but no edge; {_HOW}")
        for line in lines:
            ends = re.findall(r"\w+", line)
            if len(ends) > 2 or (len(ends) == 2 and ends[0] == ends[1]):
                raise PermlabError(f"{line.strip()[:40]!r} in {name} is no edge between two nodes; {_HOW}")
            nx.add_path(graph, ends)
    if not 1 <= len(graph) <= MAX_TYPED_NODES:
        raise PermlabError(f"{name} has {len(graph):,} nodes, and may have 1 to {MAX_TYPED_NODES}; {_HOW}")
    return graph
