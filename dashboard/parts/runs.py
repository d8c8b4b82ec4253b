"""Choosing runs, loading them, and following them while they train."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import streamlit as st

from parts import events, frame, identities, link, live, own_model, session
from parts.session import Event
from permlab._core import PermlabError, choose_device, describe_device
from permlab._core.devices import available_devices, training_device, why_auto_chose
from permlab.runs import jobs
from permlab.runs.store import RECORDED, StoredRun, describe_run, records_of_seeds, run_folders, stored_runs
from permlab.training.run import Run, load_run

NONE = "none"
LEGEND = "A ◦ marks a recorded run, which ships with permlab."


def device_choice() -> str:
    """The device on which this page computes, and a line that names it."""
    offered = list(dict.fromkeys(["auto", *available_devices(), "cuda"]))
    device = link.choice("Device", "device", offered, "auto")
    here, in_jobs = choose_device(device), training_device(device)
    where = describe_device(here) + (f", and {describe_device(in_jobs)} for training" if in_jobs != here else "")
    passed_over = device == "auto" and in_jobs.type != available_devices()[0]
    st.caption(f"In use: {where}" + (f". {why_auto_chose()}" if passed_over else ""))
    return device


def choose(
    default: str,
    suits: Callable[[StoredRun], bool] = lambda _: True,
    resets: Sequence[str] = (),
    blank: bool = False,
    labelled: bool = True,
    watched: bool = False,
) -> StoredRun:
    """The run that a page shows: the link's, or else the one last chosen on any page, or else a recorded one.

    `resets` are the settings that fit only one run. They are removed whenever the run changes. With `blank`, the
    menu stays empty until a run is chosen, for a page that does not show its `default`. Watched runs have no
    weights, so they are offered only with `watched`.
    """
    listed = (run for run in stored_runs() if watched or not run.watched)
    offered = {run.name: run for run in listed if run.settings is None or suits(run)}
    state = session.current()
    if state.has_lost_run:
        state.has_lost_run = False
        link.write(**dict.fromkeys(resets))
    link_decides = link.has("run") and not state.returned  # a remembered run gives way to one that was chosen later
    followed = None if link_decides or not state.followed else identities.RUNS.present_name(*state.followed)
    if followed in offered and followed != link.get("run"):
        already_shown = followed == (link.get("run") or RECORDED + default)
        link.write(run=followed, **dict.fromkeys(() if already_shown else resets))
    menu: dict[str, Any] = {"format_func": label, "resets": resets, "help": LEGEND}
    menu["label_visibility"] = "visible" if labelled else "collapsed"
    if blank and not link.has("run"):
        link.bind(st.selectbox, "Run", "run", None, options=list(offered), index=None, placeholder="No run yet", **menu)
        return offered[RECORDED + default]
    name = link.choice("Run", "run", list(offered), RECORDED + default, refusal=why_not_offered, **menu)
    if link.has("run"):
        state.followed = name, offered[name].identity
    return offered[name]


def choose_other(first: StoredRun, default: str) -> list[StoredRun]:
    """`first`, and another run of the same task if the user wants one beside it."""
    offered = companions(first)
    default = RECORDED + default if RECORDED + default in offered else NONE
    name = link.choice("Beside it", "other", [NONE, *offered], default, refusal=why_no_companion, format_func=label)
    return [first] if name == NONE else [first, offered[name]]


def why_not_offered(name: str) -> str:
    return f"this page cannot show {name}" if name in run_folders() else f"there is no run named {name!r}"


def why_no_companion(name: str) -> str:
    return f"{name} is not another run on the same data" if name in run_folders() else why_not_offered(name)


def companions(first: StoredRun) -> dict[str, StoredRun]:
    """The other runs on the same data. Those of a watched run are all other watched runs."""
    alike = (run for run in stored_runs() if (run.task, bool(run.watched)) == (first.task, bool(first.watched)))
    return {run.name: run for run in alike if run.name != first.name}


def follow(
    chosen: Sequence[StoredRun],
    draw: Callable[[list[StoredRun]], None],
    is_busy: Callable[[list[StoredRun]], bool] = lambda _: False,
) -> None:
    """Call `draw` with the runs as they stand, and again and again for as long as one of them is live.

    Once none is live, the calls go on while `is_busy` says that the page is still computing something about them.
    """

    def is_changing(current: list[StoredRun]) -> bool:
        return any(run.live for run in current) or is_busy(current)

    was_changing = is_changing(list(chosen))

    def update() -> None:
        current = [describe_run(run.name, run.folder) for run in chosen]
        is_gone = any(run.identity and not run.folder.exists() for run in chosen)
        if is_gone or (was_changing and not is_changing(current)):
            st.rerun()  # the whole page, which ends the updates, or finds what has become of the run
        draw(current)

    live.fragment(update, repeat=was_changing)


def stop_button(label: str, chosen: Sequence[StoredRun], **more: Any) -> None:
    def stop(press: Event) -> None:
        for stored in chosen:
            jobs.tell(stored.folder, "stop", press.id)

    events.button(label, stop, **more)


def load(stored: StoredRun, device: str) -> Run | None:
    """The run's last checkpoint, or None if it has none yet."""
    if stored.state == "damaged":
        raise PermlabError(stored.message)
    if stored.watched:
        raise PermlabError(f"{stored.name} is a watched run, which has no weights; open it on the Train page")
    if not stored.version:
        return None
    kept = _kept(stored.folder, device)
    version, run = kept[0]
    if version != stored.version:
        run = load_run(stored.folder, device=device, module=own_model.module_for(stored))
        kept[0] = stored.version, run
    return run


def load_seeds(stored: StoredRun, device: str) -> list[Run]:
    """The run once for each seed that was started with it, with that seed's curves and metrics but not its weights."""
    if (run := load(stored, device)) is None:
        return []
    records = records_of_seeds(stored)
    if len(records) < 2:
        return [run]
    return [replace(run, history=record["history"], metrics=record["metrics"]) for record in records]


def load_all(chosen: Sequence[StoredRun], device: str) -> list[Run]:
    """Every run's last checkpoint. If one has none yet, a message says so and the list is empty."""
    loaded = [load(stored, device) for stored in chosen]
    for stored, run in zip(chosen, loaded, strict=True):
        if run is None:
            frame.notice(f"Run {stored.name} has no checkpoint to show: it is {status(stored)}.")
            return []
    return [run for run in loaded if run]


def titles(chosen: Sequence[StoredRun], loaded: Sequence[Run]) -> list[str]:
    """What each run is, such as `mlp on max`. Where that would not tell them apart, their names."""
    described = [run.settings.title for run in loaded]
    return described if len(set(described)) == len(described) else [stored.name for stored in chosen]


def caption(stored: StoredRun) -> None:
    frame.small(f"{stored.name.removeprefix(RECORDED)}: {status(stored)}")


def status(stored: StoredRun) -> str:
    """Such as `running, step 300 of 1,500`."""
    total = stored.settings.options["steps"] if stored.settings else 0
    place = f"step {stored.steps:,}" + ("" if stored.watched else f" of {total:,}")
    return f"{stored.state}, {place}" + (f" ({stored.message})" if stored.message else "")


@st.cache_resource(max_entries=24, show_spinner=False)
def _kept(folder: Path, device: str) -> list[tuple[str, Run | None]]:
    """Room for one checkpoint of a run, so that a live run does not leave all fifty in memory.

    Every window shares it, so a page may call the model but must not change it, or put a hook on it.
    """
    return [("", None)]


def label(name: str) -> str:
    return f"◦ {name.removeprefix(RECORDED)}" if name.startswith(RECORDED) else name
