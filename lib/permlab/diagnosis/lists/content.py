"""Comparing, sorting and naming objects of any type by what they hold.

`repr` cannot do that: it leaves out the middle of a long array, and for many objects it shows only an address.
"""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np

Key = tuple[Any, ...]
"""Keys can be sorted and hashed. Each begins with the name of its kind, so keys of different kinds compare too."""
_LONGEST_LABEL = 4000


class Unreadable(Exception):
    """The object's content cannot be read, as that of an open file or a lambda cannot."""


def content_key(thing: Any) -> Key:
    """A key that is equal for objects of equal content, in any process. Numbers and texts sort as usual.

    >>> content_key({"a": 1, "b": 2}) == content_key({"b": 2, "a": 1}), content_key(9) < content_key(10)
    (True, True)
    """
    if isinstance(thing, np.generic) and thing.dtype.kind in "biufU":
        thing = thing.item()
    kind = type(thing).__qualname__
    if isinstance(thing, str):
        return "text", str.__str__(thing)
    if thing is None:
        return ("none",)
    if isinstance(thing, Real):
        return ("number", thing, kind) if thing == thing else ("nan",)
    if isinstance(thing, list | tuple):
        return "sequence", tuple(map(content_key, thing)), kind
    if isinstance(thing, Mapping):
        return "mapping", tuple(sorted(map(content_key, thing.items())))
    if isinstance(thing, Set):
        return "set", tuple(sorted(map(content_key, thing)))
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        return "record", kind, tuple(content_key(getattr(thing, field.name)) for field in dataclasses.fields(thing))
    if hasattr(thing, "iloc"):  # a pandas table or one of its rows
        return "table", content_key([*(axis.tolist() for axis in thing.axes), thing.to_numpy().tolist()])
    if hasattr(thing, "tolist"):  # an array or a tensor
        return "array", content_key(thing.tolist())
    return "object", kind, _checksum(thing)


def _checksum(thing: Any) -> str:
    import joblib  # It is slow to load, and most items never need it.

    try:
        return str(joblib.hash(thing, "sha1"))
    except Exception as error:
        raise Unreadable(type(thing).__name__) from error


def digest(thing: Any) -> str:
    """A checksum of the object's content."""
    return hashlib.sha256(ascii(content_key(thing)).encode()).hexdigest()


def sorted_ranks(items: Sequence[Any]) -> tuple[int, ...]:
    """Each item's rank in an order that does not depend on how the items were listed. Equal items share a rank.

    >>> sorted_ranks(["pear", "apple", "pear", "fig"])
    (2, 0, 2, 1)
    """
    keys = [_sorting_key(item) for item in items]
    rank_of = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return tuple(rank_of[key] for key in keys)


def _sorting_key(item: Any) -> Key:
    """Where content cannot tell two objects apart, their addresses do, for as long as both exist."""
    try:
        key = content_key(item)
    except (Unreadable, RecursionError):
        return ("unreadable",), id(item)
    equals_only_itself = key[0] == "object" and type(item).__eq__ is object.__eq__
    return key, id(item) if equals_only_itself else 0


def label(thing: Any) -> str:
    """The text that stands for an object in a report."""
    kind = type(thing)
    has_no_text = kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__
    text = f"<{kind.__name__}>" if has_no_text else str(thing)
    text = text.encode(errors="backslashreplace").decode()  # Half of a surrogate pair cannot be printed or saved.
    return text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}…"
