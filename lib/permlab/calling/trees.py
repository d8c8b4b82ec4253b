"""Arrays inside nested tuples, lists and mappings, by their paths."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import getitem
from typing import Any

from permlab._core.nested import Path, mapped, values_in


def holds_arrays(value: Any) -> bool:
    return any(hasattr(each, "shape") for each in values_in(value).values())


def flattened(tree: Any, is_leaf: Callable[[Any], bool] = lambda _: False) -> dict[Path, Any]:
    """Each value by its path. An inner container that holds no array counts as one value."""
    return values_in(tree, lambda value: is_leaf(value) or (value is not tree and not holds_arrays(value)))


def replaced(tree: Any, new: Mapping[Path, Any]) -> Any:
    """The same nesting around other values. A path may lead to a container, which is then replaced as a whole."""
    whole = {id(reduce(getitem, path, tree)) for path in new}
    return mapped(new.get, tree, lambda value: id(value) in whole)


def nested(values: Mapping[Path, Any]) -> Any:
    """Tuples and dictionaries that hold these values at these paths. A gap in a tuple holds None."""
    if () in values:
        return values[()]
    keys = dict.fromkeys(path[0] for path in values)
    items = {key: nested({path[1:]: value for path, value in values.items() if path[0] == key}) for key in keys}
    if all(isinstance(key, int) for key in keys):
        return tuple(items.get(place) for place in range(max(keys, default=-1) + 1))
    return items
