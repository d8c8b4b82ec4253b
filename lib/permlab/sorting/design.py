"""Designing a key that distorts distances as little as it can."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from permlab._core import Device, PermlabError, Seed, as_generator, choose_device, whole_number
from permlab.sorting.keys import random_key
from permlab.sorting.lipschitz import Lipschitz, lipschitz
from permlab.sorting.proof.prover import MAX_NODES, PROOF_NODES
from permlab.sorting.search.polish import pair_ratios
from permlab.sorting.search.starts import normalized, scattered
from permlab.sorting.search.worst_pair import descend

MAX_POINTS, MAX_DIMENSION, MAX_COLUMNS = 12, 8, 64
_PAIRS = 192
"""How many pairs of sets are kept as the hard cases for the key."""
_KEY_STEPS = 12
"""The gradient steps of the key in each round."""
_FIRST_LEARNING_RATE, _LEARNING_RATE_DECAY = 0.06, 0.1
"""The key's learning rate falls by the second number over all rounds."""
_SHARPNESS = 10
"""The larger this is, the closer the soft minimum of the ratios is to their true minimum."""


@dataclass(frozen=True, eq=False)
class KeyDesign:
    """The result of `design_key`. Its constants come from new, longer searches that the design did not use."""

    key: Tensor
    """The designed key, of shape `(d, columns)`."""
    constants: Lipschitz
    """The Lipschitz constants of `key`. The design lowers `constants.distortion`."""
    start: Tensor
    """The random key from which the design began."""
    start_constants: Lipschitz
    """The Lipschitz constants of `start`."""

    @property
    def distortion_proven(self) -> float:
        """The designed key's true b/a is at most this. It is infinite if no positive lower constant was proven."""
        return self.constants.distortion_proven


def design_key(
    n: int,
    d: int,
    columns: int,
    *,
    rounds: int = 12,
    proof_nodes: int = PROOF_NODES,
    seed: Seed = 0,
    device: Device = "auto",
    progress: Callable[[float], object] | None = None,
) -> KeyDesign:
    """Optimise a key, so that its sorting embedding distorts distances as little as possible.

    The distortion is b/a, the upper Lipschitz constant over the lower one. The design starts from a random key, and
    alternates two steps. First, many pairs of sets descend toward the smallest ratio under the key. Then the key takes
    a gradient step that raises the smallest of their ratios. After each round, a full search scores the key, and the
    worst pair that it finds joins the others.

    Args:
        n: The number of points in a set, at most 12.
        d: The number of features of a point, at most 8.
        columns: The number of columns of the key, at most 64.
        rounds: How many rounds to run. The key with the best score is kept.
        proof_nodes: The budget of the proofs for the first key and for the result, as in `lipschitz`.
        seed: A number or a `torch.Generator`, which fixes the first key and the searches.
        device: Where the searches run, such as `cpu` or `cuda`. `auto` chooses for you.
        progress: A function that is called with the share of the work that is done.

    Returns:
        A `KeyDesign`. The true distortion of its `key` lies between `constants.distortion` and `distortion_proven`.

    >>> design = design_key(n=2, d=2, columns=3, rounds=1)
    >>> tuple(design.key.shape), design.constants.distortion <= design.start_constants.distortion
    ((2, 3), True)
    """
    n, d = whole_number("n", n, 1, MAX_POINTS), whole_number("d", d, 1, MAX_DIMENSION)
    columns = whole_number("the number of columns", columns, d, MAX_COLUMNS)
    rounds = whole_number("rounds", rounds, 1, 1000)
    proof_nodes = whole_number("proof_nodes", proof_nodes, 0, MAX_NODES)
    if d > 1 and n > 1 and columns <= (d - 1) * n.bit_length():
        raise PermlabError(
            f"every key of {columns} columns has a collision for n = {n} and d = {d}; "
            f"pass more than {(d - 1) * n.bit_length()} columns"
        )
    generator, target = as_generator(seed), choose_device(device)
    start = random_key(d, columns, seed=generator)
    key = start.to(target, torch.float32).requires_grad_()
    optimizer, eye = torch.optim.Adam([key], betas=(0.7, 0.95)), torch.eye(d, device=target)
    pairs = scattered(start, n, _PAIRS, generator).to(key).detach()

    scored = []
    for index in range(rounds + 1):
        candidate = key.detach().cpu().double()
        result = lipschitz(candidate, n, seed=generator, starts=96, steps=80, proof_nodes=0, device=target)
        scored.append((result.distortion, candidate))
        if progress:
            progress(index / (rounds + 1))
        if index == rounds:
            break
        fresh = torch.cat([torch.stack(result.witness)[None], scattered(start, n, _PAIRS // 4, generator)]).to(pairs)
        pairs = descend(torch.cat([fresh, pairs[: _PAIRS - len(fresh)]]), key.detach(), eye, steps=30, rate=0.2)
        optimizer.param_groups[0]["lr"] = _FIRST_LEARNING_RATE * _LEARNING_RATE_DECAY ** (index / rounds)
        for _ in range(_KEY_STEPS):
            with torch.enable_grad():
                ratios = pair_ratios(normalized(pairs), key).clamp_max(1e6)
                ratios = ratios / torch.linalg.matrix_norm(key.cpu(), 2).to(target)
                optimizer.zero_grad()
                (-_SHARPNESS * (ratios + 1e-3).log()).logsumexp(0).backward()  # a soft minimum
            optimizer.step()
            pairs = descend(pairs, key.detach(), eye, steps=5, rate=0.04)

    best = min(scored, key=lambda entry: entry[0])[1]
    best = best * (columns**0.5 / best.norm())
    first, last = (
        lipschitz(matrix, n, seed=generator, starts=512, proof_nodes=proof_nodes, device=target)
        for matrix in (start, best)
    )
    if first.distortion < last.distortion:
        best, last = start, first
    return KeyDesign(best, last, start, first)
