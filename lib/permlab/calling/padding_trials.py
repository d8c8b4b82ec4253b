"""Finding by experiment how a model wants to be told about the padding.

Each form is given to each parameter. The first of these steps that gives an answer decides:

1. Change the values in the padding, and take the form that keeps this change out of the most layers.
2. Drop each form whose outputs are not finite, or ignore the elements when nothing is padding. Among the others, take
   the form that makes the gradient of the most intermediate results zero at the padding and not at the real elements.
   This finds a masked mean after a convolution or a bidirectional LSTM.
3. If step 2 has left only one of "True at the real elements" and "True at the padding", take that one.
4. The name declares the form, as docs/own-module.md lists.

Steps 3 and 4 are for the parameters without a default value, or else for one whose name is that of a mask or of
lengths.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, private_apis
from permlab._core.checkpoints import leaves_behind, steps_behind
from permlab._core.nested import tensors_in
from permlab.calling.padding import PADDING_FORMS, Padding, further_parameters, likeliest_name, named_form
from permlab.symmetry.batches import Batch, real_first

Run = Callable[[Padding, Batch], list[Tensor]]
"""The model's outputs for a batch. Every call draws the same random numbers."""
_TRIED_FORMS = [form for form in PADDING_FORMS if form != "real-integers"]
"""A mask of integers is not tried. A model that writes `~mask` would accept it, and compute nonsense."""


@contextmanager
def unusual_calls() -> Iterator[None]:
    """Trials give a model unusual inputs. So their warnings would not help, and nothing should be compiled for them."""
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("ignore")
        if private_apis.compiler_is_loaded():
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def tried_forms(start: Padding, batch: Batch, run: Run, model: str, only_named: bool = False) -> dict[str, str]:
    """Which parameters describe the padding, and in which form.

    Args:
        start: Holds the model's parameters.
        model: What messages call the model.
        only_named: Whether to try only the parameters in `start.forms`.
    """
    further = further_parameters(start.parameters, len(batch.values))
    required = [each.name for each in further if each.default is each.empty]
    optional = [each.name for each in further if each.default is None and (each.name in start.forms or not only_named)]
    forms, unknown = {name: named_form(name) or "real" for name in required}, []
    others = replace(start, forms=forms)
    for name in [*required, *optional]:
        if form := _ParameterTrials(run, batch, others, name).hiding_form():
            forms[name] = form
        elif name in required:
            unknown.append(name)
    for name in unknown if forms else likeliest_name(optional):
        trials = _ParameterTrials(run, batch, others, name)
        working, named = trials.working_forms, named_form(name)
        meanings = {_without_type(form) for form in working}
        polarities = meanings & {"real", "padding"}
        if len(polarities) == 1 and not (named == "lengths" and named in meanings):
            named = min(polarities)
        elif polarities and named == "padding" and not name.endswith("key_padding_mask") and trials.form_matters():
            if name not in required and batch.mask is None:
                continue  # Nothing is padded, so the parameter keeps its default value.
            raise PermlabError(
                f"no experiment can tell what True means in the {name} of your {model}, and its outputs depend "
                "on that; call it key_padding_mask if True marks the padding, or mask if True marks the real elements"
            )
        if named is None:
            run(others, batch)  # A failure for another reason is the better message.
            raise PermlabError(
                f"the forward of your {model} needs {name}, which does not act as a mask or as lengths; "
                "give it a default value, or call it mask if it takes True at the real elements"
            )
        forms[name] = min(working, key=lambda form: _without_type(form) != named, default=named)
    return forms


def _without_type(form: str) -> str:
    return form.partition("-")[0]


def unless_it_fails(experiment: Callable[[Any], Any], argument: Any) -> Any:
    """The result of an experiment, or None if the model cannot be called in that way."""
    try:
        return experiment(argument)
    except Exception:
        return None


@dataclass
class _ParameterTrials:
    """The experiments on one parameter of the model, while the `others` keep their forms."""

    run: Run
    batch: Batch
    others: Padding
    name: str

    def hiding_form(self) -> str | None:
        """The form that best hides the padding, or None if no form hides anything."""
        leaks = {}
        for form in sorted(_TRIED_FORMS, key=lambda form: form != named_form(self.name)):
            if (count := unless_it_fails(self._leaking_layers, form)) == 0:
                return form
            if count:
                leaks[form] = count
        if leaks:
            return min(leaks, key=lambda form: leaks[form])
        shielded = {form: unless_it_fails(self._shielded_steps, form) or 0 for form in self.working_forms}
        return max((form for form in shielded if shielded[form] > 0), key=lambda form: shielded[form], default=None)

    @cached_property
    def working_forms(self) -> list[str]:
        """The forms that give finite outputs, which depend on the elements when nothing is padding."""
        return [form for form in _TRIED_FORMS if unless_it_fails(self._works, form)]

    def form_matters(self) -> bool:
        """Whether the working forms give different outputs."""
        first, *others = (self._rows(self._batches[0], form) for form in self.working_forms)
        return not all(torch.equal(first, each) for each in others)

    @cached_property
    def _batches(self) -> tuple[Batch, Batch, Batch]:
        """The examples with their second half as padding: with zeros there, with its values, and with zeros only."""
        batch = self.batch.permute(real_first(self.batch.real)) if named_form(self.name) == "lengths" else self.batch
        real = batch.real
        kept = real & (real.cumsum(1) <= (real.sum(1, keepdim=True) + 1) // 2)
        blank = type(batch)(*[*batch.values, kept]).zeroed()
        filled, emptied = (blank.with_values(x, *blank.values[1:]) for x in (batch.x, torch.zeros_like(batch.x)))
        return blank, filled, emptied

    def _rows(self, batch: Batch, form: str, is_told: bool = True) -> Tensor:
        """All outputs, without rows for padding. Unless `is_told`, the parameter says that there is no padding."""
        padding = replace(
            self.others, forms={**self.others.forms, self.name: form}, untold=None if is_told else self.name
        )
        return torch.cat([_real_rows(each, batch.real).flatten().cpu() for each in self.run(padding, batch)])

    def _works(self, form: str) -> bool:
        blank, filled, emptied = self._batches
        whole, without_elements = (self._rows(batch, form, is_told=False) for batch in (filled, emptied))
        is_finite = whole.isfinite().all() and self._rows(blank, form).isfinite().all()
        return bool(is_finite) and not torch.equal(whole, without_elements)

    def _leaking_layers(self, form: str) -> int | None:
        """How many layers still read the values in the padding. It is None if the form hides them from no layer."""
        told = [self._layers(batch, form) for batch in self._batches]
        untold = [self._layers(batch, form, is_told=False) for batch in self._batches[:2]]
        leaking, reading, leaking_untold = _changed(*told[:2]), _changed(told[0], told[2]), _changed(*untold)
        hides = (leaking_untold - leaking) & reading and len(leaking) < len(leaking_untold)
        return len(leaking) if hides and told[0][-1].isfinite().all() else None

    def _layers(self, batch: Batch, form: str, is_told: bool = True) -> list[Tensor]:
        """What each layer gives for the real elements."""
        with _layer_outputs() as outputs:
            last = self._rows(batch, form, is_told).detach()
        return [*(_real_rows(each, batch.real) for each in outputs), last]

    def _shielded_steps(self, form: str) -> int:
        """How many more intermediate results the outputs read only at the real elements, once the module is told.

        A convolution carries the values in the padding into the real elements, so that no layer after it ignores them.
        But a masked mean still ignores the padded positions of its result, where the gradient is then exactly zero.
        """
        batch = self._batches[1]
        passes = (_gradients(self._rows(batch, form, is_told)) for is_told in (True, False))
        told, untold = (sum(_is_only_at(each, batch.real) for each in gradients) for gradients in passes)
        return told - untold


def _gradients(outputs: Tensor) -> list[Tensor]:
    """For each intermediate result, where the gradient of a random sum of the outputs is not zero."""
    found: list[Tensor] = []

    def collect(gradients: tuple[Tensor | None, ...]) -> None:
        found.extend(each != 0 for each in gradients if each is not None and each.layout == torch.strided)

    for step in steps_behind(outputs):
        if not hasattr(step, "variable"):
            step.register_prehook(collect)
    weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0)).to(outputs)
    torch.autograd.grad(outputs, leaves_behind(outputs), weights, allow_unused=True)
    return found


def _is_only_at(marks: Tensor, real: Tensor) -> bool:
    """Whether some real elements are marked, and no padding. Any two axes may hold the examples and the positions."""
    examples, positions = ([axis for axis, size in enumerate(marks.shape) if size == each] for each in real.shape)
    arrangements = (marks.movedim((a, b), (0, 1)) for a in examples for b in positions if a != b)
    return any(each[real].any() and not each[~real].any() for each in arrangements)


def _changed(first: list[Tensor], second: list[Tensor]) -> set[int]:
    """The layers whose outputs differ in two passes. They are counted from the last, since a loop's length may vary."""
    pairs = enumerate(zip(reversed(first), reversed(second), strict=False))
    unequal = ((place, a, b) for place, (a, b) in pairs if not torch.equal(a, b))  # That test is the quicker one.
    return {place for place, a, b in unequal if a.shape != b.shape or not torch.allclose(a, b, equal_nan=True)}


def _real_rows(values: Tensor, real: Tensor) -> Tensor:
    """Of a tensor with a row for each position, the rows of the real elements. Any other tensor is kept whole."""
    real = real.to(values.device)
    if values.ndim > 2 and not real[:, values.shape[1] :].any():  # An unpacked sequence ends with its longest example.
        real = real[:, : values.shape[1]]
    if values.shape[:2] == real.shape:
        return values[real]
    return values[real.T] if values.shape[:2] == real.T.shape else values


@contextmanager
def _layer_outputs() -> Iterator[list[Tensor]]:
    """Collect the first output of every layer that this thread runs."""
    thread, outputs = threading.get_ident(), list[Tensor]()

    def hook(layer: nn.Module, inputs: Any, output: Any) -> None:
        if threading.get_ident() == thread:
            outputs.extend(each.detach().clone() for each in tensors_in(output)[:1] if each.layout == torch.strided)

    with nn.modules.module.register_module_forward_hook(hook):
        yield outputs
