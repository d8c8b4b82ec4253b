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
_PAIRS, _MOVES = 192, 12


@dataclass(frozen=True, eq=False)
class KeyDesign:
    """Both brackets come from fresh, longer searches that had no part in the design."""

    key: Tensor
    constants: Lipschitz
    """`constants.distortion` is the figure that was lowered."""
    start: Tensor
    start_constants: Lipschitz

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
    """Lower the ratio of the upper constant to the witnessed lower one, starting from a random key.

    It is a game. A crowd of pairs keeps descending toward the key's weak spots, and the key keeps moving to stretch
    the worst of them. After each round a full search scores the key, and adds its witness to the crowd.

    Args:
        n, d, columns: The key has shape `(d, columns)`, and is designed for sets of `n` points.
        proof_nodes: The budget of the proofs for the start and for the result, as in `lipschitz`.
        progress: Called with the share of the work that is done.

    Returns:
        A `KeyDesign`. The true distortion of its `key` lies between `constants.distortion` and `distortion_proven`.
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
    crowd = scattered(start, n, _PAIRS, generator).to(key).detach()

    scored = []
    for index in range(rounds + 1):
        candidate = key.detach().cpu().double()
        result = lipschitz(candidate, n, seed=generator, starts=96, steps=80, proof_nodes=0, device=target)
        scored.append((result.distortion, candidate))
        if progress:
            progress(index / (rounds + 1))
        if index == rounds:
            break
        fresh = torch.cat([torch.stack(result.witness)[None], scattered(start, n, _PAIRS // 4, generator)]).to(crowd)
        crowd = descend(torch.cat([fresh, crowd[: _PAIRS - len(fresh)]]), key.detach(), eye, 30, 0.2)
        optimizer.param_groups[0]["lr"] = 0.06 * 0.1 ** (index / rounds)
        for _ in range(_MOVES):
            with torch.enable_grad():
                ratios = pair_ratios(normalized(crowd), key).clamp_max(1e6)
                ratios = ratios / torch.linalg.matrix_norm(key.cpu(), 2).to(target)
                optimizer.zero_grad()
                (-10 * (ratios + 1e-3).log()).logsumexp(0).backward()  # a soft minimum
            optimizer.step()
            crowd = descend(crowd, key.detach(), eye, 5, 0.04)

    best = min(scored, key=lambda entry: entry[0])[1]
    best = best * (columns**0.5 / best.norm())
    first, last = (
        lipschitz(matrix, n, seed=generator, starts=512, proof_nodes=proof_nodes, device=target)
        for matrix in (start, best)
    )
    if first.distortion < last.distortion:
        best, last = start, first
    return KeyDesign(best, last, start, first)
