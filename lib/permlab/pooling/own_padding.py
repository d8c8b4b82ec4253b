"""An output keeps the model's own values where no real element stands, such as a ranker's -inf at the padding."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch import Tensor

from permlab._core.nested import Path, values_in
from permlab.calling import BATCH, Leaves, Outputs, Subject, named_leaves, names_of
from permlab.calling.declarations import element_axes
from permlab.calling.trees import replaced
from permlab.pooling.batch_norm import KeepStoredStatistics
from permlab.pooling.libraries import given_back


def with_own_padding(pooled: Any, subject: Subject) -> Any:
    """The means, in the layout of the model's output for the given batch, and with its values between them."""
    outputs, means = subject.outputs, values_in(pooled)
    paths = [path for path in outputs.specs if _has_gaps(path, subject)]
    own, new = answer_as_given(lambda: subject.call(subject.structure.join(subject.given))) if paths else {}, {}
    for path in (path for path in paths if path in own):
        source = torch.zeros(own[path].numel() + 1, dtype=torch.long)
        source[_real_entries(own[path], path, subject)] = _real_entries(means[path], path, subject)
        source = source[1:].view(own[path].shape)
        new[path] = _merged(source > 0, means[path].flatten()[source - 1], own[path])
    return replaced(pooled, new) if new else pooled


def rows_with_own_padding(pooled: Any, own: Leaves, real: Tensor) -> Any:
    """The same for means of shape `(batch, n, ...)`. The model may leave out the padding after the longest set."""
    means, new = dict(named_leaves(pooled, numbers=True)), {}
    for path, rows in (each for each in own.items() if each[1].ndim > 1):
        n = rows.shape[1]
        new[path] = _merged(real[:, :n].view(-1, n, *[1] * (rows.ndim - 2)), means[path][:, :n], rows)
    return given_back(replaced(pooled, new), pooled)


def answer_as_given(call: Callable[[], Any]) -> Leaves:
    """The tensors that a call on the padded batch returns. There are none if the model does not run on that batch."""
    with suppress(Exception), KeepStoredStatistics() if torch.is_grad_enabled() else nullcontext():
        return dict(named_leaves(call(), numbers=True))
    return {}


def _merged(real: Tensor, means: Tensor, own: Tensor) -> Tensor:
    """The means at the real entries, and the model's own output at the others."""
    return means.where(real.to(means.device), (_GradientIfUsed.apply(own) if own.requires_grad else own).to(means))


class _GradientIfUsed(torch.autograd.Function):
    """Passes no gradient on if the loss ignores the tensor. Zeros would do the same, but 0 times inf is NaN."""

    @staticmethod
    def forward(values: Tensor) -> Tensor:
        return values.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        """Nothing is saved. `torch.func.grad` requires this method."""

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor | None:
        return gradient if gradient.any() else None


def _has_gaps(path: Path, subject: Subject) -> bool:
    """Whether an output has entries for padding, or for pairs of elements from different examples."""
    spec, given = subject.outputs.specs[path], subject.given
    if any(path[: len(each)] == each for each in subject.outputs.lists):
        return False
    spans_examples = len(given) > 1 and BATCH not in names_of(spec) and len(element_axes(spec)) > 1
    return spans_examples or any(example.padding(tuple(element_axes(spec))).any() for example in given)


def _real_entries(leaf: Tensor, path: Path, subject: Subject) -> Tensor:
    """The numbers of a tensor's real entries, counted from 1, in an order that does not depend on its layout."""
    reader = Outputs(subject.structure, {path: " ".join(names_of(subject.outputs.specs[path]))}, subject.leaves)
    numbers = torch.arange(1, leaf.numel() + 1).view(leaf.shape)
    return torch.cat([part.flatten() for part in reader.parts(path, {path: numbers}, subject.given)])
