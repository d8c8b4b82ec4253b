"""The penalty's passes through a model. Only an ordinary pass may change the model."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from permlab._core import borrowed_generators
from permlab._core.kernels import differentiable
from permlab._core.layers import layer_name, layer_output
from permlab.birkhoff.isolation import Isolation, function_of
from permlab.birkhoff.precision import HALF_TYPES

Feed = Callable[[Any], Any]
"""Calls the model that it is given on some inputs."""
IS_TRIAL = ContextVar("IS_TRIAL", default=False)
"""Whether the running pass only serves to learn something about the model."""
_FINDINGS: WeakKeyDictionary[Any, dict[Any, dict[Any, Any]]] = WeakKeyDictionary()


class Passes:
    """Runs a model, and returns its outputs with whatever the penalty measures.

    Args:
        measure: `prediction`, or the name of a layer.
        widen: Whether float32 copies replace any 16-bit weights. All passes share the copies, so that their
            gradients are added up before they are rounded.
    """

    def __init__(self, model: Any, measure: str, widen: bool = False) -> None:
        self.model, self.isolation = model, Isolation(model)
        self.layer = None if measure == "prediction" else layer_name(model, measure)
        self.buffers: dict[str, Tensor] = {}
        self.tensors: dict[str, Tensor] = {}
        if isinstance(model, nn.Module) and widen:
            self.buffers = dict(model.named_buffers(remove_duplicate=False))
            self.tensors = dict(model.named_parameters(remove_duplicate=False)) | self.buffers
        self.widened = {id(each): each.float() for each in self.tensors.values() if each.dtype in HALF_TYPES}

    @property
    def findings(self) -> dict[Any, Any]:
        """What trials have shown about this model. It is kept between calls, so that each trial is made once.

        A loop may make a new lambda in each step. So a function is known by its code and the first module it calls.
        """
        function, module = function_of(self.model), self.isolation.first_module
        try:
            by_code = _FINDINGS.setdefault(function if module is None else module, {})
        except TypeError:  # Not every callable can be the key of a weak dictionary.
            return {}
        return by_code.setdefault((getattr(function, "__code__", None), self.layer), {})

    def value(self, name: str) -> Tensor:
        """A parameter or a buffer, as the extra passes read it."""
        return self.widened.get(id(self.tensors[name]), self.tensors[name])

    def run(self, feed: Feed, replaced: dict[str, Tensor] | None, evaluating: bool = False) -> tuple[Any, Any]:
        """The outputs of `feed(model)`, and the measured values.

        With None for `replaced`, it is an ordinary pass. Otherwise those tensors replace the model's own, and the
        pass leaves nothing behind in the model.
        """
        if replaced is None:
            return self._measured(feed, self.model)
        return self.isolation.run(lambda: self._measured(feed, self._with_stand_ins(replaced)), evaluating)

    def trial(self, feed: Feed, evaluating: bool = True) -> Any:
        """The measured values of a pass without gradients. Every trial draws the same random numbers."""
        token = IS_TRIAL.set(True)
        try:
            with torch.no_grad(), borrowed_generators():
                return self.run(feed, {}, evaluating)[1]
        finally:
            IS_TRIAL.reset(token)

    def _measured(self, feed: Feed, model: Any) -> tuple[Any, Any]:
        with differentiable(self.model):
            if self.layer is None:
                outputs = feed(model)
                return outputs, outputs
            return layer_output(self.model, self.layer, lambda: feed(model))

    def _with_stand_ins(self, replaced: dict[str, Tensor]) -> Any:
        # A tensor may have several names. It gets the same replacement under all of them.
        widened_buffers = (id(buffer) for buffer in self.buffers.values() if id(buffer) in self.widened)
        by_id = self.widened | {key: self.widened[key].clone() for key in widened_buffers}
        by_id |= {id(self.tensors[name]): value for name, value in replaced.items()}
        stand_ins = {name: by_id[id(tensor)] for name, tensor in self.tensors.items() if id(tensor) in by_id}

        def call(*args: Any, **kwargs: Any) -> Any:
            return torch.func.functional_call(self.model, stand_ins, args, kwargs, tie_weights=False)

        return call if stand_ins else self.model
