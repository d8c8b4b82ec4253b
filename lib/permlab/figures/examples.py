"""Drawings of one input: numbers as bars, points in the plane, or a graph."""

import networkx as nx
import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.figures.table import Table, edge_table
from permlab.figures.theme import GREY, SEQUENTIAL, bare_axes, figure, plain, segments
from permlab.figures.traces import labelled_bars, numbered, scatter
from permlab.symmetry import Batch, Graphs


def example_figure(example: Batch, title: str = "", height: int = 300) -> go.Figure:
    """Draw a batch of one, in a way that shows its order."""
    example = example.trimmed()
    x, positions = example.x[0].reshape(example.n, -1), torch.arange(1, example.n + 1)
    if isinstance(example, Graphs):
        joined = example.adj[0].reshape(example.n, example.n, -1)[..., 0]
        places = graph_layout(joined)
        starts, ends = places[joined.triu().nonzero().T]
        edges = scatter("lines", line_color=GREY, **segments(starts, ends))
        hidden = {"visible": False}  # a graph has no true shape, so it may fill the width
        layout = {"title": title, "showlegend": False, "xaxis": hidden, "yaxis": hidden}
        return figure([edges, numbered(places)], height + 80, table=edge_table(joined), **layout)
    features = [f"feature {index + 1}" for index in range(x.shape[1])]
    table = Table(["position", *features], [[place + 1, *row] for place, row in enumerate(x.tolist())])
    if x.shape[1] > 1:
        return figure([numbered(x[:, :2])], height, table=table, title=title, showlegend=False, **bare_axes())
    shades = {"color": plain(x[:, 0]), "colorscale": SEQUENTIAL}
    bars = labelled_bars(positions, x[:, 0], marker=shades, texttemplate="%{y:.4~g}", hoverinfo="skip")
    axes = {"xaxis": {"title": "position", "dtick": 1 + example.n // 20}, "yaxis": {"visible": False}}
    return figure([bars], height, table=table, title=title, **axes)


def graph_layout(adjacency: Tensor) -> Tensor:
    """`(n, 2)` places for a graph's nodes, with its longest extent from left to right."""
    places = nx.kamada_kawai_layout(nx.from_numpy_array(plain(adjacency)), weight=None)
    points = torch.tensor([places[node].tolist() for node in range(len(adjacency))])
    return points @ torch.linalg.svd(points - points.mean(0)).Vh.T
