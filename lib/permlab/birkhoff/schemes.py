"""Ways to draw a soft permutation for each example of a batch (Murphy 2021, Section 5.2.3).

Each scheme draws a doubly stochastic target M, and the soft permutation is a step from the identity toward it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_tensor, moved, number, one_of, with_float64
from permlab._core.tensors import fresh_generator
from permlab.birkhoff.polytope import distance_from_identity, random_swap_orders, step_toward
from permlab.symmetry.batches import ArrayLike, real_first
from permlab.symmetry.orders import shuffling_orders

MAX_STICKS = 200
"""Stick-breaking fills a matrix one entry at a time, so it takes sets of at most this size."""
_COOLING_ROUNDS, _SINKHORN_ROUNDS = 40, 50
"""Sinkhorn's method runs 50 rounds, and lowers the temperature during the first 40."""


@dataclass(frozen=True)
class Scheme:
    """One way to draw targets."""

    summary: str
    draw: Callable[[Tensor, float, torch.Generator], Tensor]
    """From a `(batch, n)` mask with its padding last and a temperature, to targets that are 0 on the padding."""
    reach: Callable[[int], float]
    """The largest ε that the scheme offers for a set of this size."""
    tempered: bool = False


def soft_permutations(
    mask: ArrayLike,
    distance: float | None,
    scheme: str = "segment",
    *,
    temperature: float = 1.0,
    seed: Seed | None = None,
    dtype: torch.dtype = torch.float64,
) -> Tensor:
    """Draw a soft permutation, which is a doubly stochastic matrix, for each example (Murphy, 2021, Section 5.2.3).

    The scheme draws a target matrix, and the result is a step from the identity toward that target. Padding stays in
    place, and a set of one element gets the identity.

    Args:
        mask: Booleans of shape `(batch, n)`, True at real elements.
        distance: ε, the Frobenius distance of each result from the identity. With None, the result is the target
            itself.
        scheme: The kind of target. `segment` is the swap of two random elements, `center` replaces every element by the
            mean, and `permutation` is a random permutation other than the identity. `sinkhorn` and `stick-breaking`
            draw a random matrix from inside the Birkhoff polytope.
        temperature: For `sinkhorn` and `stick-breaking`. Near 0, their targets are almost permutations.
        seed: A number or a `torch.Generator`, which fixes the draw. By default every call draws new matrices.
        dtype: The type of the result.

    Returns:
        Doubly stochastic matrices of shape `(batch, n, n)`.

    >>> soft_permutations([[True, False, True]], 1.0).tolist()
    [[[0.5, 0.0, 0.5], [0.0, 1.0, 0.0], [0.5, 0.0, 0.5]]]
    """
    name, mask = one_of("scheme", scheme, SCHEMES), as_tensor(mask, "mask").bool()
    if mask.ndim != 2:
        raise PermlabError(f"mask has shape {tuple(mask.shape)}; pass (batch, n), as in torch.ones(8, 5)")
    if (place := with_float64(mask.device)) != mask.device:  # The matrices are drawn in float64.
        drawn = soft_permutations(mask.to(place), distance, scheme, temperature=temperature, seed=seed, dtype=dtype)
        return moved(drawn, mask.device, torch.float32 if dtype == torch.float64 else dtype)
    # Every scheme allows an ε of up to 1, so the sizes of the sets matter only for a longer step.
    if distance is not None and number("the distance ε", distance, positive=True) > 1:
        size = min((size for size in mask.sum(1).tolist() if size > 1), default=None)
        if size and distance > (reach := SCHEMES[name].reach(size)):
            raise PermlabError(
                f"the distance ε is {distance:g}, which leaves the Birkhoff polytope for the scheme {name} "
                f"on {size} elements; pass an ε above 0 and at most {reach:.6g}"
            )

    padded = not mask.all()
    packed = mask.gather(1, real_first(mask)) if padded else mask
    targets = SCHEMES[name].draw(packed, number("the temperature", temperature, positive=True), fresh_generator(seed))
    targets = targets.to(dtype).to(mask.device)
    if name not in ("segment", "center"):
        targets = _away_from_identity(targets, packed, distance or 0.01)
    if padded:
        targets = _reordered(targets + torch.diag_embed(~packed), *[real_first(mask).argsort(1)] * 2)
    return targets if distance is None else step_toward(targets, distance)


def _pairs(mask: Tensor) -> Tensor:
    return mask[:, :, None] & mask[:, None, :]


def _reordered(matrices: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    shape = matrices.shape
    return matrices.gather(1, rows[:, :, None].expand(shape)).gather(2, columns[:, None, :].expand(shape))


def _away_from_identity(targets: Tensor, mask: Tensor, distance: float) -> Tensor:
    """Shift the columns of any target that lies within `distance` of the identity.

    The traces of the n cyclic shifts average 1, so the least is at most 1, and that shift is at least √(n − 1)
    from the identity. A permutation is at least 2 away.
    """
    position, sizes = torch.arange(mask.shape[1], device=mask.device), mask.sum(1).clamp_min(1).view(-1, 1, 1)
    shifted = torch.where(mask[:, :, None], (position[:, None] + position) % sizes, position[:, None])
    best = targets.gather(2, shifted).sum(1).argmin(1)
    columns = shifted.gather(2, best.view(-1, 1, 1).expand(-1, len(position), 1)).mT.expand_as(targets)
    near = distance_from_identity(targets + torch.diag_embed(~mask)) < distance
    return torch.where(near.view(-1, 1, 1), targets.gather(2, columns), targets)


def _segment(mask: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    return torch.eye(mask.shape[1], device=mask.device)[random_swap_orders(mask, seed=generator)] * _pairs(mask)


def _center(mask: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    return _pairs(mask).cpu().double() / mask.sum(1).clamp_min(1).view(-1, 1, 1).cpu()


def _permutation(mask: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    return torch.eye(mask.shape[1], device=mask.device)[shuffling_orders(mask, seed=generator)] * _pairs(mask)


def _sinkhorn(mask: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    """Normalise the rows and columns of exp(Gumbel noise / τ) in turn.

    That converges only in the limit. The last step, by Altschuler, Weed and Rigollet (2017), is exact: scale
    down any row that is too heavy, and spread the missing mass as a matrix of rank one.
    """
    mask = mask.cpu()
    warm = max(temperature, 1)  # A low temperature converges slowly, so it is reached step by step.
    noise = -torch.empty(_pairs(mask).shape, dtype=torch.float64).exponential_(generator=generator).log()
    logits = (noise / warm).masked_fill(~(_pairs(mask) | torch.eye(mask.shape[1], dtype=torch.bool)), -math.inf)
    for step in range(_SINKHORN_ROUNDS):
        sharper = (warm / temperature) ** (1 / _COOLING_ROUNDS) if step < _COOLING_ROUNDS else 1
        logits = (sharper * logits).log_softmax(2).log_softmax(1)
    matrices = logits.exp() / logits.exp().sum(2, keepdim=True).clamp_min(1)
    rows, columns = ((1 - matrices.sum(axis, keepdim=True)).clamp_min(0) for axis in (2, 1))
    return (matrices + rows * columns / rows.sum(1, keepdim=True).clamp_min(1e-15)) * _pairs(mask)


def _stick_breaking(mask: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    """Give each entry a random share of what its row and column still allow (Linderman et al., 2018).

    Early entries tend to get more, so the rows and columns are shuffled afterward.
    """
    mask = mask.cpu()
    batch, n = mask.shape
    if n > MAX_STICKS:
        raise PermlabError(f"stick-breaking takes at most {MAX_STICKS} elements, not {n:,}; use the scheme sinkhorn")
    later = (mask.sum(1) - 1 - torch.arange(n)[:, None]).clamp_min(1)
    noise = torch.rand(n, n, batch, generator=generator, dtype=torch.float64).logit()
    shares = ((noise - later.log()) / temperature).sigmoid().numpy()
    entries, column_left = np.zeros((n, n, batch)), mask.T.double().numpy().copy()
    for i, row_left in enumerate(mask.T.double().numpy().copy()):
        room_after = column_left[::-1].cumsum(0)[::-1] - column_left
        for j in range(n):
            most = np.minimum(row_left, column_left[j])
            least = np.minimum(np.maximum(row_left - room_after[j], 0), most)
            entries[i, j] = np.minimum(least + shares[i, j] * (most - least), most)
            row_left -= entries[i, j]
            column_left[j] -= entries[i, j]
    orders = (shuffling_orders(mask, seed=generator) for _ in range(2))
    return _reordered(torch.from_numpy(entries).permute(2, 0, 1), *orders)


def _to_center(size: int) -> float:
    return math.sqrt(size - 1)


SCHEMES = {
    "segment": Scheme("Toward the swap of two random elements.", _segment, lambda _: 2),
    "center": Scheme("Toward the centre, where every element is the mean.", _center, _to_center),
    "permutation": Scheme("Toward a random permutation other than the identity.", _permutation, lambda _: 2),
    "sinkhorn": Scheme("Toward random positive entries, balanced by Sinkhorn's method.", _sinkhorn, _to_center, True),
    "stick-breaking": Scheme("Toward a matrix drawn entry by entry.", _stick_breaking, _to_center, True),
}
