"""What a function gave for one order: checked, and put in a form that JSON can hold."""

import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

from permlab._core.redaction import redacted, without_keys
from permlab.diagnosis.lists.content import digest, label, public_label

RAISED, NO_ANSWER, OUT_OF_RANGE, MALFORMED = "raised", "no answer", "out of range", "malformed"
PROBLEMS = (RAISED, NO_ANSWER, OUT_OF_RANGE, MALFORMED)
MAX_SCORE = 1e100
"""Sums and squares of larger scores could overflow."""
_LONGEST_QUOTE = 60


class Reply(NamedTuple):
    value: Any = None
    """A position, a tuple of scores or of positions, or a plain value. It is None if there is a problem."""
    problem: str = ""
    """One of `PROBLEMS`, or empty."""
    detail: str = ""

    def to_dict(self) -> dict[str, Any]:
        return {"problem": self.problem, "detail": self.detail} if self.problem else {"reply": self.value}


class _Unusable(Exception):
    """Its arguments are the problem, and what was expected."""


def read_reply(given: Any, returns: str, n: int, secrets: Iterable[str] = ()) -> Reply:
    """Check what a function returned for a list of `n` items. The text of a failure shows none of the `secrets`.

    >>> read_reply(1, "choice", 3).value, read_reply(3, "choice", 3).detail
    (1, 'it returned 3; expected a position from 0 to 2')
    """
    if given is None:
        return Reply(None, NO_ANSWER, "it returned None")
    if isinstance(given, Exception):  # A batch may give an error in the place of one reply.
        return raised(given, secrets)
    try:
        return Reply(READERS[returns](given, n))
    except _Unusable as unusable:
        problem, expected = unusable.args
    except Exception:  # Reading an object of an unknown type runs that type's own code, which may fail in any way.
        problem, expected = MALFORMED, "numbers, a label or a text"
    quoted = _safe_text(repr, given, secrets)
    if len(quoted) > _LONGEST_QUOTE:
        quoted = f"{quoted[:_LONGEST_QUOTE]}…"
    return Reply(None, problem, f"it returned {quoted}; expected {expected}")


def stored_reply(stored: Mapping[str, Any], returns: str, n: int) -> Reply:
    """Read what `Reply.to_dict` gave. A file can be edited, so its reply is checked again."""
    if stored.get("problem") in PROBLEMS:
        return Reply(None, stored["problem"], _safe_text(str, stored.get("detail")))
    return read_reply(stored.get("reply"), returns, n)


def json_line(value: Any) -> str:
    """JSON has no word for infinity. So it is written as a number that is too large, which reads back as infinity.

    >>> json_line(["Infinity", -math.inf])
    '["Infinity", -1e999]'
    """
    line = json.dumps(value, ensure_ascii=False)
    if "Infinity" not in line:
        return line
    return re.sub(r'("(?:[^"\\]|\\.)*")|Infinity', lambda found: found[1] or "1e999", line)


def raised(error: BaseException, secrets: Iterable[str] = ()) -> Reply:
    return Reply(None, RAISED, f"{type(error).__name__}: {_safe_text(str, error, secrets)}")


def _safe_text(write: Callable[[Any], str], thing: Any, secrets: Iterable[str] = ()) -> str:
    """Keys are hidden before the text is shortened, since half of a key would not be recognised."""
    try:
        return label(redacted(write(thing)[:20_000], secrets))
    except Exception:  # The object's own code writes its text.
        return f"<{type(thing).__name__}>"


def _position(given: Any, n: int) -> int:
    try:
        position = operator.index(given)
    except TypeError:
        position = None
    if position is None or isinstance(given, bool):
        raise _Unusable(MALFORMED, f"a position from 0 to {n - 1}")
    if not 0 <= position < n:
        raise _Unusable(OUT_OF_RANGE, f"a position from 0 to {n - 1}")
    return position


def _scores(given: Any, n: int) -> tuple[float, ...]:
    """A score may be minus infinity, as the logarithm of a probability is."""
    scores = [_unwrapped(score) for score in _listed(given)]
    if len(scores) != n or not all(map(_is_score, scores)):
        raise _Unusable(MALFORMED, f"{n} numbers, each finite or -inf")
    if max(scores) == -math.inf:
        raise _Unusable(NO_ANSWER, "a finite score for at least one item")
    return tuple(map(float, scores))


def _is_score(score: Any) -> bool:
    is_number = isinstance(score, float | Real)
    return is_number and (abs(score) < MAX_SCORE or score == -math.inf)


def _ranking(given: Any, n: int) -> tuple[int, ...]:
    """A ranking may stop after the best few."""
    ranking = tuple(_position(position, n) for position in _listed(given))
    if not ranking or len(set(ranking)) < len(ranking):
        raise _Unusable(MALFORMED, "a list of positions, each at most once")
    return ranking


def _value(given: Any, n: int) -> Any:
    value = plain_value(given)
    if _holds_nan(value):
        raise _Unusable(NO_ANSWER, "a value that is not NaN")
    return value


def right_answer(given: Any, returns: str) -> Any:
    """A right answer in its plain form, or None if it is missing. Tables write a missing answer as NaN or NA.

    >>> right_answer(math.nan, "value"), right_answer(2.0, "choice")
    (None, 2)
    """
    if type(given).__name__ in ("NAType", "NaTType") or _holds_nan(right := plain_value(given)):
        return None
    # One NaN turns a whole column of positions into floats.
    return int(right) if returns != "value" and isinstance(right, float) and right.is_integer() else right


def plain_value(given: Any) -> Any:
    """A number, a text, or a tuple of those. Any other object becomes a text that ends in its checksum."""
    value = unwrapped_value(given)
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str):
        text = str.__str__(value)
        public = without_keys(text)
        return text if public == text else f"{public} #{digest(text)[:4]}"  # Different answers stay different.
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, list | tuple):
        return tuple(map(plain_value, value))
    # Equal sets and dictionaries can be printed in different orders, so their parts are sorted.
    if isinstance(value, Mapping | set | frozenset):
        parts = value.items() if isinstance(value, Mapping) else value
        return tuple(sorted(map(plain_value, parts), key=repr))
    return f"{public_label(value)} #{digest(value)[:8]}"


def with_decimals(stored: Any) -> Any:
    """A reply of permlab 0.1, which stored a `Decimal` as a text that ends in its checksum."""
    if isinstance(stored, list):
        return list(map(with_decimals, stored))
    if isinstance(stored, str) and (found := re.fullmatch(r"(\S+) #(\w{8})", stored)):
        with suppress(ArithmeticError):
            if digest(Decimal(found[1])).startswith(found[2]):
                return Decimal(found[1])
    return stored


def _holds_nan(value: Any) -> bool:
    return any(map(_holds_nan, value)) if isinstance(value, tuple) else value != value


def unwrapped_value(given: Any) -> Any:
    """An array as a list, and a pandas Series with labels as a dictionary."""
    is_series = hasattr(given, "iloc") and given.ndim == 1
    if is_series and given.index.is_unique and list(given.index) != list(range(len(given))):
        return given.to_dict()
    return _unwrapped(given)


def _unwrapped(given: Any) -> Any:
    """An array or a tensor as Python's own numbers and lists."""
    return given.tolist() if hasattr(given, "tolist") else given


def _listed(given: Any) -> Sequence[Any]:
    listed = _unwrapped(given)
    return listed if isinstance(listed, list | tuple | range) else ()


READERS: dict[str, Callable[[Any, int], Any]] = {
    "choice": _position,
    "scores": _scores,
    "ranking": _ranking,
    "value": _value,
}
"""One for each kind of `returns`."""
