"""The refusals that ask the user to name columns. They offer names only for a reading that has been tried."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING

from permlab._core import PermlabError
from permlab.language.question_files.columns import SAMPLE, Columns, as_texts
from permlab.language.question_files.layout import Layout, Named
from permlab.language.question_files.names import is_no_part_of_a_prompt, role, spelling
from permlab.language.question_files.options import leading_run, lists_options
from permlab.userdata.names import listed, tidy

if TYPE_CHECKING:
    from permlab.language.questions import Questions

_MOST_LISTED = 40
_LONG_TEXT = re.compile(r"^(?=.{40}).*?(?:\s|[^\0-\x7f])|\s\S+\s+\S+[.?!]$|[。？]", re.DOTALL)
"""A sentence, or words of 40 characters in all. An address or a checksum is neither."""
_PLACEHOLDERS = Named("QUESTION", None, ["FIRST", "SECOND"], "ANSWER")
Reader = Callable[[Columns, Named], "Questions"]


def ask_for_columns(cause: str, columns: Columns, read: Reader) -> PermlabError:
    """List the columns after the cause, and give a line that names them."""
    first_row = {name: tidy(as_texts(cells[:1])[0]) for name, cells in columns.cells.items()}
    seen = [f"{name[:40]!r} ({_shortened(text)})" for name, text in list(first_row.items())[:_MOST_LISTED]]
    seen += [f"and {len(first_row) - len(seen):,} more"] if len(first_row) > len(seen) else []
    message = f"{cause}. Its columns, each with its first cell, are: {', '.join(seen) or 'none'}."
    if not first_row:
        return PermlabError(f"{message} Give each question the fields question and options")
    if found := _only_reading(columns, read):
        return PermlabError(
            f"{message}\nThis reading fits every row. If it is the one that you mean, add{_lines(found)}"
        )
    message += "\nPut their names in place of the capitals. Name a column for each option, or one column of lists."
    if not columns.has_header:
        message += " If the first row is a header, use the names in it, and not 'column 1'."
    return PermlabError(message + _lines(_PLACEHOLDERS))


def ask_about_unread_text(columns: Columns, layout: Layout, contexts: list[str], lists: list[list[str]]) -> None:
    """Refuse a file in which a column that is not read holds a long text that no prompt would show."""

    def is_lost(name: str) -> bool:
        return any(
            _LONG_TEXT.search(text) and text not in options and text.casefold() not in context.casefold()
            for text, context, options in zip(as_texts(columns.cells[name]), contexts, lists, strict=True)
        )

    if lost := [name for name in layout.unread if not is_no_part_of_a_prompt(name) and is_lost(name)]:
        message = f"the long text in {listed(lost)} may be a passage, or no part of the prompt; say which."
        if all({dict, list}.isdisjoint(map(type, columns.cells[name])) for name in lost):
            message += f"\nTo put it before the question, add{_lines(Named(passages=[*layout.passages, *lost]))}"
        else:
            message += "\nTo put it before the question, write one text in each of its cells."
        raise PermlabError(f"{message}\nTo leave it out, add{_lines(Named(passages=layout.passages))}")


def _shortened(text: str) -> str:
    return text if len(text) <= 24 else f"{text[:23]}…"


def _only_reading(columns: Columns, read: Reader) -> Named | None:
    """The one choice of a question, a family of options and an answer that fits. None if there are more, or none."""
    sample = {name: cells[:SAMPLE] for name, cells in columns.cells.items()}
    if not columns.has_header or len(sample) > _MOST_LISTED:
        return None
    questions = [name for name in sample if role(name) == "question"][:1] or [
        name for name, cells in sample.items() if 2 * sum(text.endswith("?") for text in as_texts(cells)) > len(cells)
    ]
    by_stem: dict[str, dict[str, str]] = defaultdict(dict)
    for name in sample:
        by_stem[spelling(name)[:-1]][spelling(name)[-1:]] = name
    families = [[group[label] for label in leading_run(list(group))] for group in by_stem.values() if len(group) > 1]
    families = [names for names in families if len(names) > 1]
    families += [[name] for name, cells in sample.items() if any(map(lists_options, cells))]

    def fits(named: Named, within: Columns) -> bool:
        with suppress(PermlabError):
            found = read(within, named)
            are_words = any(
                re.search(r"[^\W\d]", text) for row in found.lists for text in row
            )  # Numbers may be scores.
            # Beside a pair, 1 may mean the second option, or that the first is the better one.
            is_flag = max(map(len, found.lists)) == 2 and set(as_texts(within.cells[str(named.answer)])) <= {"0", "1"}
            return are_words and not is_flag and None not in found.answers
        return False

    readings = [
        Named(question, None, options, key) for question, options, key in product(questions[:2], families, sample)
    ]
    readings = [named for named in readings if len(set(named.names)) == len(named.names)]
    readings = [named for named in readings if fits(named, Columns(columns.rows[:SAMPLE], sample))]
    return readings[0] if len(questions) == len(readings) == 1 and fits(readings[0], columns) else None


def _lines(named: Named) -> str:
    """The arguments that name these columns, for the command and for Python."""
    passages = [] if named.passages is None else list(named.passages) or [""]
    flags, keywords = [], []
    given: list[list[str | None]] = [[named.question], [*passages], [*named.options], [named.answer]]
    for part, each in zip(("question", "passage", "option", "answer"), given, strict=True):
        if names := [name for name in each if name is not None]:
            flags += [word for name in names for word in (f"--{part}-column", name)]
            value = names if part == "option" or len(names) > 1 else names[0]
            keywords.append(f"{'option_columns' if part == 'option' else f'{part}_column'}={value!r}")
    return f"\n  {shlex.join(flags)}\nor in Python\n  {', '.join(keywords)}"
