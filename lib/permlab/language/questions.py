"""A file of questions with options: JSON Lines, or a table with a row for each question."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from permlab._core import PermlabError, one_of
from permlab.language.prompts import LETTERS
from permlab.userdata.opening import about, name_and_bytes, open_data
from permlab.userdata.tables import as_text

ANSWER_FORMS = ("text", "letter", "from-0", "from-1")
_QUESTION = ("question", "stem", "prompt", "query", "context")
_OPTIONS = ("options", "choices", "items", "candidates")
_ANSWER = ("answer", "answerkey", "correct", "correctanswer", "rightanswer", "label", "target", "gold")
_ONE_OPTION = re.compile(r"(?:option|choice|answer)?([a-z]|\d+)")


@dataclass(frozen=True)
class Questions:
    """The result of `read_questions`. Pass its fields to `order_effect`, as the arguments with the same names."""

    lists: list[list[str]]
    """The options of each question."""
    contexts: list[str]
    """The text of each question."""
    answers: list[int | None]
    """The position of each question's right option, counted from 0, or None if the file gives none."""

    @property
    def answer_texts(self) -> list[str | None]:
        """The right options themselves, for a function that returns an option's text."""
        pairs = zip(self.lists, self.answers, strict=True)
        return [None if answer is None else items[answer] for items, answer in pairs]

    def first(self, count: int | None = None, *, options: int | None = None) -> "Questions":
        """The first `count` questions, or all. With `options`, only questions with that many options are kept."""
        kept = [index for index, items in enumerate(self.lists) if options in (None, len(items))][:count]
        if not kept:
            raise PermlabError(f"no question has {options} options; choose another number")
        return Questions(
            [self.lists[index] for index in kept],
            [self.contexts[index] for index in kept],
            [self.answers[index] for index in kept],
        )


@dataclass(frozen=True)
class _Row:
    number: int
    question: str
    options: list[str]
    labels: list[str]
    """What the file calls each option, such as A or 1. It is empty if the options are a plain list."""
    answer: str


def read_questions(file: str | PathLike[str], *, answers_as: str | None = None) -> Questions:
    """Read questions, their options and their right answers from a JSON Lines or CSV file.

    Args:
        file: Each line or row has a `question`, its `options` as a list or in columns `A`, `B` and so on, and perhaps
            an `answer`. The forms of ARC and MMLU are read too.
        answers_as: How the answers are written: `"text"`, `"letter"`, or a position `"from-0"` or `"from-1"`. It is
            needed only where more than one of those fits the whole file.

    Returns:
        `Questions`, whose `lists`, `contexts` and `answers` go to `order_effect`.

    >>> from permlab import bundled
    >>> questions = read_questions(bundled("data") / "prompts" / "questions.csv")
    >>> len(questions.lists), questions.lists[0][questions.answers[0]]
    (40, 'Mars')
    """
    form = None if answers_as is None else one_of("form of the answers", answers_as, ANSWER_FORMS)
    if Path(file).suffix.lower() in (".jsonl", ".ndjson", ".json"):
        name, content = name_and_bytes(file)
        with about(name):
            records = dict(_json_records(as_text(content)))
    else:
        opened = open_data(file)
        name, cells = opened.name, getattr(opened.content, "cells", None)
        records = {} if cells is None else cells.to_dict("index")
    with about(name):
        rows = [_row(number, record) for number, record in records.items()]
        if not rows:
            raise PermlabError("it holds no question; give each question a line, with its options")
        return Questions([row.options for row in rows], [row.question for row in rows], _answers(rows, form))


def _json_records(text: str) -> Iterator[tuple[int, Any]]:
    """An object on each line, or one array of objects."""
    if text.lstrip().startswith("["):
        yield from enumerate(_parsed(text, 1), 1)
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, _parsed(line, number)


def _parsed(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise PermlabError(f"line {line} is not JSON ({error.msg}); write one object on each line") from error


def _row(number: int, record: Any) -> _Row:
    if not isinstance(record, Mapping):
        raise PermlabError(f"row {number} is not an object; give it the fields question and options")
    fields = _by_plain_name(record)
    if isinstance(fields.get("question"), Mapping):  # ARC keeps the stem and the choices inside the question.
        fields |= _by_plain_name(fields.pop("question"))

    def first_of(names: Sequence[str]) -> Any:
        return next((fields[name] for name in names if name in fields), None)

    labels, options = _options(first_of(_OPTIONS)) if first_of(_OPTIONS) is not None else _option_columns(fields)
    question = _text(first_of(_QUESTION))
    if len(options) < 2 or first_of(_QUESTION) is None:
        lacking = "no question" if len(options) > 1 else "fewer than two options"
        raise PermlabError(
            f"row {number} has {lacking}; it needs a question, and options as a list or in the columns A, B and so on"
        )
    return _Row(number, question, options, [label.casefold() for label in labels], _text(first_of(_ANSWER)))


def _by_plain_name(record: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub(r"[\W_]+", "", name.casefold()): value for name, value in record.items()}


def _text(value: Any) -> str:
    return "" if value is None or value != value else str(value).strip()


def _options(given: Any) -> tuple[list[str], list[str]]:
    """The labels and the texts, from each form in which data sets list them."""
    if isinstance(given, str):
        given = _list_in_cell(given)
    if isinstance(given, Mapping) and isinstance(given.get("text"), list):
        return [_text(label) for label in given.get("label", ())], [_text(text) for text in given["text"]]
    if isinstance(given, Mapping):
        return [_text(label) for label in given], [_text(text) for text in given.values()]
    if not isinstance(given, list):
        return [], []
    if all(isinstance(option, Mapping) and {"label", "text"} <= set(option) for option in given):
        return [_text(option["label"]) for option in given], [_text(option["text"]) for option in given]
    return [], [_text(option) for option in given]


def _list_in_cell(text: str) -> Any:
    """A list that is written as JSON, or in Python's way, as pandas saves it. No code in it is run."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return None


def _option_columns(fields: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """Columns such as `A` or `option 1`. An empty cell is no option, so questions may differ in length."""
    named = {found[1]: _text(value) for name, value in fields.items() if (found := _ONE_OPTION.fullmatch(name))}
    labels = sorted((label for label in named if named[label]), key=lambda label: (len(label), label))
    return labels, [named[label] for label in labels]


def _readings(row: _Row) -> dict[str, int]:
    """The position that a row's answer means, under each form that fits it."""
    answer, readings = row.answer.casefold(), {}
    mark = answer.strip("().: ").removesuffix(".0")
    texts = [option.casefold() for option in row.options]
    if answer in texts:
        readings["text"] = row.options.index(row.answer) if row.answer in row.options else texts.index(answer)
    marks = row.labels[: len(texts)] if mark in row.labels else list(LETTERS.lower()[: len(texts)])
    if mark in marks:
        readings["letter"] = marks.index(mark)
    for form, first in (("from-0", 0), ("from-1", 1)):
        if mark.isdecimal() and first <= int(mark) < len(texts) + first:
            readings[form] = int(mark) - first
    return readings


def _answers(rows: Sequence[_Row], form: str | None) -> list[int | None]:
    """One form must fit every answer in the file. The file's own letters or labels come before any other."""
    fitting, readings = [form] if form else list(ANSWER_FORMS), [_readings(row) for row in rows]
    for row, found in zip(rows, readings, strict=True):
        if row.answer and not (fitting := [each for each in fitting if each in found]):
            raise PermlabError(
                f"the answer {row.answer[:40]!r} in row {row.number} names none of its options; write every answer in "
                "one way: as the option's letter, its text, or its position"
            )
    meanings = [[found.get(each) for found in readings] for each in (["letter"] if "letter" in fitting else fitting)]
    if any(meaning != meanings[0] for meaning in meanings):
        raise PermlabError(
            f"the answers can be read in several ways ({', '.join(fitting)}); say which with --answers-as, or "
            "with answers_as= in Python"
        )
    return meanings[0]
