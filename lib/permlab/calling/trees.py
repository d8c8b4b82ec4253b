"""Values inside nested tuples, lists and mappings. A path is the sequence of keys that leads to one."""

from collections.abc import Iterator, Mapping
from typing import Any

Path = tuple[Any, ...]


def branches(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and items of a container. None for any other value."""
    if isinstance(value, Mapping):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, tuple | list) else None


def holds_arrays(value: Any) -> bool:
    return hasattr(value, "shape") or any(holds_arrays(item) for _, item in branches(value) or ())


def flattened(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value with its path. A container that holds no array counts as one value."""
    items = branches(value)
    if items is None or (path and not holds_arrays(value)):
        yield path, value
        return
    for key, item in items:
        yield from flattened(item, (*path, key))


def replaced(value: Any, new: Mapping[Path, Any], path: Path = ()) -> Any:
    """The same nesting around other values. A mapping becomes a `dict`."""
    if path in new:
        return new[path]
    items = {key: replaced(item, new, (*path, key)) for key, item in branches(value) or ()}
    if isinstance(value, Mapping):
        return items
    if hasattr(value, "_fields"):  # a named tuple
        return type(value)(*items.values())
    return type(value)(items.values()) if items else value


def nested(values: Mapping[Path, Any]) -> Any:
    """Tuples and dictionaries that hold these values at these paths. A gap in a tuple holds None."""
    if () in values:
        return values[()]
    keys = dict.fromkeys(path[0] for path in values)
    items = {key: nested({path[1:]: value for path, value in values.items() if path[0] == key}) for key in keys}
    if all(isinstance(key, int) for key in keys):
        return tuple(items.get(place) for place in range(max(keys, default=-1) + 1))
    return items
