"""The names that benchmarks give to their columns. Each list begins with the name that is preferred."""

import re
from collections.abc import Collection, Sequence

QUESTIONS = (
    "question", "stem", "questionstem", "questiontext", "prompt", "query", "input", "inputs", "problem", "goal",
    "startphrase", "sentence", "ctx", "context", "premise", "instruction", "text", "q",
)  # fmt: skip
PASSAGES = (
    "taskprefix", "instruction", "passage", "florespassage", "article", "paragraph", "story", "narrative", "context",
    "premise", "ctx", "text", "input", "sentence", "support", "hint",
)  # fmt: skip
_NOT_FOR_THE_PROMPT = re.compile(
    r"\b(?:explanation|exp|rationale|reason|reasoning|solution|lecture|feedback|comment|note|answer|target|label|id|name"
    r"|subject|topic|category|domain|type|tag|difficulty|source|url|link|author|license|meta|metadata|other|description"
    r"|canary|n?ev)s?$|\b(?:cot|canary|difficulty|revised|revision)\b"
)
"""The last word of a name says what a column holds: `source_text` is a text, and `text_source` is a source."""
SCORED = ("mc1targets", "targetscores", "mc2targets")
"""These map each option to its score."""
LISTS = ("options", "choices", "answerchoices", "endings", "items", "candidates", *SCORED, "responses", "answers")
ANSWERS = (
    "answer", "answerkey", "correct", "correctanswer", "rightanswer", "correctoption", "label", "target", "gold",
    "answerindex", "answeridx", "goldindex", "goldlabel", "correctanswernum", "cop", "winner",
)  # fmt: skip
RIGHT = ("correctanswer", "rightanswer", "bestanswer", "correct", "chosen", "answer")
WRONG = re.compile(r"(?:best)?(?:incorrect|wrong|distractor|rejected)(?:answer|option|choice)?(?:s|\d*)")
REPLIES = ("output", "response")
"""A model wrote the options in these columns, so one of them may be empty."""
OPTION = re.compile(rf"(|option|opt|op|choice|answer|mcanswer|ans|ending|sol|candidate|{'|'.join(REPLIES)})([a-z]|\d+)")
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


def is_no_part_of_a_prompt(name: str) -> bool:
    """
    >>> [is_no_part_of_a_prompt(name) for name in ("Explanation 2", "questionID", "source_text", "grid")]
    [True, True, False, False]
    """
    words = " ".join(re.findall("[A-Z]?[a-z]+|[A-Z]+", name)).lower()
    return role(name) == "answer" or bool(_NOT_FOR_THE_PROMPT.search(words))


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
    is_likely = len(known) + has_labels > 1
    if not is_likely and not ("question" in names and len(names) > 2):
        return False
    # The options of a question may be such words too. The letter of the right one then follows them.
    cells = [cell for cell in row if cell]
    ends_in_answer = position_of_letter(cells[-1]) in range(len(cells) - 2)
    return not ends_in_answer or (is_likely and " " not in cells[0] and not known.isdisjoint(QUESTIONS))
