"""Soft permutations: a doubly stochastic matrix, and what it does to a graph."""

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.figures.table import Table, edge_table
from permlab.figures.theme import INK, SHADES, bare_axes, figure, matrix_axes
from permlab.figures.traces import heatmap, links, numbered

_HEIGHT = 260


def matrix_figure(matrix: Tensor, title: str) -> go.Figure:
    """A heat map of a small matrix with entries from 0 to 1."""
    cells = heatmap(matrix, 0, 1, SHADES, 2, x0=1, y0=1, showscale=False, texttemplate="%{z:.2~f}", hoverinfo="skip")
    rows = [(i + 1, j + 1, entry) for i, row in enumerate(matrix.tolist()) for j, entry in enumerate(row)]
    return figure(
        [cells], _HEIGHT, table=Table(("row", "column", "entry"), rows), title=title, **matrix_axes(len(matrix))
    )


def soft_graph_figure(mixed: Tensor) -> go.Figure:
    """A weighted adjacency matrix, with its nodes on a circle. A ring around a node is a loop."""
    angles = torch.pi * (1 + 2 * torch.arange(len(mixed))) / len(mixed)
    places, traces = -torch.stack([angles.sin(), angles.cos()], 1), []
    for i, j in (mixed.triu(1) > 0.004).nonzero().tolist():
        edge = links(places[i, None], places[j, None], color=INK, width=1 + 4 * float(mixed[i, j]))
        traces.append(edge | {"opacity": min(1.0, float(mixed[i, j])) ** 0.7})
    nodes = numbered(places)
    nodes["marker"] |= {"size": 26, "line": {"color": INK, "width": (10 * mixed.diag()).tolist()}}
    return figure(
        [*traces, nodes], _HEIGHT, table=edge_table(mixed), title="A graph under D", showlegend=False, **bare_axes()
    )
