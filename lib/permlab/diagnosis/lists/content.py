"""Comparing, sorting and naming objects of any type by what they hold.

`repr` cannot do that: it leaves out the middle of a long array, and for many objects it shows only an address.
"""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from permlab._core.fingerprints import fingerprint
from permlab._core.introspection import attributes_of
from permlab._core.redaction import without_keys

Key = tuple[Any, ...]
"""Keys can be sorted and hashed. Each begins with the name of its kind, so keys of different kinds compare too."""
_LONGEST_LABEL = 4000


class Unreadable(Exception):
    """The object's content cannot be read, as that of an open file or a lambda cannot."""


def content_key(thing: Any) -> Key:
    """A key that is equal for objects of equal content, in any process. Numbers and texts sort as usual.

    Objects of equal content may still differ in their `details`. Stored caches depend on the exact form of this key.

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


def details(thing: Any) -> str:
    """A checksum of what else a function can see in an object: its types, its attributes and the order of its keys.

    >>> details({"a": 1, "b": 2}) == details({"b": 2, "a": 1}), details("a plain text")
    (False, '')
    """
    if thing is None or type(thing) in (str, int, float, bool):
        return ""
    return fingerprint((thing, ascii(list(_attribute_keys(thing)))))


def _attribute_keys(thing: Any) -> Iterator[Key]:
    """The content of the attributes of a text, a record or a collection, of which a fingerprint may see little."""
    is_record = dataclasses.is_dataclass(thing) and not isinstance(thing, type)
    if (is_record or isinstance(thing, str | Real | list | tuple | Mapping)) and not isinstance(thing, Enum):
        yield from (_sorting_key(value) for _, value in attributes_of(thing))
    if isinstance(thing, list | tuple | Mapping):
        for part in thing.values() if isinstance(thing, Mapping) else thing:
            if type(part) not in (str, int, float):
                yield from _attribute_keys(part)


def sorted_ranks(items: Sequence[Any]) -> tuple[int, ...]:
    """Each item's rank in an order that does not depend on how the items were listed.

    Items share a rank only if a function could not tell them apart.

    >>> sorted_ranks(["pear", "apple", "pear", "fig"])
    (2, 0, 2, 1)
    """
    contents = [_sorting_key(item) for item in items]
    counts = Counter(contents)
    keys = [(key, _tie_break(item) if counts[key] > 1 else ()) for key, item in zip(contents, items, strict=True)]
    rank_of = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return tuple(rank_of[key] for key in keys)


def _sorting_key(item: Any) -> Key:
    try:
        return content_key(item)
    except (Unreadable, RecursionError):
        return ("unreadable",)


def _tie_break(item: Any) -> Key:
    """Where neither content nor details tell two objects apart, their addresses do, for as long as both exist."""
    if _sorting_key(item) == ("unreadable",):
        return "", "", id(item)
    equals_only_itself = type(item).__eq__ is object.__eq__
    sign = repr(item) if type(item) is float else ""  # -0.0 equals 0.0, and is printed differently.
    return details(item), sign, id(item) if equals_only_itself else 0


def label(thing: Any) -> str:
    """The text that stands for an object in a report."""
    kind = type(thing)
    has_no_text = kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__
    text = f"<{kind.__name__}>" if has_no_text else str(thing)
    text = text.encode(errors="backslashreplace").decode()  # Half of a surrogate pair cannot be printed or saved.
    return text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}…"


def public_label(thing: Any) -> str:
    """The `label` of an object, without the keys and passwords in it. It may be written to a file."""
    return without_keys(label(thing))
