"""Train: start, steer and compare runs. Training happens in another process, and this page only reads."""

from dataclasses import replace
from functools import partial

import streamlit as st

from parts import chart, events, frame, link, runs, settings_form, upload
from parts.session import Event
from permlab.figures.curves import curve_figure, metric_figure
from permlab.runs import jobs
from permlab.runs.store import StoredRun, find_run
from permlab.training.run import Run
from permlab.training.settings import Settings
from views import sweep

SWEEP = "Sweep λ"


def show() -> None:
    with st.sidebar:
        mode = link.buttons(
            "Mode", "mode", ["One run", SWEEP], "One run", label_visibility="collapsed", width="stretch"
        )
    if mode == SWEEP:
        sweep.show()
    else:
        _one_run()


def _one_run() -> None:
    frame.heading(
        "Train",
        "Check how your file was read, and press **Play**. To learn whether order matters in it, choose **Sweep λ**."
        if upload.is_chosen()
        else "Press **Play**. The error on ascending sets falls, while the error on shuffled ones stays high. "
        "Then choose the **Birkhoff** penalty, start another run, and watch the two curves meet.",
    )
    settings, device, preview = None, "auto", st.container() if upload.is_chosen() else None
    with st.sidebar, frame.messages():
        start_button = st.container()
        settings, device = settings_form.new_run(preview=preview), runs.device_choice()
        with start_button:
            events.button(
                "Start a new run",
                lambda _: _start(settings, device, "play"),
                type="primary",
                width="stretch",
                disabled=not settings,
            )

    left, right = st.columns([2, 3])
    with left:
        shown = runs.choose("max-transformer", resets=["overlay"])
    with right:
        offered = runs.companions(shown)
        overlay = link.choices(
            "Overlay", "overlay", list(offered), format_func=runs.label, placeholder="Other runs of this task"
        )

    def draw(current: list[StoredRun]) -> None:
        if upload.is_chosen() and not link.has("run"):  # a recorded run could be taken for the user's
            _controls(replace(current[0], state="not started", settings=settings, steps=0), settings, device)
            return
        _controls(current[0], settings, device)
        loaded = {stored.name: run for stored in current[: 1 + len(overlay)] if (run := runs.load(stored, device))}
        if loaded:
            _curves(loaded)
        with st.container():
            _details(current[0], loaded.get(current[0].name))
        with st.container():
            _queue([stored for stored in current if stored.live and stored.name != shown.name])
        if loaded:
            _more_curves(loaded)

    names = dict.fromkeys([shown.name, *overlay, *(folder.name for folder in jobs.live_jobs())])
    runs.follow([find_run(name) for name in names], draw)


def _start(settings: Settings | None, device: str, command: jobs.Command) -> None:
    """Start a run and show it. Runs that were on show stay there, for comparison."""
    assert settings is not None, "without settings, the buttons that start a run are disabled"
    before = [link.get("run"), *(link.get("overlay") or "").split("/")]
    stored = find_run(jobs.start(settings, device, command).name)
    offered = runs.companions(stored)
    link.write(run=stored.name, overlay=[name for name in before if name in offered][:3] or None)


def _controls(stored: StoredRun, settings: Settings | None, device: str) -> None:
    """Play and Step begin a new run, unless the one on show is live."""
    paused, idle = stored.state == "paused", not stored.live
    possible: dict[jobs.Command, bool] = {
        "play": paused or (idle and settings is not None),
        "pause": not (paused or idle),
        "step": not idle or settings is not None,
        "stop": not idle,
    }
    icons = {"play": "play_arrow", "pause": "pause", "step": "skip_next", "stop": "stop"}

    def obey(command: jobs.Command, press: Event) -> None:
        if stored.live:
            jobs.tell(stored.folder, command, press.id)
        else:
            _start(settings, device, command)

    with st.container(horizontal=True, vertical_alignment="center"):
        for command, enabled in possible.items():
            with frame.messages():
                icon = f":material/{icons[command]}:"
                events.button(command.capitalize(), partial(obey, command), icon=icon, disabled=not enabled)
        total = stored.settings.options["steps"] if stored.settings else 1
        place = f" · step {stored.steps:,} of {total:,}" if stored.settings else ""
        st.progress(min(stored.steps / total, 1.0), f"**{stored.state.capitalize()}**{place}")
    with st.container():
        if stored.state == "failed":
            kept = f" Its last checkpoint, from step {stored.steps:,}, is intact." if stored.version else ""
            frame.notice(f"This run failed: {stored.message}.{kept}", problem=True)


def _curves(loaded: dict[str, Run]) -> None:
    frame.legend(loaded)
    left, right = st.columns([3, 2], gap="medium")
    with left:
        chart.show("metric", metric_figure(loaded, 456))
    with right:
        chart.show("loss", curve_figure(loaded, "loss", "Training loss, without any penalty", 220))
        chart.show("variance", curve_figure(loaded, "orbit_variance", "Orbit variance, sampled", 220))


def _more_curves(loaded: dict[str, Run]) -> None:
    titles = {"max_prediction_variance": "Maximum prediction variance, sampled"}
    if any("encoding_variance" in row for run in loaded.values() for row in run.history[:1]):
        titles["encoding_variance"] = "Positional encoding variance"
    for column, (name, title) in zip(st.columns(2, gap="medium"), titles.items(), strict=False):
        with column:
            chart.show(name, curve_figure(loaded, name, title, 240))


def _details(stored: StoredRun, run: Run | None) -> None:
    if run is None:
        if stored.live:
            frame.notice("The curves begin with the first step. One run trains at a time, and the others wait.")
        return
    if run.metrics:
        orders = {"test": "given order", "test_permuted": "shuffled", "test_reversed": "reversed"}
        for column, (name, order) in zip(st.columns(3), orders.items(), strict=True):
            column.metric(f"Test {run.task.metric.name}, {order}", f"{run.metrics[name]:.3g}")
    frame.small(f"{run.settings.title} · seed {run.settings.seed} · {run.seconds:.0f} s on {run.hardware}")
    if run.note:
        frame.small(run.note)
    with st.container(horizontal=True, gap="medium"):
        frame.page_link("Sensitivity", "Its sensitivity", run=stored.name)
        frame.page_link("Permutohedron", "Its permutohedron", run=stored.name)
        if run.key is not None:
            frame.page_link("Lipschitz", "Its key", run=stored.name)


def _queue(others: list[StoredRun]) -> None:
    if others:
        st.subheader("Other live runs", anchor=False)
    for stored in others:
        with st.container(horizontal=True, vertical_alignment="center"):
            runs.stop_button("Cancel", [stored], name=f"Cancel {stored.name}")
            st.text(f"{stored.name}: {runs.status(stored)}")
