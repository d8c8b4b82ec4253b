"""Values inside nested tuples, lists and mappings, which optree walks. A path is the keys that lead to a value."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import optree
from torch import Tensor

from permlab._core.errors import PermlabError, one_of

Path = tuple[Any, ...]
IsLeaf = Callable[[Any], bool] | None

# optree sorts the keys of a dictionary. In this namespace, which nobody else uses, they keep their order.
_NAMESPACE, _SETTINGS = "permlab", ExitStack()
_SETTINGS.enter_context(optree.dict_insertion_ordered(True, namespace=_NAMESPACE))
_PLAIN = {Mapping: dict, list: list, tuple: tuple}
"""optree knows containers by their exact type. Any other, such as a tokenizer's output, is read as a plain one."""


def mapped(change: Callable[[Path, Any], Any], tree: Any, is_leaf: IsLeaf = None, path: Path = ()) -> Any:
    """The same nesting around `change(path, value)` of each value. `is_leaf` names containers to keep whole."""

    def changed(where: Path, value: Any) -> Any:
        plain = next((kind for base, kind in _PLAIN.items() if isinstance(value, base)), None)
        if plain is None or (is_leaf and is_leaf(value)):
            return change(where, value)
        return mapped(change, plain(value), is_leaf, where)

    values, nesting = optree.tree_flatten(tree, is_leaf, none_is_leaf=True, namespace=_NAMESPACE)
    pairs = zip(nesting.paths(), values, strict=True)
    return nesting.unflatten([changed(path + inner, value) for inner, value in pairs])


def values_in(tree: Any, is_leaf: IsLeaf = None) -> dict[Path, Any]:
    """Each value by its path, from first to last."""
    values: dict[Path, Any] = {}
    mapped(lambda path, value: values.update({path: value}), tree, is_leaf)
    return values


def branches(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and items of a container. None for any other value."""
    if isinstance(value, Mapping):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, tuple | list) else None


def tensors_in(outputs: Any) -> list[Tensor]:
    """Every tensor, from first to last. Anything else, such as None, is passed over."""
    if isinstance(outputs, Tensor):
        return [outputs]
    return [value for value in values_in(outputs).values() if isinstance(value, Tensor)]


def with_tensors(outputs: Any, tensors: Iterable[Tensor]) -> Any:
    """The same nesting around other tensors."""
    others = iter(tensors)
    return mapped(lambda _, value: next(others) if isinstance(value, Tensor) else value, outputs)


def label_each(labels: Any, outputs: Any, choices: tuple[str, ...]) -> list[str]:
    """One of `choices` for each tensor. `labels` is one for all, or a structure like that of `outputs`.

    A dictionary may leave keys out, and those get the first choice.
    """
    if isinstance(labels, str):
        return [one_of("output", labels, choices)] * len(tensors_in(outputs))
    if isinstance(labels, Mapping) and isinstance(outputs, Mapping) and set(labels) <= set(outputs):
        labels = [labels.get(key, choices[0]) for key in outputs]
    parts = [part for _, part in branches(outputs) or ()]
    if not isinstance(labels, tuple | list) or len(labels) != len(parts):
        raise PermlabError(
            f"output is {labels!r}, which does not match the {type(outputs).__name__} that the model returns; "
            f"pass one of {', '.join(choices)}, or one for each of its entries"
        )
    pairs = zip(labels, parts, strict=True)
    return [label for each, part in pairs for label in label_each(each, part, choices)]
