"""Error and cost against the number of sampled orders, or against k."""

from typing import Any

import plotly.graph_objects as go

from permlab.datasets.metrics import Metric
from permlab.experiments.tradeoffs import Tradeoff
from permlab.figures.theme import NEUTRAL, figure
from permlab.figures.traces import curve


def error_figure(result: Tradeoff, metric: Metric, setting: str, height: int = 400) -> go.Figure:
    """The mean figure at each value, with a bar from the worst repeat to the best."""
    means = [float(repeats.mean()) for repeats in result.figures]
    bars = {
        "array": [float(repeats.max()) - mean for repeats, mean in zip(result.figures, means, strict=True)],
        "arrayminus": [mean - float(repeats.min()) for repeats, mean in zip(result.figures, means, strict=True)],
        "visible": any(len(repeats) > 1 for repeats in result.figures),
        "thickness": 1.5,
    }
    better = "higher" if metric.higher_is_better else "lower"
    yaxis = {"title": metric.name} | ({"range": [0, 1.03]} if metric.higher_is_better else {"rangemode": "tozero"})
    trace = curve(metric.name, result.values, means, color=NEUTRAL[0]) | {"marker_size": 9, "error_y": bars}
    return figure([trace], height, title=f"Quality: {better} is better", xaxis=_axis(result, setting), yaxis=yaxis)


def cost_figure(result: Tradeoff, setting: str, height: int = 400) -> go.Figure:
    trace = curve("milliseconds", result.values, result.milliseconds, color=NEUTRAL[1]) | {"marker_size": 9}
    yaxis = {"title": f"milliseconds for {result.examples} examples", "rangemode": "tozero"}
    return figure([trace], height, title="Cost, measured", xaxis=_axis(result, setting), yaxis=yaxis)


def _axis(result: Tradeoff, setting: str) -> dict[str, Any]:
    spread_out = max(result.values) >= 16 * min(result.values)
    return {"title": setting, "tickvals": result.values, "type": "log" if spread_out else "linear"}
