"""How a model is told about the padding of `Sets` and `Graphs`, and what the names of its parameters suggest."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import BoundArguments, Parameter, Signature
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab.calling.arrays import Arguments
from permlab.calling.clues import counts_elements, named_polarity, names_a_mask
from permlab.symmetry.batches import Batch

_WRAPPERS = ("OptimizedModule", "DataParallel", "DistributedDataParallel")
_CALLED_MASK = re.compile(r"masks?(_|$)", re.IGNORECASE)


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
    "real-integers": PaddingForm("1 at the real elements", lambda real, dtype: real.long()),
}


@dataclass(frozen=True, eq=False)
class Padding:
    """How one model takes `Sets` or `Graphs`."""

    parameters: tuple[Parameter, ...]
    """The model's parameters, from `parameters_of`."""
    forms: Mapping[str, str]
    """A key of `PADDING_FORMS` for each parameter that is told about the padding."""
    dtype: torch.dtype = torch.float32
    """The type of a mask of numbers, where the inputs are integers."""
    untold: str | None = None
    """In a trial, the parameter that is told that there is no padding."""

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.parameters)

    @cached_property
    def inputs(self) -> list[str]:
        """The parameters that may receive `x` and `adj`."""
        return [each.name for each in _positional(self.parameters) if each.name not in self.forms]

    def arguments(self, batch: Batch) -> Arguments:
        """The arguments with which the model is called. Without a mask, optional parameters keep their defaults."""
        given = dict(zip(self.inputs, batch.values, strict=False))
        dtype = batch.x.dtype if batch.x.is_floating_point() else self.dtype
        for name, form in self.forms.items():
            if batch.mask is None and self.signature.parameters[name].default is not Parameter.empty:
                continue
            real = torch.ones_like(batch.real) if name == self.untold else batch.real
            if form == "lengths" and (real[:, 1:] > real[:, :-1]).any():
                raise PermlabError(
                    f"the model takes {name}, which cannot describe padding that stands before an element; "
                    "move the padding of each example to its end"
                )
            given[name] = PADDING_FORMS[form].make(real, dtype)
        bound = BoundArguments(self.signature, given)
        return bound.args, bound.kwargs


def real_from(form: str, values: Tensor, n: int) -> Tensor:
    """The mask of the real elements among `n`, from values in one of the `PADDING_FORMS`."""
    if form == "lengths":
        return torch.arange(n, device=values.device) < values[..., None]
    return (values != 0) == form.startswith("real")


def named_form(name: str) -> str | None:
    """The form of padding that a parameter's name suggests, if it suggests any."""
    if counts_elements(name) and "mask" not in name.lower():
        return "lengths"
    if names_a_mask(name):
        return "padding" if named_polarity(name) is False else "real"
    return None


def _forward_of(model: Any) -> Any:
    """The function whose parameters are the model's. It is found behind `torch.compile` and parallel wrappers."""
    if isinstance(model, partial):
        return partial(_forward_of(model.func), *model.args, **model.keywords)
    if not isinstance(model, nn.Module):
        return model
    return _forward_of(next(model.children())) if type(model).__name__ in _WRAPPERS else model.forward


def _positional(parameters: tuple[Parameter, ...]) -> list[Parameter]:
    return [each for each in parameters if each.kind is not each.KEYWORD_ONLY]


def _signature(model: Any) -> list[Parameter]:
    try:
        return list(inspect.signature(_forward_of(model)).parameters.values())
    except (TypeError, ValueError):  # TorchScript and built-in functions may have no signature.
        return [Parameter("args", Parameter.VAR_POSITIONAL)]


def parameter_names(model: Any) -> tuple[str, ...]:
    """The names of a model's positional parameters."""
    return tuple(each.name for each in _signature(model) if each.kind <= each.POSITIONAL_OR_KEYWORD)


def parameters_of(model: Any, inputs: int) -> tuple[Parameter, ...]:
    """The parameters of a model that takes this many inputs. A `*args` is written out as the inputs and a mask."""
    found = _signature(model)
    named = tuple(each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    positional = _positional(named)
    if len(positional) > inputs or not any(each.kind is each.VAR_POSITIONAL for each in found):
        return named
    implied = [Parameter(f"input_{place}", Parameter.POSITIONAL_OR_KEYWORD) for place in range(len(positional), inputs)]
    if all(each.name != "mask" for each in named):
        implied.append(Parameter("mask", Parameter.POSITIONAL_OR_KEYWORD, default=None))
    return *positional, *implied, *named[len(positional) :]


def further_parameters(parameters: tuple[Parameter, ...], inputs: int) -> list[Parameter]:
    """The parameters that do not receive the inputs. A mask may come before an input."""
    positional = _positional(parameters)
    # An input may have a name such as `padded` or `counts`, so only the word "mask" moves a parameter aside.
    unmasked = [each.name for each in positional if each.default is each.empty and not _CALLED_MASK.search(each.name)]
    taken = (unmasked if len(unmasked) >= inputs else [each.name for each in positional])[:inputs]
    return [each for each in parameters if each.name not in taken]


def requires_padding(model: Any, batch: Batch) -> bool:
    """Whether a model cannot be called without a mask or lengths, even where nothing is padding."""
    further = further_parameters(parameters_of(model, len(batch.values)), len(batch.values))
    return any(each.default is each.empty and (batch.mask is not None or named_form(each.name)) for each in further)


def likeliest_name(names: list[str]) -> list[str]:
    """The name that most suggests padding, if any does. In torch's layers that is not `src_mask` but its neighbour."""
    return sorted(filter(named_form, names), key=lambda name: (counts_elements(name), "pad" not in name))[:1]


def named_padding(model: Any, inputs: int) -> Padding:
    """How a model takes the padding, judged by names alone. If none tells, the mask follows the inputs."""
    further = further_parameters(parameters := parameters_of(model, inputs), inputs)
    required = [each.name for each in further if each.default is each.empty]
    optional = [each.name for each in further if each.default is None]
    following = [each.name for each in _positional(tuple(further))[:1]]
    names = required or likeliest_name([name for name in optional if not name.startswith(("n_", "num_"))]) or following
    if not names or (len(names) > 1 and not all(map(named_form, names))):
        wanted = f"needs {' and '.join(required)}" if required else "has no parameter for it"
        raise PermlabError(
            f"the batch has a mask, and the model {wanted}; pass a function such as lambda x, mask: model(...), "
            "whose mask is True at the real elements"
        )
    return Padding(parameters, {name: named_form(name) or "real" for name in names})
