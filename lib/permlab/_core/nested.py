"""A model's outputs: one tensor, or several in tuples, lists and dictionaries."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from torch import Tensor

from permlab._core.errors import PermlabError, one_of


def tensors_in(outputs: Any) -> list[Tensor]:
    """Every tensor, from first to last. Anything else, such as None, is passed over."""
    if isinstance(outputs, Tensor):
        return [outputs]
    return [tensor for part in _parts(outputs) for tensor in tensors_in(part)]


def with_tensors(outputs: Any, tensors: Iterable[Tensor]) -> Any:
    """The same structure around other tensors. A mapping of any type becomes a dictionary."""
    return _rebuilt(outputs, iter(tensors))


def label_each(labels: Any, outputs: Any, choices: tuple[str, ...]) -> list[str]:
    """One of `choices` for each tensor. `labels` is one for all, or a structure like that of `outputs`.

    A dictionary may leave keys out, and those get the first choice.
    """
    if isinstance(labels, str):
        return [one_of("output", labels, choices)] * len(tensors_in(outputs))
    if isinstance(labels, Mapping) and isinstance(outputs, Mapping) and set(labels) <= set(outputs):
        labels = [labels.get(key, choices[0]) for key in outputs]
    if not isinstance(labels, tuple | list) or len(labels) != len(_parts(outputs)):
        raise PermlabError(
            f"output is {labels!r}, which does not match the {type(outputs).__name__} that the model returns; "
            f"pass one of {', '.join(choices)}, or one for each of its entries"
        )
    pairs = zip(labels, _parts(outputs), strict=True)
    return [label for each, part in pairs for label in label_each(each, part, choices)]


def _parts(outputs: Any) -> list[Any]:
    if isinstance(outputs, Mapping):
        return list(outputs.values())
    return list(outputs) if isinstance(outputs, tuple | list) else []


def _rebuilt(outputs: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(outputs, Tensor):
        return next(tensors)
    parts = [_rebuilt(part, tensors) for part in _parts(outputs)]
    if isinstance(outputs, Mapping):
        return dict(zip(outputs, parts, strict=True))
    if isinstance(outputs, tuple | list):
        return type(outputs)(*parts) if hasattr(outputs, "_fields") else type(outputs)(parts)
    return outputs
