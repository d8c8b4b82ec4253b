"""An uploaded file of questions, and the menus that correct how it is read. The file stays in memory only."""

import io
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from parts import frame, kept_upload, link
from permlab._core import PermlabError, plural
from permlab.language import Questions, read_questions
from permlab.language.question_files.answers import ANSWER_FORMS
from permlab.language.question_files.columns import as_texts, columns_of
from permlab.userdata.failures import about
from permlab.userdata.files import open_as_written

MAX_MEGABYTES = 50
_GUESS, _NONE = "guess", "none"
_COLUMNS = ("question_column", "passage_column", "option_columns", "answer_column")


def questions(controls: DeltaGenerator) -> Questions | None:
    """The questions of the uploaded file. None if there is no file, or if it was refused."""
    with controls:
        resets = [*_COLUMNS, "answers_as", "header", "row", "order"]
        file = kept_upload.file("A file of questions", "questions", MAX_MEGABYTES, resets)
    if file is None:
        frame.notice(
            "Upload questions and their options as CSV, JSON, JSON Lines or Parquet. They stay on this machine."
        )
        return None
    names, first_row = _column_names(file.file_id, file)
    below_the_labels = controls.container(width="content", gap=None)
    below_the_labels.space(28)
    with below_the_labels, st.popover("Name the columns"):
        if first_row and link.switch("The first row names the columns", "header", resets=_COLUMNS):
            names = first_row
        choices = _menus(names)
    try:
        found = _read(file.file_id, choices, file)
    except PermlabError as error:
        cause = str(error).partition("\n")[0].removesuffix(".")  # The lines below are for the command and for Python.
        frame.notice(f'{cause}. "Name the columns" above changes how the file is read.', problem=True)
        return None
    frame.small(f"{plural(len(found.lists), 'question')} in {file.name}. {found.reading}")
    return found


def _menus(names: list[str]) -> dict[str, Any]:
    """The arguments of `read_questions`. The link holds a column by its place, since a name may have any characters."""
    places = {str(place): name for place, name in enumerate(names, 1)}
    titles, values = places | {_GUESS: _GUESS, _NONE: _NONE}, places | {_GUESS: None, _NONE: ""}
    menu: dict[str, Any] = {"format_func": titles.get, "resets": ["order"], "width": 360}

    def column(label: str, name: str, *more: str) -> dict[str, Any]:
        return {name: values[link.choice(label, name, [_GUESS, *more, *places], _GUESS, **menu)]}

    def columns(label: str, name: str, *more: str) -> dict[str, Any]:
        chosen = link.choices(label, name, [*more, *places], placeholder=_GUESS, **menu)
        return {name: [values[place] for place in chosen] or None}

    choices = column("Question", "question_column") | columns("Passage", "passage_column", _NONE)
    choices |= columns("Options", "option_columns") | column("Answer", "answer_column", _NONE)
    form = link.choice("The answers are written as", "answers_as", [_GUESS, *ANSWER_FORMS], _GUESS, width=360)
    return choices | {"answers_as": None if form == _GUESS else form}


def _reopened(upload: UploadedFile) -> io.BytesIO:
    file = io.BytesIO(upload.getvalue())
    file.name = upload.name
    return file


@st.cache_resource(max_entries=4, show_spinner="Opening the file")
def _column_names(identity: str, _file: UploadedFile) -> tuple[list[str], list[str]]:
    """The names of the columns. If no header was found, also the cells of the first row, which may be one."""
    name, records = open_as_written(_reopened(_file))
    with about(name):
        columns = columns_of(records, ())
    first_row = [] if columns.has_header else as_texts(cells[0] for cells in columns.cells.values())
    return list(columns.cells), [cell or name for cell, name in zip(first_row, columns.cells, strict=False)]


@st.cache_resource(max_entries=2, show_spinner="Reading the questions")
def _read(identity: str, choices: dict[str, Any], _file: UploadedFile) -> Questions:
    return read_questions(_reopened(_file), **choices)
