"""Extra passes through a model, which leave its buffers as they are."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core.kernels import differentiable
from permlab._core.layers import layer_name, layer_output
from permlab.birkhoff.precision import HALF_TYPES


class Passes:
    """Runs a model, and returns its outputs with whatever the penalty measures.

    Args:
        measure: `prediction`, or the name of a layer.
        widen: Whether float32 copies replace any 16-bit weights. All passes share the copies, so that their
            gradients are added up before they are rounded.
    """

    def __init__(self, model: Any, measure: str, widen: bool = False) -> None:
        self.model = model
        self.layer = None if measure == "prediction" else layer_name(model, measure)
        self.buffers: dict[str, Tensor] = {}
        self.tensors: dict[str, Tensor] = {}
        if isinstance(model, nn.Module):
            self.buffers = dict(model.named_buffers(remove_duplicate=False))
            self.tensors = dict(model.named_parameters(remove_duplicate=False)) | self.buffers
        self.widened = {id(each): each.float() for each in self.tensors.values() if widen and each.dtype in HALF_TYPES}

    def value(self, name: str) -> Tensor:
        """A parameter or a buffer, as the extra passes read it."""
        return self.widened.get(id(self.tensors[name]), self.tensors[name])

    def run(self, feed: Callable[[Any], Any], replaced: dict[str, Tensor] | None) -> tuple[Any, Any]:
        """The outputs of `feed(model)`, and the measured values.

        With None for `replaced`, it is an ordinary pass. Otherwise those tensors replace the model's own.
        """
        model = self.model if replaced is None else self._with_stand_ins(replaced)
        with differentiable(self.model):
            if self.layer is None:
                outputs = feed(model)
                return outputs, outputs
            return layer_output(self.model, self.layer, lambda: feed(model))

    def _with_stand_ins(self, replaced: dict[str, Tensor]) -> Any:
        # A tensor may have several names. It gets the same replacement under all of them.
        by_id = self.widened | {id(buffer): self.value(name).clone() for name, buffer in self.buffers.items()}
        by_id |= {id(self.tensors[name]): value for name, value in replaced.items()}
        stand_ins = {name: by_id[id(tensor)] for name, tensor in self.tensors.items() if id(tensor) in by_id}

        def call(*args: Any, **kwargs: Any) -> Any:
            return torch.func.functional_call(self.model, stand_ins, args, kwargs, tie_weights=False)

        return call if stand_ins else self.model
