"""Questions with options, from a file in any of the layouts that benchmarks use. docs/questions.md lists them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import IO

from permlab._core import PermlabError, one_of
from permlab.language.question_files.answers import ANSWER_FORMS, read_answers
from permlab.language.question_files.columns import Columns, Unclear, columns_of
from permlab.language.question_files.layout import Layout, Named, find_layout
from permlab.language.question_files.options import Options, check_named_options, read_options, split_question
from permlab.language.question_files.refusals import ask_about_unread_text, ask_for_columns
from permlab.userdata import limits
from permlab.userdata.failures import about
from permlab.userdata.files import open_as_written


@dataclass(frozen=True)
class Questions:
    """The result of `read_questions`. Pass its fields to `order_effect`, as the arguments with the same names."""

    lists: list[list[str]]
    """The options of each question."""
    contexts: list[str]
    """The text of each question, after its passage if it has one."""
    answers: list[int | None]
    """The position of each question's right option, counted from 0, or None if the file gives none."""
    reading: str = field(default="", compare=False)
    """It says which columns of the file were read, and which were not."""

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
            self.reading,
        )


def read_questions(
    file: str | PathLike[str] | IO[bytes],
    *,
    question_column: str | None = None,
    passage_column: str | Sequence[str] | None = None,
    option_columns: str | Sequence[str] | None = None,
    answer_column: str | None = None,
    answers_as: str | None = None,
) -> Questions:
    """Read questions, their options and their right answers from a CSV, JSON, JSON Lines, Parquet or xlsx file.

    The layouts of the common benchmarks are recognised. Name only the columns that are not found, or found wrongly.
    A field of JSON counts as a column. Without a header, the columns are named `column 1`, `column 2` and so on.

    Args:
        file: A path, or an open binary file with a name.
        question_column: The column of the question.
        passage_column: The column of a text that comes before the question, or several. With `""`, there is none.
        option_columns: A column for each option, or one column that holds lists.
        answer_column: The column of the right answer. With `""`, there is none. If it is one of `option_columns`, that
            option is the right one.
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
    option_columns = [option_columns] if isinstance(option_columns, str) else list(option_columns or ())
    passage_column = [passage_column] if isinstance(passage_column, str) else passage_column
    passages = None if passage_column is None else list(filter(None, passage_column))
    named = Named(question_column, passages, option_columns, answer_column)
    name, records = open_as_written(file)
    with about(name):
        columns = columns_of(records, named.names)
        try:
            return _read(columns, named, form)
        except Unclear as cause:
            raise ask_for_columns(str(cause), columns, _read) from None


def _read(columns: Columns, named: Named, form: str | None = None) -> Questions:
    layout = find_layout(columns, named)
    questions, options = _questions_and_options(columns, layout)
    if named.options:
        check_named_options(columns, layout.options, next(iter(layout.answers or ()), None), options)
    if layout.answers is None:
        answers: list[int | None] = [None] * len(questions)
    else:
        is_an_option = bool(layout.answers) and layout.answers[0] in layout.options
        answers = read_answers(columns, layout.answers, options, "text" if is_an_option else form)
    contexts = _after_passages(questions, columns, layout)
    if named.passages is None:
        ask_about_unread_text(columns, layout, contexts, options.texts)
    return Questions(options.texts, contexts, answers, str(layout))


def _questions_and_options(columns: Columns, layout: Layout) -> tuple[list[str], Options]:
    questions = columns.texts(layout.question)
    if layout.options:
        return questions, read_options(columns, layout.options)
    parts = list(map(split_question, questions))
    if None in parts:
        raise PermlabError(
            f"the options are inside the text of {layout.question!r}, but row {columns.rows[parts.index(None)]} does "
            "not end in lines such as '(A) stone' and '(B) pear'; mend that row, or give the options their own column"
        )
    return [part[0] for part in parts if part], Options([part[1] for part in parts if part])


def _after_passages(questions: list[str], columns: Columns, layout: Layout) -> list[str]:
    for name in reversed(layout.passages):
        passages = columns.texts(name)
        limits.check_bytes(sum(map(len, passages)), "MB of passages")  # One passage may serve many questions.
        questions = [
            question if passage == question else f"{passage}\n\n{question}".strip()
            for passage, question in zip(passages, questions, strict=True)
        ]
    cells = columns.texts(layout.question)
    if lacking := [row for row, text, cell in zip(columns.rows, questions, cells, strict=True) if not (text or cell)]:
        raise PermlabError(f"row {lacking[0]} has no question in {layout.question!r}; write one, or delete that row")
    return questions
