"""Adversarial search for the pair of sets that a sorting embedding squeezes most.

Pairs are held as one tensor of shape `(..., 2, n, d)`.
"""

import math

import torch
from torch import Tensor

from permlab.devices import with_float64
from permlab.sorting.ratios import pair_distances
from permlab.symmetry.distance import align

_POLISHED = 12
_POLISH_ROUNDS = 8


def worst_pair(
    key: Tensor, n: int, starts: int, steps: int, generator: torch.Generator, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The pair of least ratio found, in float64 on the CPU, centred, aligned and at orbit distance 1."""
    key = key / (torch.linalg.matrix_norm(key, 2) or 1)
    pairs = _starting_pairs(n, len(key), starts, generator)
    pairs, ratios = _descend(pairs.to(device), key.to(device, torch.float32), steps)

    # Translating a set along the key's weakest direction gives σ_d, so the result is never worse than that.
    weakest = torch.linalg.eigh(key @ key.T).eigenvectors[:, 0]
    translation = _starting_pairs(n, len(key), 1, generator)[0, 0].double() + torch.stack([weakest, -weakest])[:, None]
    best = torch.cat([pairs[ratios.argsort()[:_POLISHED]].cpu().double(), translation[None]])

    best, key = best.to(with_float64(device)), key.to(with_float64(device))
    for _ in range(_POLISH_ROUNDS):
        best = _polish(best, key)
    x, y = _normalized(best[_ratios(best, key).argmin()]).cpu()
    y = align(x, y)
    return x / (x - y).norm(), y / (x - y).norm()


def _starting_pairs(n: int, d: int, starts: int, generator: torch.Generator) -> Tensor:
    """Gaussian pairs; half of them start at Y = −X, near which the symmetric collisions lie."""
    pairs = torch.randn(starts, 2, n, d, generator=generator, dtype=torch.float32)
    pairs[1::2, 1] = -pairs[1::2, 0]
    return pairs


def _normalized(pairs: Tensor) -> Tensor:
    """Centre each pair and scale it to norm 1. Neither changes its ratio."""
    pairs = pairs - pairs.mean((-3, -2), keepdim=True)
    return pairs / torch.linalg.vector_norm(pairs, dim=(-3, -2, -1), keepdim=True).clamp_min(1e-30)


def _ratios(pairs: Tensor, key: Tensor) -> Tensor:
    """Ratios of normalised pairs; infinite where the sets are so close that rounding would decide."""
    before, after = pair_distances(pairs[..., 0, :, :], pairs[..., 1, :, :], key)
    return (after / before.clamp_min(1e-4)).masked_fill(before < 1e-4, torch.inf)


@torch.enable_grad()
def _descend(pairs: Tensor, key: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Normalised gradient descent with momentum on all starts at once, keeping the best point of each."""
    best, least = _normalized(pairs), pairs.new_full((len(pairs),), torch.inf)
    velocity = torch.zeros_like(pairs)
    for step in range(steps):
        pairs = _normalized(pairs).requires_grad_()
        ratios = _ratios(pairs, key)
        (gradient,) = torch.autograd.grad(ratios.sum(), pairs)
        pairs, ratios = pairs.detach(), ratios.detach()
        best, least = pairs.where((ratios < least).view(-1, 1, 1, 1), best), ratios.minimum(least)
        velocity = 0.8 * velocity + 0.2 * _normalized(gradient)
        pairs = pairs - 0.3 * math.exp(-4.5 * (step / steps) ** 2) * velocity
    return best, least


def _polish(pairs: Tensor, key: Tensor) -> Tensor:
    """Improve each pair with its sortings and matching held fixed.

    The squared ratio is then a quotient zᵀQz / zᵀRz of quadratic forms. With ρ its present value, the
    flow exp(−t(Q − ρR))z lowers it, and exp(−tQ)z ends on an exact collision if the sortings admit one.
    Both flows are tried at many times t, and the true ratio picks the winner.
    """
    x, y = _normalized(pairs).unbind(1)
    pairs = torch.stack([x, align(x, y)], 1)
    numerator, denominator = _quadratic_forms(pairs, key)
    rho = _ratios(pairs, key).clamp_max(1).square().view(-1, 1, 1)
    values, vectors = torch.linalg.eigh(torch.stack([numerator - rho * denominator, numerator], 1))

    times = torch.logspace(-1, 10, 23, dtype=key.dtype, device=key.device)[:, None]
    decay = (-times * (values - values[..., :1])[:, :, None]).exp()
    flowed = (pairs.flatten(1)[:, None, None] @ vectors * decay) @ vectors.mT
    candidates = _normalized(torch.cat([pairs[:, None], flowed.view(len(pairs), -1, *pairs.shape[1:])], 1))
    return candidates[torch.arange(len(pairs), device=key.device), _ratios(candidates, key).argmin(1)]


def _quadratic_forms(pairs: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    """Q and R, the squared output and orbit distances of aligned pairs, as forms on flattened pairs."""
    count, _, n, d = pairs.shape
    eye = torch.eye(n * d, dtype=key.dtype, device=key.device)
    signs = torch.tensor([[1.0, -1.0], [-1.0, 1.0]]).to(key)
    ranks = (pairs @ key).argsort(-2).argsort(-2)
    # Column k compares x_i with y_j where their ranks in that column agree.
    meets = (ranks[:, 0, :, None] == ranks[:, 1, None, :]).to(key.dtype)
    cross = torch.einsum("sijk,abk->siajb", meets, key[:, None] * key[None]).reshape(count, n * d, n * d)
    square = torch.kron(eye[:n, :n].contiguous(), key @ key.T).expand_as(cross)
    numerator = torch.cat([torch.cat([square, -cross], 2), torch.cat([-cross.mT, square], 2)], 1)
    return numerator, torch.kron(signs, eye)
