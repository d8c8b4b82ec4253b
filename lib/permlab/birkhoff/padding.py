"""How the penalty tells a model about the padding. Names are read as the audit reads them."""

import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab._core.nested import tensors_in
from permlab.birkhoff.passes import Feed, Passes
from permlab.symmetry.batches import Batch, zero_padding
from permlab.symmetry.structure.guessing import counts_elements, named_polarity, names_a_mask

Feeder = Callable[[Batch], Feed]
_REMEDY = "pass a function such as lambda x, mask: model(...), whose mask is True at the real elements"


def feeder(passes: Passes, batch: Batch) -> Feeder:
    """The way to call the model on this batch, which has zeros in its padding, and on others like it."""
    if batch.mask is None:
        return _with_plain_mask
    parameter = _padding_parameter(passes.model, len(batch.values))
    if parameter is None:
        return _with_plain_mask
    if counts_elements(parameter):
        if (batch.mask[:, 1:] > batch.mask[:, :-1]).any():
            raise PermlabError(
                f"the model takes {parameter}, which cannot describe padding that stands before an element; "
                "move the padding of each example to its end"
            )
        return _with_keyword(parameter, lambda real: real.sum(1))
    plain, inverted = _with_keyword(parameter, torch.clone), _with_keyword(parameter, torch.logical_not)
    if not _names_padding(parameter):
        return plain
    if parameter not in passes.findings and not batch.mask.all():  # Some models call a mask of the elements so too.
        is_misnamed = _reads_padding(passes, batch, inverted) and not _reads_padding(passes, batch, plain)
        passes.findings[parameter] = is_misnamed
    return plain if passes.findings.get(parameter) else inverted


def _with_plain_mask(batch: Batch) -> Feed:
    return batch.feed


def _with_keyword(name: str, form: Callable[[Tensor], Tensor]) -> Feeder:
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


def _reads_padding(passes: Passes, batch: Batch, feed: Feeder) -> bool:
    """Whether values in the padding change the outputs, apart from their rows for the padding."""
    filled = batch.with_values(batch.x + zero_padding(torch.ones_like(batch.x), ~batch.real), *batch.values[1:])
    try:
        before, after = (tensors_in(passes.trial(feed(each))) for each in (batch, filled))
    except (RuntimeError, IndexError):  # A mask with the wrong meaning may leave an example without elements.
        return True

    def real_part(values: Tensor) -> Tensor:
        return values[batch.real] if values.shape[:2] == batch.real.shape else values

    pairs = zip(before, after, strict=True)
    return not all(torch.allclose(real_part(old), real_part(new), atol=1e-5) for old, new in pairs)
