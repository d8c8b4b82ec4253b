"""The text that a model reads for a question with options."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from permlab._core import PermlabError

LETTERS = ascii_uppercase
TEMPLATE = "{question}\n{options}\nAnswer:"


def position_names(n: int) -> list[str]:
    """The letters from A on, or the numbers from 1 on if there are too few letters."""
    return list(LETTERS[:n]) if n <= len(LETTERS) else [str(number) for number in range(1, n + 1)]


def prompt(options: Sequence[object], question: object = "", template: str = TEMPLATE) -> str:
    """The question, a line for each option with its letter, and a request for the answer.

    >>> print(prompt(["Mars", "Venus"], "Which planet is red?"))
    Which planet is red?
    A. Mars
    B. Venus
    Answer:
    """
    lines = "\n".join(f"{name}. {option}" for name, option in zip(position_names(len(options)), options, strict=True))
    parts = {"{question}": str(question), "{options}": lines}
    return re.sub(r"\{question\}|\{options\}", lambda found: parts[found[0]], template).lstrip("\n")


def scorer_name(model: object, template: str = TEMPLATE) -> str:
    """The name of a model with a template. It is known before the model is loaded, so a cache can be read first."""
    if "{options}" not in template:
        raise PermlabError(f"the template has no place for the options; write it as in {TEMPLATE!r}")
    return str(model) if template == TEMPLATE else f"{model} with the template {template!r}"
