"""Finding by experiment how a module wants to be told about the padding."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab._core.nested import tensors_in
from permlab.calling.guessing import counts_elements, named_polarity, names_a_mask
from permlab.models.own.convention import PADDING_FORMS, Convention, count_inputs, parameters_of
from permlab.models.own.subject import ForeignPartError, Subject, leaves_behind, noise_like, steps_behind
from permlab.symmetry import Batch

Result = TypeVar("Result")
_NOISE = 0.1
"""The size of the random changes to the weights."""
_ROUNDING = 1e-4
"""Outputs count as equal if they differ by this share of the largest."""
_CHANGES = 3
"""How often the weights are changed while zero padding is tried. Each change lets gradients reach more of them."""


def find_padding(subject: Subject) -> Convention:
    """The entries of the module's convention that concern the padding. The module must be in evaluation mode."""
    with subject.borrowed_weights() as weights:
        for weight in weights:  # A layer that is frozen, or that starts at zero, would hide those before it.
            weight.requires_grad = True
            if not weight.any():
                weight.data = _NOISE * noise_like(weight).abs()
        convention = _told_padding(subject)
    if convention.padding or not _unless_it_fails(_ignores_zero_padding, subject):
        return convention
    return Convention({}, ignores_zeros=True)


def _told_padding(subject: Subject) -> Convention:
    """Which parameters describe the padding, and in which form."""
    parameters = _further_parameters(subject)
    required = [each.name for each in parameters if each.default is Parameter.empty]
    optional = [each.name for each in parameters if each.default is None]
    padding = {name: _named_form(name) or "real" for name in required}
    unknown = []
    for name in [*required, *optional]:
        if form := _ParameterTrials(subject, name, padding).hiding_form():
            padding[name] = form
        elif name in required:
            unknown.append(name)
    if not padding:
        unknown = sorted(filter(_named_form, optional), key=lambda name: (counts_elements(name), "pad" not in name))[:1]
    for name in unknown:
        trials = _ParameterTrials(subject, name, padding)
        working, named = trials.working_forms, _named_form(name)
        meanings = {_without_type(form) for form in working}
        polarities = meanings & {"real", "padding"}
        if len(polarities) == 1 and not (named == "lengths" and named in meanings):
            named = min(polarities)
        elif polarities and named == "padding" and not name.endswith("key_padding_mask") and trials.form_matters():
            if name not in required and subject.batch.mask is None:
                continue  # Nothing is padded, so the parameter keeps its default value.
            raise PermlabError(
                f"no experiment can tell what True means in the {name} of your {subject.name}, and its outputs depend "
                "on that; call it key_padding_mask if True marks the padding, or mask if True marks the real elements"
            )
        if named is None:
            subject.rows(subject.batch, Convention(padding))  # A failure for another reason is the better message.
            raise PermlabError(
                f"the forward of your {subject.name} needs {name}, which does not act as a mask or as lengths; "
                "give it a default value, or call it mask if it takes True at the real elements"
            )
        padding[name] = min(working, key=lambda form: _without_type(form) != named, default=named)
    return Convention(padding)


def _further_parameters(subject: Subject) -> list[Parameter]:
    """The parameters that do not receive the inputs. A mask may come before an input."""
    count = count_inputs(subject.shape)
    parameters = parameters_of(subject.module, count)
    positional = [each for each in parameters if each.kind is not each.KEYWORD_ONLY]
    required = [each for each in positional if each.default is Parameter.empty]
    # An input may have a name such as `padded` or `counts`, so only the word "mask" moves a parameter aside.
    unmasked = [each for each in required if "mask" not in each.name.lower()]
    inputs = (unmasked if len(unmasked) >= count else positional)[:count]
    return [each for each in parameters if each not in inputs]


def _named_form(name: str) -> str | None:
    """The form of padding that the audit reads from a name. A mask whose name gives no polarity is permlab's own."""
    if names_a_mask(name) and not counts_elements(name):
        return "padding" if named_polarity(name) is False else "real"
    return "lengths" if counts_elements(name) else None


def _without_type(form: str) -> str:
    return form.removesuffix("-numbers")


@dataclass
class _ParameterTrials:
    """The experiments on one parameter of `forward`, while the `others` keep their forms."""

    subject: Subject
    name: str
    others: Mapping[str, str]

    def hiding_form(self) -> str | None:
        """The form that best hides the padding, or None if no form hides anything."""
        leaks = {}
        for form in PADDING_FORMS:
            if (count := _unless_it_fails(self._leaking_layers, form)) == 0:
                return form
            if count:
                leaks[form] = count
        if leaks:
            return min(leaks, key=lambda form: leaks[form])
        shielded = {form: _unless_it_fails(self._shielded_steps, form) or 0 for form in self.working_forms}
        return max((form for form in shielded if shielded[form] > 0), key=lambda form: shielded[form], default=None)

    @cached_property
    def working_forms(self) -> list[str]:
        """The forms that give finite outputs, which depend on the elements when nothing is padding."""
        return [form for form in PADDING_FORMS if _unless_it_fails(self._works, form)]

    def form_matters(self) -> bool:
        """Whether the working forms give different outputs."""
        first, *others = (self._rows(self._batches[0], form) for form in self.working_forms)
        return not all(torch.equal(first, each) for each in others)

    @cached_property
    def _batches(self) -> tuple[Batch, Batch, Batch]:
        """The examples with their second half as padding: with zeros there, with its values, and with zeros only."""
        batch, real = self.subject.batch, self.subject.batch.real
        kept = real & (real.cumsum(1) <= (real.sum(1, keepdim=True) + 1) // 2)
        blank = _with_mask(batch, kept).zeroed()
        filled, emptied = (blank.with_values(x, *blank.values[1:]) for x in (batch.x, torch.zeros_like(batch.x)))
        return blank, filled, emptied

    def _rows(self, batch: Batch, form: str, is_told: bool = True) -> Tensor:
        """The outputs. Unless `is_told`, the parameter says that there is no padding."""
        untold = PADDING_FORMS[form].make(torch.ones_like(batch.real), self.subject.dtype)
        convention = Convention({**self.others, self.name: form})
        return self.subject.rows(batch, convention, **({} if is_told else {self.name: untold}))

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
            self._rows(batch, form, is_told)
        return [_real_rows(each, batch.real) for each in outputs]

    def _shielded_steps(self, form: str) -> int:
        """How many more intermediate results the outputs read only at the real elements, once the module is told.

        A convolution carries the values in the padding into the real elements, so that no layer after it ignores them.
        But a masked mean still ignores the padded positions of its result, where the gradient is then exactly zero.
        """
        batch = self._batches[1]
        passes = (_gradients(self._rows(batch, form, is_told)) for is_told in (True, False))
        told, untold = (sum(_is_only_at(each, batch.real) for each in gradients) for gradients in passes)
        return told - untold


def _ignores_zero_padding(subject: Subject) -> bool:
    """Whether zeros after an example leave its outputs the same, also after the weights have been trained.

    Only weights with a gradient are changed, so the row `padding_idx` of an embedding stays zero, as in training.
    """
    batch, convention = subject.batch, Convention({}, ignores_zeros=True)
    shortest = _with_mask(batch, batch.real & (batch.real.cumsum(1) == 1))
    zeros = shortest.with_values(*map(torch.zeros_like, shortest.values))  # Large values could hide a small bias.

    def is_ignored(padded: Batch) -> bool:
        alone = torch.cat([subject.rows(padded[row : row + 1].trimmed(), convention) for row in range(len(padded))])
        rounding = _ROUNDING * float(alone.detach().nan_to_num(0, 0, 0).abs().max())
        return torch.allclose(subject.rows(padded, convention), alone, rtol=0, atol=rounding, equal_nan=True)

    with subject.borrowed_weights() as weights:
        trained = [each for each in weights if each.requires_grad]
        for _ in range(_CHANGES):
            rows = subject.rows(batch, convention)
            gradients = torch.autograd.grad(rows, trained, noise_like(rows), materialize_grads=True)
            for weight, gradient in zip(trained, gradients, strict=True):
                weight.data = weight.data + _NOISE * noise_like(weight) * (gradient.to_dense() != 0)
            if not all(map(is_ignored, (zeros[:1], shortest, batch))):
                return False
    return batch.n > 1


def _unless_it_fails(experiment: Callable[[Any], Result], argument: Any) -> Result | None:
    """The result of an experiment, or None if the module cannot be called in that way."""
    try:
        return experiment(argument)
    except ForeignPartError:
        raise
    except Exception:
        return None


def _with_mask(batch: Batch, mask: Tensor) -> Batch:
    return type(batch)(*batch.values, mask)  # type: ignore[call-arg]


def _gradients(outputs: Tensor) -> list[Tensor]:
    """For each intermediate result, where the gradient of a random sum of the outputs is not zero."""
    found: list[Tensor] = []

    def collect(gradients: tuple[Tensor | None, ...]) -> None:
        found.extend(each != 0 for each in gradients if each is not None and each.layout == torch.strided)

    for step in steps_behind(outputs):
        if not hasattr(step, "variable"):
            step.register_prehook(collect)
    torch.autograd.grad(outputs, leaves_behind(outputs), noise_like(outputs), allow_unused=True)
    return found


def _is_only_at(marks: Tensor, real: Tensor) -> bool:
    """Whether some real elements are marked, and no padding. Any two axes may hold the examples and the positions."""
    examples, positions = ([axis for axis, size in enumerate(marks.shape) if size == each] for each in real.shape)
    arrangements = (marks.movedim((a, b), (0, 1)) for a in examples for b in positions if a != b)
    return any(each[real].any() and not each[~real].any() for each in arrangements)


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
def _layer_outputs() -> Iterator[list[Tensor]]:
    """Collect the first output of every layer that this thread runs."""
    thread, outputs = threading.get_ident(), list[Tensor]()

    def hook(layer: nn.Module, inputs: Any, output: Any) -> None:
        if threading.get_ident() == thread:
            outputs.extend(each.detach().clone() for each in tensors_in(output)[:1] if each.layout == torch.strided)

    with nn.modules.module.register_module_forward_hook(hook):
        yield outputs
