"""The Train page for a run that the user's own loop stores with `watch`. It draws stored numbers, and runs no model."""

from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import streamlit as st
import torch

from parts import brackets, chart, explorer, frame, link, runs, session, share, upload
from permlab import sharing
from permlab._core import PermlabError, plural
from permlab.figures.lipschitz import interval_figure
from permlab.figures.rotations import Shading, orientations_table
from permlab.figures.theme import literal
from permlab.figures.turntable import turntable_data
from permlab.figures.watched import curve_names, watched_curves, watched_layers, watched_orbit, watched_permutohedron
from permlab.runs.store import StoredRun, stored_runs
from permlab.runs.watched import Watched
from permlab.watching.sphere import as_orientations
from views.live_screen import BRACKET_HEIGHT, POINTS, unless_it_cannot_be_drawn

HINT = "Your own loop trains this run. Move **Training time** to see its past, and find the first layer that changes."
_HEIGHT, _ROW_HEIGHT, _MOST_OWN_CURVES = 420, 280, 12
_SILENT = (
    "The loop has written nothing for over a minute. It was killed, or this is a copy, or the clock of its machine "
    "differs from this one. The page goes on if the file changes."
)


def open_the_live_one() -> None:
    """A link that asks for nothing in particular leads to the newest loop that is being watched."""
    if not link.has("run", "task", "model") and not upload.is_chosen() and not session.current().followed:
        for stored in [each for each in stored_runs(check=False) if each.watched and each.live][:1]:
            link.write(run=stored.name)


def follow(chosen: list[StoredRun], device: str) -> None:
    """The curves are those of all `chosen` runs. The other views are of the first."""

    def is_busy(current: list[StoredRun]) -> bool:
        return any(run.state == "silent" for run in current) or _is_searching(current[0], device)

    runs.follow(chosen, partial(_draw, device=device), is_busy)


def _draw(current: list[StoredRun], device: str) -> None:
    stored, loaded = current[0], {each.name: each.watched for each in current if each.watched}
    if (run := stored.watched) is None:
        raise PermlabError(stored.message)
    with st.container():
        frame.small(" · ".join([f"{stored.state.capitalize()}, step {run.steps:,}", *_description(run)]))
        if run.state in ("silent", "failed"):
            frame.notice(_SILENT if run.state == "silent" else f"{run.message}.", problem=run.state == "failed")
    share.offer(lambda: sharing.watched_page(run, stored.name, device, loaded))
    names = curve_names(loaded)
    left, right = st.columns([4, 8], gap="small")
    with left:
        with st.container():
            if len(loaded) > 1:
                frame.legend(loaded)
        for name in names[:2]:
            chart.show(f"curve-{names.index(name)}", watched_curves(loaded, name, _HEIGHT // len(names[:2])))
    with right, unless_it_cannot_be_drawn():
        if run.sphere:
            _sphere(run)
        else:
            _permutohedron(run)
    with st.container(), unless_it_cannot_be_drawn():
        if run.sphere:
            _permutohedron(run)
    left, right = st.columns([7, 5], gap="medium")
    for column, name, figure in ((left, "layers", watched_layers), (right, "orbit", watched_orbit)):
        if (drawn := figure(run, _ROW_HEIGHT)) is not None:
            with column:
                chart.show(name, drawn)
    places, searches = cycle(st.columns(2, gap="medium")), _searches(stored, device)
    brackets.want([search.running[1] for search in searches.values()])
    for index, (name, search) in enumerate(searches.items()):
        with next(places), unless_it_cannot_be_drawn():
            _bracket(index, name, search)
    for name in names[2 : 2 + _MOST_OWN_CURVES]:
        with next(places):
            chart.show(f"curve-{names.index(name)}", watched_curves(loaded, name, 240))
    with st.container():
        _remarks(run)


def _description(run: Watched) -> list[str]:
    return [f"{run.about['model']} on {run.about.get('hardware', '')}"] if "model" in run.about else []


def _remarks(run: Watched) -> None:
    counts = list(dict.fromkeys(row["examples"] for row in run.history if row.get("examples", 0) > 0))
    if counts and "samples" in run.about:
        members = f"{run.about['samples']} {'poses' if 'group' in run.about else 'orders'}"
        earlier = f" They began with {counts[0]:g}, which took too long." if len(counts) > 1 else ""
        frame.small(
            f"The curves use {plural(int(counts[-1]), 'example')} of the watched batch, in {members} each.{earlier} "
            f"The other pictures show example {run.about.get('example')}. "
            f"Measuring has taken {run.share:.1%} of the time."
        )
    if run.precision.endswith("16"):
        frame.small("The outputs have 16 bits, so a change of about 1% of an output may be only rounding.")
    for part, problem in run.problems.items():
        frame.notice(f"Missing: the {part}, because of this: {problem}.", problem=part == "orbit variance")


def _permutohedron(run: Watched) -> None:
    if picture := watched_permutohedron(run):
        explorer.show(picture, _HEIGHT)
    else:
        reason = run.problems.get("permutohedron", "no set of elements has been measured")
        frame.small(f"There is no permutohedron: {reason}.")


def _sphere(run: Watched) -> None:
    view, step = as_orientations(run.sphere or {})
    views, shading = {run.about.get("model", "model"): view}, Shading.of(view)
    data: dict[str, Any] = {"picture": turntable_data(views, shading, steps=[step]), "height": _HEIGHT, "state": None}
    chart.mount(
        "turntable", "rotations", data, lambda: orientations_table(views, shading), "The output at each rotation"
    )


@dataclass
class _Search:
    """A search takes longer than an update. So each one is finished before that of the newest key begins."""

    running: tuple[int, brackets.Bracket]
    ended: tuple[int, brackets.Bracket] | None = None
    """Each holds a step, and the bracket of the key at that step."""


def _searches(stored: StoredRun, device: str) -> dict[str, _Search]:
    """The search for each sorting key of a run, by the name of its layer."""
    if (run := stored.watched) is None or not run.pictures:
        return {}
    kept: dict[str, _Search] = st.session_state.setdefault(f"searches {stored.folder} {run.started}", {})
    for name, key in run.keys.items():
        try:
            matrix = torch.tensor(key, dtype=torch.float64)
            newest = run.pictures[-1].step, brackets.of(matrix, POINTS, device, proof_nodes=brackets.SNAPSHOT_NODES)
        except PermlabError as error:
            run.problems[f"bracket of {name}"] = str(error)
            continue
        search = kept.setdefault(name, _Search(newest))
        if search.running[1].ended.is_set():
            search.ended, search.running = search.running, newest
        if newest[1].ended.is_set():
            search.ended = search.running = newest
    return kept


def _is_searching(stored: StoredRun, device: str) -> bool:
    return brackets.want([search.running[1] for search in _searches(stored, device).values()])


def _bracket(index: int, name: str, search: _Search) -> None:
    if search.ended and (result := search.ended[1].result):
        title = f"The key of {literal(name)}: {POINTS} points, step {search.ended[0]:,}"
        chart.show(f"bracket-{index}", interval_figure(result, title, BRACKET_HEIGHT))
    else:
        frame.small(f"The search for the constants of the key of {name} is running.")
