"""How a model is told about the padding of `Sets` and `Graphs`. Its parameters' names suggest how; a trial checks."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from inspect import Parameter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab.calling.arrays import Arguments
from permlab.calling.guessing import counts_elements, named_polarity, names_a_mask
from permlab.symmetry.batches import Batch, zero_padding

_REMEDY = "pass a function such as lambda x, mask: model(...), whose mask is True at the real elements"
_WRAPPERS = ("OptimizedModule", "DataParallel", "DistributedDataParallel")


class PaddingForm(NamedTuple):
    """One way of telling a model where the padding is."""

    meaning: str
    make: Callable[[Tensor, torch.dtype], Tensor]
    """Takes a mask that is True at the real elements, and the model's floating-point type."""


PADDING_FORMS = {
    "real": PaddingForm("True at the real elements", lambda real, dtype: real.clone()),
    "padding": PaddingForm("True at the padding", lambda real, dtype: ~real),
    "lengths": PaddingForm("the number of real elements", lambda real, dtype: real.sum(1)),
    "real-numbers": PaddingForm("1.0 at the real elements", lambda real, dtype: real.to(dtype)),
    "padding-numbers": PaddingForm("1.0 at the padding", lambda real, dtype: (~real).to(dtype)),
    "additive": PaddingForm("-inf at the padding", lambda real, dtype: real.to(dtype).log()),
}


@dataclass(frozen=True)
class Padding:
    """How one model takes the padding. By default a mask follows the inputs, and is True at the real elements."""

    form: str = "real"
    """A key of `PADDING_FORMS`."""
    parameter: str | None = None
    """The keyword under which it is passed. With None it follows the inputs."""

    def arguments(self, batch: Batch) -> Arguments:
        """The arguments with which the model is called on a batch that has a mask."""
        if self.form == "lengths" and (batch.real[:, 1:] > batch.real[:, :-1]).any():
            raise PermlabError(
                f"the model takes {self.parameter}, which cannot describe padding that stands before an element; "
                "move the padding of each example to its end"
            )
        told = PADDING_FORMS[self.form].make(batch.real, batch.x.dtype)
        return ((*batch.values, told), {}) if self.parameter is None else (batch.values, {self.parameter: told})


def named_form(name: str) -> str | None:
    """The form of padding that a parameter's name suggests, if it suggests any."""
    if counts_elements(name) and "mask" not in name.lower():
        return "lengths"
    if names_a_mask(name):
        return "padding" if named_polarity(name) is False else "real"
    return None


def forward_of(model: Any) -> Any:
    """The function whose parameters are the model's. It is found behind `torch.compile` and parallel wrappers."""
    if isinstance(model, partial):
        return partial(forward_of(model.func), *model.args, **model.keywords)
    if not isinstance(model, nn.Module):
        return model
    return forward_of(next(model.children())) if type(model).__name__ in _WRAPPERS else model.forward


def named_padding(model: Any, inputs: int) -> Padding:
    """How a model takes the padding, judged by the names of the parameters that follow its first `inputs`."""
    try:
        parameters = list(inspect.signature(forward_of(model)).parameters.values())
    except (TypeError, ValueError):  # TorchScript and built-in functions may have no signature.
        return Padding()
    if any(each.kind in (each.VAR_POSITIONAL, each.POSITIONAL_ONLY) for each in parameters[: inputs + 1]):
        return Padding()
    further = [each for each in parameters[inputs:] if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each.name for each in further if each.default is Parameter.empty]
    following = [each.name for each in further[:1] if each.kind is not each.KEYWORD_ONLY]
    # Of the `src_mask` and the `src_key_padding_mask` of torch's attention layers, only the second is for padding.
    named = [each.name for each in further if each.name.endswith("padding_mask")]
    named += [each.name for each in further if each.name in ("mask", "lengths")]
    candidates = required or named or following
    if len(required) > 1 or not candidates:
        wanted = f"needs {' and '.join(required)}" if required else "has no parameter for it"
        raise PermlabError(f"the batch has a mask, and the model {wanted}; {_REMEDY}")
    form = named_form(candidates[0]) or "real"
    return Padding(form, None if candidates[:1] == following and form == "real" else candidates[0])


def tried_padding(named: Padding, batch: Batch, run: Callable[[Padding, Batch], list[Tensor]]) -> Padding | None:
    """The opposite of the `named` mask if only that makes the model read the elements and not the padding.

    Otherwise it is `named`, or None if the model did not run. `run` gives the model's outputs, and may raise.
    """
    opposite = replace(named, form="real" if named.form == "padding" else "padding")
    if batch.n > 1 and batch.real.all():  # The trial needs some padding.
        mask = batch.real.clone()
        mask[0, -1] = False
        batch = type(batch)(*[*batch.values, mask])
    batch = batch.zeroed()
    filled, emptied = (
        batch.with_values(x, *batch.values[1:])
        for x in (batch.x + zero_padding(torch.ones_like(batch.x), ~batch.real), torch.zeros_like(batch.x))
    )

    def outputs(padding: Padding, inputs: Batch) -> Tensor:
        """All output values apart from the rows for the padding, or a scalar NaN if the model fails."""
        try:
            found = run(padding, inputs)
        except Exception:  # A model may refuse a mask with the wrong meaning in any way.
            return torch.tensor(torch.nan)
        kept = (each[batch.real.to(each.device)] if each.shape[:2] == batch.real.shape else each for each in found)
        return torch.cat([each.flatten().float().cpu() for each in kept])

    def reads(padding: Padding, changed: Batch) -> bool:
        before, after = given[padding], outputs(padding, changed)
        return before.shape != after.shape or not torch.allclose(before, after, atol=1e-5)

    given: dict[Padding, Tensor] = {}
    for padding in (named, opposite):
        given[padding] = outputs(padding, batch)
        if not reads(padding, filled) and reads(padding, emptied):
            return padding
    if not given[named].ndim:
        return None
    if given[named].isnan().any() and not given[opposite].isnan().any():
        raise PermlabError(
            f"the model returns NaN for this mask, and a trial cannot tell if it expects the opposite one; {_REMEDY}, "
            "and give the model ~mask if it expects True at the padding"
        )
    return named
