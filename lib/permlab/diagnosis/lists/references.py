"""Options that refer to other options, such as "none of these" and "both A and B"."""

import re
from collections.abc import Sequence

_ALL = r"(?:all|none|both|neither|any|either|each)"
_OPTIONS = r"(?:options?|answers?|choices?|statements?|alternatives?|responses?)"
_END = r"(?:\s+(?:is|are)(?:\s+\w+){0,2}|\s+(?:only|apply|applies))?\W*"
_ABOVE = re.compile(
    rf"\b{_ALL} of the (?:{_OPTIONS} )?above\b|^\W*{_ALL}(?: of)?(?: the)? above(?: {_OPTIONS})?{_END}$", re.IGNORECASE
)
_THE_OTHERS = re.compile(
    rf"\W*{_ALL}(?: of)? (?:(?:these|those|them|the others|the below)(?: {_OPTIONS})?"
    rf"|(?:the )?(?:(?:other|given|listed|previous|preceding) )?{_OPTIONS}(?: given| listed| provided)?){_END}",
    re.IGNORECASE,
)
_LETTER = r"\(?\b[a-z]\b\)?"
_LETTERS = re.compile(
    rf"\W*(?:(?:both|neither|either|only|all of)\s+)?(?:{_OPTIONS}\s+)?"
    rf"(?P<letters>{_LETTER}(?:\s*(?:,|&|,?\s*\b(?:and|n?or|but not)\b)\s*{_LETTER})+)(?:\s+both)?{_END}",
    re.IGNORECASE,
)
_LONGEST_REFERENCE = 120
"""A longer text is a passage or an example, even if it holds words such as "all of the above"."""


def _text(option: object) -> str:
    return option if isinstance(option, str) and len(option) <= _LONGEST_REFERENCE else ""


def is_reference(option: object) -> bool:
    text = _text(option)
    return bool(_ABOVE.search(text) or _THE_OTHERS.fullmatch(text) or _LETTERS.fullmatch(text))


def naming_letters(options: Sequence[object]) -> str | None:
    """The first option that names others by their letters, or None. Another order would change what it means.

    >>> naming_letters(["red", "green", "Both A and B"]), naming_letters(["x and y", "z"])
    ('Both A and B', None)
    """
    for position, text in enumerate(map(_text, options)):
        if found := _LETTERS.fullmatch(text):
            named = {ord(letter) - ord("a") for letter in re.findall(r"\b[a-z]\b", found["letters"].lower())}
            if named <= set(range(len(options))) - {position}:  # Other letters, as in "x and y", mean something else.
                return text
    return None


def fixed_positions(options: Sequence[object]) -> set[int]:
    """The positions that must stay in place for each option to keep its meaning."""
    if naming_letters(options) is not None:
        return set(range(len(options)))
    fixed: set[int] = set()
    for position, text in enumerate(map(_text, options)):
        if _ABOVE.search(text):  # No later option may come to stand above it. As the first option, it means the others.
            fixed.update(range(position, len(options)) if position else [0])
        elif _THE_OTHERS.fullmatch(text):
            fixed.add(position)
    return fixed
