"""A module that was trained without a file's offsets, made to work with the file's own numbers."""

from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from permlab._core.devices import with_float64


class Elements(NamedTuple):
    """How a module takes its elements: the name and position of that parameter, and a weight of the same type."""

    parameter: str
    place: int
    typed_weight: str


class Shifted(nn.Module):
    """Subtracts an offset from each feature, calls `module`, and adds an offset to its outputs, all in float64."""

    def __init__(self, module: nn.Module, offsets: Tensor, elements: Elements) -> None:
        super().__init__()
        self.module, self.elements, self.training = module, elements, module.training
        self.offsets = offsets
        """That of each feature, and then that of the target. It is no buffer, since `float()` would round that."""

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        args = tuple(self._centred(each) if place == self.elements.place else each for place, each in enumerate(args))
        kwargs = {key: self._centred(each) if key == self.elements.parameter else each for key, each in kwargs.items()}
        outputs = self.module(*args, **kwargs)
        return _in_float64(outputs) + float(self.offsets[-1]) if self.offsets[-1] else outputs

    def _centred(self, x: Tensor) -> Tensor:
        if not self.offsets[:-1].any():
            return x
        wide = _in_float64(x)
        is_real = (wide != 0).any(-1, keepdim=True)  # An element of zeros is padding, and stays as in training.
        dtype = attrgetter(self.elements.typed_weight)(self.module).dtype.to_real()
        return (wide - self.offsets[:-1].to(wide.device) * is_real).to(dtype).to(x.device)

    def get_extra_state(self) -> Tensor:
        return self.offsets

    def set_extra_state(self, state: Tensor) -> None:
        self.offsets = state


def unshifted(module: nn.Module) -> nn.Module:
    return module.module if isinstance(module, Shifted) else module


def _in_float64(values: Tensor) -> Tensor:
    return values.to(with_float64(values.device)).to(torch.float64)
