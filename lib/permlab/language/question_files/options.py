"""The options of each question, from a column of lists, from a column for each option, or from the question's text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from string import ascii_lowercase
from typing import Any

from permlab._core import PermlabError
from permlab.language.question_files.columns import SAMPLE, Columns, Unclear, as_texts, parsed
from permlab.language.question_files.names import OPTION, REPLIES, SCORED, WRONG, role, spelling
from permlab.userdata.names import listed

Labels = tuple[str, ...]
"""What a file calls the options of one question, such as `a` and `b`. It is empty if they are a plain list."""
Scores = Sequence[Any] | None

_LETTER = re.compile(r"(?:[(\[]([A-Za-z])[)\]]|([A-Za-z]) ?[.):])\s*(?=\S)")
_LETTER_OF_A_LINE = re.compile(r"^[ \t]*(?:[(\[]([A-Za-z])[)\]]|([A-Za-z])[.):])[^\S\n]+", re.MULTILINE)
_HEADING = re.compile(r"(?:^|\n)(?:options|choices|answer choices):\s*$", re.IGNORECASE)
_DASHES = re.compile(r"\noptions:((?:\n- .+){2,})$", re.IGNORECASE)
_REQUEST = re.compile(r"\nanswer:$", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    texts: list[list[str]]
    """The options of each question."""
    places: list[Sequence[int]] | None = None
    """Where each option stands among the file's columns or entries, if some of those are empty."""
    labels: Sequence[Labels] | None = None
    scores: Sequence[Scores] | None = None
    with_letters: list[list[str]] | None = None
    """The options as they are written, if letters were taken off them."""
    labels_decide: bool = True
    """Whether an answer that is one of the labels must mean that option."""


def leading_run(labels: Sequence[str]) -> list[str]:
    """The first labels that count up from a, 0 or 1.

    >>> leading_run(["a", "b", "c", "q"]), leading_run(["x", "1", "2"]), leading_run(["n"])
    (['a', 'b', 'c'], ['1', '2'], [])
    """
    runs: list[list[str]] = []
    for counting in (ascii_lowercase, map(str, range(len(labels))), map(str, range(1, len(labels) + 1))):
        runs.append([])
        for label in counting:
            if label not in labels:
                break
            runs[-1].append(label)
    return max(runs, key=len)


def lists_options(cell: Any) -> bool:
    return bool(_in_cell(cell)[0])


def split_question(text: str) -> tuple[str, list[str]] | None:
    """A question, and the options that follow it on lines such as `(A) stone`. None if it has no such lines.

    >>> split_question("Which is wet?\\nOptions:\\n(A) water\\n(B) sand")
    ('Which is wet?', ['water', 'sand'])
    """
    text = _REQUEST.sub("", text)
    if found := _DASHES.search(text):
        return text[: found.start()].strip(), as_texts(found[1].split("\n- ")[1:])
    marks = list(_LETTER_OF_A_LINE.finditer(text))
    letters = "".join(mark[1] or mark[2] for mark in marks).lower()
    start = letters.rfind("a")  # A passage may have a list of its own.
    if start < 0 or len(letters) - start < 2 or not ascii_lowercase.startswith(letters[start:]):
        return None
    ends = [*(mark.start() for mark in marks[start + 1 :]), len(text)]
    options = [text[mark.end() : end].strip() for mark, end in zip(marks[start:], ends, strict=True)]
    if "\n" in options[-1]:  # The next line may belong to the option, or to the question.
        return None
    return _HEADING.sub("", text[: marks[start].start()]).strip(), options


def read_options(columns: Columns, names: Sequence[str]) -> Options:
    """The options in one column of lists, or in a column for each."""
    found = _of_lists(columns.cells[names[0]], names[0]) if len(names) == 1 else _of_columns(columns, names)
    if min(map(len, found.texts)) < 2:
        row = next(row for row, texts in zip(columns.rows, found.texts, strict=True) if len(texts) < 2)
        raise PermlabError(
            f"row {row} has fewer than two options in {', '.join(map(repr, names[:8]))}; write each option in a column "
            'of its own, or all as a list such as ["Venus", "Mars"], or delete that row'
        )
    return _without_letters(found)


def check_named_options(columns: Columns, names: Sequence[str], answer: str | None, options: Options) -> None:
    """Refuse columns that the user has named as options, if they hold the answers."""
    rows = options.texts[:SAMPLE]
    repeats = [len(set(row)) == 1 or (len(set(row)) < len(row) and set(row) <= set("ABCDE")) for row in rows]
    if 2 * sum(repeats) > len(rows):
        raise Unclear(f"the options in {listed(names)} repeat one text in most rows, so they are no options")
    texts = {name: as_texts(columns.cells[name][:SAMPLE]) for name in names}
    for name in names if len(names) > 2 else ():
        others = list(zip(*(texts[other] for other in names if other != name), strict=True))
        names_another = all(len(text) == 1 or text in row for text, row in zip(texts[name], others, strict=True))
        among_words = all(re.search(r"[^\W\d]{2}", " ".join(row)) for row in others)
        if (
            names_another
            and among_words
            and all(texts[name])
            and (name == answer or role(name) == "answer" or len(rows) > 9)
        ):
            raise Unclear(f"{name!r} seems to hold the answers; name it as the answer, and not as an option")


def _of_columns(columns: Columns, names: Sequence[str]) -> Options:
    """An empty cell is no option, so questions may differ in length."""
    keys = [spelling(name) for name in names]
    if any(WRONG.fullmatch(key) and key.endswith("s") for key in keys):
        parts = [_entries(columns, name, key) for name, key in zip(names, keys, strict=True)]
        return Options([list(chain(*row)) for row in zip(*parts, strict=True)])
    found = list(filter(None, map(OPTION.fullmatch, keys)))
    labels = [tuple(each[2] for each in found)] * len(columns.rows) if len(found) == len(names) else None
    texts = [columns.texts(name) for name in names]
    rows = list(map(list, zip(*texts, strict=True)))
    is_pair_of_replies = len(found) == len(names) == 2 and found[0][1] in REPLIES
    # PIQA has `sol1` and `sol2`, and COPA has `choice1` and `choice2`, but both count their answers from 0.
    from_one = [each[1] for each in found if each[2] == "1"] if all(each[2] != "0" for each in found) else []
    labels_decide = set(from_one) <= {"", "option", "choice", "answer"} and keys != ["choice1", "choice2"]
    if all(map(all, texts)) or is_pair_of_replies:
        return Options(rows, labels=labels, labels_decide=labels_decide)
    places: list[Sequence[int]] = [[place for place, text in enumerate(row) if text] for row in rows]
    return Options([list(filter(None, row)) for row in rows], places, labels, labels_decide=labels_decide)


def _entries(columns: Columns, name: str, key: str) -> list[list[str]]:
    if WRONG.fullmatch(key) and key.endswith("s"):
        return _of_lists(columns.cells[name], name).texts
    return [[text] if text else [] for text in columns.texts(name)]


def _of_lists(cells: Sequence[Any], name: str) -> Options:
    if set(map(type, cells)) == {list} and set(map(type, chain.from_iterable(cells))) == {str}:  # the usual case
        return Options([list(map(str.strip, cell)) for cell in cells])
    if set(map(type, cells)) == {dict} and all(cell.keys() == cells[0].keys() for cell in cells):
        # Parquet gives each object the keys of all the others, with nulls.
        cells = [{key: value for key, value in cell.items() if value is not None} for cell in cells]
    entries, labels, scores = zip(*map(_in_cell, cells, repeat(spelling(name) in SCORED)), strict=True)
    scored = scores if any(scores) else None
    if None not in chain.from_iterable(entries):
        return Options(list(map(as_texts, entries)), None, labels, scored)
    places: list[Sequence[int]] = [[place for place, entry in enumerate(row) if entry is not None] for row in entries]
    texts = [as_texts(row[place] for place in kept) for row, kept in zip(entries, places, strict=True)]
    return Options(texts, places, labels, scored)


def _in_cell(cell: Any, is_scored: bool = False) -> tuple[list[Any], Labels, Scores]:
    """The options, their labels and their scores, from each form in which data sets list them."""
    if isinstance(cell, str):
        cell = _parsed(cell.strip())
    if isinstance(cell, list) and cell and set(map(type, cell)) == {tuple} and set(map(len, cell)) == {2}:
        cell = dict(cell)  # a map of Parquet
    if isinstance(cell, list) and cell and set(map(type, cell)) == {dict}:
        cell = {field: [option.get(field) for option in cell] for field in cell[0]}
        if cell.keys() == {"key", "value"} and len(set(map(str, cell["key"]))) == len(cell["key"]):
            cell = dict(zip(map(str, cell["key"]), cell["value"], strict=True))
    entries, labels, scores = _in_object(cell, is_scored) if isinstance(cell, dict) else (cell, (), None)
    if not isinstance(entries, list) or not {dict, list, tuple}.isdisjoint(map(type, entries)):
        return [], (), None
    return entries, labels, scores


def _in_object(cell: dict[Any, Any], is_scored: bool) -> tuple[Any, Labels, Scores]:
    for field, entries in cell.items():
        if field in ("text", "choices") and isinstance(entries, list):
            beside = {name: each for name, each in cell.items() if isinstance(each, list) and len(each) == len(entries)}
            scores = [beside[name] for name in ("labels", "score", "scores", "correct", "is_correct") if name in beside]
            labels = [beside[name] for name in ("label", "labels") if name in beside]
            if scores and (is_scored or _are_numbers(scores[0])):
                return entries, (), scores[0]
            return entries, _as_labels(labels[0]) if labels else (), None
    labels_of_keys = _as_labels(list(cell))
    if is_scored or (
        _are_numbers(cell.values()) and not all(len(key) == 1 or key.isdecimal() for key in labels_of_keys)
    ):
        return list(cell), (), list(cell.values())
    return list(cell.values()), labels_of_keys, None


def _as_labels(labels: list[Any]) -> Labels:
    return tuple(str(label).strip("(). ").casefold() for label in labels)


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | float) or value in (None, "0", "1") for value in values)


def _parsed(text: str) -> Any:
    """A list in a cell: as JSON, as Python or NumPy print it, or with an option on each line. No code in it is run."""
    if not text.startswith(("[", "{")) or _LETTER.match(text):
        found = split_question(text)
        return found[1] if found and not found[0] else None
    return parsed(text)


def _without_letters(options: Options) -> Options:
    """Take off letters such as `(A)`, if most questions have them. In a few, they are initials, as in `A. Lincoln`."""
    candidates = [place for place, row in enumerate(options.texts) if row[1][:2].strip("([ .):") in ("B", "b")]
    if 2 * len(candidates) <= len(options.texts):
        return options
    texts, changed = list(options.texts), 0
    for place in candidates:
        marks = list(filter(None, map(_LETTER.match, texts[place])))
        letters = "".join([mark[1] or mark[2] for mark in marks]).lower()
        if len(letters) == len(texts[place]) and ascii_lowercase.startswith(letters):
            texts[place], changed = [mark.string[mark.end() :] for mark in marks], changed + 1
    return replace(options, texts=texts, with_letters=options.texts) if 2 * changed > len(texts) else options
