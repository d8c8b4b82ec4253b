"""The names that benchmarks give to their columns. Each list begins with the name that is preferred."""

import re
from collections.abc import Collection, Sequence

QUESTIONS = (
    "question", "stem", "questionstem", "questiontext", "prompt", "query", "input", "inputs", "problem", "goal",
    "sentence", "ctx", "context", "premise", "instruction", "text", "q",
)  # fmt: skip
PASSAGES = ("taskprefix", "instruction", "passage", "article", "paragraph", "story", "context", "premise", "ctx")
SCORED = ("mc1targets", "targetscores", "mc2targets")
"""These map each option to its score."""
LISTS = ("options", "choices", "answerchoices", "endings", "items", "candidates", *SCORED, "responses", "answers")
ANSWERS = (
    "answer", "answerkey", "correct", "correctanswer", "rightanswer", "correctoption", "label", "target", "gold",
    "answerindex", "answeridx", "goldindex", "winner",
)  # fmt: skip
RIGHT = ("correctanswer", "rightanswer", "bestanswer", "correct", "chosen", "answer")
WRONG = re.compile(r"(?:best)?(?:incorrect|wrong|distractor|rejected)(?:answer|option|choice)?(?:s|\d*)")
REPLIES = ("output", "response")
"""A model wrote the options in these columns, so one of them may be empty."""
OPTION = re.compile(rf"(|option|opt|choice|answer|ans|ending|sol|candidate|{'|'.join(REPLIES)})([a-z]|\d+)")
"""The column of one option: a word or none, and a label."""


def spelling(name: str) -> str:
    """What is left of a name without its case and its punctuation.

    >>> spelling("Correct Answer"), spelling("mc1_targets")
    ('correctanswer', 'mc1targets')
    """
    return re.sub(r"[\W_]+", "", name.casefold())


def role(name: str) -> str:
    """It is equal for names that mean the same, such as `options` and `Choices`."""
    key = spelling(name)
    return next((names[0] for names in (QUESTIONS, LISTS, ANSWERS) if key in names and key not in SCORED), key)


def position_of_letter(cell: str) -> int | None:
    letter = cell.strip("().").lower()
    return ord(letter) - ord("a") if len(letter) == 1 else None


def is_header(row: Sequence[str], given: Collection[str]) -> bool:
    """Whether a row, or the keys of an object, are the names of columns. `given` are names that the user chose."""
    names = set(map(spelling, row))
    if given and names >= set(map(spelling, given)):
        return True
    known = names & {*QUESTIONS, *PASSAGES, *LISTS, *ANSWERS, *RIGHT}
    known |= {name for name in names if WRONG.fullmatch(name) or ((found := OPTION.fullmatch(name)) and found[1])}
    has_labels = names >= {"a", "b"} or names >= {"1", "2"}
    if len(known) + has_labels < 2:
        return False
    # The options of a question may be such words too. The letter of the right one then follows them.
    cells = [cell for cell in row if cell]
    ends_in_answer = position_of_letter(cells[-1]) in range(len(cells) - 2)
    return not ends_in_answer or (" " not in cells[0] and not known.isdisjoint(QUESTIONS))
