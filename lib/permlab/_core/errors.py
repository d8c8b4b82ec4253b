"""The error that permlab raises for anything a user can put right, and checks that raise it."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real


class PermlabError(ValueError):
    """The error for bad input or a missing resource. Its message names the cause and the remedy.

    It is a `ValueError`, so code that catches those catches this one too.

    >>> import permlab
    >>> try:
    ...     permlab.csl_graph(2, 2)
    ... except PermlabError as error:
    ...     print(error)
    n is 2; pass a whole number from 5 to 10,000
    """


def one_of(what: str, name: object, choices: Iterable[str]) -> str:
    """Return the choice that `name` spells, whatever its letter case and whether it uses `-` or `_`."""
    if isinstance(choices, tuple) and type(name) is str and name in choices:  # The usual case is quick.
        return name
    known = {choice.replace("_", "-").lower(): choice for choice in choices}
    spelling = str(name).strip().replace("_", "-").lower()
    if spelling in known:
        return known[spelling]
    close = get_close_matches(spelling, known, n=1)
    hint = f" (did you mean {known[close[0]]!r}?)" if close else ""
    raise PermlabError(f"unknown {what} {name!r}{hint}; choose one of: {', '.join(known.values())}")


def whole_number(what: str, value: object, least: int, most: int) -> int:
    """Return `value` if it is an integer from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or not least <= int(value) <= most:
        raise PermlabError(f"{what} is {value!r}; pass a whole number from {least:,} to {most:,}")
    return int(value)


def number(what: str, value: object, *, positive: bool = False, most: float = math.inf) -> float:
    """Return `value` if it is a finite number from 0 (or above 0, if `positive`) to `most`."""
    if isinstance(value, (float, Real)) and not isinstance(value, bool):
        result = float(value)
        if math.isfinite(result) and (result > 0 if positive else result >= 0) and result <= most:
            return result
    least = "above 0" if positive else "of 0 or more"
    limit = f" and at most {most:.6g}" if math.isfinite(most) else ""
    raise PermlabError(f"{what} is {value!r}; pass a finite number {least}{limit}")
