"""The user's own file: its upload, a preview of how it was understood, and controls that correct the guess.

An upload is kept under its checksum, which the link holds. So it outlives a reload.
"""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import streamlit as st

from parts import frame, link, session
from permlab._core import PermlabError
from permlab._core.decimals import MARKS
from permlab.userdata import OwnData, facts, read_data, store
from permlab.userdata.limits import MAX_MEGABYTES
from permlab.userdata.meaning import PROBLEMS
from permlab.userdata.opening import Opened, open_data
from permlab.userdata.reading import KINDS
from permlab.userdata.tables import Table
from permlab.userdata.task import OwnTask

OWN, GUESS = "your own file", "(guess)"
_CHOICES = ("set_column", "target", "problem", "features", "kind", "decimal", "sheet", "targets")
_FORMATS = (
    "Sets: a table with a row for each element or each set, baskets, JSON Lines, npy, npz, ARFF, MATLAB, XYZ, PLY or "
    "OFF. Graphs: an edge list, Matrix Market, GraphML, GML, node-link JSON, graph6, or a zipped TU data set. "
    "Molecules: SDF, .smi, or a table with a column of SMILES. The file stays on this machine."
)


@dataclass(frozen=True, eq=False)
class Reading:
    """The results of reading a file. If a stage failed, the results of the earlier stages are still here."""

    data: OwnData | None = None
    about: Sequence[tuple[str, str]] = ()
    task: OwnTask | None = None
    problem: str = ""


def is_chosen() -> bool:
    return link.get("task") == OWN


def uploader(resets: Sequence[str]) -> None:
    """Uploading a file makes it the task."""
    with st.expander("Upload your own data", expanded=is_chosen()):
        cleared = dict.fromkeys([*resets, *_CHOICES, "run", "overlay", "sweep"])
        key = f"upload-{st.session_state.get('closed uploads', 0)}"  # A new key is the only way to empty an uploader.
        _file_uploader("A file of sets or graphs", "file", key, {"task": OWN, **cleared}, _FORMATS)


def close() -> None:
    """Take the file off the page, with its corrections. It stays stored, so its links still work."""
    link.write(**dict.fromkeys(["file", *_CHOICES]))
    st.session_state.update({"last upload": {}, "closed uploads": st.session_state.get("closed uploads", 0) + 1})


def preview(expanded: bool) -> OwnTask | None:
    """Show the link's file, and return it as a task if it can be trained on."""
    if not link.has("file"):  # a link from another page has replaced the settings
        link.write(**st.session_state.get("last upload", {}))
    st.session_state["last upload"] = {name: link.get(name) for name in ("file", *_CHOICES)}
    file = link.get("file")
    if file is None:
        frame.notice(f"Upload a file in the sidebar. {_FORMATS}")
        return None
    top, reading = st.container(), Reading()
    with top, frame.messages():
        _find(file)  # It may have been deleted with its last run, and still be in the cache.
        opened = _open(file, link.get("sheet"), link.get("kind") == "baskets")
        with st.expander("How your file was read", expanded=expanded):
            shown = st.container()
            choices = _controls(opened)
            reading = _read(file, link.get("targets"), choices, opened)
            if link.has("targets") or (reading.data and reading.data.targets is None):
                key = f"targets-{file}"
                _file_uploader("Its targets, one on each line or as npy", "targets", key, {"target": None})
        with shown:
            _show(opened, reading)
        if reading.problem:
            raise PermlabError(reading.problem)
        if reading.task:
            _register(reading.task, [file, link.get("targets")])
            _restore_for_first_release(reading.task, file, link.get("targets"), choices)
    return reading.task


def _file_uploader(label: str, name: str, key: str, settings: dict[str, Any], hint: str | None = None) -> None:
    """A new upload goes into the link as `name`, along with `settings`."""
    # The upload may arrive with a request that updates only a fragment, and `on_change` then runs the whole page.
    file = st.file_uploader(label, key=key, max_upload_size=MAX_MEGABYTES, help=hint, on_change=st.rerun)
    if file is None or st.session_state.get(f"seen-{name}") == file.file_id:
        return
    checksum = store.keep_upload(file.getvalue())
    st.session_state[f"seen-{name}"] = file.file_id
    session.current().followed = None  # that run was on other data
    link.write(**settings, **{name: f"{checksum}/{file.name}"})
    st.rerun()


def _find(address: str) -> Path:
    checksum, _, name = address.partition("/")
    if (file := store.find_upload(checksum)) is None:
        raise PermlabError(f"the link's file {name} is not on this machine; upload it")
    return file


def _kept(address: str) -> io.BytesIO:
    file = io.BytesIO(_find(address).read_bytes())
    file.name = address.partition("/")[2]
    return file


def _register(task: OwnTask, addresses: Iterable[str | None]) -> None:
    """Tie the uploads to the task's runs. A run that has come from another machine gets its examples."""
    checksum = task.outline.checksum
    for address in filter(None, addresses):
        store.note_reading(_find(address).name, checksum)
    if not store.copy_path(checksum).exists() and checksum in store.needed():
        task.keep_copy()


def _restore_for_first_release(task: OwnTask, address: str, targets: str | None, choices: dict[str, Any]) -> None:
    """A run that the first release stored on another machine needs its examples as that release read them."""
    if lacking := {checksum for checksum in store.needed() if not store.copy_path(checksum).exists()}:
        data = _read_as_first_released(address, targets, choices, task)
        if data and data.outline.checksum in lacking:
            store.note_reading(_find(address).name, data.outline.checksum)
            data.keep_copy()


@st.cache_resource(max_entries=1, show_spinner=False)
def _read_as_first_released(
    address: str, targets: str | None, choices: dict[str, Any], _task: OwnTask
) -> OwnData | None:
    try:
        like = replace(_task.outline, reader_version=0)
        opened = open_data(_kept(address), choices["sheet"], choices.get("kind"), like=like)
        return read_data(opened, targets=_kept(targets) if targets else None, **choices)
    except PermlabError:
        return None


@st.cache_resource(max_entries=2, show_spinner="Opening the file")
def _open(address: str, sheet: str | None, as_baskets: bool) -> Opened:
    return open_data(_kept(address), None if sheet == GUESS else sheet, "baskets" if as_baskets else None)


@st.cache_resource(max_entries=4, show_spinner="Reading the file")
def _read(address: str, targets: str | None, choices: dict[str, Any], _opened: Opened) -> Reading:
    data, about = None, {}
    try:
        data = read_data(_opened, targets=_kept(targets) if targets else None, **choices)
        about = facts.understanding(data) | facts.in_words(facts.facts_of(data), data)
        return Reading(data, list(about.items()), OwnTask.of(data))
    except PermlabError as error:
        return Reading(data, list(about.items()), problem=str(error))


def _controls(opened: Opened) -> dict[str, Any]:
    """`read_data`'s choices, with None for those that are left to its guess."""
    table = opened.content if isinstance(opened.content, Table) else None
    menus: dict[str, tuple[str, Sequence[str]]] = {
        "sheet": ("Sheet", table.sheets if table and len(table.sheets) > 1 else ()),
        "set_column": ("Set or graph column", opened.targets if table else ()),
        "target": ("Target column", opened.targets),
        "problem": ("Problem", PROBLEMS),
        "kind": ("The table holds", KINDS if table or link.get("kind") == "baskets" else ()),
        "decimal": ("Decimal mark", list(MARKS) if table else ()),
    }
    choices: dict[str, Any] = {}
    with st.container(horizontal=True):
        for name, (label, offered) in menus.items():
            resets = _CHOICES[:4] if name == "sheet" else ()
            more: dict[str, Any] = {"resets": resets, "format_func": _kind_name if name == "kind" else str}
            chosen = link.choice(label, name, [GUESS, *offered], GUESS, **more) if offered else GUESS
            choices[name] = None if chosen == GUESS else chosen
    # Features go into the link by their places, since a column's name may hold the slash that joins them there.
    columns = {str(place): name for place, name in enumerate(opened.features, 1)}
    if columns:
        places = link.choices("Features", "features", list(columns), format_func=columns.get, placeholder=GUESS)
        choices["features"] = [columns[place] for place in places] or None
    return choices


def _kind_name(kind: str) -> str:
    return "rows as sets" if kind == "rows" else kind


def _show(opened: Opened, reading: Reading) -> None:
    if reading.data is None:
        cells = opened.content.cells if isinstance(opened.content, Table) else opened.content.elements.cells
        head = cells.iloc[:5, :10]
        return _table([list(head.columns), *head.to_numpy().tolist()], "rows")
    left, right = st.columns([3, 2], gap="medium")
    with left:
        _table([("File", opened.name), *reading.about], "about")
    with right:
        _table(facts.first_rows(reading.data, 7), "rows")
    if note := reading.task.note if reading.task else " ".join(reading.data.notes):
        frame.small(note)
    return None


def _table(rows: Iterable[Iterable[object]], look: str) -> None:
    """Streamlit's own tables read cells as Markdown, or export them to where they would be read as formulas."""
    body = "".join(f"<tr>{''.join(f'<td>{escape(str(cell))}</td>' for cell in row)}</tr>" for row in rows)
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    st.html(f'<style>{style}</style><div class="own-table {look}"><table>{body}</table></div>')
