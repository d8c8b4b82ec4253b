"""How the penalty tells a model about the padding. Names are read as the audit reads them."""

import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from types import CodeType
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab._core.nested import tensors_in
from permlab.birkhoff.isolation import function_of, is_built_in
from permlab.birkhoff.passes import Feed, Passes
from permlab.calling.guessing import counts_elements, named_polarity, names_a_mask
from permlab.symmetry.batches import Batch, zero_padding

Feeder = Callable[[Batch], Feed]
_REMEDY = "pass a function such as lambda x, mask: model(...), whose mask is True at the real elements"
_TAKE_THE_USUAL_MASK: WeakSet[CodeType] = WeakSet()
"""A loop may make a new lambda in each step. Before it has run, it can be known only by its code."""


def feeder(passes: Passes, batch: Batch) -> Feeder:
    """The way to call the model on this batch, which has zeros in its padding, and on others like it."""
    if batch.mask is None:
        return _with_plain_mask
    parameter = _padding_parameter(passes.model, len(batch.values))
    if parameter is not None and counts_elements(parameter):
        if (batch.mask[:, 1:] > batch.mask[:, :-1]).any():
            raise PermlabError(
                f"the model takes {parameter}, which cannot describe padding that stands before an element; "
                "move the padding of each example to its end"
            )
        return _with_padding(parameter, lambda real: real.sum(1))
    usual, opposite = _with_padding(parameter, torch.clone), _with_padding(parameter, torch.logical_not)
    if parameter is not None and _names_padding(parameter):
        usual, opposite = opposite, usual
    code = getattr(function_of(passes.model), "__code__", None) if passes.isolation.first_module is None else None
    if is_built_in(passes.model) or code in _TAKE_THE_USUAL_MASK:
        return usual
    findings, key = passes.findings, ("takes the opposite mask", parameter)
    if key not in findings:
        findings[key] = _takes_the_opposite(passes, batch, usual, opposite)
    if code is not None and not findings[key]:
        _TAKE_THE_USUAL_MASK.add(code)
    return opposite if findings[key] else usual


def _with_plain_mask(batch: Batch) -> Feed:
    return batch.feed


def _with_padding(name: str | None, form: Callable[[Tensor], Tensor]) -> Feeder:
    if name is None:
        return lambda batch: lambda model: model(*batch.values, form(batch.real))
    return lambda batch: lambda model: model(*batch.values, **{name: form(batch.real)})


def _padding_parameter(model: Any, inputs: int) -> str | None:
    """The parameter that describes the padding. With None, the mask simply follows the inputs."""
    try:
        parameters = list(inspect.signature(_forward_of(model)).parameters.values())
    except (TypeError, ValueError):  # TorchScript and built-in functions may have no signature.
        return None
    if any(each.kind in (each.VAR_POSITIONAL, each.POSITIONAL_ONLY) for each in parameters[: inputs + 1]):
        return None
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
    name = candidates[0]
    return None if [name] == following and not (counts_elements(name) or _names_padding(name)) else name


def _names_padding(name: str) -> bool:
    return names_a_mask(name) and named_polarity(name) is False


def _forward_of(model: Any) -> Any:
    if isinstance(model, partial):
        return partial(_forward_of(model.func), *model.args, **model.keywords)
    if not isinstance(model, nn.Module):
        return model
    is_wrapper = type(model).__name__ in ("OptimizedModule", "DataParallel", "DistributedDataParallel")
    return _forward_of(next(model.children())) if is_wrapper else model.forward


def _takes_the_opposite(passes: Passes, batch: Batch, usual: Feeder, opposite: Feeder) -> bool:
    """Whether only the opposite of the usual mask makes the model read the elements and not the padding."""
    if batch.n > 1 and batch.real.all():  # The trial needs some padding.
        mask = batch.real.clone()
        mask[0, -1] = False
        batch = type(batch)(*[*batch.values, mask]).zeroed()
    filled, emptied = (
        batch.with_values(x, *batch.values[1:])
        for x in (batch.x + zero_padding(torch.ones_like(batch.x), ~batch.real), torch.zeros_like(batch.x))
    )

    def outputs(feed: Feeder, inputs: Batch) -> Tensor:
        """All output values apart from the rows for the padding, or a scalar NaN if the model fails."""
        try:
            found = tensors_in(passes.trial(feed(inputs)))
            kept = (each[batch.real] if each.shape[:2] == batch.real.shape else each for each in found)
            return torch.cat([each.flatten().float().cpu() for each in kept])
        except Exception:  # A model may refuse a mask with the wrong meaning in any way.
            return torch.tensor(torch.nan)

    def reads(feed: Feeder, changed: Batch) -> bool:
        before, after = outputs(feed, batch), outputs(feed, changed)
        return before.shape != after.shape or not torch.allclose(before, after, atol=1e-5)

    for feed in (usual, opposite):
        if not reads(feed, filled) and reads(feed, emptied):
            return feed is opposite
    found = outputs(usual, batch)
    has_run = found.ndim > 0  # The error of a model that fails is raised by the next pass.
    if has_run and found.isnan().any() and not outputs(opposite, batch).isnan().any():
        raise PermlabError(
            f"the model returns NaN for this mask, and a trial cannot tell if it expects the opposite one; {_REMEDY}, "
            "and give the model ~mask if it expects True at the padding"
        )
    return False
