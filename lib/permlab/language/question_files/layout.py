"""Which columns of a file hold the question, the passage, the options and the answer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import mean

from permlab._core import PermlabError
from permlab.language.question_files import names as known
from permlab.language.question_files.columns import SAMPLE, Columns, as_texts
from permlab.language.question_files.names import spelling
from permlab.language.question_files.options import leading_run, lists_options, split_question
from permlab.language.question_files.refusals import ask_for_columns
from permlab.userdata.names import listed

_ROWS_THAT_USE_EVERY_LETTER = 30


@dataclass(frozen=True)
class Named:
    """The columns that the user has named. None leaves one to the guess, and an empty name says that there is none."""

    question: str | None = None
    passage: str | None = None
    options: Sequence[str] = ()
    answer: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.question, self.passage, *self.options, self.answer) if name]


@dataclass(frozen=True)
class Layout:
    question: str
    passages: list[str]
    options: list[str]
    """One column of lists, or a column for each option. It is empty if the options are inside the question."""
    answers: list[str] | None
    """The columns that may hold the answer, with the likeliest first. None if the user wants no answers.

    If it is one of the options' columns, that option is the right one. If it is empty, the options may have scores.
    """

    def __str__(self) -> str:
        parts = [f"The question is in {self.question!r}"]
        parts += [f"the passage in {listed(self.passages)}"] if self.passages else []
        parts += [f"the options in {listed(self.options, 8)}" if self.options else "the options are inside it"]
        parts += [f"the answer in {self.answers[0]!r}"] if self.answers else []
        return "; ".join(parts) + "."


def find_layout(columns: Columns, named: Named) -> Layout:
    """Take the columns that the user has named, and guess the others from their names."""
    named = Named(
        named.question and _column(named.question, columns),
        named.passage and _column(named.passage, columns),
        [_column(name, columns) for name in named.options],
        named.answer and _column(named.answer, columns),
    )
    if len(set(named.options)) < len(named.options):
        raise PermlabError("a column is named twice as an option; name each once")
    if not columns.has_header and not (named.question and named.options):
        named = _without_header(columns, named)
    free = {spelling(name): name for name in reversed(columns.cells) if name not in named.names}

    def called(names: Iterable[str]) -> list[str]:
        return [free[name] for name in names if name in free and not _is_empty(columns.cells[free[name]])]

    def with_words(names: Iterable[str]) -> list[str]:
        return [name for name in called(names) if not all(map(str.isdecimal, as_texts(columns.cells[name][:SAMPLE])))]

    question = named.question or next(iter(with_words(known.QUESTIONS)), None)
    if question is None:
        raise ask_for_columns("permlab cannot tell which column holds the question", columns)
    free.pop(spelling(question), None)
    passages = with_words(known.PASSAGES) if named.passage is None else list(filter(None, [named.passage]))
    options = list(named.options) or _list_column(columns, called(known.LISTS)) or _labelled_columns(columns, free)
    answers = [named.answer] if named.answer else [name for name in called(known.ANSWERS) if name not in options]
    if len(options) == 1 and (named.answer in options or (not named.answer and spelling(options[0]) in known.SCORED)):
        answers = []
    if not options and (right := [named.answer] if named.answer else called(known.RIGHT)[:1]):
        options = _right_and_wrong_columns(columns, right[0])
        answers = right if options else answers
    if not options and not any(map(split_question, columns.texts(question)[:SAMPLE])):
        raise ask_for_columns("permlab cannot tell which columns hold the options", columns, question)
    return Layout(question, passages, options, None if named.answer == "" else answers)


def _column(name: str, columns: Columns) -> str:
    """The column that a user means."""
    matches = [name] if name in columns.cells else [each for each in columns.cells if spelling(each) == spelling(name)]
    if len(matches) != 1:
        raise ask_for_columns(f"no column is named {name!r}", columns)
    return matches[0]


def _is_empty(cells: Sequence[object]) -> bool:
    return not any(as_texts(cells[:1])) and not any(as_texts(cells))


def _list_column(columns: Columns, candidates: list[str]) -> list[str]:
    return [name for name in candidates if any(map(lists_options, columns.cells[name][:SAMPLE]))][:1]


def _labelled_columns(columns: Columns, free: dict[str, str]) -> list[str]:
    """Columns such as `A` and `B`, or `option 1` and `option 2`."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for key, name in free.items():
        if (found := known.OPTION.fullmatch(key)) and key not in known.LISTS:  # `answers` is no answer S.
            groups[found[1]][found[2]] = name
    candidates = []
    for word, group in groups.items():
        labels = sorted(group, key=lambda label: (label.isdecimal(), len(label), label))
        if not word:  # A column such as Q or n is no option, since it does not follow A, B and C.
            labels = leading_run(labels)
            after_a_gap = chr(ord(labels[-1][-1]) + 2) if len(labels) > 1 else ""
            if after_a_gap in group:
                raise ask_for_columns(f"{group[after_a_gap]!r} may be an option, though it follows a gap", columns)
        candidates.append([group[label] for label in labels])
    candidates = [names for names in candidates if len(names) > 1]
    if len(candidates) > 1:
        raise ask_for_columns(f"the options may be in {listed(candidates[0])}, or in {listed(candidates[1])}", columns)
    return candidates[0] if candidates else []


def _right_and_wrong_columns(columns: Columns, right: str) -> list[str]:
    """A name in the plural must stand for lists, since a text with semicolons could be one option or several."""
    wrong = [name for name in columns.cells if known.WRONG.fullmatch(spelling(name))]
    wrong = [name for name in wrong if not spelling(name).endswith("s") or _list_column(columns, [name])]
    return [name for name in columns.cells if name in (right, *wrong)] if wrong else []


def _without_header(columns: Columns, named: Named) -> Named:
    """MMLU's layout: the question, the options, and the letter of the right one. The cells must bear that out."""
    unknown = "its first row has no names of columns that permlab knows"
    rest = [name for name in columns.cells if name not in named.names]
    if len(rest) < (not named.question) + (named.answer is None) + 2 * (not named.options):
        raise ask_for_columns(unknown, columns)
    question = named.question or rest.pop(0)
    answer = rest.pop() if named.answer is None else named.answer
    options = named.options or rest
    used = {known.position_of_letter(cell) for cell in set(columns.texts(answer))} if answer else set()
    if named.answer is None and not used <= set(range(len(options))):
        raise ask_for_columns(f"{unknown}, and its last column does not always hold an option's letter", columns)
    if not named.question:
        first, second = (columns.texts(name)[:SAMPLE] for name in (question, options[0]))
        first_is_identifier = all(re.fullmatch(r"[\w-]*", cell, re.ASCII) for cell in first)
        second_asks = mean(cell.endswith(("?", "？")) for cell in second) > 0.5
        last_is_never_right = len(columns.rows) >= _ROWS_THAT_USE_EVERY_LETTER and 1 < len(used) < len(options)
        if first_is_identifier or second_asks or (last_is_never_right and len(options) - 1 not in used):
            raise ask_for_columns(f"{unknown}, and the question may not be in its first column", columns)
    return Named(question, named.passage, options, answer)
