"""The mode "Sweep λ" of the Train page, which trains a model at several strengths of the Birkhoff penalty."""

import streamlit as st

from parts import chart, events, frame, link, own_model, runs, settings_form, upload
from parts.session import Event
from permlab._core.parsing import format_matrix, parse_numbers
from permlab.experiments.strength import STRENGTHS, StrengthSweep, sweep_settings
from permlab.figures.curves import metric_figure
from permlab.figures.strength import strength_figure, strength_sensitivity_figure
from permlab.runs.store import RECORDED, StoredRun
from permlab.runs.sweeps.store import missing_runs, start_sweep, stored_sweeps, sweep_runs


def show() -> None:
    frame.heading(
        "Let the data decide",
        "Check how your file was read, and press **Start the sweep**. If a model that has finished learning does as "
        "well on shuffled data as in the given order, your task does not need that order."
        if upload.is_chosen()
        else "On **first-large**, order carries information, so a strong penalty ruins the accuracy. "
        "**half-range** needs only a part of the order. Start a sweep on **max**, which needs none.",
    )
    device, preview = "auto", st.container() if upload.is_chosen() else None
    with st.sidebar, frame.messages():
        start_button = st.container()
        strengths = link.text("Strengths λ", "strengths", format_matrix([list(STRENGTHS)]), st.text_input)
        base, device = settings_form.new_runs(preview, swept=True), runs.device_choice()

        def start(_: Event) -> None:
            plan = sweep_settings(base[0], parse_numbers(strengths, "the list of strengths"))
            link.write(sweep=start_sweep(plan, device))

        with start_button:
            events.button("Start the sweep", start, type="primary", width="stretch", disabled=not base)

    offered = stored_sweeps()
    name = link.choice("Sweep", "sweep", list(offered), f"{RECORDED}first-large", format_func=runs.label, width=420)
    if (upload.is_chosen() or own_model.is_the_task()) and not link.has("sweep"):
        # Show no recorded sweep here, because the user could mistake its verdict for one about their own data.
        frame.notice("The verdict on your data appears here.")
    else:
        missing = missing_runs(offered[name])
        runs.follow(sweep_runs(offered[name]), lambda current: _draw(current, missing, device))


def _draw(current: list[StoredRun], missing: list[str], device: str) -> None:
    done = [
        run for stored in current if stored.state in ("finished", "recorded") and (run := runs.load(stored, device))
    ]
    live = [stored for stored in current if stored.live]
    with st.container():
        if live:
            with st.container(horizontal=True, vertical_alignment="center"):
                runs.stop_button("Stop the sweep", live, icon=":material/stop:")
                total = sum(stored.settings.options["steps"] for stored in current if stored.settings)
                st.progress(
                    sum(stored.steps for stored in current) / total, f"{len(done)} of {len(current)} runs are done"
                )
        _say_what_is_left_out(current, missing)
        sweep = StrengthSweep.of(done)
        if not sweep.runs:
            frame.notice("A point appears when its run has finished." if live else "No run of this sweep finished.")
        elif not live:
            frame.notice(f"The maximum acceptable strength is λ = {sweep.chosen:g}. {sweep.verdict}")
    if not sweep.runs:
        _learning_curves(live, device)
        return

    planned = [stored.settings.penalty.strength for stored in current if stored.settings and stored.settings.penalty]
    left, right = st.columns(2, gap="large")
    with left:
        chart.show("strength", strength_figure(sweep, planned))
    with right:
        chart.show("strength-sensitivity", strength_sensitivity_figure(sweep, planned))
    plan, hardware = done[0].settings, done[0].hardware
    frame.small(f"{plan.model} on {plan.task} · seed {plan.seed} · {done[0].steps:,} steps a run on {hardware}")
    if control := sweep.control:
        figure = f"{control.task.metric.name} of {control.metrics['validation']:.3g}"
        frame.small(f"As a control, the same model trained on shuffled inputs has a validation {figure}.")
    if done[0].note:
        frame.small(done[0].note)


def _say_what_is_left_out(current: list[StoredRun], missing: list[str]) -> None:
    causes = dict.fromkeys(missing, "it was deleted")
    for stored in current:
        if stored.state in ("failed", "damaged"):
            causes[stored.name] = stored.message
        elif stored.state in ("stopped", "unfinished"):
            causes[stored.name] = f"it was stopped at step {stored.steps:,}"
    if causes:
        frame.notice(
            f"This sweep is incomplete, so its verdict may differ from that of all {len(current) + len(missing)} runs. "
            + " ".join(f"{name} is left out: {cause}." for name, cause in causes.items()),
            problem=True,
        )


def _learning_curves(live: list[StoredRun], device: str) -> None:
    """Show the learning curve of each run while none has finished. Runs that train together all finish at once."""
    sweep = StrengthSweep.of(run for stored in live if (run := runs.load(stored, device)))
    if named := {f"λ = {strength:g}": run for strength, run in zip(sweep.strengths, sweep.runs, strict=True)}:
        frame.legend(named)
        chart.show("sweep-curves", metric_figure(named, 380))
