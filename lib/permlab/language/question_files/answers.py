"""The position of each question's right option. One way of reading the answers must fit the whole file."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import repeat
from string import ascii_lowercase
from typing import Any

from permlab._core import PermlabError
from permlab.language.question_files.columns import Columns, as_texts
from permlab.language.question_files.options import Labels, Options

ANSWER_FORMS = ("text", "letter", "from-0", "from-1")
Answers = list[int | None]
_MARK = re.compile(r"(?:option|choice|answer|ending|output|response|model)?[\s_(\[]*(\w+?)(?:\.0)?[)\].:\s]*")
_LETTER_AND_TEXT = re.compile(r"\(?([A-Za-z])[).:]\s*(.+)", re.DOTALL)
_WITHOUT = "or read the file without answers, with --answer-column '' or answer_column=''"


def read_answers(columns: Columns, names: Sequence[str], options: Options, form: str | None) -> Answers:
    """Read the first of the columns `names`. The others must not contradict it. Without any, read the scores."""
    if not names:
        return _best_scored(columns, options) if options.scores else [None] * len(columns.rows)
    meanings = _meanings(columns, names[0], options, form)
    for other in names[1:]:
        try:
            others = _meanings(columns, other, options, None).values()
        except PermlabError:  # It holds something else, such as a topic.
            continue
        meanings = {each: found for each, found in meanings.items() if any(_agree(found, it) for it in others)}
        if not meanings:
            raise PermlabError(
                f"{names[0]!r} and {other!r} could both hold the answers, and they disagree; name the right one, as in "
                f"--answer-column {other!r}, or answer_column={other!r} in Python"
            )
    first, *rest = meanings.values()
    _require_whole_rows(columns, names[0], options)
    if any(meaning != first for meaning in rest):
        flags = " or ".join(f"--answers-as {each}" for each in meanings)
        raise PermlabError(
            f"the answers in {names[0]!r} can be read in several ways ({', '.join(meanings)}); say which, with "
            f"{flags}, or with answers_as= in Python"
        )
    return first


def _require_whole_rows(columns: Columns, name: str, options: Options) -> None:
    """If a row lacks a separator, its answer stands in the column of an option."""
    if None in (cells := columns.cells[name]):
        for row, cell, texts in zip(columns.rows, cells, options.texts, strict=True):
            if cell is None and len(texts[-1]) == 1 < len(texts[0]):
                raise PermlabError(
                    f"row {row} has no cell for {name!r}, and its last option {texts[-1]!r} looks like an answer; "
                    "give each row a cell for every column, even if that cell is empty"
                )


def _agree(first: Answers, second: Answers) -> bool:
    return first == second or all(
        one == other or None in (one, other) for one, other in zip(first, second, strict=True)
    )


def _meanings(columns: Columns, name: str, options: Options, form: str | None) -> dict[str, Answers]:
    """The positions that a column means, in each form that fits all its cells."""
    written, meanings, furthest = _written(columns, name, options), {}, 0
    for each in [form] if form else ANSWER_FORMS:
        positions = list(_as_texts(written, options) if each == "text" else _as_marks(written, options, each))
        furthest = max(furthest, len(positions))
        if len(positions) == len(written):
            meanings[each] = positions
    if (by_label := meanings.get("letter")) is not None:
        numbers = meanings.keys() & {"from-0", "from-1"}
        other = {each for each in numbers if meanings[each] != by_label}
        left_out = other if options.labels_decide else set()
        left_out = left_out | ({"letter"} if numbers - other else set())  # A label such as 2 is called a number.
        meanings = {each: found for each, found in meanings.items() if each not in left_out}
    if not meanings:
        raise PermlabError(
            f"the answer {written[furthest][:40]!r} in row {columns.rows[furthest]} names none of its options; write "
            f"every answer in {name!r} in one way: as one option's letter, its text, or its position. You may also "
            f"name another column, {_WITHOUT}"
        )
    return meanings


def _written(columns: Columns, name: str, options: Options) -> list[str]:
    """The cells of a column as texts. They are empty where the file says that there is no answer."""
    cells = columns.cells[name]
    if list in set(map(type, cells)):
        cells = [next(iter(cell), None) if isinstance(cell, list) and len(cell) < 2 else cell for cell in cells]
    written = as_texts(cells)
    if name.casefold() == "winner":
        return ["" if text.startswith("tie") else text for text in written]
    if set(written) == {"-1"} and not all("-1" in texts for texts in options.texts):  # a test set with hidden answers
        return [""] * len(written)
    return written


def _as_texts(written: list[str], options: Options) -> Iterator[int | None]:
    """The position of each answer among the texts of its options. It stops at the first answer that is none of them."""
    for answer, texts, with_letters in zip(written, options.texts, options.with_letters or options.texts, strict=True):
        if not answer:
            yield None
        elif answer in texts:
            yield texts.index(answer)
        elif answer in with_letters:
            yield with_letters.index(answer)
        elif (folded := [text.casefold() for text in texts]).count(answer.casefold()) == 1:
            yield folded.index(answer.casefold())
        elif (found := _LETTER_AND_TEXT.fullmatch(answer)) and found[2] in texts:
            if texts.index(found[2]) != ascii_lowercase.find(found[1].lower()):
                return
            yield texts.index(found[2])
        else:
            return


def _as_marks(written: list[str], options: Options, form: str) -> Iterator[int | None]:
    """The same for a letter or a number. These count the file's columns or entries, with the empty ones."""

    @cache
    def place_of(answer: str, labels: Labels) -> int:
        mark = found[1] if (found := _MARK.fullmatch(answer.casefold())) else answer.casefold()
        if form != "letter":
            return int(mark) - (form == "from-1") if mark.isdecimal() and len(mark) < 9 else -1
        if mark in labels:
            return labels.index(mark)
        return ascii_lowercase.find(mark) if len(mark) == 1 and not any(map(str.isalpha, labels)) else -1

    rows = zip(written, options.texts, options.labels or repeat(()), options.places or repeat(None), strict=False)
    for answer, texts, labels, places in rows:
        place = place_of(answer, labels)
        if not answer:
            yield None
        elif places is None and 0 <= place < len(texts):
            yield place
        elif places is not None and place in places:
            yield places.index(place)
        else:
            return


def _score(written: Any, row: int) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        if math.isfinite(score := float(written)):
            return score
    raise PermlabError(f"an option in row {row} has the score {str(written)[:40]!r}; write a number there, {_WITHOUT}")


def _best_scored(columns: Columns, options: Options) -> Answers:
    answers: Answers = []
    for row, scores, places in zip(columns.rows, options.scores or (), options.places or repeat(None), strict=False):
        scores = [_score(scores[place], row) for place in places or range(len(scores))] if scores else []
        if not any(scores):
            answers.append(None)
        elif scores.count(best := max(scores)) == 1:
            answers.append(scores.index(best))
        else:
            raise PermlabError(
                f"row {row} gives its highest score to several options; keep one right option in each question, "
                + _WITHOUT
            )
    return answers
