"""Which columns of a file hold the question, the passage, the options and the answer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import mean

from permlab._core import PermlabError
from permlab.language.question_files import names as known
from permlab.language.question_files.columns import SAMPLE, Columns, Unclear, as_texts
from permlab.language.question_files.names import spelling
from permlab.language.question_files.options import leading_run, lists_options, split_question
from permlab.userdata.names import listed

_ROWS_THAT_USE_EVERY_LETTER = 30


@dataclass(frozen=True)
class Named:
    """The columns that the user has named. None leaves one to the guess, and an empty name says that there is none."""

    question: str | None = None
    passages: Sequence[str] | None = None
    options: Sequence[str] = ()
    answer: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.question, *(self.passages or ()), *self.options, self.answer) if name]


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
    unread: list[str]

    def __str__(self) -> str:
        parts = [f"The question is in {self.question!r}"]
        parts += [f"the passage in {listed(self.passages)}"] if self.passages else []
        parts += [f"the options in {listed(self.options, 8)}" if self.options else "the options are inside it"]
        parts += [f"the answer in {self.answers[0]!r}"] if self.answers else []
        return "; ".join(parts) + (f". Not read: {listed(self.unread, 100)}." if self.unread else ".")


def find_layout(columns: Columns, named: Named) -> Layout:
    """Take the columns that the user has named, and guess the others from their names."""
    named = Named(
        named.question and _column(named.question, columns),
        named.passages and [_column(name, columns) for name in named.passages],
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
        raise Unclear("permlab cannot tell which column holds the question")
    free.pop(spelling(question), None)
    passages = [name for name in with_words(known.PASSAGES) if not _is_whole_prompt(columns, name, question)]
    passages = passages if named.passages is None else list(named.passages)
    options = list(named.options) or _list_column(columns, called(known.LISTS)) or _labelled_columns(columns, free)
    answers = [named.answer] if named.answer else [name for name in called(known.ANSWERS) if name not in options]
    if len(options) == 1 and (named.answer in options or (not named.answer and spelling(options[0]) in known.SCORED)):
        answers = []
    if not options and (right := [named.answer] if named.answer else called(known.RIGHT)[:1]):
        options = _right_and_wrong_columns(columns, right[0])
        answers = right if options else answers
    if not options and not any(map(split_question, columns.texts(question)[:SAMPLE])):
        raise Unclear("permlab cannot tell which columns hold the options")
    read = {question, *passages, *options, *([] if named.answer == "" else answers[:1])}
    unread = [name for name in columns.cells if name not in read]
    return Layout(question, passages, options, None if named.answer == "" else answers, unread)


def _is_whole_prompt(columns: Columns, name: str, question: str) -> bool:
    """A column `text` may hold the question with its options and its answer, ready for training."""
    pairs = zip(*(as_texts(columns.cells[each][:SAMPLE]) for each in (name, question)), strict=True)
    return spelling(name) in ("text", "input") and all(len(asked) > 9 and asked in text for text, asked in pairs)


def _column(name: str, columns: Columns) -> str:
    """The column that a user means."""
    matches = [name] if name in columns.cells else [each for each in columns.cells if spelling(each) == spelling(name)]
    if len(matches) != 1:
        raise Unclear(f"no column is named {name!r}")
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
                raise Unclear(f"{group[after_a_gap]!r} may be an option, though it follows a gap")
        candidates.append([group[label] for label in labels])
    candidates = [names for names in candidates if len(names) > 1]
    if len(candidates) > 1:
        raise Unclear(f"the options may be in {listed(candidates[0])}, or in {listed(candidates[1])}")
    return candidates[0] if candidates else []


def _right_and_wrong_columns(columns: Columns, right: str) -> list[str]:
    """A name in the plural must stand for lists, since a text with semicolons could be one option or several."""
    wrong = [name for name in columns.cells if known.WRONG.fullmatch(spelling(name))]
    wrong = [name for name in wrong if not spelling(name).endswith("s") or _list_column(columns, [name])]
    return [name for name in columns.cells if name in (right, *wrong)] if wrong else []


def _without_header(columns: Columns, named: Named) -> Named:
    """MMLU's layout: the question, the options, and the letter of the right one. The cells must bear that out."""
    unknown = "its first row has too few names of columns that permlab knows"
    rest = [name for name in columns.cells if name not in named.names]
    if len(rest) < (not named.question) + (named.answer is None) + 2 * (not named.options):
        raise Unclear(unknown)
    question = named.question or rest.pop(0)
    answer = rest.pop() if named.answer is None else named.answer
    options = named.options or rest
    letters = columns.texts(answer) if answer else []
    positions = {letter: known.position_of_letter(letter) for letter in set(letters)}
    used = {position for letter, position in positions.items() if letter}
    if named.answer is None:
        for row, letter, before in zip(columns.rows, letters, columns.texts(options[-1]), strict=True):
            # In a row with fewer options, the letter may stand in an earlier column.
            has_no_answer = used and not letter and len(before) > 1
            if positions[letter] not in range(len(options)) and not has_no_answer:
                raise Unclear(f"{unknown}, and its last column does not always hold an option's letter (see row {row})")
    if not named.question:
        first, second = (columns.texts(name)[:SAMPLE] for name in (question, options[0]))
        first_is_identifier = all(re.fullmatch(r"[\w-]*", cell, re.ASCII) for cell in first)
        second_asks = mean(cell.endswith(("?", "？")) for cell in second) > 0.5
        last_is_never_right = len(columns.rows) >= _ROWS_THAT_USE_EVERY_LETTER and 1 < len(used) < len(options)
        if first_is_identifier or second_asks or (last_is_never_right and len(options) - 1 not in used):
            raise Unclear(f"{unknown}, and the question may not be in its first column")
    return Named(question, named.passages, options, answer)
