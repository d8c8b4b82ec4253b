"""Two planar sets under a key: their sorted columns, and the data of the board on which they are dragged."""

import math
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.figures.theme import BLUE, GREEN, INK, ORANGE, coordinates, figure
from permlab.figures.traces import links, scatter
from permlab.sorting import pair_distances, sort_embedding
from permlab.sorting.search.worst_pair import SearchStep
from permlab.symmetry.distance import align, matching

REACH = 2.0
_FRAMES = 24


def columns_figure(pair: Tensor, key: Tensor, height: int = 380) -> go.Figure:
    """Each column of β(X) beside that of β(Y). Lines join equal ranks, and are level where the two agree."""
    x, y = (sort_embedding(points, key).T.flatten() for points in pair)
    column = torch.arange(1, key.shape[1] + 1).repeat_interleave(pair.shape[1])
    left, right = torch.stack([column - 0.2, x], 1), torch.stack([column + 0.2, y], 1)
    dots = scatter("markers", hovertemplate="%{y:.3f}<extra></extra>")
    traces = [
        links(left, right),
        dots | coordinates(left) | {"name": "X", "marker": {"size": 13, "color": BLUE}},
        dots | coordinates(right) | {"name": "Y", "marker": {"size": 11, "color": ORANGE, "symbol": "diamond"}},
    ]
    axes = {"xaxis": {"title": "column of the key", "dtick": 1, "showgrid": False}, "yaxis": {"title": "projection"}}
    return figure(traces, height, title="The sorted columns", showlegend=False, **axes)


def fitted(pair: Tensor) -> Tensor:
    """A `(2, n, d)` pair, moved and scaled to fill the board. Its ratio is unchanged."""
    pair = pair - (pair.amax((0, 1)) + pair.amin((0, 1))) / 2
    return 0.8 * REACH * pair / pair.abs().max().clamp_min(1e-300)


def board_data(pair: Tensor, key: Tensor) -> dict[str, Any]:
    """What the board draws. It shows from −reach to reach on each axis, and grows only for what would not fit."""
    largest = float(torch.cat([pair.flatten(), key.flatten()]).abs().max())
    return {
        "state": {"x": pair[0].tolist(), "y": pair[1].tolist(), "key": key.T.tolist()},
        "matching": matching(pair[0], pair[1]).tolist(),
        "reach": REACH * 2 ** max(0, math.ceil(math.log2(max(largest, 1e-9) / REACH))),
        "colours": {"x": BLUE, "y": ORANGE, "key": GREEN, "ink": INK, "faint": "#DDE2E8"},
    }


def search_film(start: Tensor, steps: Sequence[SearchStep], key: Tensor) -> list[dict[str, Any]]:
    """From `start` through the search's records, with points listed so that each moves as little as it can."""
    records: list[SearchStep] = []
    for step in steps[:-1]:
        if step.pair.shape == start.shape and (not records or step.ratio < 0.999 * records[-1].ratio):
            records.append(step)
    pairs = [start]
    for step in (*records[:: 1 + len(records) // _FRAMES], steps[-1]):
        x, y = fitted(step.pair)
        x = align(pairs[-1][0], x)
        pairs.append(torch.stack([x, align(x, y)]))
    distances = (pair_distances(x, y, key) for x, y in pairs)
    ratios = [float(after / before.clamp_min(1e-300)) for before, after in distances]
    return [{"x": x.tolist(), "y": y.tolist(), "ratio": ratio} for (x, y), ratio in zip(pairs, ratios, strict=True)]
