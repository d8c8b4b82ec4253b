"""Pages of one picture: the sphere of rotations, the permutohedron, the answers to shuffles, and the orbit."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from permlab.diagnosis.responses import Orientations
from permlab.diagnosis.sensitivity import Sensitivity
from permlab.experiments.shuffles import STORY, shuffle_orders
from permlab.figures.examples import example_figure
from permlab.figures.orbit import orbit_figure, shuffles_figure, swap_figure
from permlab.figures.rotations import Shading
from permlab.figures.turntable import turntable_data
from permlab.reports import elements
from permlab.sharing.page import Page
from permlab.sharing.trained import opening_example
from permlab.symmetry import Batch
from permlab.training.run import Run
from permlab.training.turning import orientations_of_run

_HEIGHT, _SHUFFLES = 540, 20
_MOST_SPHERES, _MOST_CHARACTERS = 50, 3_000_000
_NAMES = "the names of the models and of their output, which may give the example's true class or the targets' offset"
_NOTHING_ELSE = "It holds no other example and no weights"


def each_output(
    views: Mapping[str, Orientations], opening: Shading | None = None, arrows: str | None = None, **details: Any
) -> list[dict[str, Any]]:
    """The `turntable_data` of `opening`, and then of as many other outputs and entries as a file has room for."""
    view = next(iter(views.values()))
    counts = {name: len(each.given) if each.kind == "numbers" else 1 for name, each in view.outputs.items()}
    entries = (Shading.of(view, name, i) for i in range(_MOST_SPHERES) for name in counts if i < counts[name])
    first, *others = dict.fromkeys([opening or Shading.of(view), *entries])
    pictures = [turntable_data(views, first, arrows, **details)]
    for shading in others[: min(_MOST_SPHERES - 1, _MOST_CHARACTERS // len(str(pictures[0]["panels"])))]:
        drawn = shading.output if shading.output in view.names("vectors") else arrows
        pictures.append(turntable_data(views, shading, drawn, **details))
    if len(pictures) < (total := sum(counts.values())):
        for picture in pictures:
            picture["caption"] += f" The menu has {len(pictures)} of {total:,} outputs and entries."
    return pictures


def rotations_page(data: Mapping[str, Any], *others: Mapping[str, Any], state: Mapping[str, Any] | None = None) -> Page:
    """The page of `turntable_data`, with a menu if there are `others` from `each_output`."""
    hint = "Drag the picture to turn the points. A model that ignores rotations has a sphere of one colour."
    body = elements.small(hint) + elements.turntables([data, *others], _HEIGHT, state)
    example = "its atoms with their elements" if "atoms" in data else "its points"
    example += "" if data["truth"] is None else ", its true answer"
    holds = f"{_NAMES}. Of one example, it holds {example}, and the outputs"
    return Page("Rotations", body, f"{holds} at each rotation. {_NOTHING_ELSE}")


def rotations_of_runs(runs: Sequence[Run]) -> Page:
    """Runs on one task, side by side, as the first one's opening example is turned."""
    example, task = opening_example(runs[0]), runs[0].task
    views = {
        run.settings.title: orientations_of_run(run, example.inputs, example.label, example.quantity) for run in runs
    }
    atoms = example.inputs.trimmed().x[0, :, task.coordinates] if task.is_molecular else None
    truth = None if task.classes or task.labels else example.target
    return rotations_page(*each_output(views, atoms=atoms, steps=[run.steps for run in runs], truth=truth))


def permutohedron_page(data: Mapping[str, Any], state: Mapping[str, Any] | None = None) -> Page:
    """The page of `explorer_data`."""
    hint = (
        "Each vertex is one order, so an invariant model is one flat colour. Drag to turn the solid, click a vertex "
        "for its tangents, and slide ε."
    )
    body = elements.small(hint) + elements.picture("explorer", data, _HEIGHT, state)
    holds = (
        f"{_NAMES}. Of one example, it holds the outputs and slopes, and up to four elements if they are single numbers"
    )
    return Page("Permutohedron", body, f"{holds}. {_NOTHING_ELSE}")


def shuffle_page(runs: Mapping[str, Run], example: Batch, shuffles: int = 0) -> Page:
    """The two networks of `experiments.shuffles`, as one set is shuffled. The page opens after so many `shuffles`."""
    orders = shuffle_orders(example.n, max(shuffles, _SHUFFLES))
    answers = {name: run.scores(example.permute(orders)) for name, run in runs.items()}
    sets = [example_figure(example.permute(order), "What the networks are given") for order in orders]
    histories = [
        shuffles_figure({name: values[: count + 1] for name, values in answers.items()}, float(example.x.max()))
        for count in range(len(orders))
    ]
    readings = (
        elements.readings({f"{name} answers": f"{values[count]:.1f}" for name, values in answers.items()})
        for count in range(len(orders))
    )
    parts = [
        elements.small(f"{STORY} Press Shuffle."),
        elements.row(
            elements.stepper("shuffles", "Shuffle", len(orders), shuffles), elements.switch("shuffles", readings)
        ),
        elements.row(elements.charts("shuffles", sets), elements.charts("shuffles", histories)),
    ]
    holds = f"one set of numbers, and two networks' answers in {len(orders)} orders of it"
    return Page("Does the order matter?", elements.joined(parts), holds)


def sensitivity_page(results: Sequence[tuple[str, Sensitivity]], quantity: str) -> Page:
    """For each model its title, and its `sensitivity` on one input."""
    everyone = [result for _, result in results]

    def column(title: str, result: Sensitivity) -> Markup:
        changes = {
            f"Orbit variance, {'exact' if result.exact else 'sampled'}": result.variance,
            f"Worst change, {'proven' if result.exact else 'witnessed'}": result.worst_change,
        }
        texts = {name: "0, to rounding" if result.within_rounding else f"{each:.3g}" for name, each in changes.items()}
        figures = orbit_figure(result, *everyone, label=quantity), swap_figure(result, *everyone)
        numbers = elements.readings({"In the given order": f"{result.given[0]:.4g}", **texts})
        return elements.heading(title) + numbers + elements.joined(map(elements.chart, figures))

    body = elements.small(f"Output: {quantity}") + elements.row(*(column(*each) for each in results))
    return Page("Sensitivity", body, f"{_NAMES}. It holds the outputs for one example, but none of its elements")


def figures_page(title: str, figures: Sequence[elements.Figure], notes: Sequence[str] = ()) -> Page:
    """Any plotly figures, two in a row, below some lines of text."""
    drawn = [elements.chart(figure, name_curves=True) for figure in figures]
    rows = (elements.row(*drawn[start : start + 2]) for start in range(0, len(drawn), 2))
    holds = "these figures and notes, with every name and number in them, also those that come from your own data"
    return Page(title, elements.joined([*map(elements.notice, notes), *rows]), holds)
