"""Checking that a stack, or a step that stays on the device, computes what the plain step of each run does."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from permlab._core import as_generator
from permlab._core.layers import layer_output
from permlab.datasets.examples import joined, sizes_of, take
from permlab.symmetry import Batch
from permlab.training.hidden_state import one_hidden_state
from permlab.training.stack import NetworkStack

if TYPE_CHECKING:
    from permlab.training.loop import Trainer

_EXAMPLES, _CANDIDATES = 4, 256
"""The check uses the smallest few of the first training examples, since those get the most padding."""
_assert_close = partial(torch.testing.assert_close, rtol=1e-6, atol=1e-8)


def agrees_with_plain_steps(trainers: Sequence["Trainer"]) -> bool:
    """Whether the networks of some runs, called together on one padded batch, behave as each does alone.

    They must give the same outputs, latent layers and gradients, and have one hidden state that never changes. The
    check runs in float64 on the CPU, on networks of its own, so the runs are not affected.
    """
    try:
        networks = [_network_to_check(trainer) for trainer in trainers]
        with one_hidden_state(networks), torch.enable_grad():
            _compare(networks, trainers)
    except Exception:  # They differ, or the check cannot tell. If the model itself fails, its plain step will say so.
        return False
    return True


def _network_to_check(trainer: "Trainer") -> nn.Module:
    """The run's network with noise on its weights, since a layer that starts at zero would hide those before it."""
    network, generator = trainer.settings.build_model().network.eval(), as_generator(trainer.settings.seed)
    network.double()
    for weights in network.parameters():
        if weights.requires_grad:
            weights.data += 0.01 * torch.randn(weights.shape, generator=generator)
    return network


def _compare(networks: Sequence[nn.Module], trainers: Sequence["Trainer"]) -> None:
    plain, padded = zip(*map(_examples, trainers), strict=True)
    stack = NetworkStack(networks, trainers[0].settings.penalty is not None) if len(networks) > 1 else None

    alone = [_results(network.train(), batch) for network, batch in zip(networks, plain, strict=True)]
    gradients = [[weights.grad for weights in network.parameters()] for network in networks]
    networks[0].zero_grad()
    together = _results(stack or networks[0], joined(padded))
    _assert_close(together, [torch.cat(parts) for parts in zip(*alone, strict=True)])
    _assert_close(stack.gradients() if stack else [[weights.grad for weights in networks[0].parameters()]], gradients)

    for network in networks:
        network.eval()  # The mode is a part of the hidden state.


def _examples(trainer: "Trainer") -> list[Batch]:
    """A few standardised examples in float64: as the plain step gets them, and with more padding."""
    inputs, rows = trainer.data.inputs, trainer.data.train[:_CANDIDATES]
    sizes, order = sizes_of(inputs)[rows].sort(stable=True)
    batch = take(inputs, rows[order[:_EXAMPLES]]).to(trainer.run.device)
    forms = batch, batch.padded(int(sizes[-1]))
    return [trainer.run.model.standardize(each).to("cpu", torch.float64) for each in forms]


def _results(network: nn.Module, batch: Batch) -> list[Tensor]:
    """The outputs and the latent layer. A backward pass leaves gradients on the parameters."""
    outputs, latent = layer_output(network, "latent", lambda: batch.feed(network))
    outputs.sin().sum().backward()
    return [outputs, latent]
