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


def refers_to_others(option: object) -> bool:
    """Whether an option has a meaning only in its own place. Pass this function as `pinned`.

    The options that such an option names by their letters then stay in place too.

    >>> [refers_to_others(each) for each in ("None of these.", "Both A and B", "Vitamins A and D", "above the clouds")]
    [True, True, False, False]
    """
    text = str(option)
    return bool(_ABOVE.search(text) or _THE_OTHERS.fullmatch(text) or _LETTERS.fullmatch(text))


def _positions_in(options: Sequence[object]) -> set[int]:
    """The positions that must stay in place for each option to keep its meaning."""
    fixed: set[int] = set()
    for position, text in enumerate(map(str, options)):
        if _ABOVE.search(text):  # No later option may come to stand above it. As the first option, it means the others.
            fixed.update(range(position, len(options)) if position else [0])
        elif _THE_OTHERS.fullmatch(text):
            fixed.add(position)
        elif found := _LETTERS.fullmatch(text):
            named = {ord(letter) - ord("a") for letter in re.findall(r"\b[a-z]\b", found["letters"].lower())}
            if named <= set(range(len(options))) - {position}:  # Other letters, as in "x and y", mean something else.
                fixed |= {position, *named}
    return fixed


refers_to_others.positions_in = _positions_in  # type: ignore[attr-defined]
