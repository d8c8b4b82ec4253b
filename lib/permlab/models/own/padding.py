"""Finding by experiment whether a module that is to be trained takes the padding, or can do without."""

from dataclasses import replace

import torch
from torch import Tensor

from permlab.calling.padding import Padding, parameters_of
from permlab.calling.padding_trials import tried_forms, unless_it_fails
from permlab.models.own.convention import Convention
from permlab.models.own.copy_on_trial import CopyOnTrial, outputs_agree
from permlab.symmetry import Batch

_NOISE = 0.1
"""The size of the random changes to the weights."""
_CHANGES = 3
"""How often the weights are changed while zero padding is tried. Each change lets gradients reach more of them."""


def find_padding(twin: CopyOnTrial) -> Convention:
    """The module's convention with the entries that concern the padding. The module must be in evaluation mode."""
    if twin.start.padding is not None:  # The user's own inputs have shown it.
        return twin.start
    start = Padding(parameters_of(twin.module, len(twin.batch.values)), {})

    def run(padding: Padding, batch: Batch) -> list[Tensor]:
        return [twin.rows(batch, replace(twin.start, padding=padding.forms), padding.untold)]

    with twin.borrowed_weights() as weights:
        for weight in weights:  # A layer that is frozen, or that starts at zero, would hide those before it.
            weight.requires_grad = True
            if not weight.any():
                weight.data = _NOISE * _noise_like(weight).abs()
        forms = tried_forms(start, twin.batch, run, twin.name)
    return replace(twin.start, padding=forms, ignores_zeros=not forms and bool(unless_it_fails(_ignores_zeros, twin)))


def _ignores_zeros(twin: CopyOnTrial) -> bool:
    """Whether zeros after an example leave its outputs the same, also after the weights have been trained.

    Only weights with a gradient are changed, so the row `padding_idx` of an embedding stays zero, as in training.
    """
    batch, convention = twin.batch, replace(twin.start, padding={}, ignores_zeros=True)
    shortest = type(batch)(*[*batch.values, batch.real & (batch.real.cumsum(1) == 1)])
    zeros = shortest.with_values(*map(torch.zeros_like, shortest.values))  # Large values could hide a small bias.

    def is_ignored(padded: Batch) -> bool:
        alone = torch.cat([twin.rows(padded[row : row + 1].trimmed(), convention) for row in range(len(padded))])
        return outputs_agree(twin.rows(padded, convention), alone)

    with twin.borrowed_weights() as weights:
        trained = [each for each in weights if each.requires_grad]
        for _ in range(_CHANGES):
            rows = twin.rows(batch, convention)
            gradients = torch.autograd.grad(rows, trained, _noise_like(rows), materialize_grads=True)
            for weight, gradient in zip(trained, gradients, strict=True):
                weight.data = weight.data + _NOISE * _noise_like(weight) * (gradient.to_dense() != 0)
            if not all(map(is_ignored, (zeros[:1], shortest, batch))):
                return False
    return batch.n > 1


def _noise_like(values: Tensor) -> Tensor:
    """Standard normal numbers from the CPU's generator, which `find_convention` has seeded."""
    return torch.randn(values.shape).to(values)
