"""The result of `expressivity`."""

from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from permlab.separation.decisions import RISK


@dataclass(frozen=True)
class Counts:
    """How many pairs of one part of a suite are told apart."""

    name: str
    pairs: int
    distinguished: int
    """By the model."""
    refinement: tuple[int, ...]
    """By colour refinement, pooled over every placement of 0, 1 and 2 ids. These counts are exact."""


@dataclass(frozen=True, eq=False, repr=False)
class Expressivity:
    """The pairs of graphs that a model tells apart. Printing it gives a table and says what was tested."""

    parts: tuple[Counts, ...]
    """The counts for each part of the suite."""
    separated: np.ndarray = field(repr=False)
    """A boolean for each pair. A longer group of graphs has the pairs (0, 1), (0, 2), (1, 2), (0, 3) and so on."""
    smallest_confused: tuple[nx.Graph, nx.Graph] | None
    """The smallest two graphs that are known to differ, and that the model does not tell apart."""
    depends_on_order: bool
    """Whether the output changed between relabellings of one graph, from its order or at random."""
    orders: int
    """The number of relabellings of each graph that were compared."""
    reading: str
    """How the model was given the graphs."""
    coarse: int = 0
    """The number of graphs for which rounding may reach a thousandth of the output, and hide a difference."""
    doubtful: int = 0
    """The number of pairs that were not counted, though their outputs differ by a tiny, steady amount."""

    @property
    def pairs(self) -> int:
        """The number of pairs."""
        return len(self.separated)

    @property
    def distinguished(self) -> int:
        """The number of pairs that the model was seen to tell apart."""
        return sum(part.distinguished for part in self.parts)

    @property
    def refinement(self) -> tuple[int, ...]:
        """The numbers of pairs that pooled colour refinement tells apart with 0, 1 and 2 ids."""
        return tuple(map(sum, zip(*(part.refinement for part in self.parts), strict=False)))

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each part of the suite, and one for all of them."""
        total = Counts("all", self.pairs, self.distinguished, self.refinement)
        headings = ("refinement", "with 1 id", "with 2 ids")[: len(self.refinement)]
        return [
            {"part": part.name, "pairs": part.pairs, "the model": part.distinguished}
            | dict(zip(headings, part.refinement, strict=False))
            for part in (*self.parts, total)[: len(self.parts) + (len(self.parts) > 1)]
        ]

    @property
    def verdict(self) -> str:
        count = f"{self.distinguished:,} of {self.pairs:,} pair{'s' * (self.pairs > 1)}"
        if self.depends_on_order:
            return f"In {self.orders:,} sampled orders, the model was shown to tell {count} apart."
        doubt = f" For {self.doubtful:,} more, it is unclear whether they differ only by rounding."
        return f"The model tells {count} apart." + doubt * bool(self.doubtful)

    @property
    def method(self) -> str:
        """What was tested, in words."""
        if self.depends_on_order:
            text = (
                f"Its output depends on the order or on chance, so the means over {self.orders:,} relabellings were "
                f"tested. The risk that chance separates any pair is below {RISK:g}. More orders may separate more."
            )
        else:
            text = (
                f"Its output was the same in {self.orders} relabellings of each graph. A pair counts if its outputs "
                "differ by more than rounding."
            )
        if self.doubtful:
            text += " To settle the unclear pairs, remove any large constant, and scale each output to about 1."
        if self.coarse:
            text += f" For {self.coarse:,} graphs, rounding is large enough to hide a real difference."
        return f"{text} {self.reading}"

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, for JSON. Graphs are written as graph6 strings."""
        names = ("pairs", "distinguished", "doubtful", "refinement", "table", "depends_on_order", "orders", "method")
        pair = self.smallest_confused and list(map(graph6, self.smallest_confused))
        return {name: getattr(self, name) for name in names} | {"smallest_confused": pair}

    def __repr__(self) -> str:
        cells = [list(self.table[0])]
        cells += [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row.values()] for row in self.table]
        first, *widths = (max(map(len, column)) + 2 for column in zip(*cells, strict=True))
        rows = [name.ljust(first) + "".join(map(str.rjust, others, widths)) for name, *others in cells]
        lines = [self.verdict, "", *rows, "", self.method]
        if self.smallest_confused:
            lines += ["", "The smallest pair that was not told apart, in the graph6 format:"]
            lines += [f"  {graph6(graph)}  ({described(graph)})" for graph in self.smallest_confused]
        return "\n".join(lines)


def graph6(graph: nx.Graph) -> str:
    return nx.to_graph6_bytes(graph, header=False).decode().strip()


def described(graph: nx.Graph) -> str:
    """A graph's name and size, and what the graph6 format leaves out: its loops and its features."""
    loops = [place for place, node in enumerate(graph) if graph.has_edge(node, node)]
    features = [np.asarray(x).tolist() for x in nx.get_node_attributes(graph, "x").values()]
    size = f"{len(graph)} nodes, {graph.number_of_edges()} edges"
    words = str(graph.name), size, f"loops at {loops}" * bool(loops), f"x = {features}" * bool(features)
    return ", ".join(filter(None, words))
