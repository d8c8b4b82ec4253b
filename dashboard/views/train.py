"""Train: start, steer and compare runs. Training happens in another process, and this page only reads."""

from dataclasses import replace
from functools import partial
from itertools import cycle
from statistics import median

import streamlit as st

from parts import chart, events, frame, link, own_model, runs, session, settings_form, upload
from parts.session import Event
from permlab.figures.curves import curve_figure
from permlab.runs import jobs
from permlab.runs.store import RECORDED, StoredRun, find_run, run_folders
from permlab.training.run import Run
from permlab.training.settings import Settings
from views import live_screen, sweep, watched

SWEEP = "Sweep λ"
FIRST_RUN = "max-transformer"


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
    title, left, right = st.columns([2, 6, 7], vertical_alignment="center")
    title.title("Train", anchor=False)
    hint = st.container()
    if not (session.current().returned or link.has("run")):
        session.current().followed = None  # The link sets up a new run, so Play must not resume an earlier one.
    watched.open_the_live_one()
    plan: list[Settings] = []
    device, preview = "auto", st.container() if upload.is_chosen() else None
    with st.sidebar, frame.messages():
        start_button = st.container()
        plan, device = settings_form.new_runs(preview), runs.device_choice()
        with start_button:
            events.button(
                "Start a new run",
                lambda _: _start(plan, device, "play"),
                type="primary",
                width="stretch",
                disabled=not plan,
            )

    recorded = _recorded_like(plan)
    with left:
        shown = runs.choose(
            recorded or FIRST_RUN, resets=["overlay"], blank=recorded is None, labelled=False, watched=True
        )
    with hint:
        frame.hint(watched.HINT if shown.watched else _hint())
    with right:
        offered = runs.companions(shown)
        overlay = link.choices(
            "Overlay",
            "overlay",
            list(offered),
            refusal=runs.why_no_companion,
            format_func=runs.label,
            placeholder="Overlay other runs",
            label_visibility="collapsed",
        )

    if shown.watched:
        watched.follow([shown, *(offered[name] for name in overlay)], device)
        return

    def draw(current: list[StoredRun]) -> None:
        if recorded is None and not link.has("run"):
            planned = plan[0].to_json() if plan else None
            _controls(replace(current[0], state="not started", stored_settings=planned, steps=0), plan, device)
            return
        _controls(current[0], plan, device)
        loaded = {
            stored.name: seeds for stored in current[: 1 + len(overlay)] if (seeds := runs.load_seeds(stored, device))
        }
        if loaded:
            live_screen.show(current[0], loaded, device)
        with st.container():
            _details(current[0], loaded.get(current[0].name, []))
        with st.container():
            _queue([stored for stored in current if stored.live], shown)
        if loaded:
            _more_curves(loaded)

    names = dict.fromkeys([shown.name, *overlay, *(folder.name for folder in jobs.one_run_of_each_process())])
    runs.follow([find_run(name) for name in names], draw, lambda current: live_screen.is_searching(current[0], device))


def _recorded_like(plan: list[Settings]) -> str | None:
    """The recorded run of the sidebar's task and model, if there is one. Any other could be mistaken for it."""
    if upload.is_chosen() or own_model.is_the_task():
        return None
    name = f"{plan[0].task}-{plan[0].model}" if plan else FIRST_RUN
    return name if RECORDED + name in run_folders() else None


def _hint() -> str:
    if upload.is_chosen():
        return (
            "Check how your file was read, and press **Play**. "
            "To learn whether order matters in it, choose **Sweep λ**."
        )
    if own_model.is_the_task():
        return "Press **Play** to train a copy of your module. Then start another run with the **Birkhoff** penalty."
    if link.get("task") == "ethanol":
        return "Press **Play**. If the solid and the dashed curve separate, the model depends on the molecule's pose."
    if link.get("task") not in (None, "max") or link.get("model") not in (None, "transformer"):
        return "Press **Play**. If the solid and the dotted curve separate, the model depends on its input's order."
    return (
        "Press **Play**. The error on ascending sets falls, while the error on shuffled ones stays high. "
        "Then choose the **Birkhoff** penalty, start another run, and watch the two curves meet."
    )


def _start(plan: list[Settings], device: str, command: jobs.Command) -> None:
    """Start a run for each seed, and show them. Runs that were on show stay there, for comparison."""
    before = [link.get("run"), *(link.get("overlay") or "").split("/")]
    stored = find_run(jobs.start_together(plan, device, command)[0].name)
    offered = runs.companions(stored)
    link.write(run=stored.name, overlay=[name for name in before if name in offered][:3] or None)


def _controls(stored: StoredRun, plan: list[Settings], device: str) -> None:
    """Play and Step begin a new run, unless the one on show is live."""
    paused, idle = stored.state == "paused", not stored.live
    possible: dict[jobs.Command, bool] = {
        "play": paused or (idle and bool(plan)),
        "pause": not (paused or idle),
        "step": not idle or bool(plan),
        "stop": not idle,
    }
    icons = {"play": "play_arrow", "pause": "pause", "step": "skip_next", "stop": "stop"}

    def obey(command: jobs.Command, press: Event) -> None:
        if stored.live:
            jobs.tell(stored.folder, command, press.id)
        else:
            _start(plan, device, command)

    with st.container(horizontal=True, vertical_alignment="center"):
        for command, enabled in possible.items():
            with frame.messages():
                icon, press = f":material/{icons[command]}:", partial(obey, command)
                events.button(command.capitalize(), press, repeats=command == "step", icon=icon, disabled=not enabled)
        total = stored.stored_settings["options"]["steps"] if stored.stored_settings else 1
        place = f" · step {stored.steps:,} of {total:,}" if stored.stored_settings else ""
        st.progress(min(stored.steps / total, 1.0), f"**{stored.state.capitalize()}**{place}")
    with st.container():
        if idle and plan:
            count = "a new run" if len(plan) == 1 else f"{len(plan)} new runs"
            frame.small(f"Play starts {count} with the settings in the sidebar: {plan[0].title}.")
        if paused:
            frame.small("Play resumes this run. For the settings in the sidebar, press Start a new run.")
        if stored.state == "failed":
            kept = f" Its last checkpoint, from step {stored.steps:,}, is intact." if stored.version else ""
            frame.notice(f"This run failed: {stored.message}.{kept}", problem=True)


def _more_curves(loaded: dict[str, list[Run]]) -> None:
    titles = {
        "loss": "Training loss, without any penalty",
        "orbit_variance": "Orbit variance, sampled",
        "max_prediction_variance": "Maximum prediction variance, sampled",
    }
    if any("encoding_variance" in row for seeds in loaded.values() for row in seeds[0].history[:1]):
        titles["encoding_variance"] = "Positional encoding variance"
    for column, (name, title) in zip(cycle(st.columns(2, gap="medium")), titles.items(), strict=False):
        with column:
            chart.show(name, curve_figure(loaded, name, title, 240))


def _details(stored: StoredRun, seeds: list[Run]) -> None:
    if not seeds:
        if stored.live:
            frame.notice("The curves begin with the first step. One run trains at a time, and the others wait.")
        return
    run = seeds[0]
    if all(each.metrics for each in seeds):
        orders = {"test": "given order", "test_permuted": "shuffled", "test_reversed": "reversed"}
        for column, (name, order) in zip(st.columns(3), orders.items(), strict=True):
            column.metric(
                f"Test {run.task.metric.name}, {order}", f"{median(each.metrics[name] for each in seeds):.3g}"
            )
    which = f"seed {run.settings.seed}"
    if len(seeds) > 1:
        which = f"medians of {len(seeds)} seeds, with their range; the permutohedron and the orbit show {which}"
    frame.small(f"{run.settings.title} · {which} · {run.seconds * len(seeds):.0f} s on {run.hardware}")
    if run.note:
        frame.small(run.note)


def _queue(live: list[StoredRun], shown: StoredRun) -> None:
    on_show = jobs.together(shown.folder)
    others = [stored for stored in live if stored.folder not in on_show]
    if others:
        st.subheader("Other live runs", anchor=False)
    for stored in others:
        with st.container(horizontal=True, vertical_alignment="center"):
            runs.stop_button("Cancel", [stored], name=f"Cancel {stored.name}")
            st.text(f"{stored.name}: {runs.status(stored)}")
