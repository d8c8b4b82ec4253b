"""A learned key's constants, snapshot by snapshot."""

import streamlit as st

from parts import chart, frame, keys, runs
from permlab.figures.lipschitz import bracket_figure
from permlab.runs.store import StoredRun


def show() -> None:
    frame.hint(
        "Nothing in the loss asks the key to keep sets apart. See whether it does, for 2 points and for 4. "
        "Then train **sort** on **digits** and follow it here."
    )
    with st.sidebar:
        stored, n, device = keys.choose_run(), keys.points(), runs.device_choice()

    def draw(current: list[StoredRun]) -> None:
        for run in runs.load_all(current, device):
            runs.caption(current[0])
            learned = {step: run.at(step).key for step in (*sorted(run.snapshots), run.steps)}
            with st.spinner("Searching at each snapshot"):
                brackets = {
                    step: keys.bracket(key.tolist(), n, 0, device) for step, key in learned.items() if key is not None
                }
            chart.show("bracket", bracket_figure(brackets, run.settings.options["steps"]))

    runs.follow([stored], draw)
