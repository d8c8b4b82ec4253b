"""A learned key's constants, snapshot by snapshot."""

import streamlit as st

from parts import brackets, chart, frame, keys, runs
from permlab._core import plural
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
        snapshots = brackets.through_training(run, current[0].live, n, device) if run else {}
        return brackets.want_snapshots(snapshots.values())

    def draw(current: list[StoredRun]) -> None:
        for run in runs.load_all(current, device):
            runs.caption(current[0])
            snapshots = brackets.through_training(run, current[0].live, n, device)
            brackets.want_snapshots(snapshots.values())
            found = {step: result for step, snapshot in snapshots.items() if (result := snapshot.result)}
            keys = {step: snapshots[step].full.key for step in sorted(snapshots)}
            keys |= {} if run.key is None else {run.steps: run.key}
            drawn = bracket_figure(keys, found, run.settings.options["steps"])
            if run.key is not None:
                size = f"{plural(run.key.shape[0], 'row')} and {plural(run.key.shape[1], 'column')}"
                drawn.update_layout(title_text=f"A key of {size} through training, on sets of {plural(n, 'point')}")
            chart.show("bracket", drawn)
            full = sum(snapshot.full.ended.is_set() for snapshot in snapshots.values())
            frame.small(_progress(len(found), full, len(snapshots)))

    runs.follow([stored], draw, is_searching)


def _progress(found: int, full: int, count: int) -> str:
    if full == count:
        return f"Every snapshot has had the full search, and a proof of up to {brackets.SNAPSHOT_NODES} nodes."
    return (
        f"{found} of {count} snapshots have a bracket. A short search comes first. "
        f"The full search and a longer proof then narrow each bracket: {full} of {count} are done."
    )
