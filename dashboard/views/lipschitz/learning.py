"""A learned key's constants, snapshot by snapshot."""

import streamlit as st

from parts import brackets, chart, frame, keys, runs
from permlab.figures.lipschitz import bracket_figure
from permlab.runs.store import StoredRun


def show() -> None:
    frame.hint(
        "Nothing in the loss asks the key to keep sets apart. See whether it does, for 2 points and for 4. "
        "Then train **sort** on **digits** and follow it here."
    )
    with st.sidebar:
        stored, n, device = keys.choose_run(), keys.points(), runs.device_choice()

    def is_searching(current: list[StoredRun]) -> bool:
        run = runs.load(current[0], device)
        return run is not None and brackets.want(
            list(brackets.through_training(run, current[0].live, n, device).values())
        )

    def draw(current: list[StoredRun]) -> None:
        for run in runs.load_all(current, device):
            runs.caption(current[0])
            asked = brackets.through_training(run, current[0].live, n, device)
            brackets.want(list(asked.values()))
            found = {step: result for step, bracket in asked.items() if (result := bracket.result)}
            keys = {step: asked[step].key for step in sorted(asked)}
            keys |= {} if run.key is None else {run.steps: run.key}
            chart.show("bracket", bracket_figure(keys, found, run.settings.options["steps"]))
            if len(found) < len(asked):
                frame.small(f"Searching: {len(found)} of {len(asked)} snapshots have their bracket.")

    runs.follow([stored], draw, is_searching)
