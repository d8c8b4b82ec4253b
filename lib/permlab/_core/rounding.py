"""Floats that differ only by rounding errors, as two sums of the same numbers may, count as one answer."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

_DOUBLE_TOLERANCE, _SINGLE_TOLERANCE = 1e-12, 1e-6


def representatives(values: Iterable[Any]) -> dict[float, float]:
    """For each float in the values that is nearly equal to a smaller one, that smaller one.

    >>> representatives([0.1 + 0.2, 0.3, (0.4, "text")])
    {0.30000000000000004: 0.3}
    """
    floats = sorted(set(_floats(values)))
    with np.errstate(over="ignore"):
        are_single = bool((np.array(floats, dtype=np.float32) == np.array(floats)).all())
    tolerance = _SINGLE_TOLERANCE if are_single else _DOUBLE_TOLERANCE
    found, first = {}, math.nan
    for number in floats:
        if math.isclose(number, first, rel_tol=tolerance) and not (number.is_integer() and first.is_integer()):
            found[number] = first
        else:
            first = number
    return found


def replaced(value: Any, replacements: Mapping[float, float]) -> Any:
    """The value with its floats replaced, also inside tuples."""
    if replacements and isinstance(value, tuple):
        return tuple(replaced(part, replacements) for part in value)
    return replacements.get(value, value) if isinstance(value, float) else value


def _floats(values: Iterable[Any]) -> Iterator[float]:
    for value in values:
        if isinstance(value, float):
            yield value
        elif isinstance(value, tuple):
            yield from _floats(value)
