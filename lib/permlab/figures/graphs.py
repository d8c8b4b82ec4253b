"""Two graphs side by side: their colours under refinement, and what networks make of them."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import networkx as nx
import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.experiments.graph_pair import Embeddings
from permlab.figures.examples import graph_layout
from permlab.figures.orbit import answers_figure
from permlab.figures.table import Table
from permlab.figures.theme import (
    DEPENDS_ON_ORDER,
    GREY,
    INK,
    INVARIANT,
    NEUTRAL,
    PALETTE,
    bare_axes,
    coordinates,
    figure,
    literal,
)
from permlab.figures.traces import links, scatter
from permlab.separation.result import Expressivity, described
from permlab.symmetry.refinement import Refinement


def refinement_figure(
    graph: nx.Graph,
    result: Refinement,
    side: int,
    round_: int,
    named: Sequence[int] = (),
    title: str = "",
    height: int = 400,
) -> go.Figure:
    """Graph number `side` of a refinement. Each node shows its colour's number, and nodes with ids are squares."""
    colours = result.rounds[round_][side]
    square = [place in named for place in range(len(graph))]
    marker = {"color": [_paint(colour) for colour in colours], "symbol": ["square" if s else "circle" for s in square]}
    return graph_figure(graph, [colour + 1 for colour in colours], marker, title, height)


def graph_figure(graph: Any, numbers: Sequence[Any], marker: Mapping[str, Any], title: str, height: int) -> go.Figure:
    """A networkx graph with a number in each node. A regular or disconnected graph is drawn on a circle."""
    adjacency = torch.from_numpy(nx.to_numpy_array(graph, weight=None))
    if nx.is_connected(graph) and not nx.is_regular(graph):
        places = graph_layout(adjacency)
    else:
        listed = {node: index for index, node in enumerate(graph)}
        parts = [sorted(listed[node] for node in part) for part in nx.connected_components(graph)]
        angles = 2 * math.pi * torch.tensor([i for part in parts for i in part]).argsort() / len(graph)
        places = torch.stack([angles.sin(), angles.cos()], 1)
    nodes = scatter(
        "markers+text",
        name="nodes",
        text=list(map(str, numbers)),
        textfont={"color": "white", "size": 14 if len(graph) <= 24 else 11},
        hovertext=[f"node {literal(str(node))}" for node in graph],
        hoverinfo="text",
        marker={"size": 30 if len(graph) <= 24 else 19, "opacity": 1, **marker},
    )
    traces = [links(*places[adjacency.triu().nonzero().T], width=1.2), nodes | coordinates(places)]
    number = dict(zip(graph, numbers, strict=True))
    rows = [(str(node), number[node], " ".join(map(str, graph[node]))) for node in graph]
    table = Table(("node", "number shown", "neighbours"), rows)
    return figure(traces, height, table=table, title=literal(title), showlegend=False, **bare_axes())


def counts_figure(result: Refinement, round_: int, names: Sequence[str], height: int = 240) -> go.Figure:
    """How many nodes of each graph have each colour. Message passing sees no more than this."""
    counts = result.counts(round_)
    colours = sorted({colour for count in counts for colour in count})
    traces = [
        {"type": "bar", "name": literal(name), "x": [c + 1 for c in colours], "y": [count[c] for c in colours]}
        | {"marker": {"color": [_paint(colour) for colour in colours], "pattern": {"shape": shape, "solidity": 0.6}}}
        for count, name, shape in zip(counts, names, cycle(["", "/"]), strict=False)
    ]
    xaxis = {"title": "colour", "dtick": 1 + len(colours) // 25, "range": [0.4, max(len(colours), 6) + 0.6]}
    yaxis = {"title": "nodes", "dtick": 1 + max(max(count.values()) for count in counts) // 5}
    title = "Nodes of each colour: the left graph solid, the right one hatched"
    return figure(traces, height, title=title, showlegend=False, xaxis=xaxis, yaxis=yaxis)


def embedding_figure(view: Embeddings, names: Sequence[str], title: str, height: int = 360) -> go.Figure:
    """Each dot is one relabelling of one graph. The model answers with the side of the dashed line."""
    markers = (
        {"color": NEUTRAL[0], "size": 9, "opacity": 0.7},
        {"color": NEUTRAL[1], "size": 14, "symbol": "diamond-open"},
    )
    traces = [
        scatter("markers", name=literal(name), marker=marker, **coordinates(points))
        for name, points, marker in zip(names, view.points, markers, strict=True)
    ]
    wide, tall = (1.15 * max(1.0, float(reach)) for reach in view.points.abs().amax((0, 1)))
    xaxis = {"title": "embedding along the readout, in logits", "range": [-wide, wide]}
    drawn = figure(traces, height, title=title, xaxis=xaxis, yaxis={"title": "across it", "range": [-tall, tall]})
    return drawn.add_vline(0, line={"color": INK, "dash": "dash", "width": 1})


def relabelling_figure(answers: Mapping[str, Tensor], truth: int, quantity: str, height: int = 360) -> go.Figure:
    """The probability of an invariant model, and of one with ids, as one graph is relabelled again and again."""
    traces = [
        scatter("lines+markers", name=name, y=values, line_color=colour, marker_size=10)
        for (name, values), colour in zip(answers.items(), (INVARIANT, DEPENDS_ON_ORDER), strict=False)
    ]
    yaxis = {"title": literal(quantity), "range": [-0.05, 1.05]}
    return answers_figure(traces, truth, "relabelling", 8, height, yaxis)


def expressivity_figure(result: Expressivity, name: str, height: int = 340) -> go.Figure:
    """The pairs that a model tells apart, above those that colour refinement does with 0, 1 and 2 ids."""
    counts = [result.distinguished, *result.refinement]
    labels = [literal(name), "Colour refinement", "with 1 id", "with 2 ids"][: len(counts)]
    colours = [DEPENDS_ON_ORDER if result.depends_on_order else INVARIANT, *[GREY] * len(result.refinement)]
    bars = {"type": "bar", "name": "pairs", "orientation": "h", "x": counts, "y": labels, "marker": {"color": colours}}
    places = ["inside" if 2 * count > result.pairs else "outside" for count in counts]
    bars |= {"text": [f"{count:,}" for count in counts], "textposition": places}
    ticks = {"tickformat": "~s", "dtick": 1 if result.pairs < 8 else None}
    xaxis = {"title": f"pairs, out of {result.pairs:,}", "range": [0, result.pairs], **ticks}
    yaxis = {"autorange": "reversed", "type": "category"}
    return figure([bars], height, title="Pairs that are told apart", showlegend=False, xaxis=xaxis, yaxis=yaxis)


def confused_figure(result: Expressivity, side: int, height: int = 340) -> go.Figure:
    """One of the smallest two graphs that a model confuses. Its nodes have no numbers, which leaves room for edges."""
    assert result.smallest_confused is not None
    graph = result.smallest_confused[side]
    marker = {"color": NEUTRAL[side], "size": 18 if len(graph) <= 16 else 7}
    return graph_figure(graph, [""] * len(graph), marker, str(graph.name) or described(graph), height)


def _paint(colour: int) -> str:
    """The theme's colours, and then hues far apart. The number on each node tells close ones apart."""
    return PALETTE[colour] if colour < len(PALETTE) else f"hsl({colour * 137.5 % 360:.0f}, 55%, 42%)"
