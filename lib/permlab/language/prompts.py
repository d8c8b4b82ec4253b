"""The text that a model reads for a question with options."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from permlab._core import PermlabError, one_of

LETTERS = ascii_uppercase
TEMPLATE = "{question}\n{options}\nAnswer:"
CHAT_TEMPLATE = "{question}\n{options}\nReply with only the letter of the right option."
BULLET = "-"
SCORINGS = ("letter", "cloze", "parallel")
METHOD = "method 2"
"""A part of a model's version in a cache. Raise it with any change that gives a model other replies."""


def position_names(n: int) -> list[str]:
    """The letters from A on, or the numbers from 1 on if there are too few letters."""
    return list(LETTERS[:n]) if n <= len(LETTERS) else [str(number) for number in range(1, n + 1)]


def prompt(options: Sequence[object], question: object = "", template: str = TEMPLATE, scoring: str = "letter") -> str:
    """The question, a line for each option with its letter, and a request for the answer.

    With the `scoring` `"cloze"` there are no such lines. With `"parallel"` each has a dash in the place of a letter,
    and the model reads them side by side.

    >>> print(prompt(["Mars", "Venus"], "Which planet is red?"))
    Which planet is red?
    A. Mars
    B. Venus
    Answer:
    """
    if one_of("scoring", scoring, SCORINGS) == "cloze":
        return filled(re.sub(r"\{options\}\n?", "", template), question=str(question))
    names = [f"{name}." if scoring == "letter" else BULLET for name in position_names(len(options))]
    lines = "\n".join(f"{name} {option}" for name, option in zip(names, options, strict=True))
    return filled(template, question=str(question), options=lines)


def filled(template: str, **parts: str) -> str:
    """The template with each `{name}` replaced. Other braces, and braces inside the parts, stay as they are."""
    names = "|".join(parts)
    return re.sub(rf"\{{({names})\}}", lambda found: parts[found[1]], template).lstrip("\n")


def scorer_name(model: object, template: str = TEMPLATE, scoring: str = "letter") -> str:
    """The name of a model with its settings. It is known before the model is loaded, so a cache can be read first."""
    if "{options}" not in template:
        raise PermlabError(f"the template has no place for the options; write it as in {TEMPLATE!r}")
    settings = [] if template == TEMPLATE else [f"the template {template!r}"]
    if (scoring := one_of("scoring", scoring, SCORINGS)) != "letter":
        settings.insert(0, f"{scoring} scoring")
    return f"{model} with {' and '.join(settings)}" if settings else str(model)


def scorer_settings(template: str = TEMPLATE, scoring: str = "letter") -> tuple[str, ...]:
    """All that decides a scorer's replies, except for the model's files."""
    return METHOD, template, scoring


def require_one_place(template: str, name: str) -> None:
    if template.count(f"{{{name}}}") != 1:
        raise PermlabError(f"the template must mark one place for the list; write {{{name}}} in it exactly once")
