"""The mode "Sweep λ" of the Train page, which trains a model at several strengths of the Birkhoff penalty."""

from contextlib import suppress
from pathlib import Path

import streamlit as st

from parts import belonging, chart, events, frame, link, runs, settings_form, upload
from parts.session import Event
from permlab._core import PermlabError
from permlab._core.parsing import format_matrix, parse_numbers
from permlab.experiments.strength import STRENGTHS, StrengthSweep, sweep_settings
from permlab.figures.curves import metric_figure
from permlab.figures.strength import strength_figure, strength_sensitivity_figure
from permlab.runs.store import RECORDED, StoredRun, data_of
from permlab.runs.sweeps.store import missing_runs, start_sweep, stored_sweeps, sweep_runs
from permlab.training.settings import Settings


def show() -> None:
    offered = stored_sweeps()
    if (linked := link.get("sweep")) in offered and not link.has("task"):
        _set_sidebar_to(offered[linked], keep=True)
    frame.heading(
        "Let the data decide",
        "Check how your file was read, and press **Start the sweep**. If a model that has finished learning does as "
        "well on shuffled data as in the given order, your task does not need that order."
        if upload.is_chosen()
        else "On **first-large**, order carries information, so a strong penalty ruins the accuracy. "
        "**half-range** needs only a part of the order. Start a sweep on **max**, which needs none.",
    )
    base: list[Settings] = []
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

    if name := _choose(offered, base[0] if base else None):
        missing, settings = missing_runs(offered[name]), _settings_of(offered[name])
        remark = belonging.differences(settings[0], base[0], varied=["strength"]) if settings and base else ""
        runs.follow(sweep_runs(offered[name]), lambda current: _draw(current, missing, remark, device))
    elif base:
        frame.notice(f"Press Start the sweep, and the verdict on {base[0].model} and {base[0].task} appears here.")
    elif upload.is_chosen():
        frame.notice("The verdict on your data appears here.")


def _choose(offered: dict[str, Path], chosen: Settings | None) -> str | None:
    """The link's sweep, or else a recorded one. It must be of the task and the model that are `chosen`."""

    def belongs(name: str) -> bool:
        settings = _settings_of(offered[name])
        if not settings:
            return name == linked  # Its page says how it is damaged.
        if chosen is None:  # The sweep of a file can be opened without that file.
            return upload.is_chosen() and not link.has("file") and bool(settings[0].definition.checksum)
        return belonging.is_same_problem(settings[0], chosen)

    def known(name: str) -> str:
        if name not in offered:
            raise PermlabError(f"there is no sweep named {name!r}")
        return name

    def open_sweep(name: str | None) -> None:
        link.write(sweep=name)
        if name and (settings := _settings_of(offered[name])):
            _set_sidebar_to(offered[name], keep=False)
            is_of_chosen_data = chosen and data_of(chosen.definition) == data_of(settings[0].definition)
            if upload.is_chosen() and not is_of_chosen_data:
                upload.close()  # Otherwise the verdict would stand below another file.

    linked = link.read("sweep", None, known)
    candidates = [*([linked] if linked else []), *(name for name in offered if name.startswith(RECORDED))]
    shown = next(filter(belongs, candidates), None)
    names = list(offered)
    menu = {"options": names, "index": names.index(shown) if shown else None, "format_func": runs.label, "width": 420}
    link.bind(st.selectbox, "Sweep", "sweep", shown, (), open_sweep, placeholder="No sweep of these settings", **menu)
    if linked and linked != shown:
        other = _settings_of(offered[linked])[0]
        frame.small(
            f"The sweep {linked} is of {other.model} on {other.task}. The sidebar has other data or another model. "
            "To see that sweep, choose it in the menu."
        )
    return shown


def _settings_of(sweep: Path) -> list[Settings]:
    """The settings of a sweep's runs, without its control. There are none if it is damaged."""
    with suppress(PermlabError):
        return [run.settings for run in sweep_runs(sweep) if run.settings and run.settings.penalty]
    return []


def _set_sidebar_to(sweep: Path, keep: bool) -> None:
    """Make the sidebar show a sweep's settings. With `keep`, those that the link already holds stay as they are."""
    if settings := _settings_of(sweep):
        strengths = sorted(each.swept_penalty.strength for each in settings)
        wanted = settings_form.link_to(settings[0]) | {"strengths": format_matrix([strengths])}
        wanted = {name: value for name, value in wanted.items() if name not in ("penalty", "strength")}
        if not keep:
            link.write(**dict.fromkeys(settings_form.SETTINGS))
        link.write(**{name: value for name, value in wanted.items() if not (keep and link.has(name))})


def _draw(current: list[StoredRun], missing: list[str], remark: str, device: str) -> None:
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
        if remark:
            frame.notice(remark)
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
