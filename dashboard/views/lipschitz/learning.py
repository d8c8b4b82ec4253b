"""A learned key's constants, snapshot by snapshot."""

import streamlit as st
from torch import Tensor

from parts import brackets, chart, frame, keys, runs
from permlab.figures.lipschitz import bracket_figure
from permlab.runs.store import StoredRun
from permlab.training.run import Run

_PROOF_NODES = 500
"""For each snapshot. The view Constants proves more about the last one."""


def show() -> None:
    frame.hint(
        "Nothing in the loss asks the key to keep sets apart. See whether it does, for 2 points and for 4. "
        "Then train **sort** on **digits** and follow it here."
    )
    with st.sidebar:
        stored, n, device = keys.choose_run(), keys.points(), runs.device_choice()
    known: dict[int, Tensor | None] = {}  # a snapshot never changes, so each is read once

    def learned(run: Run) -> dict[int, Tensor]:
        known.update({step: run.at(step).key for step in run.snapshots if step not in known})
        found = {step: known[step] for step in sorted(run.snapshots)} | {run.steps: run.key}
        return {step: key for step, key in found.items() if key is not None}

    def wanted(run: Run, is_live: bool) -> dict[int, brackets.Bracket]:
        """The newest first, so that the picture keeps up with a run. The present key of a live run does not last."""
        steps = reversed(learned(run).items())
        lasting = ((step, key) for step, key in steps if step in run.snapshots or not is_live)
        return {step: brackets.of(key, n, device, proof_nodes=_PROOF_NODES) for step, key in lasting}

    def is_searching(current: list[StoredRun]) -> bool:
        run = runs.load(current[0], device)
        return run is not None and brackets.want(list(wanted(run, current[0].live).values()))

    def draw(current: list[StoredRun]) -> None:
        for run in runs.load_all(current, device):
            runs.caption(current[0])
            asked = wanted(run, current[0].live)
            brackets.want(list(asked.values()))
            found = {step: result for step, bracket in asked.items() if (result := bracket.result)}
            chart.show("bracket", bracket_figure(learned(run), found, run.settings.options["steps"]))
            if len(found) < len(asked):
                frame.small(f"Searching: {len(found)} of {len(asked)} snapshots have their bracket.")

    runs.follow([stored], draw, is_searching)
