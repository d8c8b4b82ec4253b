"""What a sorting embedding does to distances."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab._core import plural
from permlab.figures.table import Table
from permlab.figures.theme import BLUE, FAINT, GREEN, INK, ORANGE, SKY, STEP_AXIS, coordinates, figure, logarithmic
from permlab.figures.traces import Trace, curve, labelled_bars, links, scatter
from permlab.sorting import SampledRatios
from permlab.sorting.lipschitz import Lipschitz
from permlab.sorting.search.worst_pair import SearchStep
from permlab.symmetry import align

_BAND = {"fill": "tonexty", "fillcolor": "rgba(213, 94, 0, 0.15)"}


def distances_figure(sampled: SampledRatios, result: Lipschitz, height: int = 460) -> go.Figure:
    """Plot the distance between two sets' embeddings against the orbit distance between the sets.

    Each dot is a random pair of sets. All dots lie between two lines, whose slopes are the Lipschitz constants.

    Args:
        sampled: A result of `sample_ratios`.
        result: The result of `lipschitz` for the same key and the same n.
        height: The figure's height in pixels.

    Returns:
        A plotly figure.

    >>> from permlab import fan, lipschitz, sample_ratios
    >>> result = lipschitz(fan(3), 2, starts=4, steps=3, proof_nodes=10)
    >>> distances_figure(sample_ratios(fan(3), 2, pairs=20), result).data[0].name
    '20 random pairs'
    """
    far = 1.05 * float(sampled.orbit_distances.max())

    def ray(slope: float, name: str, colour: str, dash: str) -> Trace:
        return curve(name, [0, far], [0, far * slope], "lines", color=colour, dash=dash)

    pairs = coordinates(torch.stack([sampled.orbit_distances, sampled.output_distances], 1))
    cloud = scatter("markers", type="scattergl", name=f"{len(sampled.ratios):,} random pairs", hoverinfo="skip")
    # A pair keeps its ratio when it is scaled, so the witness is drawn among the random pairs.
    middle = float(sampled.orbit_distances.median())
    star = scatter("markers", name="worst pair found", x=[middle], y=[middle * result.lower_witnessed])
    traces = [
        cloud | pairs | {"marker": {"size": 4, "color": SKY, "opacity": 0.4}},
        ray(result.upper, "σ₁", INK, "solid"),
        ray(sampled.least, "least sampled ratio", BLUE, "dot"),
        ray(result.lower_proven, "proven lower bound", GREEN, "dash"),
        ray(result.lower_witnessed, "witnessed ratio", ORANGE, "solid") | {"showlegend": False},
        star | {"marker": {"symbol": "star", "size": 19, "color": ORANGE}, "cliponaxis": False},
    ]
    top = far * (result.upper or 1)
    xaxis = {"title": "orbit distance d(X, Y)", "range": [0, far]}
    yaxis = {"title": "output distance ‖β(X) − β(Y)‖", "range": [-0.03 * top, top]}
    return figure(traces, height, title="Distances before and after the embedding", xaxis=xaxis, yaxis=yaxis)


def closing_figure(steps: Sequence[SearchStep], height: int = 380) -> go.Figure:
    """Draw how the two bounds on the lower Lipschitz constant approach each other while `lipschitz` runs.

    The constant lies in the shaded band, between the proven bound and the smallest ratio found.

    Args:
        steps: The values that `lipschitz` has passed to its `progress` function. There must be at least one.
        height: The figure's height in pixels.

    Returns:
        A plotly figure.

    >>> from permlab import fan, lipschitz
    >>> steps = []
    >>> result = lipschitz(fan(3), 2, starts=4, steps=3, proof_nodes=10, progress=steps.append)
    >>> closing_figure(steps).data[0].name
    'proven'
    """
    done = [step.done for step in steps]
    witnessed = list(accumulate((step.ratio for step in steps), min))
    traces = [
        curve("proven", done, [step.proven for step in steps], "lines", color=GREEN, shape="hv"),
        curve("witnessed by the search", done, witnessed, "lines", color=ORANGE, shape="hv") | _BAND,
    ]
    if any(step.unchecked for step in steps):
        unchecked = list(accumulate((max(step.unchecked, step.proven) for step in steps), max))
        traces.append(curve("solver, before its check", done, unchecked, "lines", color=GREEN, shape="hv", dash="dot"))
    ends = scatter("markers", x=[done[-1]] * 2, y=[steps[-1].proven, witnessed[-1]], showlegend=False, cliponaxis=False)
    traces.append(ends | {"name": "now", "marker": {"size": 10, "color": [GREEN, ORANGE]}})
    xaxis = {"title": "share of the work", "range": [0, 1.02], "tickformat": ".0%"}
    top = 1.1 * witnessed[0] if witnessed[0] > 1e-12 else 1.0
    axes: dict[str, Any] = {"xaxis": xaxis, "yaxis": {"title": "ratio", "range": [-0.03 * top, top]}}
    return figure(traces, height, title="The bracket around the lower constant", legend_traceorder="normal", **axes)


def pair_figure(
    x: Tensor, y: Tensor, key: Tensor, title: str = "The worst pair found", height: int = 460, column: int | None = None
) -> go.Figure:
    """Draw two sets of points, the best matching between them, and the directions of a key's columns.

    For d > 2, the points are projected on their first two principal components. Points that both sets share are left
    out, and the title counts them. The figure's table holds every point with all its coordinates.

    Args:
        x: The first set, of shape `(n, d)`.
        y: The second set, of shape `(n, d)`.
        key: The `(d, D)` key.
        title: The figure's title.
        height: The figure's height in pixels.
        column: For d = 2, a column of the key, counted from 0. It is drawn in green, with the points' projections.

    Returns:
        A plotly figure.

    >>> import torch
    >>> [trace.name for trace in pair_figure(torch.randn(3, 2), torch.randn(3, 2), torch.eye(2)).data]
    ['key', 'best matching', 'X', 'Y']
    """
    y, d = align(x, y), x.shape[1]
    rows = [(name, i + 1, *point) for name, each in (("X", x), ("Y", y)) for i, point in enumerate(each.tolist())]
    table = Table(("set", "matched pair", *(f"coordinate {index + 1}" for index in range(d))), rows)
    differs, note = (x != y).any(1), ""
    if differs.any() and not differs.all():
        x, y = x[differs], y[differs]
        note = f"<br><sup>Not drawn: {plural(int((~differs).sum()), 'point')} that both sets share</sup>"
    points = torch.cat([x, y])
    plane = torch.eye(d, 2, dtype=x.dtype)
    if d > 2:
        plane, title = torch.linalg.svd(points - points.mean(0)).Vh[:2].T, f"{title}, in its principal plane"
    x, y = x @ plane, y @ plane
    reach = 1.3 * float((points @ plane).abs().max())
    directions = 3 * reach * torch.nn.functional.normalize(key.T.to(plane) @ plane, dim=1)
    traces = [
        links(-directions, directions, color=FAINT, width=2) | {"name": "key"},
        links(x, y, dash="dot") | {"name": "best matching"},
        scatter("markers", name="X", marker={"size": 17, "color": BLUE}, **coordinates(x)),
        scatter("markers", name="Y", marker={"size": 14, "color": ORANGE, "symbol": "diamond"}, **coordinates(y)),
    ]
    if column is not None:
        end = directions[column, None]
        traces.append(links(-end, end, color=GREEN, width=2) | {"name": f"direction {column + 1}"})
        for name, each, colour, size in (("X", x, BLUE, 9), ("Y", y, ORANGE, 6)):
            drops = links(each, each @ end.T @ end / (3 * reach) ** 2, color=colour, width=1)
            feet = {"mode": "lines+markers", "marker": {"size": [0, size, 0] * len(each), "opacity": 1}}
            traces.append(drops | feet | {"name": f"projections of {name}", "showlegend": False})
    axis = {"range": [-reach, reach], "showgrid": False, "constrain": "domain"}
    return figure(traces, height, table=table, title=title + note, xaxis=axis, yaxis=axis | {"scaleanchor": "x"})


def repeat_figure(gaps: Tensor, ratios: Mapping[str, Tensor], height: int = 460) -> go.Figure:
    """Each embedding's ratio for a repeated point that is pulled apart by each gap."""
    traces = [curve(name, gaps, values, "lines", width=3) for name, values in ratios.items()]
    xaxis = logarithmic(traces, "x") | {"title": "gap"}
    yaxis = logarithmic(traces) | {"title": "ratio, witnessed"}
    return figure(traces, height, title="Near a repeated point", xaxis=xaxis, yaxis=yaxis)


def bracket_figure(
    keys: Mapping[int, Tensor], brackets: Mapping[int, Lipschitz], last_step: int, height: int = 480
) -> go.Figure:
    """A key's constants through training. The lower constant lies in the shaded band.

    Args:
        keys: The key at some steps. σ₁ is drawn for each.
        brackets: The results of `lipschitz` at those steps that have one so far.
        last_step: The step at which the horizontal axis ends.
        height: The figure's height in pixels.
    """
    steps = sorted(brackets)

    def series(name: str, x: list[int], y: list[float], colour: str) -> Trace:
        return scatter("lines+markers", name=name, x=x, y=y, line_color=colour)

    upper = [float(torch.linalg.matrix_norm(key.cpu().double(), 2)) for key in keys.values()]
    traces = [
        series("lower bound, proven", steps, [brackets[step].lower_proven for step in steps], GREEN),
        series("worst pair, witnessed", steps, [brackets[step].lower_witnessed for step in steps], ORANGE) | _BAND,
        series("upper constant σ₁, proven", list(keys), upper, INK),
    ]
    xaxis = STEP_AXIS | {"range": [-0.01 * last_step, 1.01 * last_step]}
    yaxis = {"title": "ratio of distances", "rangemode": "tozero"}
    return figure(traces, height, title="The key's constants through training", xaxis=xaxis, yaxis=yaxis)


def interval_figure(result: Lipschitz, title: str, height: int = 130) -> go.Figure:
    """The upper constant, and the two ends of the bracket around the lower one, as three bars."""
    ends = {
        "σ₁, proven": result.upper,
        "lower, witnessed": result.lower_witnessed,
        "lower, proven": result.lower_proven,
    }
    bars = labelled_bars(list(ends.values()), list(ends), orientation="h", texttemplate="%{x:.3~f}")
    xaxis = {"visible": False, "range": [0, 1.35 * result.upper]}
    layout = {
        "title": {"text": title, "xref": "container"},
        "xaxis": xaxis,
        "yaxis": {"autorange": "reversed", "dtick": 1},
    }
    table = Table(("constant", "ratio of distances"), list(ends.items()))
    return figure([bars | {"marker_color": [INK, ORANGE, GREEN]}], height, table=table, **layout)
