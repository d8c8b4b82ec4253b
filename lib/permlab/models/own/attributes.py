"""The numbers that a module holds outside its `state_dict`: non-persistent buffers, and plain attributes."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_NUMBERS = (bool, int, float)
_FILLERS = (math.nan, math.inf, -math.inf)
"""NaN spreads through any arithmetic, and one of the infinities reverses any comparison."""


def attributes_of(module: nn.Module) -> dict[str, Any]:
    """Those tensors, arrays and numbers, and lists and dictionaries of them, by names such as `encoder.scale`.

    The numbers in torch's own layers are left out. They are arguments, such as the probability of a dropout.
    """
    saved, found = set(module.state_dict()), {}
    for path, layer in module.named_modules():
        is_torchs = type(layer).__module__.startswith("torch.")
        plain = {name: value for name, value in vars(layer).items() if name not in _OF_EVERY_MODULE}
        for name, value in (plain | dict(layer.named_buffers(recurse=False))).items():
            key = f"{path}.{name}" if path else name
            if key not in saved and _is_numeric(value) and (isinstance(value, Tensor) or not is_torchs):
                found[key] = value
    return found


def set_attributes(module: nn.Module, values: Mapping[str, Any]) -> None:
    """Give a module copies of some results of `attributes_of`."""
    for key, value in values.items():
        path, _, name = key.rpartition(".")
        layer = module.get_submodule(path)
        setattr(layer, name, _placed_like(copy.deepcopy(value), getattr(layer, name, None)))


def needed_part(value: Any, changes_outputs: Callable[[Any], bool]) -> Any:
    """An attribute with None in the place of each part that the outputs do not need, since that may be an example.

    `changes_outputs` tells whether another value of the attribute gives other outputs. A single number is always kept.
    """
    if type(value) in _NUMBERS:
        return value
    if not any(changes_outputs(_overwritten(value, filler)) for filler in _FILLERS):
        return None
    if not (isinstance(value, dict) or any(isinstance(each, Tensor | np.ndarray) for each in _items(value).values())):
        return value  # Trying each row of a table of Python numbers would take too long.

    def needed_item(place: Any, item: Any) -> Any:
        def with_other_item(other: Any) -> bool:
            return changes_outputs(_mapped(value, lambda key, each: other if key == place else each))

        return needed_part(item, with_other_item)

    return _mapped(value, needed_item)


def same_part(value: Any, earlier: Any) -> Any:
    """An attribute with None wherever an `earlier` result of `needed_part` has None."""
    if earlier is None:
        return None
    if isinstance(value, dict | list | tuple) and type(value) is type(earlier):
        return _mapped(value, lambda key, item: same_part(item, _items(earlier).get(key)))
    return value


def _items(container: Any) -> dict[Any, Any]:
    """The items of a dictionary, a list or a tuple, by key or by index. Any other value has none."""
    if isinstance(container, list | tuple):
        return dict(enumerate(container))
    return container if isinstance(container, dict) else {}


def _mapped(container: Any, change: Callable[[Any, Any], Any]) -> Any:
    """A container of the same type, with `change(key, item)` in the place of each item."""
    items = {key: change(key, item) for key, item in _items(container).items()}
    return items if isinstance(container, dict) else type(container)(items.values())


def _overwritten(value: Any, filler: float) -> Any:
    """The value with other numbers. Integers become 0 or their maximum, so that an index stays valid."""
    if isinstance(value, dict | list | tuple):
        return _mapped(value, lambda key, item: _overwritten(item, filler))
    numbers = torch.as_tensor(value.copy() if isinstance(value, np.ndarray) else value)
    if not (numbers.is_floating_point() or numbers.is_complex()):
        filler = max(1, int(numbers.max())) if filler > 0 and numbers.numel() else 0
    filled = torch.full_like(numbers, filler)
    if isinstance(value, np.ndarray):
        return filled.numpy()
    return filled if isinstance(value, Tensor) else filled.item()


def _is_numeric(value: Any) -> bool:
    if isinstance(value, Tensor):
        return type(value) is Tensor and value.layout == torch.strided and value.is_leaf
    if type(value) is np.ndarray:
        return value.dtype.kind in "bifc"
    if type(value) in (list, tuple):
        return bool(value) and all(map(_is_numeric, value))
    if type(value) is dict:
        return all(type(key) in (str, int) for key in value) and _is_numeric(list(value.values()))
    return type(value) in _NUMBERS


def _placed_like(value: Any, old: Any) -> Any:
    """The value, with each tensor on the device and in the type of the one that it replaces. None replaces nothing."""
    if isinstance(value, Tensor) and isinstance(old, Tensor):
        return value.to(old)
    if isinstance(value, dict | list | tuple):
        return _mapped(value, lambda key, item: _placed_like(item, _items(old).get(key)))
    return old if value is None else value
