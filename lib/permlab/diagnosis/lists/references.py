"""Options that refer to other options, such as "none of these" and "both A and B"."""

import re
from collections.abc import Sequence

_ALL = r"(?:all|none|both|neither|any|either|each)"
_OPTIONS = r"(?:options?|answers?|choices?|statements?|alternatives?|responses?)"
_END = r"(?:\s+(?:is|are)(?:\s+\w+){0,2}|\s+(?:only|apply|applies))?\W*"
_ABOVE = re.compile(
    rf"\b(?:{_ALL}|one|two|three|some|most) of the (?:{_OPTIONS} )?(?:(?:listed|given|mentioned) )?above\b"
    rf"|^\W*{_ALL}(?: of)?(?: the)?(?: {_OPTIONS})? above(?: {_OPTIONS})?{_END}$",
    re.IGNORECASE,
)
_THE_OTHERS = re.compile(
    rf"\W*{_ALL}(?: of)? (?:(?:these|those|them|the others|the below)(?: {_OPTIONS})?"
    rf"|(?:the )?(?:(?:other|given|listed|previous|preceding) )?{_OPTIONS}(?: given| listed| provided)?){_END}",
    re.IGNORECASE,
)
_LETTER = r"\(?\b[a-z]\b\)?"
_NUMBER = r"\(?\b[1-9]\b\)?"
_AND = r"\s*(?:,|&|,?\s*\b(?:and|n?or|but not)\b)\s*"
_NAMING = [
    re.compile(rf"\W*{start}(?P<names>{names})(?:\s+both)?{_END}", re.IGNORECASE)
    for start, names in (
        (rf"(?:(?:both|neither|either|only|all of)\s+)?(?:{_OPTIONS}\s+)?", rf"{_LETTER}(?:{_AND}{_LETTER})+"),
        (
            rf"{_ALL}(?: of)?(?: the above| these| them)?,? (?:except|but)(?: for)? (?:{_OPTIONS} )?",
            rf"{_LETTER}(?:{_AND}{_LETTER})*",
        ),
        (rf"(?:the )?same as (?:in )?(?:{_OPTIONS} )?", _LETTER),
        (r"(?:both |(?:both )?(?:options?|answers?|choices?) )", rf"{_NUMBER}(?:{_AND}{_NUMBER})+"),
    )
]
"""The forms of "both A and B", "all except A", "same as A" and "options 1 and 3"."""
_BY_PLACE = re.compile(rf"\W*{_ALL} of the (?:first|last) (?:two|three)(?: {_OPTIONS})?{_END}", re.IGNORECASE)
_LONGEST_REFERENCE = 120
"""A longer text is a passage or an example, even if it holds words such as "all of the above"."""


def _text(option: object) -> str:
    return option if isinstance(option, str) and len(option) <= _LONGEST_REFERENCE else ""


def is_reference(option: object) -> bool:
    text = _text(option)
    return bool(_ABOVE.search(text) or _THE_OTHERS.fullmatch(text) or _BY_PLACE.fullmatch(text) or _names(text))


def _names(text: str) -> list[str]:
    """The letters or numbers by which a text seems to name options."""
    found = next(filter(None, (form.fullmatch(text) for form in _NAMING)), None)
    return re.findall(r"\b\w\b", found["names"].lower()) if found else []


def naming_letters(options: Sequence[object]) -> str | None:
    """The first option that names others by letters or numbers, or None. Another order would change its meaning.

    >>> naming_letters(["red", "green", "Both A and B"]), naming_letters(["x and y", "z"])
    ('Both A and B', None)
    """
    for position, text in enumerate(map(_text, options)):
        if _BY_PLACE.fullmatch(text):
            return text
        if not (names := _names(text)):
            continue
        named = {int(name) - 1 if name.isdigit() else ord(name) - ord("a") for name in names}
        if not named <= set(range(len(options))) - {position}:  # Other letters, as in "x and y", mean something else.
            continue
        # Beside "1 only" and "2 only", the numbers in "both 1 and 2" are those of statements in the question.
        words = {word for each in named for word in re.findall(r"\w+", str(options[each]))}
        if not (names[0].isdigit() and words >= set(names)):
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
