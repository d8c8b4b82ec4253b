"""The penalty's passes through a model. Only an ordinary pass may change the model."""

from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from permlab._core import borrowed_generators, temporarily
from permlab._core.kernels import differentiable
from permlab._core.layers import layer_name, layer_output
from permlab._core.randomness import generator_states
from permlab.birkhoff.precision import HALF_TYPES
from permlab.calling import Declared, Examples, Leaves, Subject
from permlab.calling.isolation import Isolation, function_of, is_built_in
from permlab.calling.kinds.pyg import is_pyg
from permlab.calling.padding import Padding, named_form
from permlab.calling.structure import MAX_EXAMPLES
from permlab.symmetry import Batch

IS_TRIAL = ContextVar("IS_TRIAL", default=False)
"""Whether the running pass only serves to learn something about the model."""
_FINDINGS: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


def _findings_about(owner: Any) -> dict[Any, Any]:
    try:
        return _FINDINGS.setdefault(owner, {})
    except TypeError:  # Not every callable can be the key of a weak dictionary.
        return {}


def _first_examples(inputs: Any) -> Any:
    """As many examples as can be taken apart for the trials. The passes themselves take the whole batch."""
    if isinstance(inputs, Batch):
        return inputs[:MAX_EXAMPLES] if len(inputs) > MAX_EXAMPLES else inputs
    is_large = is_pyg(inputs, "Batch") and inputs.num_graphs > MAX_EXAMPLES
    return type(inputs).from_data_list(inputs[:MAX_EXAMPLES]) if is_large else inputs


class Passes(Subject):
    """A subject that runs with gradients, and gives whatever the penalty measures. `call` makes a trial.

    Args:
        measure: `prediction`, or the name of a layer.
        widen: Whether float32 copies replace any 16-bit weights. All passes share the copies, so that their
            gradients are added up before they are rounded.
    """

    def __init__(self, model: Any, inputs: Any, declared: Declared, measure: str, widen: bool = False) -> None:
        super().__init__(model, _first_examples(inputs), declared)
        self.isolation, self.doubts_mask = Isolation(model), not is_built_in(model)
        self.layer = None if measure == "prediction" else layer_name(model, measure)
        self.buffers: dict[str, Tensor] = {}
        self.tensors: dict[str, Tensor] = {}
        if isinstance(model, nn.Module) and widen:
            self.buffers = dict(model.named_buffers(remove_duplicate=False))
            self.tensors = dict(model.named_parameters(remove_duplicate=False)) | self.buffers
        self.widened = {id(each): each.float() for each in self.tensors.values() if each.dtype in HALF_TYPES}
        self.shapes: list[tuple[Examples, dict[Any, torch.Size]]] = []
        """The examples of each call of `leaves`, and the shapes of the outputs."""
        self._code = getattr(function_of(model), "__code__", None)
        is_known = self.isolation.first_module is not None or self._code is None
        self.findings_about_code = self.findings if is_known else _findings_about(self._code)
        """As `findings`, for what is needed before the model has run. A new lambda is then known only by its code."""
        if isinstance(inputs, Batch) and inputs.mask is not None:
            self.padding = self._known_padding(inputs)

    @property
    def findings(self) -> dict[Any, Any]:
        """What trials have shown about this model. It is kept between calls, so that each trial is made once.

        A loop may make a new lambda in each step. So a function is known by its code and the first module it calls.
        """
        owner = function_of(self.model) if self.isolation.first_module is None else self.isolation.first_module
        return _findings_about(owner).setdefault((self._code, self.layer), {})

    def _known_padding(self, batch: Batch) -> Padding:
        key = "padding", len(batch.values), *getattr(self.model, "keywords", ())
        own = self.findings
        if known := own.get(key) or self.findings_about_code.get(key):
            return known
        found = self.settle_padding(batch)
        self.shapes.clear()  # Some of those trials have told the model wrongly, so their shapes mean nothing.
        if self.padding:  # Another function with the same code must show for itself that its names mislead.
            is_as_named = all(form == (named_form(name) or "real") for name, form in found.forms.items())
            (self.findings_about_code if is_as_named else own)[key] = found
        return found

    def value(self, name: str) -> Tensor:
        """A parameter or a buffer, as the extra passes read it."""
        return self.widened.get(id(self.tensors[name]), self.tensors[name])

    def run(self, inputs: Any, replaced: dict[str, Tensor] | None, evaluating: bool = False) -> tuple[Any, Any]:
        """The model's outputs, and the measured values.

        With None for `replaced`, it is an ordinary pass. Otherwise those tensors replace the model's own, and the
        pass leaves nothing behind in the model.
        """
        if replaced is None:
            return self._measured(inputs, self.model)
        return self.isolation.run(lambda: self._measured(inputs, self._with_stand_ins(replaced)), evaluating)

    def without_dropout(self, inputs: Any) -> tuple[Any, bool]:
        """The measured values of an extra pass, and whether its layers had to be put in evaluation mode.

        That is done if the model draws random numbers. After a shuffle, dropout would drop other elements, and so
        change even an invariant output. The models of the catalogue draw only orders, which are the same in each pass.
        """
        source = type(self.model).__module__
        if not self.findings.get("has dropout"):
            with borrowed_generators() as before:
                measured = self.run(inputs, {})[1]
                has_drawn = not all(map(torch.equal, before, generator_states()))
            if not has_drawn or (source.startswith("permlab.models") and not source.startswith("permlab.models.own")):
                return measured, False
        with borrowed_generators():
            measured = self.run(inputs, {}, evaluating=True)[1]
        self.findings["has dropout"] = self.isolation.has_switched
        return measured, self.isolation.has_switched

    def call(self, inputs: Any) -> Any:
        """The measured values of a trial. Autograd is on, since a model may differentiate inside its forward pass."""
        token = IS_TRIAL.set(True)
        try:
            with torch.enable_grad():
                return self.without_dropout(inputs)[0]
        finally:
            IS_TRIAL.reset(token)

    def leaves(self, examples: Examples) -> Leaves:
        leaves = super().leaves(examples)
        self.shapes.append((examples, {path: leaf.shape for path, leaf in leaves.items()}))
        return leaves

    def _measured(self, inputs: Any, runs: Any) -> tuple[Any, Any]:
        model, call = self.model, super().call
        is_on_cpu = isinstance(inputs, Batch) and inputs.x.is_cpu and not torch.cuda.is_initialized()
        with (
            nullcontext() if is_on_cpu else differentiable(model),
            nullcontext() if runs is model else temporarily(self, model=runs),
        ):
            if self.layer is None:
                outputs = call(inputs)
                return outputs, outputs
            return layer_output(model, self.layer, lambda: call(inputs))

    def _with_stand_ins(self, replaced: dict[str, Tensor]) -> Any:
        if not (replaced or self.widened):
            return self.model
        # A tensor may have several names. It gets the same replacement under all of them.
        widened_buffers = (id(buffer) for buffer in self.buffers.values() if id(buffer) in self.widened)
        by_id = self.widened | {key: self.widened[key].clone() for key in widened_buffers}
        by_id |= {id(self.tensors[name]): value for name, value in replaced.items()}
        stand_ins = {name: by_id[id(tensor)] for name, tensor in self.tensors.items() if id(tensor) in by_id}
        model = self.model

        def call(*args: Any, **kwargs: Any) -> Any:
            return torch.func.functional_call(model, stand_ins, args, kwargs, tie_weights=False)

        return call
