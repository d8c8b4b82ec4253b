"""The live screen of a run that `watch` has stored, replayed through its pictures."""

from collections.abc import Mapping
from itertools import cycle

import torch
from markupsafe import Markup

from permlab._core import Device, PermlabError
from permlab.figures.theme import NEUTRAL
from permlab.figures.watched import curve_names, watched_curves, watched_layers, watched_orbit, watched_permutohedron
from permlab.reports import elements
from permlab.runs.watched import Watched
from permlab.sharing.bracket import POINTS, brackets_by_step
from permlab.sharing.page import Page
from permlab.sharing.pictures import each_output
from permlab.sharing.trained import HEIGHT, ROW_HEIGHT, TIME, left_out, time_slider
from permlab.watching.sphere import as_orientations

_MOST_CURVES = 14


def watched_page(
    run: Watched, name: str, device: Device = "auto", compared: Mapping[str, Watched] | None = None
) -> Page:
    """The curves and the permutohedron follow the training time. The other views were stored only at the end.

    With `compared`, the curves are those of these runs.
    """
    solid, named = watched_permutohedron(run), compared or {name: run}
    steps = [frame["step"] for frame in solid["panels"][0]["frames"]] if solid else []

    def curve(column: str, height: int) -> Markup:
        figure = watched_curves(named, column, height)
        return elements.curves_until(TIME, figure, steps) if len(steps) > 1 else elements.chart(figure)

    names = curve_names(named)[:_MOST_CURVES]
    left = elements.joined(curve(column, HEIGHT // len(names[:2])) for column in names[:2])
    if len(named) > 1:
        left += elements.swatches(zip(named, cycle(NEUTRAL), strict=False))
    reason = run.problems.get("permutohedron", "no set of elements has been measured")
    right = elements.explorer_by_frame(TIME, solid, HEIGHT) if solid else left_out("the permutohedron", reason)
    about = [f"{run.state.capitalize()}, step {run.steps:,}", run.about.get("model"), run.about.get("hardware")]
    parts = [elements.small(" · ".join(filter(None, about))), time_slider(steps)]
    parts.append(elements.row(left, right, widths=(1, 2)))
    if run.sphere:
        parts.append(sphere_of(run))
    below = [elements.chart(figure) for draw in (watched_layers, watched_orbit) if (figure := draw(run)) is not None]
    below += [_bracket(run, layer, device) for layer in run.keys if run.pictures]
    below += [curve(column, ROW_HEIGHT) for column in names[2:]]
    parts += [elements.row(*below[start : start + 2]) for start in range(0, len(below), 2)]
    points = ", and the coordinates of its points" if run.sphere else ""
    keys = ", and the Lipschitz constants of its keys" if run.keys else ""
    others = "It also holds the names and the curves of the other runs. " if len(named) > 1 else ""
    holds = (
        "the names of the run, the model's class, its layers and the hardware. It holds the curves with your own "
        f"figures, and each layer's change{keys}. {others}"
        f"Of one example of the watched batch, it holds the model's outputs and slopes{points}. "
        "It holds no other example and no weights"
    )
    return Page(name, elements.joined(parts), holds)


def sphere_of(run: Watched) -> Markup:
    view, step = as_orientations(run.sphere or {})
    return elements.turntables(each_output({run.about.get("model", "model"): view}, steps=[step]), HEIGHT)


def _bracket(run: Watched, layer: str, device: Device) -> Markup:
    keys = {run.pictures[-1].step: torch.tensor(run.keys[layer], dtype=torch.float64)}
    try:
        return brackets_by_step("", keys, f"The key of {layer}, on {POINTS} points", device)
    except PermlabError as error:
        return left_out("the bracket of a key", error)
