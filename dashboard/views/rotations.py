"""Rotations: points that the user turns, with two models' outputs, and each output over all the sides of the points."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import streamlit as st

from parts import chart, explorer, frame, inputs, link, own_model, runs, session, share
from permlab import sharing
from permlab._core import whole_number
from permlab.auditing.own_model import OwnModel
from permlab.diagnosis.responses import Orientations
from permlab.figures.rotations import Shading, orientations_table
from permlab.figures.turntable import turntable_data
from permlab.runs.store import StoredRun
from permlab.training.run import Run
from permlab.training.turning import orientations_of_run

NAME = "rotations"
_HEIGHT = 520
_CHOICES = ("colour", "entry", "arrows")
"""The settings that name outputs, and so fit only one model."""


def show() -> None:
    explorer.listen("turn", "tilt", "roll", picture=NAME)
    served = own_model.served()
    with st.sidebar:
        own = own_model.choose(resets=_CHOICES, suits=served is not None and "group" in served.options)
    frame.heading(
        "Rotations",
        "Drag the picture to turn the points. The number should stay the same, so the sphere should have one colour, "
        "and each thin arrow should stay inside a white one."
        + ("" if own else " Then put **ethanol-offsets-rotations** beside the first model."),
    )
    if own:
        _own(own)
    else:
        _runs()


@dataclass(frozen=True)
class Grid:
    """The arguments of `orientations` that choose the rotations."""

    step: int
    roll: int


def _angle(name: str, most: int) -> int:
    return link.read(name, 0, lambda text: whole_number(name, link.value_of(text), -most, most))


def _grid(dimension: int) -> Grid:
    step = link.choice("Degrees between rotations", "step", ["10", "15", "30"], "10", help="A wider step is quicker.")
    return Grid(int(step), _angle("roll", 180) if dimension == 3 else 0)


def _own(own: OwnModel) -> None:
    with st.sidebar:
        count = len(own.structure.examples)
        index = link.integer("Example of its batch", "example", 1, 1, count, resets=_CHOICES) - 1
        grid = _grid(own.group.dimension)
    view = _measure_own(id(own), own, index, grid)
    with st.sidebar:
        shading, arrows = _choose_outputs(view)
    _draw({own_model.YOURS: view}, shading, arrows)
    frame.small(f"Your model was read as {view.reading}. Your function may return these arguments to correct that.")
    for warning in view.warnings:
        frame.notice(warning)


@st.cache_resource(max_entries=16, show_spinner="Running your model at every rotation")
def _measure_own(identity: int, _own: OwnModel, index: int, grid: Grid) -> Orientations:
    return _own.orientations(index, **asdict(grid))


def _choose_outputs(view: Orientations) -> tuple[Shading, str | None]:
    """Each choice is offered only if there is more than one."""
    output, entry, vectors = Shading.of(view).output, 0, view.names("vectors")
    if len(view.outputs) > 1:
        output = link.choice("Output that colours the sphere", "colour", list(view.outputs), output, resets=["entry"])
    if output in view.names("numbers") and (entries := len(view.outputs[output].given)) > 1:
        entry = link.integer("Entry of that output", "entry", 1, 1, entries) - 1
    arrows = link.choice("Output to draw as arrows", "arrows", vectors, vectors[0]) if len(vectors) > 1 else None
    return Shading.of(view, output, entry), arrows


def _has_points(stored: StoredRun) -> bool:
    return stored.settings is not None and stored.settings.definition.coordinates > 0


def _runs() -> None:
    with st.sidebar:
        first = runs.choose("ethanol-offsets", _has_points, resets=["other", "example", "input"])
        chosen_runs = runs.choose_other(first, "ethanol-distances")
        chosen = inputs.choose(first)
        assert first.settings is not None
        task = first.settings.definition
        grid, device = _grid(task.coordinates), runs.device_choice()
    atoms = chosen.example.trimmed().x[0, :, task.coordinates] if task.is_molecular else None

    def draw(current: list[StoredRun]) -> None:
        if not (loaded := runs.load_all(current, device)):
            return
        titles = runs.titles(current, loaded)
        views = {
            title: _measure((stored.folder, stored.version, device, chosen.key), run, chosen, grid)
            for title, stored, run in zip(titles, current, loaded, strict=True)
        }
        steps = [run.steps for run in loaded]
        _draw(views, Shading.of(views[titles[0]]), atoms=atoms, steps=steps, truth=chosen.truth)
        for column, stored in zip(st.columns(len(current), gap="large"), current, strict=True):
            with column:
                runs.caption(stored)

    runs.follow(chosen_runs, draw)
    frame.small("Each number comes from one pass through the model, with no average over rotations.")
    frame.page_link("Train", "Train a model on molecules, and then watch it here", task="ethanol")


@st.cache_resource(max_entries=16, show_spinner=False)
def _measure(identity: object, _run: Run, _chosen: inputs.Chosen, grid: Grid) -> Orientations:
    return orientations_of_run(_run, _chosen.example, _chosen.label, _chosen.quantity, **asdict(grid))


def _draw(views: Mapping[str, Orientations], shading: Shading, arrows: str | None = None, **details: Any) -> None:
    picture = turntable_data(views, shading, arrows, **details)
    with st.container():  # A message about the link goes here, so that the picture keeps its place.
        state = {"turn": _angle("turn", 180), "tilt": _angle("tilt", 90)}
    data = {"picture": picture, "height": _HEIGHT, "state": state, "lastEdit": session.current().last_edit}
    chart.mount("turntable", NAME, data, lambda: orientations_table(views, shading), "The output at each rotation")
    share.offer(lambda: sharing.rotations_page(*sharing.each_output(views, shading, arrows, **details), state=state))
