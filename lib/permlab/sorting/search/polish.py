"""Improving pairs of sets with their sortings held fixed. Pairs have shape `(count, 2, n, d)`.

With fixed sortings, the squared output distance is a quadratic form Q. Sorting is the best way to match two columns,
so the form of any other choice of ranks is an upper bound, and a pair with a small form has a small output distance.
"""

import torch
from torch import Tensor

from permlab.sorting.ratios import pair_distances
from permlab.sorting.search.starts import normalized
from permlab.symmetry.distance import align, matching

_ROUNDS = 3
"""The rounds of `polish`."""
_STEPS_PER_SORTING = 6
"""`climb` takes this many steps before it sorts the columns again."""
_RATE_DECAY = 0.01
"""Its step length falls by this factor from the first step to the last."""
_INVERSION_WORK = 2**29
"""Each sorting inverts a matrix. Large pairs get fewer sortings, so that one pair costs at most this much work."""
RATES = (1.5, 0.4, 0.1)
"""The first step lengths of `climb`. The pairs take them in turn."""
_MOST_ENTRIES = 2**21
"""The forms of large sets are costly, so only as many pairs are improved as have this many entries in all."""


def pair_ratios(pairs: Tensor, key: Tensor) -> Tensor:
    """Ratios of pairs near unit size; infinite where the sets are so close that rounding would decide."""
    closest = 1e-4 if pairs.dtype == torch.float32 else 1e-6
    before, after = pair_distances(pairs[..., 0, :, :], pairs[..., 1, :, :], key)
    return (after / before.clamp_min(closest)).masked_fill(before < closest, torch.inf)


def ranks_of(pairs: Tensor, key: Tensor) -> Tensor:
    """The rank of each point in each column, as `(count, 2, n, D)`."""
    return (pairs @ key).argsort(-2).argsort(-2)


def affordable(pairs: Tensor, key: Tensor) -> int:
    """How many pairs of this size can be improved at once."""
    return max(1, _MOST_ENTRIES // max(pairs.shape[1:].numel() ** 2, pairs.shape[2] ** 2 * key.shape[1]))


def climb(
    pairs: Tensor, key: Tensor, sortings: int, ranks: Tensor | None = None, noise: Tensor | None = None
) -> Tensor:
    """Lower each pair's ratio, by gradient ascent on the orbit distance while Q stays equal to 1.

    The gradient is preconditioned with the inverse of Q, so a narrow valley does not slow it down. The best pairs lie
    where several matchings tie and the gradient jumps, so the steps use momentum and shrink steadily.

    Args:
        pairs: The pairs to start from.
        key: The `(d, D)` matrix.
        sortings: How often the columns are sorted, and Q is computed again.
        ranks: Ranks to use in place of the first sorting, as `ranks_of` gives them.
        noise: A vector for each pair, which is added first. It is in coordinates in which Q is the identity and the
            pair has length 1.

    Returns:
        For each pair, the best point that it visited.
    """
    pairs = normalized(pairs)
    sortings = max(1, min(sortings, _INVERSION_WORK // pairs[0].numel() ** 3))
    best, least, velocity = pairs, pair_ratios(pairs, key), torch.zeros_like(pairs.flatten(1))
    # A small multiple of the identity is added to Q, so that it can be inverted.
    ridge = (0.01 * least.clamp_max(1).square() + 1e-13).view(-1, 1, 1) * _identity(velocity.shape[1], key)
    first_rate = torch.tensor(RATES)[torch.arange(len(pairs)) % len(RATES), None].to(key)
    if ranks is not None:
        least = torch.full_like(least, torch.inf)  # With new ranks, the starting point must not be returned.
    for sorting in range(sortings):
        form = _output_form(ranks_of(pairs, key) if sorting or ranks is None else ranks, key) + ridge
        inverse = torch.linalg.inv(form)
        if noise is not None and sorting == 0:
            z, root = pairs.flatten(1)[..., None], torch.linalg.cholesky_ex(form).L
            perturbed = z + (root.mT @ z).norm(dim=1, keepdim=True) * inverse @ root @ noise[..., None]
            pairs = normalized(perturbed.view_as(pairs))
        for step in range(_STEPS_PER_SORTING):
            x, y = pairs.unbind(1)
            order = matching(x, y)[..., None].expand_as(y)
            gaps, z = x - y.gather(1, order), pairs.flatten(1)
            slope = torch.stack([gaps, torch.zeros_like(y).scatter(1, order, -gaps)], 1).flatten(1)
            uphill, form_z = (inverse * slope[:, None]).sum(2), (form * z[:, None]).sum(2)
            length = ((form_z * z).sum(1).clamp_min(0) / (uphill * slope).sum(1).clamp_min(1e-300)).sqrt()
            velocity = 0.5 * velocity + 0.5 * length[:, None] * uphill
            rate = first_rate * _RATE_DECAY ** ((sorting + step / _STEPS_PER_SORTING) / sortings)
            pairs = normalized((z + rate * velocity).view_as(pairs))
        ratios = pair_ratios(pairs, key)
        best, least = pairs.where((ratios < least).view(-1, 1, 1, 1), best), ratios.minimum(least)
    return best


def polish(pairs: Tensor, key: Tensor) -> Tensor:
    """With the matching fixed too, the squared ratio is a quotient zᵀQz / zᵀRz: a generalised eigenproblem.

    With ρ its present value, the flow exp(−t(Q − ρR))z lowers it, and exp(−tQ)z ends on an exact collision if the
    sortings admit one. Both flows are tried at many times t, and the result with the least true ratio is kept.
    """
    times = torch.logspace(-1, 12, 20, dtype=key.dtype, device=key.device)[:, None]
    orbit_form = torch.kron(2 * _identity(2, key) - 1, _identity(pairs[0, 0].numel(), key))
    for _ in range(_ROUNDS):
        x, y = normalized(pairs).unbind(1)
        pairs = torch.stack([x, align(x, y)], 1)
        form, rho = _output_form(ranks_of(pairs, key), key), pair_ratios(pairs, key).clamp_max(1).square()
        values, vectors = torch.linalg.eigh(torch.stack([form - rho.view(-1, 1, 1) * orbit_form, form], 1))
        decay = (-times * (values - values[..., :1])[:, :, None]).exp()
        flowed = (pairs.flatten(1)[:, None, None] @ vectors * decay) @ vectors.mT
        candidates = normalized(torch.cat([pairs[:, None], flowed.view(len(pairs), -1, *pairs.shape[1:])], 1))
        pairs = candidates[torch.arange(len(pairs), device=key.device), pair_ratios(candidates, key).argmin(1)]
    return pairs


def _output_form(ranks: Tensor, key: Tensor) -> Tensor:
    """Q, on flattened pairs."""
    (count, _, n, _), d = ranks.shape, len(key)
    meets = (ranks[:, 0, :, None] == ranks[:, 1, None, :]).to(key.dtype)  # whether column k compares x_i with y_j
    cross = torch.einsum("sijk,abk->siajb", meets, key[:, None] * key[None])
    cross = cross.reshape(count, n * d, n * d)
    square = torch.kron(_identity(n, key), key @ key.T).expand_as(cross)
    return torch.cat([torch.cat([square, -cross], 2), torch.cat([-cross.mT, square], 2)], 1)


def _identity(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=like.dtype, device=like.device)
