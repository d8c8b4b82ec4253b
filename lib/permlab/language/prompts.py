"""The text that a model reads for a question with options."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from permlab._core import PermlabError

LETTERS = ascii_uppercase
TEMPLATE = "{question}\n{options}\nAnswer:"


def prompt(options: Sequence[object], question: object = "", template: str = TEMPLATE) -> str:
    """The question, a line for each option with its letter, and a request for the answer.

    >>> print(prompt(["Mars", "Venus"], "Which planet is red?"))
    Which planet is red?
    A. Mars
    B. Venus
    Answer:
    """
    if len(options) > len(LETTERS):
        raise PermlabError(f"there are {len(options)} options and only {len(LETTERS)} letters; offer fewer options")
    lines = "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False))
    parts = {"{question}": str(question), "{options}": lines}
    return re.sub(r"\{question\}|\{options\}", lambda found: parts[found[0]], template).lstrip("\n")


def refers_to_others(option: object) -> bool:
    """Whether an option has a meaning only in its own place. Pass this function as `pinned`.

    >>> refers_to_others("None of the above."), refers_to_others("above the clouds")
    (True, False)
    """
    return bool(re.search(r"\b(all|none|both|neither|any) of the above\b", str(option), re.IGNORECASE))
