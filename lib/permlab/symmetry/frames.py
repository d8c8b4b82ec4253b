"""Frames of principal axes: a few standard poses of a cloud, which are the same however the cloud was turned.

A mean over them is exactly invariant (frame averaging, Puny et al., 2022). Where principal axes are not unique, the
directions of the farthest points take their place. The poses have weights, which let one rule pass gradually into the
other, as in the weighted frames of Dym, Lawrence and Siegel (2024). So rounding never decides between two rules.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.symmetry.batches import zero_padding
from permlab.symmetry.motion_groups import Group, named_group
from permlab.symmetry.motions import Motion

MAX_FRAMES = 4096
"""The most poses of one cloud."""
_CLOSE = 0.01
"""Two lengths count as different if they differ by this share, and as equal if they differ by half of it."""
_ROUNDING = 1e-6
"""A width below this share of a cloud's length is rounding, whose direction has no useful derivative."""
_SQUARINGS = 12
"""So many squarings of a covariance matrix leave only its first axis, if the second is shorter by `_CLOSE / 2`."""


@dataclass(frozen=True, eq=False)
class Frames:
    """The standard poses of a batch of clouds. All tensors are on the CPU."""

    rows: Tensor
    """`(m,)`: the cloud to which each pose belongs, in increasing order."""
    motions: Motion
    """For each pose, the motion that takes the cloud there."""
    weights: Tensor
    """`(m,)`, in float64. The weights of one cloud's poses add up to 1."""
    collinear: Tensor
    """`(batch,)`: 1 for a cloud that lies on a line or in one point, and 0 for one that clearly does not. Nothing
    then fixes the turn about that line, and the poses hold its quarter turns."""


class _Choices(NamedTuple):
    """Poses of which the first few axes have been chosen. The other rows of `axes` span what is left."""

    rows: Tensor
    weights: Tensor
    axes: Tensor


def principal_frames(
    points: Tensor, mask: Tensor | None = None, group: str | Group = "E3", vectors: Tensor | None = None
) -> Frames:
    """Find the standard poses of clouds. The motions and the weights are differentiable in the points.

    Args:
        points: Clouds of shape `(batch, n, d)`.
        mask: Booleans of shape `(batch, n)`, True at real points.
        group: With translations, each pose has its centroid at the origin. Without reflections, no pose is mirrored.
        vectors: `(batch, k, d)`, such as velocities, with zeros as padding. They are read only for a cloud on a line,
            where they fix the turn about that line.

    Returns:
        `Frames`. A cloud with distinct principal axes has one pose for each choice of their signs.

    >>> cloud = torch.tensor([[[0.0, 0.0, 0.0], [3.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 1.0]]])
    >>> len(principal_frames(cloud).motions), len(principal_frames(cloud, group="SE3").motions)
    (8, 4)
    """
    group = continuous_group(group)
    if points.ndim != 3 or points.shape[-1] != group.dimension:
        raise PermlabError(f"the points have shape {tuple(points.shape)}; {group} needs (batch, n, {group.dimension})")
    real = torch.ones(points.shape[:2], dtype=torch.bool) if mask is None else mask.cpu()
    points = zero_padding(points.cpu().double(), real)
    if not points.isfinite().all():
        raise PermlabError("a point has NaN or an infinite value, so its cloud has no axes; pass finite coordinates")
    centres = _centroids(points, real) if group.translations else points.new_zeros(len(points), group.dimension)
    anchors = _of_length_one(zero_padding(points - centres[:, None], real))
    chosen, collinear = _choose_axes(anchors)
    if vectors is not None and collinear.any():
        further = _of_length_one(vectors.cpu().double()) * collinear[:, None, None]
        chosen, collinear = _choose_axes(_of_length_one(torch.cat([anchors, further], 1)))

    signs = torch.tensor([*product((1.0, -1.0), repeat=group.dimension)], dtype=torch.float64)
    matrices = (chosen.axes[:, None] * signs[..., None]).flatten(0, 1)
    rows, weights = (each.repeat_interleave(len(signs)) for each in (chosen.rows, chosen.weights / len(signs)))
    if not group.reflections:
        kept = matrices.detach().det() > 0
        rows, weights, matrices = rows[kept], 2 * weights[kept], matrices[kept]
    return Frames(rows, Motion.linear(matrices) @ Motion.translation(-centres[rows]), weights, collinear.detach())


def continuous_group(name: str | Group) -> Group:
    """The group of this name, which must not be one for images."""
    if (group := named_group(name)).finite:
        raise PermlabError(
            f"{group} is a finite group, which has neither principal axes nor small turns; "
            'average over its elements with repair(..., group=), or pass a group such as "SO2" or "E3"'
        )
    return group


def _centroids(points: Tensor, real: Tensor) -> Tensor:
    """The mean is taken relative to one real point, so that points which coincide become exactly zero."""
    first = (points * (real & (real.cumsum(1) == 1))[..., None]).sum(1)
    return first + zero_padding(points - first[:, None], real).sum(1) / real.sum(1, keepdim=True).clamp_min(1)


def _of_length_one(clouds: Tensor) -> Tensor:
    """Each cloud, scaled so that the squares of its coordinates add up to 1. A cloud of zeros stays as it is."""
    squares = clouds.square().sum((1, 2), keepdim=True)
    return clouds / squares.where(squares > 0, 1).sqrt()


def _distinctness(ratio_of_squares: Tensor) -> Tensor:
    """1 if the shorter of two lengths is clearly shorter, and 0 if they count as equal."""
    return _smooth_step((1 - ratio_of_squares) / _CLOSE - 1)


def _smooth_step(t: Tensor) -> Tensor:
    t = t.clamp(0, 1)
    return t * t * (3 - 2 * t)


def _choose_axes(anchors: Tensor) -> tuple[_Choices, Tensor]:
    """Choose one axis after another, up to their signs. It also returns `Frames.collinear`."""
    count, _, d = anchors.shape
    chosen = _Choices(torch.arange(count), anchors.new_ones(count), torch.eye(d).double().expand(count, d, d))
    for done in range(d - 1):
        rest = anchors[chosen.rows] @ chosen.axes[:, done:].mT
        parents, shares, directions = _next_axes(rest)
        rows, thinness = chosen.rows[parents], 1 - _smooth_step(rest.square().sum((1, 2)) / _CLOSE**2 * 4 / 3 - 1 / 3)
        collinear = anchors.new_zeros(count).index_add(0, chosen.rows, chosen.weights * thinness)
        _require_few(rows, d)
        axes = torch.cat([chosen.axes[parents, :done], _completed(directions) @ chosen.axes[parents, done:]], 1)
        chosen = _in_every_place(_Choices(rows, chosen.weights[parents] * shares, axes), thinness[parents], done)
    order = chosen.rows.argsort(stable=True)
    return _Choices(*(each[order] for each in chosen)), collinear


def _next_axes(clouds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The candidates for the first axis of each cloud: the cloud of each, its share, and its unit direction."""
    covariance = clouds.mT @ clouds
    is_flat = covariance.detach().diagonal(dim1=1, dim2=2).sum(1) <= _ROUNDING**2
    if clouds.requires_grad:
        covariance = covariance.where(~is_flat[:, None, None], covariance.detach())
    variances = torch.linalg.eigvalsh(covariance)
    share = _distinctness(variances[:, -2] / variances[:, -1].where(~is_flat, 1)).where(~is_flat, 1)
    clear, unclear = (share > 0).nonzero()[:, 0], (share < 1).nonzero()[:, 0]
    principal = clear, share[clear], _first_axes(covariance[clear], is_flat[clear])
    if not len(unclear):
        return principal

    squares = clouds[unclear].square().sum(2)
    nearness = 1 - _distinctness(squares / squares.amax(1, keepdim=True))
    nearness = nearness / nearness.sum(1, keepdim=True) * (1 - share[unclear, None])
    cloud, point = nearness.nonzero(as_tuple=True)
    directions = clouds[unclear[cloud], point] / squares[cloud, point, None].sqrt()
    parents, shares, axes = map(
        torch.cat, zip(principal, (unclear[cloud], nearness[cloud, point], directions), strict=True)
    )
    return parents, shares, axes


def _first_axes(covariance: Tensor, is_flat: Tensor) -> Tensor:
    """The eigenvector of the largest eigenvalue.

    Its derivative comes from the power method, since that of `eigh` is NaN where two smaller eigenvalues are equal.
    """
    axes = torch.linalg.eigh(covariance.detach()).eigenvectors[:, :, -1]
    if not covariance.requires_grad:
        return axes
    power = covariance.where(~is_flat[:, None, None], torch.eye(covariance.shape[1], dtype=torch.float64))
    for _ in range(_SQUARINGS):
        power = power / torch.linalg.matrix_norm(power, keepdim=True)
        power = power @ power
    return torch.nn.functional.normalize((power @ axes[..., None])[..., 0], dim=1)


def _completed(directions: Tensor) -> Tensor:
    """Orthogonal matrices whose first rows are these unit vectors, up to sign. They are Householder reflections."""
    identity = torch.eye(directions.shape[1], dtype=torch.float64)
    normals = directions + torch.where(directions[:, :1] < 0, -identity[0], identity[0])
    return identity - 2 * normals[:, :, None] * normals[:, None] / normals.square().sum(1)[:, None, None]


def _in_every_place(chosen: _Choices, thinness: Tensor, done: int) -> _Choices:
    """Where a cloud has no width in the remaining directions, each of their axes comes first equally often."""
    thin, count = (thinness > 0).nonzero()[:, 0], chosen.axes.shape[1] - done
    if not len(thin):
        return chosen
    each, (fixed, rest) = chosen.weights * thinness / count, chosen.axes[thin].tensor_split([done], 1)
    parts = [_Choices(chosen.rows, chosen.weights - (count - 1) * each, chosen.axes)]
    parts += [_Choices(chosen.rows[thin], each[thin], torch.cat([fixed, rest.roll(k, 1)], 1)) for k in range(1, count)]
    return _Choices(*map(torch.cat, zip(*parts, strict=True)))


def _require_few(rows: Tensor, dimension: int) -> None:
    counts = rows.bincount(minlength=1)
    if counts.max() * 2**dimension > MAX_FRAMES:
        raise PermlabError(
            f"cloud {int(counts.argmax())} is so round that it has no principal axes, and its farthest points give "
            f"more than {MAX_FRAMES:,} poses; keep fewer of its points, or average over random rotations"
        )
