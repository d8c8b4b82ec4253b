"""The live screen of the Train page: a run's error, permutohedron, orbit and Lipschitz bracket, side by side."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from parts import brackets, chart, explorer, frame, inputs, runs, share
from permlab import sharing
from permlab._core import PermlabError
from permlab.diagnosis.landscape import landscape
from permlab.diagnosis.sensitivity import sensitivity
from permlab.figures.curves import metric_figure, run_legend
from permlab.figures.explorer import explorer_data, frame_data
from permlab.figures.lipschitz import interval_figure
from permlab.figures.orbit import orbit_figure
from permlab.runs.store import StoredRun
from permlab.training.run import Run

_HEIGHT, BRACKET_HEIGHT = 400, 140
_ORDERS, _MOST_ELEMENTS = 200, 64
POINTS = 3
"""The bracket is for sets of so many points."""


def show(stored: StoredRun, loaded: dict[str, list[Run]], device: str) -> None:
    """The curves are those of all `loaded` runs. The other views are of the one that is `stored`."""
    curves, solid, spread = st.columns([4, 5, 4], gap="small")
    with curves:
        frame.swatches(run_legend(loaded))
        chart.show("metric", metric_figure(loaded, _HEIGHT))
    if stored.name not in loaded:
        return
    run, identity = loaded[stored.name][0], (stored.folder, stored.version, device)
    share.offer(lambda: sharing.run_page(run, stored.folder.name, loaded))
    with solid, unless_it_cannot_be_drawn():
        with st.container(horizontal=True):
            frame.page_link("Permutohedron", "Its permutohedron", run=stored.name)
            if run.task.coordinates:
                frame.page_link("Rotations", "Turn it", run=stored.name)
        explorer.show(_permutohedron(identity, run, _example(stored)), _HEIGHT)
    with spread:
        with unless_it_cannot_be_drawn():
            frame.page_link("Sensitivity", "Its sensitivity", run=stored.name)
            chart.show("orbit", _orbit(identity, run, _example(stored)))
        if run.key is not None:
            frame.page_link("Lipschitz", "Its key's Lipschitz constants", run=stored.name)
            _bracket(run, stored.live, device)


def _example(stored: StoredRun) -> inputs.Chosen:
    chosen = inputs.first(stored)
    if chosen.example.n > _MOST_ELEMENTS:
        raise PermlabError(f"an example of {chosen.example.n} elements would slow the updates; follow the link above")
    return chosen


@contextmanager
def unless_it_cannot_be_drawn() -> Iterator[None]:
    """A node of a large graph has no orbit, for example. That is no fault of the user's."""
    try:
        yield
    except PermlabError as error:
        frame.small(f"This view is empty: {error}.")


@st.cache_resource(max_entries=8, show_spinner=False)
def _permutohedron(identity: object, _run: Run, _chosen: inputs.Chosen) -> dict[str, Any]:
    model, example = _run.output(_chosen.label), _chosen.example
    view = landscape(model, example, faces=False)
    numbers = frame_data(model, example, view, _run.steps, tangents=False)
    return explorer_data(
        view, example, [(f"The last {view.polytope.n} elements in every order", [numbers])], _chosen.quantity
    )


@st.cache_resource(max_entries=8, show_spinner=False)
def _orbit(identity: object, _run: Run, _chosen: inputs.Chosen) -> Any:
    result = sensitivity(_run.output(_chosen.label), _chosen.example, samples=_ORDERS)
    height = _HEIGHT if _run.key is None else _HEIGHT - BRACKET_HEIGHT - 50
    drawn = orbit_figure(result, label=_chosen.quantity, height=height)
    return drawn if _run.key is None else drawn.update_layout(showlegend=False, yaxis_visible=False)


def is_searching(stored: StoredRun, device: str) -> bool:
    """Start the search for the newest bracket of a run's key, and say whether it is unfinished."""
    run = runs.load(stored, device)
    if run is None or run.key is None:
        return False
    return brackets.want_snapshots(list(brackets.through_training(run, stored.live, POINTS, device).values())[:1])


def _bracket(run: Run, is_live: bool, device: str) -> None:
    """A search takes longer than an update, so a live run shows the newest snapshot whose search has ended."""
    asked = brackets.through_training(run, is_live, POINTS, device)
    brackets.want_snapshots(list(asked.values())[:1])
    for step, snapshot in asked.items():
        if result := snapshot.result:
            title = f"{POINTS} points, step {step:,}"
            chart.show("bracket", interval_figure(result, title, BRACKET_HEIGHT))
            return
    frame.small("The search for the key's constants is running.")
