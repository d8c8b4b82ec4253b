"""Two planar sets under a key: their sorted columns, and the data of the board on which they are dragged."""

import math
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.figures.table import Table
from permlab.figures.theme import BLUE, GREEN, INK, ORANGE, coordinates, figure
from permlab.figures.traces import links, scatter
from permlab.sorting import pair_distances, sort_embedding
from permlab.sorting.search.padding import without_common_points
from permlab.sorting.search.worst_pair import SearchStep
from permlab.symmetry.distance import align, matching

REACH = 2.0
_FRAMES = 24
_UNEVEN = 10
"""If a key's columns differ in length by more than this factor, each is drawn as if it had length 1."""
_SPACING = 0.2
"""The least gap between a common point and any other, as a share of its distance from the centre."""


def columns_figure(pair: Tensor, key: Tensor, height: int = 380) -> go.Figure:
    """Compare the sorting embeddings β(X) and β(Y) of two sets, column by column.

    A line joins the entries of equal rank. It is horizontal where the two embeddings agree. The sorting embedding is
    from Balan (2022).

    Args:
        pair: `(2, n, d)`: the sets X and Y.
        key: The `(d, D)` matrix whose columns the points are projected on.
        height: The figure's height in pixels.

    Returns:
        A plotly figure.

    >>> import torch
    >>> columns_figure(torch.randn(2, 3, 2), torch.eye(2)).layout.title.text
    'The sorted columns'
    """
    lengths, measure = key.norm(dim=0), "projection"
    if lengths.any() and lengths.max() > _UNEVEN * lengths[lengths > 0].min():
        key, measure = key / lengths.where(lengths > 0, 1), "projection / length of the column"
    x, y = (sort_embedding(points, key).T.flatten() for points in pair)
    column = torch.arange(1, key.shape[1] + 1).repeat_interleave(pair.shape[1])
    left, right = torch.stack([column - 0.2, x], 1), torch.stack([column + 0.2, y], 1)
    dots = scatter("markers", hovertemplate="%{y:.3f}<extra></extra>")
    traces = [
        links(left, right),
        dots | coordinates(left) | {"name": "X", "marker": {"size": 13, "color": BLUE}},
        dots | coordinates(right) | {"name": "Y", "marker": {"size": 11, "color": ORANGE, "symbol": "diamond"}},
    ]
    axes = {"xaxis": {"title": "column of the key", "dtick": 1, "showgrid": False}, "yaxis": {"title": measure}}
    rows = list(zip(column.tolist(), x.tolist(), y.tolist(), strict=True))
    table = Table(("column of the key", f"X: {measure}", f"Y: {measure}"), rows)
    return figure(traces, height, table=table, title="The sorted columns", showlegend=False, **axes)


def fitted(pair: Tensor) -> Tensor:
    """A `(2, n, d)` pair, moved and scaled to fill the board. Its ratio is unchanged."""
    pair = pair - (pair.amax((0, 1)) + pair.amin((0, 1))) / 2
    return 0.8 * REACH * pair / pair.abs().max().clamp_min(1e-300)


def arranged(pair: Tensor, key: Tensor) -> Tensor:
    """A planar `(2, n, 2)` pair, fitted to the board. Points that both sets share are spread out near the others.

    Each takes the nearest free place at which it changes neither the orbit distance nor the output distance.
    """
    n, placed = pair.shape[1], fitted(without_common_points(pair, key))
    distances = torch.stack(pair_distances(placed[0], placed[1], key))
    radii = REACH * torch.logspace(-0.6, 2, 66, dtype=pair.dtype)
    angles = torch.linspace(0, 2 * math.pi, 49, dtype=pair.dtype)[:-1] + 0.03  # off the directions of a fan
    places = (radii[:, None, None] * torch.stack([angles.cos(), angles.sin()], 1)).flatten(0, 1)
    while placed.shape[1] < n:
        gaps = torch.cdist(places, placed.flatten(0, 1)).amin(1)
        free = places[gaps > _SPACING * places.norm(dim=1).clamp_min(REACH)]
        tried = torch.cat([placed.expand(len(free), -1, -1, -1), free[:, None, None].expand(-1, 2, -1, -1)], 2)
        changes = torch.stack(pair_distances(tried[:, 0], tried[:, 1], key), 1) - distances
        harmless = (changes.abs() <= 1e-9 * distances + 1e-14 * key.norm()).all(1)
        if not harmless.any():
            return fitted(pair)
        placed = tried[harmless][0]
    return fitted(placed)


def board_data(pair: Tensor, key: Tensor) -> dict[str, Any]:
    """What the board draws. It shows from −reach to reach on each axis, and grows only for points that would not fit.

    The key has no say in that. The board draws a column that is too long or too short at another length.
    """
    largest = float(pair.abs().max())
    return {
        "state": {"x": pair[0].tolist(), "y": pair[1].tolist(), "key": key.T.tolist()},
        "matching": matching(pair[0], pair[1]).tolist(),
        "reach": REACH * 2 ** max(0, math.ceil(math.log2(max(largest, 1e-9) / REACH))),
        "colours": {"x": BLUE, "y": ORANGE, "key": GREEN, "ink": INK, "faint": "#DDE2E8"},
    }


def search_film(start: Tensor, steps: Sequence[SearchStep], end: Tensor, key: Tensor) -> list[dict[str, Any]]:
    """From `start` through the search's records to `end`, with points listed so that each moves as little as it can."""
    records: list[SearchStep] = []
    for step in steps:
        if step.pair.shape == start.shape and (not records or step.ratio < 0.999 * records[-1].ratio):
            records.append(step)
    pairs = [start]
    for x, y in (*(fitted(step.pair) for step in records[:: 1 + len(records) // _FRAMES]), end):
        x = align(pairs[-1][0], x)
        pairs.append(torch.stack([x, align(x, y)]))
    distances = (pair_distances(x, y, key) for x, y in pairs)
    ratios = [float(after / before.clamp_min(1e-300)) for before, after in distances]
    return [{"x": x.tolist(), "y": y.tolist(), "ratio": ratio} for (x, y), ratio in zip(pairs, ratios, strict=True)]
