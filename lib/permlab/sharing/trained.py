"""The live screen of a trained run, replayed through its snapshots."""

import warnings
from collections.abc import Callable, Mapping, Sequence

from markupsafe import Markup

from permlab._core import PermlabError
from permlab.diagnosis.encoding import penalises_encoding
from permlab.diagnosis.landscape import landscape
from permlab.diagnosis.sensitivity import sensitivity
from permlab.figures.curves import curve_figure, metric_figure, run_legend
from permlab.figures.explorer import explorer_data, frame_data
from permlab.figures.orbit import orbit_figure
from permlab.reports import elements
from permlab.sharing.bracket import POINTS, brackets_by_step
from permlab.sharing.page import Page
from permlab.training.examples import HeldOutExample, first_without_ties, held_out_examples
from permlab.training.run import Run

TIME, HEIGHT, ROW_HEIGHT = "time", 440, 240
ORDERS = 200
"""The histogram samples so many orders."""
_MOST_ELEMENTS = 2048


def run_page(run: Run, name: str | None = None, compared: Mapping[str, Sequence[Run]] | None = None) -> Page:
    """The learning curves, and at each snapshot the permutohedron, the orbit, and the bracket of a sorting key.

    With `compared`, the curves are those of these runs, each with its seeds.
    """
    steps = sorted({*run.snapshots, run.steps})
    states, named = [run.at(step) for step in steps], compared or {name or run.settings.title: [run]}
    curves = elements.curves_until(TIME, metric_figure(named, HEIGHT), steps)
    if has_others := sum(map(len, named.values())) > 1:
        curves += elements.swatches(run_legend(named))
    try:
        example = opening_example(run)
    except PermlabError as error:
        has_example, screen = False, curves + left_out("the views of an example", error)
    else:
        solid = _unless_refused("the permutohedron", _permutohedron, states, example)
        orbit = _unless_refused("the histogram over orders", _orbit, states, example)
        has_example, screen = True, elements.row(curves, solid, orbit, widths=(3, 7, 3))
    titles = {"loss": "Training loss, without any penalty", "orbit_variance": "Orbit variance, sampled"}
    below = [
        elements.curves_until(TIME, curve_figure(named, column, title, ROW_HEIGHT), steps)
        for column, title in titles.items()
    ]
    if keys := {state.steps: key for state in states if (key := state.key) is not None}:
        below.append(brackets_by_step(TIME, keys, f"The key, on {POINTS} points", run.device))
    body = elements.small(_method(run)) + time_slider(steps) + screen + _final_figures(run) + elements.row(*below)
    title = run.settings.title if name is None else f"{name}: {run.settings.title}"
    return Page(title, body, _holds(run, has_example, has_others))


def opening_example(run: Run) -> HeldOutExample:
    """The validation example on which the dashboard's pages open."""
    offered = held_out_examples(run.settings)
    return offered[first_without_ties(offered)]


def what_moves(run: Run) -> str:
    """The tangents on which a picture opens: those that the run's penalty acts on."""
    return "encoding" if penalises_encoding(run.model.network, run.settings.penalty) else "input"


def time_slider(steps: Sequence[int]) -> Markup:
    if len(steps) < 2:
        return Markup()
    return elements.slider(TIME, "Training time", [f"step {step:,} of {steps[-1]:,}" for step in steps])


def left_out(view: str, reason: object) -> Markup:
    """The reason may quote a path or a value of the user's. So it goes to the user in a warning, not into the file."""
    warnings.warn(f"the shared file leaves out {view}: {reason}", stacklevel=2)
    return elements.small(f"This file leaves out {view}, which permlab could not draw for this run.")


def _unless_refused(
    name: str, view: Callable[[list[Run], HeldOutExample], Markup], states: list[Run], example: HeldOutExample
) -> Markup:
    """A model of token ids has no permutohedron, for example. The other views are still worth sharing."""
    if example.inputs.n > _MOST_ELEMENTS:
        return left_out(name, f"the example has {example.inputs.n:,} elements, and the limit is {_MOST_ELEMENTS:,}")
    try:
        return view(states, example)
    except PermlabError as error:
        return left_out(name, error)


def _permutohedron(states: list[Run], example: HeldOutExample) -> Markup:
    frames = []
    for state in states:
        model = state.output(example.label)
        view = landscape(model, example.inputs, faces=False)
        frames.append(frame_data(model, example.inputs, view, state.steps))
    panel = f"The last {view.polytope.n} elements in every order", frames
    data = explorer_data(view, example.inputs, [panel], example.quantity, moves=what_moves(states[-1]))
    return elements.explorer_by_frame(TIME, data, HEIGHT)


def _orbit(states: list[Run], example: HeldOutExample) -> Markup:
    results = (sensitivity(state.output(example.label), example.inputs, samples=ORDERS) for state in states)
    return elements.charts(TIME, [orbit_figure(each, label=example.quantity, height=HEIGHT) for each in results])


def _method(run: Run) -> str:
    return (
        f"Seed {run.settings.seed}, {run.steps:,} steps, {run.seconds:.0f} s on {run.hardware}. "
        "Each vertex is one order of a validation example. Drag to turn the solid, and click a vertex for its tangents."
        + (
            " The elements are shown without the large offset that they have in the data."
            if any(run.task.offsets)
            else ""
        )
    )


def _final_figures(run: Run) -> Markup:
    orders = {"test": "given order", "test_permuted": "shuffled", "test_reversed": "reversed"}
    figures = {order: run.metrics[name] for name, order in orders.items() if name in run.metrics}
    return elements.readings(
        {f"Final test {run.task.metric.name}, {order}": f"{value:.3g}" for order, value in figures.items()}
    )


def _holds(run: Run, has_example: bool, has_others: bool) -> str:
    curves = "the names of the run, its model, its task and its hardware, and its learning curves and test figures"
    curves += "" if run.key is None else ", with the Lipschitz constants of its key"
    curves += ". It also holds the names and the curves of the other runs and seeds" if has_others else ""
    if not has_example:
        return f"{curves}. It holds no example and no weights"
    label = ", the name of its class" if run.task.classes or run.task.labels else ""
    curves += ", and the offset of the targets" if run.task.target_offset else ""
    return (
        f"{curves}. Of one validation example, it holds the model's outputs and slopes{label}, and up to four "
        "elements if they are single numbers. It holds no other example and no weights"
    )
