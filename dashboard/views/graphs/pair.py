"""Choosing the two graphs."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from parts import link
from permlab.datasets.csl import csl_graph, csl_isomorphic
from permlab.datasets.pairs import (
    CONFUSED_MOLECULES,
    MAX_TYPED_NODES,
    hexagon_and_triangles,
    parse_graph,
    rook_and_shrikhande,
    skeleton,
)

_SMALL, _CSL, _REGULAR, _OWN = "Hexagon and triangles", "CSL graphs", "Strongly regular", "Your own"
_MOLECULES = {" and ".join(pair).capitalize(): pair for pair in CONFUSED_MOLECULES}
_RESETS = ["round", "relabellings"]
_EXAMPLES = "a b\nb c\nc a\nc d\nd e\ne f\nf d", "a b\nb c\nc d\nd e\ne f\nf a\nb e"


@dataclass(frozen=True, eq=False)
class Pair:
    graphs: tuple[Any, Any]
    names: tuple[str, str]
    isomorphic: bool | None
    """None where it is not known."""
    key: object
    """Identifies the pair in a cache."""


def choose() -> Pair:
    with st.sidebar:
        family = link.choice("Graphs", "graphs", [_CSL, _SMALL, _REGULAR, *_MOLECULES, _OWN], _CSL, resets=_RESETS)
        if family == _CSL:
            st.caption("Circulant skip links: n nodes on a circle, each also joined to the one a skip further on.")
            n = link.integer("Nodes", "n", 11, 7, MAX_TYPED_NODES, resets=_RESETS)
            a = link.integer("Left skip", "left", 2, 2, MAX_TYPED_NODES, resets=_RESETS)
            b = link.integer("Right skip", "right", 3, 2, MAX_TYPED_NODES, resets=_RESETS)
        elif family in _MOLECULES:
            st.caption("Two real hydrocarbons. Each node is a carbon atom, and each edge is a single bond.")
        elif family == _OWN:
            st.caption("One edge a line, or a graph6 string.")
            left = link.text("Left graph", "left-edges", _EXAMPLES[0], height=180, resets=_RESETS)
            right = link.text("Right graph", "right-edges", _EXAMPLES[1], height=180, resets=_RESETS)
    if family == _CSL:
        graphs, names = (csl_graph(n, a), csl_graph(n, b)), (f"CSL({n}, {a})", f"CSL({n}, {b})")
        return Pair(graphs, names, csl_isomorphic(n, a, b), (n, a, b))
    if family == _OWN:
        graphs = parse_graph(left, "the left graph"), parse_graph(right, "the right graph")
        return Pair(graphs, ("the left graph", "the right graph"), None, (left, right))
    if family in _MOLECULES:
        (first, one), (second, other) = _MOLECULES[family].items()
        return Pair((skeleton(one), skeleton(other)), (first, second), False, family)
    if family == _SMALL:
        return Pair(hexagon_and_triangles(), ("a hexagon", "two triangles"), False, family)
    return Pair(rook_and_shrikhande(), ("the rook's graph", "Shrikhande's graph"), False, family)
