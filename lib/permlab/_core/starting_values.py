"""The values that a function's variables had before a run changed them, as a retry raises a temperature.

A later run in this process counts such a variable by its starting value, for as long as nothing else changes it.
A new process that finds the first run in the cache makes no call, and so has that starting value too.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from permlab._core.changes import Place
from permlab._core.fingerprints import fingerprint, reassigned_settings


class _Change(NamedTuple):
    owner: Callable[[], Any]
    """Gives the object that has the variable. Another object may get its `id` after it is gone."""
    start: Any
    end: str
    """The fingerprint of the value that the run left."""


_changes: dict[Place, _Change] = {}


def starting_values(ask: Any) -> dict[Place, Any]:
    """The value of each setting that the calls can assign, without the changes that earlier runs made."""
    values = {}
    for place, (owner, value) in reassigned_settings(ask).items():
        change = _changes.get(place)
        is_as_left = change and change.owner() is owner and change.end == fingerprint(value)
        values[place] = change.start if change and is_as_left else value
    return values


@contextmanager
def keeping_starting_values(ask: Any) -> Iterator[None]:
    """Remember which settings the calls inside this block change."""
    before = starting_values(ask)
    try:
        yield
    finally:
        for place, (owner, value) in reassigned_settings(ask).items() if before else ():
            if place in before and value is not before[place]:
                _changes[place] = _Change(_reference(owner), before[place], fingerprint(value))


def _reference(owner: Any) -> Callable[[], Any]:
    try:
        return weakref.ref(owner)
    except TypeError:  # A dictionary allows no weak reference.
        return lambda: owner
