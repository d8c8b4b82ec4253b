"""A model's state as plain tensors, which is all that a safetensors file can hold.

An ordinary tensor keeps its name. Any other value, such as a complex tensor or the result of `get_extra_state`, is
described in JSON, whose bytes are one more tensor. Nothing is pickled.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError

_DESCRIPTION = "permlab:json"
_SEQUENCES = {"list": list, "tuple": tuple, "set": set}


def as_tensors(state: Mapping[str, Any]) -> dict[str, Tensor]:
    """The state as contiguous tensors on the CPU, of which no two share their memory, as safetensors requires."""
    tensors = {name: _own_copy(value) for name, value in state.items() if _is_ordinary(value)}
    described = {name: _described(value, name, tensors) for name, value in state.items() if not _is_ordinary(value)}
    if described:
        tensors[_DESCRIPTION] = torch.frombuffer(bytearray(json.dumps(described).encode()), dtype=torch.uint8)
    return tensors


def from_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """The inverse of `as_tensors`."""
    rest = dict(tensors)
    described = json.loads(rest.pop(_DESCRIPTION).numpy().tobytes()) if _DESCRIPTION in rest else {}
    values = {name: _restored(each, rest) for name, each in described.items()}
    return rest | values


def _is_ordinary(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and not value.is_complex()


def _own_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().contiguous().clone()


def _described(value: Any, name: str, tensors: dict[str, Tensor]) -> Any:
    """A value for JSON: the value itself, or a list of its kind and its parts. Its tensors are added to `tensors`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if _is_ordinary(value):
        key = f"permlab:{len(tensors)}"
        tensors[key] = _own_copy(value)
        return ["tensor", key]
    if isinstance(value, Tensor) and value.layout == torch.strided:
        return ["complex", _described(torch.view_as_real(value.resolve_conj()), name, tensors)]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return ["array", _described(torch.from_numpy(value.copy()), name, tensors)]
    if isinstance(value, dict):
        return ["dict", *(_described(pair, name, tensors) for pair in value.items())]
    if type(value) in _SEQUENCES.values():
        return [type(value).__name__, *(_described(item, name, tensors) for item in value)]
    what = "a sparse tensor" if isinstance(value, Tensor) else f"a {type(value).__name__}"
    raise PermlabError(
        f"{name.removeprefix('network.module.')} in your module's state_dict holds {what}, and a run stores no pickle; "
        "use dense tensors, arrays, numbers and strings, or lists and dictionaries of them"
    )


def _restored(described: Any, tensors: dict[str, Tensor]) -> Any:
    """The inverse of `_described`. It takes the value's tensors out of `tensors`."""
    if not isinstance(described, list):
        return described
    kind, parts = described[0], [_restored(part, tensors) for part in described[1:]]
    if kind == "tensor":
        return tensors.pop(parts[0])
    if kind == "complex":
        return torch.view_as_complex(parts[0].clone())
    if kind == "array":
        return parts[0].numpy()
    return dict(parts) if kind == "dict" else _SEQUENCES[kind](parts)
