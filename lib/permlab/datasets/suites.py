"""Suites of graphs that are hard to tell apart. A model's expressivity is the number of pairs that it separates."""

import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from permlab._core import PermlabError, one_of
from permlab.datasets.csl import NODES, SKIPS, csl_graph
from permlab.datasets.files import DataFile
from permlab.datasets.pairs import CONFUSED_MOLECULES, skeleton
from permlab.symmetry.refinement import pooled_classes

BREC_PARTS = {
    "basic": ("basic.npy", "adef7f761b803026b515d94172399f5db72fe73859b0e489a1edfaa5874aeec2"),
    "regular": ("regular.npy", "e9e85ff2003f50676e2a2ac7ef70b8ad919598c3042aaf8f5f6f43184bfdc663"),
    "strongly-regular": ("str.npy", "6de58d99b80b7ace4529d17cf8fe3d000b496b3c2a7ab7f59fe3f28f61746d6f"),
    "extension": ("extension.npy", "9b76b59842f997a502a83724daba033d793c5fbc9c2aa758834beb78d2309d4a"),
    "cfi": ("cfi.npy", "e8d56d7c0a22768da8dfdcaae800bc8dc815fb10b1bf1b52dc7893ed68c4e92f"),
    "4-vertex": ("4vtx.npy", "a9e593c485f3fa08d3db967d7c545a4f5cf7f417f016c9a77a5c1cc646786cea"),
    "distance-regular": ("dr.npy", "11b861e1439ddee4c58fa04b523e874c25fdbb4ba867f3ac9104711cb3739d89"),
}
"""The file of each part, and its SHA-256."""
BREC = DataFile(
    "expressivity/BREC_raw.zip",
    "https://github.com/GraphPKU/BREC/raw/966b5ed/customize/Data/raw/",
    tuple(name for name, _ in BREC_PARTS.values()),
    dict(BREC_PARTS.values()),
)
_BALCILAR = "https://github.com/balcilar/gnn-matlang/raw/0d90cb1/dataset"
SR25 = DataFile(
    "expressivity/sr251256.g6",
    f"{_BALCILAR}/sr25/raw/sr251256.g6",
    checksums={"sr251256.g6": "f55f86eb48cd61c3315c62341cc3a8c59289c58504edb3ab859d7ef2068b9aa4"},
)
GRAPH8C = DataFile(
    "expressivity/graph8c.g6",
    f"{_BALCILAR}/graph8c/raw/graph8c.g6",
    checksums={"graph8c.g6": "0002354f1ab3344a2706626a037ad15367bf23a2163aa68f552c3a169ca9a036"},
)
_HOW = "pass the name of a suite, such as 'csl', or a list of pairs of networkx graphs, as in [(first, second)]"


@dataclass(frozen=True, eq=False)
class Part:
    """Some groups of graphs. Within a group, every graph is compared with every other, so a pair is a group of two."""

    name: str
    groups: Sequence[Sequence[nx.Graph]]

    @property
    def pairs(self) -> int:
        return sum(len(group) * (len(group) - 1) // 2 for group in self.groups)


@dataclass(frozen=True)
class Suite:
    description: str
    parts: Callable[[], list[Part]]
    file: DataFile | None = None


def _graphs(lines: Iterable[bytes]) -> list[nx.Graph]:
    """Graphs from their graph6 strings."""
    try:
        graphs = [nx.from_graph6_bytes(line) for line in lines]
    except (nx.NetworkXError, IndexError) as error:
        raise ValueError(error) from error
    if len(graphs) < 2:
        raise ValueError("it holds no pair of graphs")
    return graphs


def read_graph6(path: Path) -> list[nx.Graph]:
    """The graphs of a file with one graph6 string on each line."""
    return _graphs(path.read_bytes().split())


def _brec(*names: str) -> list[Part]:
    def part(name: str, path: Path) -> Part:
        with zipfile.ZipFile(path) as archive:
            strings = np.load(io.BytesIO(archive.read(BREC_PARTS[name][0])), allow_pickle=False)
        return Part(name, [_graphs(pair) for pair in strings.astype(bytes).reshape(-1, 2).tolist()])

    return [BREC.read(partial(part, name)) for name in names]


@lru_cache(1)
def _hard_among(path: Path) -> list[list[nx.Graph]]:
    groups: dict[int, list[nx.Graph]] = {}
    for graph, number in zip(graphs := read_graph6(path), pooled_classes(graphs, 0)[0], strict=True):
        groups.setdefault(number, []).append(graph)
    return [group for group in groups.values() if len(group) > 1]


def _csl() -> list[Part]:
    return [Part("csl", [[nx.Graph(csl_graph(NODES, skip), name=f"CSL({NODES}, {skip})") for skip in SKIPS]])]


def _molecules() -> list[Part]:
    pairs = [[skeleton(smiles, name) for name, smiles in pair.items()] for pair in CONFUSED_MOLECULES]
    return [Part("molecules", pairs)]


SUITES = {
    "csl": Suite("The 45 pairs of ten circulant skip link graphs with 41 nodes", _csl),
    "molecules": Suite("Four pairs of hydrocarbons, such as decalin and bicyclopentyl", _molecules),
    "sr25": Suite(
        "The 105 pairs of the 15 strongly regular graphs with 25 nodes of degree 12",
        lambda: [Part("sr25", [SR25.read(read_graph6)])],
        SR25,
    ),
    "graph8c": Suite(
        "All pairs of the 11,117 connected graphs with 8 nodes",
        lambda: [Part("graph8c", [GRAPH8C.read(read_graph6)])],
        GRAPH8C,
    ),
    "graph8c/hard": Suite(
        "The pairs of connected graphs with 8 nodes that colour refinement confuses",
        lambda: [Part("graph8c/hard", GRAPH8C.read(_hard_among))],
        GRAPH8C,
    ),
    "brec": Suite("The 400 pairs of BREC, with 7 to 198 nodes", partial(_brec, *BREC_PARTS), BREC),
    **{f"brec/{name}": Suite(f"The {name} part of BREC", partial(_brec, name), BREC) for name in BREC_PARTS},
}


def parts_of(pairs: Any) -> list[Part]:
    """The parts of the suite with this name, or the user's own pairs as one part."""
    if isinstance(pairs, str):
        return SUITES[one_of("suite", pairs.lower(), SUITES)].parts()
    if isinstance(pairs, nx.Graph) or not isinstance(pairs, Iterable):
        raise PermlabError(f"pairs is a {type(pairs).__name__}; {_HOW}")
    groups = list(pairs)
    for group in groups or [None]:
        if not (isinstance(group, tuple | list) and len(group) > 1):
            raise PermlabError(f"pairs holds {'a ' + type(group).__name__ if groups else 'nothing'}; {_HOW}")
        for other in (each for each in group if not isinstance(each, nx.Graph)):
            raise PermlabError(
                f"a pair holds a {type(other).__name__}; make it a networkx graph, as nx.from_numpy_array and PyG's "
                "to_networkx(data, to_undirected=True) do"
            )
        if any(graph.is_directed() or graph.is_multigraph() or not len(graph) for graph in group):
            raise PermlabError("a graph is directed, a multigraph or empty; pass nx.Graph objects with some nodes")
    return [Part("your pairs", groups)]
