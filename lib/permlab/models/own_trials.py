"""Finding a module's `Convention` by experiment, on a copy of it and a few training examples."""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators, choose_device, private_apis
from permlab._core.copying import independent_copy
from permlab._core.nested import tensors_in
from permlab.datasets import Task
from permlab.models.layers import Shape
from permlab.models.own_convention import (
    FLOAT_TYPES,
    PADDING_FORMS,
    Convention,
    arguments_for,
    count_inputs,
    in_module_form,
    parameters_of,
    prepared,
    rows_from,
)
from permlab.symmetry import Batch
from permlab.symmetry.structure.guessing import counts_elements, named_polarity, names_a_mask

_NOISE_SCALES = (0.1, 1.0, 3.0, 10.0) * 8
"""The sizes of the random changes to the weights. A logit is very unlikely to keep its sign through all."""
_ROUNDING = 0.02
"""How far from 1 the sum of some probabilities may be. The 16-bit types need this much."""


def find_convention(module: nn.Module, batch: Batch, task: Task, shape: Shape) -> Convention:
    """Try the module on a batch of the task, and refuse it if it cannot be trained rightly. It is not changed."""
    errors = []
    with borrowed_generators(0), warnings.catch_warnings(), torch.enable_grad(), ExitStack() as stack:
        warnings.simplefilter("ignore")  # Most trials call the module wrongly, so their warnings would not help.
        if private_apis.compiler_is_loaded():
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for device, input_type in _placements(module):
            twin = prepared(independent_copy(module), Convention(input_type=input_type)).to(device)
            dtype = FLOAT_TYPES[input_type] if input_type else torch.float32
            trials = _Trials(twin, in_module_form(batch.to(device), shape, dtype), dtype, task, shape)
            try:
                return trials.convention(input_type)
            except PermlabError as error:
                errors.append(error)
    raise errors[0]


def _placements(module: nn.Module) -> Iterator[tuple[torch.device, str | None]]:
    """The devices and the types of input to try. A module that names a GPU in its code runs only there."""
    types = [each.dtype for each in module.parameters() if each.is_floating_point() or each.is_complex()]
    input_types: list[str | None] = list(dict.fromkeys(str(each.to_real()) for each in types))
    if not any(each.is_complex() for each in (*module.parameters(), *module.buffers())):
        input_types.append(None)  # Its types may not fit together until all are float32.
    yield from ((torch.device("cpu"), each) for each in input_types)
    if (device := choose_device()).type == "cuda":
        yield from ((device, each) for each in input_types)


def _named_form(name: str) -> str | None:
    """The form of padding that the audit reads from a name. A mask whose name gives no polarity is permlab's own."""
    if names_a_mask(name) and not counts_elements(name):
        return "padding" if named_polarity(name) is False else "real"
    return "lengths" if counts_elements(name) else None


@dataclass
class _Trials:
    """The experiments on one copy of a module. They change that copy."""

    module: nn.Module
    batch: Batch
    dtype: torch.dtype
    task: Task
    shape: Shape

    @property
    def name(self) -> str:
        return type(self.module).__name__

    def convention(self, input_type: str | None) -> Convention:
        with _watching(self._require_own_layer):
            self.module.eval()
            padding = self._padding()
            kinds = []
            for training in (False, True):
                self.module.train(training)
                self._require_own_weights(self._rows(self.batch, padding))
                kinds.append(self._output_kind(padding) if self.task.classes or self.task.labels else "plain")
        return Convention(padding, input_type, *kinds)

    def _rows(self, batch: Batch, padding: Mapping[str, str]) -> Tensor:
        arguments = arguments_for(self.module, batch, padding, self.dtype)
        with borrowed_generators(0):
            return rows_from(self.module, arguments, len(batch), self.shape.outputs)

    def _require_own_layer(self, layer: nn.Module) -> None:
        """A call of a batch norm from outside the copy would change that layer's statistics."""
        if layer.training and getattr(layer, "track_running_stats", False) and layer not in self.module.modules():
            raise _Foreign(self.name, f"a {type(layer).__name__}")

    def _require_own_weights(self, outputs: Tensor) -> None:
        own = {id(each) for each in self.module.parameters()}
        weights = [each for each in _leaves(outputs) if isinstance(each, nn.Parameter)]
        if foreign := [each for each in weights if id(each) not in own]:
            raise _Foreign(self.name, f"a weight of shape {tuple(foreign[0].shape)}")

    def _padding(self) -> dict[str, str]:
        """Which parameters describe the padding, and in which form. Where no experiment tells, their names decide."""
        parameters = self._further_parameters()
        required = [each.name for each in parameters if each.default is Parameter.empty]
        optional = [each.name for each in parameters if each.default is None]
        padding = {name: _named_form(name) or "real" for name in required}
        for name in [*required, *optional]:
            if form := self._confirmed_form(name, padding):
                padding[name] = form
            elif name in required and not _named_form(name):
                self._rows(self.batch, padding)  # If the module fails for another reason, that is the better message.
                raise PermlabError(
                    f"the forward of your {self.name} needs {name}, which does not act as a mask or as lengths; "
                    "give it a default value, or call it mask if it takes True at the real elements"
                )
        if not padding:
            named = sorted(filter(_named_form, optional), key=lambda name: (counts_elements(name), "pad" not in name))
            padding = {name: str(_named_form(name)) for name in named[:1]}
        return padding

    def _further_parameters(self) -> list[Parameter]:
        """The parameters that do not receive the inputs. A mask may come before an input."""
        count = count_inputs(self.shape)
        parameters = parameters_of(self.module, count)
        positional = [each for each in parameters if each.kind is not each.KEYWORD_ONLY]
        required = [each for each in positional if each.default is Parameter.empty]
        # An input may have a name such as `padded` or `counts`, so only the word "mask" moves a parameter aside.
        unmasked = [each for each in required if "mask" not in each.name.lower()]
        inputs = (unmasked if len(unmasked) >= count else positional)[:count]
        return [each for each in parameters if each not in inputs]

    def _confirmed_form(self, name: str, others: Mapping[str, str]) -> str | None:
        """The form in which a parameter best hides the padding. It is None if no form hides anything.

        A form hides the padding from a layer if the layer then ignores the padding, and still reads the real elements.
        """
        real = self.batch.real
        kept = real & (real.cumsum(1) <= (real.sum(1, keepdim=True) + 1) // 2)  # The second half becomes padding.
        blank = type(self.batch)(*self.batch.values, kept).zeroed()  # type: ignore[call-arg]
        filled, emptied = (blank.with_values(x, *blank.values[1:]) for x in (self.batch.x, torch.zeros_like(blank.x)))
        leaks = {}
        for form in PADDING_FORMS:
            padding = {**others, name: form}
            try:
                told = [self._layers(batch, padding) for batch in (blank, filled, emptied)]
                untold = [self._layers(batch, padding, untold=name) for batch in (blank, filled)]
            except _Foreign:
                raise
            except Exception:  # The module cannot take this form.
                continue
            leaking, reading, leaking_untold = _changed(*told[:2]), _changed(told[0], told[2]), _changed(*untold)
            hides = (leaking_untold - leaking) & reading and len(leaking) < len(leaking_untold)
            if hides and told[0][-1].isfinite().all():
                if not leaking:
                    return form
                leaks[form] = len(leaking)
        return min(leaks, key=lambda form: leaks[form], default=None)

    def _layers(self, batch: Batch, padding: Mapping[str, str], untold: str | None = None) -> list[Tensor]:
        """What each layer gives for the real elements. The parameter `untold` is told that there is no padding."""
        arguments = arguments_for(self.module, batch, padding, self.dtype)
        if untold:
            arguments.arguments[untold] = PADDING_FORMS[padding[untold]].make(torch.ones_like(batch.real), self.dtype)
        with _layer_outputs() as outputs, borrowed_generators(0):
            rows_from(self.module, arguments, len(batch), self.shape.outputs)
        return [_real_rows(each, batch.real) for each in outputs]

    def _output_kind(self, padding: Mapping[str, str]) -> str:
        """Probabilities stay within their limits whatever the weights are, and logits do not."""
        seen = torch.zeros(0)
        for rows in self._rows_with_other_weights(padding):
            seen = torch.cat([seen, rows[rows.isfinite().all(1)].cpu()])
            if (seen < 0).any() and (seen > 0).any():
                return "plain"
        if not len(seen):
            return "plain"
        competes = seen.shape[1] > 1 and not self.task.labels  # Then only the differences between the scores count.
        if seen.min() >= 0 and seen.max() <= 1 + _ROUNDING and seen.min() < seen.max():
            return "softmax" if competes and ((seen.sum(1) - 1).abs() <= _ROUNDING).all() else "sigmoid"
        if competes:
            return "plain"
        if seen.min() < 0 and seen.max() <= 0:
            return "log-sigmoid"
        raise PermlabError(
            f"whatever its weights are, the output of your {self.name} is never negative, and it is no probability, "
            "so it cannot choose between yes and no; remove its last activation, or end it with a sigmoid"
        )

    def _rows_with_other_weights(self, padding: Mapping[str, str]) -> Iterator[Tensor]:
        """The outputs with the module's own weights, and then with random changes to those that are trained."""
        generator = torch.Generator().manual_seed(0)
        weights = {each: each.data for each in self.module.parameters() if each.requires_grad}
        try:
            for scale in (0, *_NOISE_SCALES):
                for weight, start in weights.items():
                    weight.data = start + scale * torch.randn(start.shape, generator=generator).to(start)
                try:
                    yield self._rows(self.batch, padding).detach()
                except PermlabError:  # Some weights are not allowed, such as a negative standard deviation.
                    continue
        finally:
            for weight, start in weights.items():
                weight.data = start


class _Foreign(PermlabError):
    """The copy uses something that is no part of it."""

    def __init__(self, module: str, what: str) -> None:
        super().__init__(
            f"your {module} uses {what} that is not registered in it, or that it reaches through a global variable, "
            "so a copy cannot train it; reach it through self, keep lists of layers in an nn.ModuleList, "
            "or freeze it with requires_grad_(False) and eval()"
        )


def _leaves(outputs: Tensor) -> Iterator[Tensor]:
    """The tensors that would get a gradient from these outputs."""
    waiting, seen = [outputs.grad_fn], set()
    while waiting:
        node: Any = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [before for before, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable


def _changed(first: list[Tensor], second: list[Tensor]) -> set[int]:
    """The layers whose outputs differ in two passes. They are counted from the last, since a loop's length may vary."""
    pairs = enumerate(zip(reversed(first), reversed(second), strict=False))
    return {place for place, (a, b) in pairs if a.shape != b.shape or not torch.allclose(a, b, equal_nan=True)}


def _real_rows(values: Tensor, real: Tensor) -> Tensor:
    """Of a tensor with a row for each position, the rows of the real elements. Any other tensor is kept whole."""
    if values.shape[:2] == real.shape:
        return values[real]
    return values[real.T] if values.shape[:2] == real.T.shape else values


@contextmanager
def _watching(before: Callable[[nn.Module], None]) -> Iterator[None]:
    """Call `before` with every layer that this thread is about to run, whichever module holds it."""
    thread = threading.get_ident()

    def hook(layer: nn.Module, inputs: Any) -> None:
        if threading.get_ident() == thread:
            before(layer)

    with nn.modules.module.register_module_forward_pre_hook(hook):
        yield


@contextmanager
def _layer_outputs() -> Iterator[list[Tensor]]:
    """Collect the first output of every layer that this thread runs."""
    thread, outputs = threading.get_ident(), list[Tensor]()

    def hook(layer: nn.Module, inputs: Any, output: Any) -> None:
        if threading.get_ident() == thread:
            outputs.extend(each.detach().clone() for each in tensors_in(output)[:1] if each.layout == torch.strided)

    with nn.modules.module.register_module_forward_hook(hook):
        yield outputs
