"""A model's arguments one by one: their values, their names, and the declaration that `axes` has for each."""

from collections.abc import Iterator, Mapping
from typing import Any

from permlab._core import PermlabError
from permlab._core.nested import Path, branches, values_in
from permlab.calling.clues import counts_elements
from permlab.calling.declarations import (
    BATCH,
    is_data,
    names_of,
    written,
)
from permlab.calling.forms import is_list_of_arrays, is_ragged
from permlab.calling.trees import flattened, holds_arrays


def values_of(template: Any) -> dict[Path, Any]:
    """Each argument by its path. Beside a list of sets, every list of that length has an entry for each example."""
    counts = {len(each) for each in values_in(template, is_ragged).values() if is_ragged(each)}
    return flattened(template, lambda each: is_list_of_arrays(each) and len(each) in counts)


def declares_entries(value: Any, axes: Any) -> bool:
    """Whether a declaration such as `"n _"` or `"b"` is meant for each entry of a list."""
    return is_data(axes) and is_list_of_arrays(value) and (axes == BATCH or BATCH not in names_of(axes))


def matched(value: Any, axes: Any, path: Path, values: dict[Path, Any]) -> Iterator[tuple[Path, Any]]:
    """Walk the inputs beside their declarations. Yields each declaration, and collects the values in `values`."""
    items, what = branches(value), f"the input {written(list(path))}" if path else "the inputs"
    if branches(axes) is None:
        if axes is not None and items is not None and holds_arrays(value) and not declares_entries(value, axes):
            if len(items) > 1:
                raise PermlabError(f"axes has one entry for {what}, which holds {len(items)}; give one entry for each")
            yield from matched(value, (axes,), path, values)
        else:
            values[path] = value
            yield path, axes
        return
    if items is None:
        raise PermlabError(f'axes has several entries for {what}, which is one value; write one, as in "b n _"')
    if isinstance(axes, Mapping):
        missing = [key for key, item in items if key not in axes and holds_arrays(item)]
        if unmatched := missing + [key for key in axes if key not in dict(items)]:
            raise PermlabError(
                f"only one of axes and {what} has the key {unmatched[0]!r}; give axes an entry for each of "
                f"{', '.join(repr(key) for key, _ in items)}, with None for one to pass unchanged"
            )
        entries = [axes.get(key) for key, _ in items]
    elif len(axes) == len(items):
        entries = list(axes)
    else:
        raise PermlabError(
            f"axes has {len(axes)} entries for the {len(items)} of {what}; give one for each, with None for one "
            "to pass unchanged"
        )
    for (key, item), entry in zip(items, entries, strict=True):
        yield from matched(item, entry, (*path, key), values)


def keys_of(paths: list[Path], names: tuple[str, ...]) -> dict[Path, str]:
    """A name for each value: that of its key, or of the model's parameter."""

    def key(first: Any = 0, *inner: Any) -> str:
        if isinstance(first, int):
            first = names[first] if first < len(names) else f"argument {first + 1}"
        return ".".join(map(str, (first, *inner)))

    return {path: key(*path) for path in paths}


def signature_of(template: Any, names: tuple[str, ...]) -> list[str]:
    if isinstance(template, Mapping):
        return [f"{key}=..." for key in template]
    count = len(template) if isinstance(template, tuple) else 1
    return [names[place] if place < len(names) else f"x{place + 1}" for place in range(count)]


def needs_declaration(key: str, value: Any) -> bool:
    """Whether an argument that came without `axes` needs a declaration. Lengths are often a plain list."""
    if isinstance(value, list | tuple):
        is_lengths = counts_elements(key) and bool(value) and all(isinstance(item, int) for item in value)
        return is_lengths or is_list_of_arrays(value)
    return bool(getattr(value, "shape", ()))
