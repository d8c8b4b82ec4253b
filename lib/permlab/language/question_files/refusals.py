"""The message for a file whose columns permlab cannot tell apart. It lists them, and gives a line that names them."""

import shlex
from collections.abc import Mapping

from permlab._core import PermlabError
from permlab.language.question_files.columns import SAMPLE, Columns, as_texts
from permlab.language.question_files.names import OPTION, role, spelling
from permlab.language.question_files.options import lists_options
from permlab.userdata.names import tidy

_MOST_LISTED = 40


def ask_for_columns(cause: str, columns: Columns, question: str | None = None) -> PermlabError:
    """The line to paste is a suggestion, which the user checks against the list of columns."""
    first_row = {name: tidy(as_texts(cells[:1])[0]) for name, cells in columns.cells.items()}
    seen = [f"{name[:40]!r} ({_shortened(text)})" for name, text in list(first_row.items())[:_MOST_LISTED]]
    seen += [f"and {len(first_row) - len(seen):,} more"] if len(first_row) > len(seen) else []
    message = f"{cause}. Its columns, each with its first cell, are: {', '.join(seen) or 'none'}."
    if not first_row:
        return PermlabError(f"{message} Give each question the fields question and options")
    suggestion = _suggestion(columns, question)
    as_named = _lines(*suggestion, {name: name for name in first_row})
    if columns.has_header:
        return PermlabError(f"{message}\nName the right ones, as in{as_named}")
    message += f"\nName the right ones. If the first row is a question, write for example{as_named}"
    if all(first_row.values()) and not any(map(str.isdecimal, first_row.values())):
        message += f"\nIf the first row names the columns, write for example{_lines(*suggestion, first_row)}"
    return PermlabError(message)


def _shortened(text: str) -> str:
    return text if len(text) <= 24 else f"{text[:23]}…"


def _suggestion(columns: Columns, question: str | None) -> tuple[str, list[str], str | None]:
    """The likeliest columns of the question, the options and the answer, judged by what they hold."""
    start = 0 if columns.has_header or len(columns.rows) == 1 else 1
    texts = {name: as_texts(cells[start:SAMPLE]) for name, cells in columns.cells.items()}
    lists = [name for name, cells in columns.cells.items() if any(map(lists_options, cells[:SAMPLE]))]
    plain = [name for name in texts if name not in lists] or lists

    def asks(name: str) -> tuple[int, int]:
        return sum(text.endswith("?") for text in texts[name]), sum(map(len, texts[name]))

    candidates = [name for name in plain if role(name) != "answer" and not OPTION.fullmatch(spelling(name))]
    question = question or max(candidates, key=asks, default="NAME")
    others = [name for name in plain if name != question]
    later = plain[plain.index(question) + 1 :] if question in plain[:-2] else others
    answers = [name for name in plain if role(name) == "answer"]
    answers += [name for name in reversed(later) if 0 < max(map(len, texts[name])) <= 3]
    answer = next(iter(answers), None)
    return question, lists[:1] or [name for name in later if name != answer][:_MOST_LISTED], answer


def _lines(question: str, options: list[str], answer: str | None, called: Mapping[str, str]) -> str:
    question, options = called.get(question, question), [called[name] for name in options] or ["NAME"]
    flags = ["--question-column", question, *(word for name in options for word in ("--option-column", name))]
    keywords = f"question_column={question!r}, option_columns={options!r}"
    if answer:
        flags += ["--answer-column", called[answer]]
        keywords += f", answer_column={called[answer]!r}"
    return f"\n  {shlex.join(flags)}\nor in Python\n  {keywords}"
