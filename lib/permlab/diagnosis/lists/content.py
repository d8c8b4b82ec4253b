"""Comparing, sorting and naming objects of any type by what they hold.

`repr` cannot do that: it leaves out the middle of a long array, and for many objects it shows only an address.
"""

import dataclasses
import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from enum import Enum
from functools import partial, total_ordering
from numbers import Real
from typing import Any

import numpy as np

from permlab._core.array_checksums import array_checksum
from permlab._core.fingerprints import fingerprint
from permlab._core.introspection import attributes_of
from permlab._core.redaction import without_keys

Key = tuple[Any, ...]
"""Keys can be sorted and hashed. Each begins with the name of its kind, so keys of different kinds compare too."""
_LONGEST_LABEL = 4000
_LARGE = 256
"""An array with so many numbers is not turned into a list."""


class Unreadable(Exception):
    """The object's content cannot be read, as that of an open file or a lambda cannot."""


def content_key(thing: Any, by_bytes: bool = False) -> Key:
    """A key that is equal for objects of equal content, in any process. Numbers and texts sort as usual.

    Objects of equal content may still differ in their `details`. Stored caches depend on the exact form of this key.
    With `by_bytes`, a large array stands for itself by a checksum. Such a key is quick to write, and sorts differently.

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
    key_of: Callable[[Any], Key] = partial(content_key, by_bytes=True) if by_bytes else content_key
    if isinstance(thing, list | tuple):
        return "sequence", tuple(map(key_of, thing)), kind
    if isinstance(thing, Mapping):
        return "mapping", tuple(sorted(map(key_of, thing.items())))
    if isinstance(thing, Set):
        return "set", tuple(sorted(map(key_of, thing)))
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        return "record", kind, tuple(key_of(getattr(thing, field.name)) for field in dataclasses.fields(thing))
    if hasattr(thing, "iloc"):  # a pandas table or one of its rows
        return "table", key_of([*(axis.tolist() for axis in thing.axes), thing.to_numpy().tolist()])
    if hasattr(thing, "tolist"):  # an array or a tensor
        if (values := _large_array(thing)) is None:
            return "array", key_of(thing.tolist())
        return ("bytes", array_checksum(values)) if by_bytes else ("array", _LargeKey(values))
    return "object", kind, _checksum(thing)


def _large_array(thing: Any) -> np.ndarray | None:
    """The numbers of an image or another large array, with no copy if NumPy can see them. Otherwise None."""
    if isinstance(thing, np.ma.MaskedArray) or math.prod(getattr(thing, "shape", ())) < _LARGE:
        return None
    if hasattr(thing, "is_floating_point"):  # a tensor, whose type NumPy may lack
        thing = (thing.float() if thing.is_floating_point() and thing.element_size() < 4 else thing).numpy(force=True)
    values = np.asarray(thing)
    return values if values.dtype.kind in "biuf" else None


@total_ordering
class _LargeKey:
    """Stands for `content_key(values.tolist())`, which would take some hundred bytes for each number.

    It compares and prints as that key does. So arrays sort by their first different number, whatever their size.
    """

    def __init__(self, values: np.ndarray) -> None:
        self._values = values

    def _deciding_keys(self, other: Any) -> tuple[Any, Any]:
        """Two smaller keys that compare as these two do. `other` may be the key of a small array."""
        mine, theirs = self._values, getattr(other, "_values", None)
        if theirs is not None and mine.shape == theirs.shape and mine.dtype.kind == theirs.dtype.kind:
            differs = (mine != theirs) & ((mine == mine) | (theirs == theirs))  # NaN equals NaN here.
            first = int(differs.argmax())
            return content_key(mine.flat[first]), content_key(theirs.flat[first])
        if theirs is None and other[0] != "sequence":  # It is one number.
            return ("sequence",), other
        other_rows = other[1] if theirs is None else theirs
        for row, other_row in zip(mine, other_rows, strict=False):  # Sequences compare part by part, then by length.
            keys = _key_of_row(row), other_row if theirs is None else _key_of_row(other_row)
            if keys[0] != keys[1]:
                return keys
        return len(mine), len(other_rows)

    def __eq__(self, other: object) -> bool:
        mine, theirs = self._deciding_keys(other)
        return mine == theirs

    def __lt__(self, other: Any) -> bool:
        mine, theirs = self._deciding_keys(other)
        return mine < theirs

    def __hash__(self) -> int:
        sample = self._values.flat[:: self._values.size // _LARGE]
        return hash((self._values.shape, tuple(np.nan_to_num(sample.astype(float)).tolist())))

    def __repr__(self) -> str:
        return repr(content_key(self._values.tolist()))


def _key_of_row(row: Any) -> Any:
    return _LargeKey(row) if row.size >= _LARGE else content_key(row.tolist())


def _checksum(thing: Any) -> str:
    import joblib  # It is slow to load, and most items never need it.

    try:
        return str(joblib.hash(thing, "sha1"))
    except Exception as error:
        raise Unreadable(type(thing).__name__) from error


def digest(thing: Any, by_bytes: bool = False) -> str:
    """A checksum of the object's content. See `content_key` for `by_bytes`."""
    return hashlib.sha256(ascii(content_key(thing, by_bytes)).encode()).hexdigest()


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
        yield from (_sorting_key(value, by_bytes=True) for _, value in attributes_of(thing))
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


def _sorting_key(item: Any, by_bytes: bool = False) -> Key:
    try:
        return content_key(item, by_bytes)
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
