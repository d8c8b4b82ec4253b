"""The penalty of a training step in two halves: drawing on the CPU, and computing on the model's device.

The second half draws nothing. On most steps it reads no value back either, so a CUDA graph can hold it. Both halves
take a penalty with a definite style, as `Birkhoff.for_model` gives it.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from permlab.birkhoff.penalty import Birkhoff, permutes
from permlab.birkhoff.shuffles import Shuffler
from permlab.birkhoff.sites import declared_encoding
from permlab.birkhoff.steps import SMALL_STEP, is_search_due
from permlab.calling import Declared
from permlab.symmetry.batches import Batch
from permlab.symmetry.orders import orders_by_key


def drawn_tangents(
    penalty: Birkhoff, progress: float, mask: Tensor, n: int, generator: torch.Generator, dtype: torch.dtype
) -> Tensor:
    """What the penalty draws for a `(batch, positions)` mask, extended to `n` positions of which the new ones stay.

    For each tangent that is a `(batch, n, n)` soft permutation or, for a shuffle, `(batch, n)` keys to sort by.
    At the strength 0 nothing is drawn, and no element moves.
    """
    (count, width), draws = mask.shape, penalty.strength_at(progress) > 0
    if penalty.style == "shuffle":
        keys = torch.zeros(penalty.tangents, count, n, dtype=dtype)
        for each in keys if draws else ():
            each[:, :width] = torch.rand(count, width, generator=generator)
        return keys
    matrices = torch.eye(n, dtype=dtype).repeat(penalty.tangents, count, 1, 1)
    if draws:
        matrices[..., :width, :width] = torch.stack(penalty.draw(mask, generator, dtype))
    return matrices


def searches_by_step(penalty: Birkhoff | None, network: nn.Module, examples: int) -> Iterator[bool]:
    """For each step, whether it looks for a jump. Only a small step on something other than weights ever does."""
    if penalty is None or penalty.style != "finite-differences" or not isinstance(penalty.epsilon, float):
        return itertools.repeat(False)
    on = declared_encoding(network) if penalty.on == "auto" else penalty.on
    may_jump = penalty.epsilon < SMALL_STEP and on not in dict(network.named_parameters())
    return (may_jump and is_search_due(calls, examples) for calls in itertools.count())


def drawn_terms(
    penalty: Birkhoff, network: nn.Module, batch: Batch, tangents: list[Tensor], searches: bool
) -> tuple[Any, list[Tensor]]:
    """The network's outputs and, for each of the drawn `tangents`, the `(batch,)` penalties at λ = 1.

    `searches` says whether a small step also looks for a jump in the outputs, which reads a value back.
    """
    if penalty.style == "shuffle":
        keys, shuffler = iter(tangents), Shuffler(network, batch, Declared(), penalty.measure, "invariant", True)

        def orders(mask: Tensor, seed: torch.Generator) -> Tensor:
            return orders_by_key(next(keys), mask)

        return shuffler.terms(len(tangents), orders, torch.default_generator, for_training=True, per_distance=False)
    site = penalty.site(network, batch)
    site.avoids_dropout, site.searches = permutes(penalty) and not site.moves_weights, searches
    return penalty.terms(site, tangents)
