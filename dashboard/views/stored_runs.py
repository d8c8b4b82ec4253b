"""Runs: list, name, download, delete and reopen the stored runs."""

from functools import partial
from html import escape
from typing import Any

import streamlit as st

from parts import events, frame, link, runs, share
from permlab import sharing
from permlab.reports.stored_runs import HEADINGS, command_for, python_for, row
from permlab.runs import delete_run, export_run, import_run, rename_run, runs_by_sweep
from permlab.runs.store import StoredRun, stored_runs
from permlab.runs.summaries import Summary


def show() -> None:
    frame.heading("Runs", "Choose a run in the sidebar. Give it a name, download it, or copy the code that repeats it.")
    everything = stored_runs()
    with st.sidebar:
        names = [run.name for run in everything]
        menu: dict[str, Any] = {"format_func": runs.label, "resets": ["delete"], "help": runs.LEGEND}
        name = link.choice("Run", "run", names, names[0], refusal=runs.why_not_offered, **menu)
        chosen = everything[names.index(name)]
        with frame.messages():
            _rename(chosen)
        with frame.messages():
            _download_or_delete(chosen)
        with frame.messages():
            _reopen()
    _table(everything, chosen)
    _code(chosen)
    if chosen.watched or (chosen.version and chosen.settings and not chosen.settings.module):
        share.offer(lambda: sharing.page_of(chosen.name))


def _is_fixed(run: StoredRun) -> bool:
    return run.live or run.state == "recorded"


def _rename(run: StoredRun) -> None:
    if _is_fixed(run):
        frame.small(f"A {'live' if run.live else 'recorded'} run cannot be renamed or deleted.")
        return
    name = st.text_input("Name", run.name, key=f"name-{run.name}")
    events.button("Rename", lambda _: link.write(run=rename_run(run.name, name).name), width="stretch")


def _download_or_delete(run: StoredRun) -> None:
    def delete(_: object) -> None:
        delete_run(run.name)
        link.write(run=None, delete=None)

    if link.get("delete") == run.name:
        frame.notice(f"Delete {run.name} for good? This cannot be undone.", problem=True)
        with st.container(horizontal=True):
            events.button("Keep it", lambda _: link.write(delete=None), width="stretch")
            events.button("Yes, delete", delete, type="primary", width="stretch")
        return
    with st.container(horizontal=True):
        content, file = partial(export_run, run.name), f"{run.folder.name}.zip"
        st.download_button(
            "Download", content, file, "application/zip", on_click="ignore", disabled=not run.version, width="stretch"
        )
        ask = partial(link.write, run=run.name, delete=run.name)
        events.button("Delete", lambda _: ask(), disabled=_is_fixed(run), width="stretch")


def _reopen() -> None:
    if file := st.file_uploader("Open a downloaded run", help="A zip file from Download. It stays on this machine."):

        def add(_: object) -> None:
            link.write(run=import_run(file.getvalue(), file.name).name, delete=None)

        events.button("Add it to the runs", add, width="stretch")


def _table(everything: list[StoredRun], chosen: StoredRun) -> None:
    """The user's runs, with those of a sweep under its name, and then the recorded ones."""
    own = runs_by_sweep([run for run in everything if run.state != "recorded"])
    groups = {f"Sweep {sweep}" if sweep else "Your runs": members for sweep, members in own.items()}
    groups["Recorded runs, which ship with permlab"] = [run for run in everything if run.state == "recorded"]
    lines = ["<tr>" + "".join(f"<th>{heading.capitalize()}</th>" for heading in HEADINGS) + "</tr>"]
    for title, members in groups.items():
        lines.append(f'<tr class="group"><td colspan="{len(HEADINGS)}">{escape(title)}</td></tr>')
        for run in members:
            texts = row(run, Summary.of(run.settings) if run.settings else None) | {"name": runs.label(run.name)}
            cells = "".join(f'<td class="{heading}">{escape(text)}</td>' for heading, text in texts.items())
            lines.append(f'<tr class="chosen">{cells}</tr>' if run is chosen else f"<tr>{cells}</tr>")
    st.html(f'<div class="runs"><table>{"".join(lines)}</table></div>')


def _code(run: StoredRun) -> None:
    if run.settings is None and not run.watched:
        frame.notice(f"{run.message}.", problem=True)
        return
    with st.container(horizontal=True, gap="medium", vertical_alignment="center"):
        frame.small(f"{runs.label(run.name)}: {runs.status(run)}")
        frame.page_link("Train", "Its curves", run=run.name)
    if run.settings is None:
        frame.small("Your own loop has trained this run. It holds only numbers, with no weights and no code.")
        return
    summary = Summary.of(run.settings)
    st.code(python_for(run.name, summary), "python", wrap_lines=True)
    if command := command_for(run.name, summary):
        st.code(command, "bash", wrap_lines=True)
