"""The numbers that a module holds outside its `state_dict`: non-persistent buffers, and plain attributes."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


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


def _is_numeric(value: Any) -> bool:
    if isinstance(value, Tensor):
        return type(value) is Tensor and value.layout == torch.strided and value.is_leaf
    if type(value) is np.ndarray:
        return value.dtype.kind in "bifc"
    if type(value) in (list, tuple):
        return bool(value) and all(map(_is_numeric, value))
    if type(value) is dict:
        return all(type(key) in (str, int) for key in value) and _is_numeric(list(value.values()))
    return type(value) in (bool, int, float)


def _placed_like(value: Any, old: Any) -> Any:
    """The value, with each tensor on the device and in the type of the one that it replaces."""
    if isinstance(value, Tensor) and isinstance(old, Tensor):
        return value.to(old)
    if isinstance(value, dict) and isinstance(old, dict):
        return {key: _placed_like(item, old.get(key)) for key, item in value.items()}
    if isinstance(value, list | tuple) and isinstance(old, list | tuple) and len(value) == len(old):
        return type(value)(map(_placed_like, value, old))
    return value
