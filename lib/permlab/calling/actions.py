"""How a rotation, a reflection or a translation acts on one declared tensor. Inputs and outputs share this."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, as_generator, moved
from permlab.calling.declarations import BATCH, XYZ, Geometric, Image, Irreps, Points, Spec, Vectors, own_names, written
from permlab.symmetry import Group, Motion

MAX_DEGREE = 11
"""The highest degree of e3nn's spherical harmonics."""


def transformed(values: Tensor, spec: Spec | None, motion: Motion, along: int | None = None) -> Tensor:
    """What a tensor becomes under a motion. It is differentiable in the tensor and, except for images, in the motion.

    Args:
        values: A tensor with the axes of `spec`. One example's part, without the axis `b`, will do too.
        spec: Its declaration. Anything but `Points`, `Vectors`, `Irreps` and `Image` stays as it is.
        motion: One motion, or a stack with a motion for each position along the axis number `along`.
        along: By default the axis `b`, or else the first axis.

    >>> quarter = Motion.linear([[0, -1], [1, 0]]) @ Motion.translation([1, 0])
    >>> x = torch.tensor([[1.0, 0.0]])
    >>> transformed(x, Points("n xyz"), quarter).tolist(), transformed(x, Vectors("n xyz"), quarter).tolist()
    ([[0.0, 2.0]], [[0.0, 1.0]])
    """
    if not isinstance(spec, Geometric):
        return values
    names = list(own_names(spec))
    if values.ndim < len(names):
        names = [name for name in names if name != BATCH]
    if motion.matrix.ndim == 2:
        return _rows_transformed(values[None], spec, [BATCH, *names], motion[None])[0]
    along = (names.index(BATCH) if BATCH in names else 0) if along is None else along
    names.insert(0, names.pop(along))
    return _rows_transformed(values.movedim(along, 0), spec, names, motion).movedim(0, along)


def _rows_transformed(values: Tensor, spec: Geometric, names: list[str], motions: Motion) -> Tensor:
    """Each row along the first axis has its own motion."""
    if not values.numel():
        return values
    if isinstance(spec, Image):
        dims = names.index("h") - 1, names.index("w") - 1
        return torch.stack([_picture(row, dims, matrix) for row, matrix in zip(values, motions.matrix, strict=True)])
    if isinstance(spec, Irreps):
        return _irreps(values, spec.irreps, motions.matrix)
    d = motions.dimension
    for dim in (dim for dim, name in enumerate(names) if name == XYZ):
        last = values.movedim(dim, -1)
        turned = motions.move(last[..., :d]) if isinstance(spec, Points) else motions.turn(last[..., :d])
        values = torch.cat([turned, last[..., d:]], -1).movedim(-1, dim)
    if isinstance(spec, Vectors) and spec.pseudo:
        values = values * _signs(motions.matrix, values).view(-1, *[1] * (values.ndim - 1))
    return values


def _signs(matrices: Tensor, like: Tensor) -> Tensor:
    """−1 for each matrix that reflects, and 1 for the others."""
    return moved(matrices.detach().det().sign(), like.device, like.dtype)


def _picture(values: Tensor, dims: tuple[int, int], matrix: Tensor) -> Tensor:
    """The x axis of a picture points right, and its y axis up. So y runs against the numbers of the rows."""
    (xx, xy), (yx, yy) = matrix.tolist()
    if max(abs(xx), abs(xy)) < 1 - 1e-9:
        raise PermlabError('an Image has only quarter turns and flips; pass group="C4", "D4" or "flip"')
    if abs(xx) > abs(xy):
        return values.flip([dim for dim, sign in zip(dims, (yy, xx), strict=True) if sign < 0])
    return values.transpose(*dims).flip([dim for dim, sign in zip(dims, (yx, xy), strict=True) if sign > 0])


def parsed_irreps(irreps: Any) -> Any:
    """e3nn's own object for a text such as `"4x0e+2x1o"`. e3nn is imported only here, since that is slow."""
    try:
        from e3nn import o3
    except ImportError:
        raise PermlabError("Irreps needs e3nn; install it with: pip install e3nn") from None
    try:
        return o3.Irreps(irreps)
    except (ValueError, TypeError):
        raise PermlabError(f'irreps is {irreps!r}; write them as e3nn does, as in "4x0e+2x1o"') from None


def _irreps(values: Tensor, irreps: str, matrices: Tensor) -> Tensor:
    signs, blocks = _signs(matrices, matrices)[:, None, None], list(parsed_irreps(irreps))
    parts = []
    for (count, irrep), part in zip(blocks, values.split([block.dim for block in blocks], -1), strict=True):
        matrix = _wigner(irrep.l, matrices * signs) * (signs if irrep.p < 0 else 1)
        rows = part.reshape(len(part), part.shape[1:-1].numel() * count, irrep.dim)
        parts.append((rows @ moved(matrix, part.device, part.dtype).mT).reshape(part.shape))
    return torch.cat(parts, -1)


def _wigner(degree: int, rotations: Tensor) -> Tensor:
    """The matrices D with Y(Rx) = D Y(x), for e3nn's spherical harmonics Y of one degree.

    They equal those of e3nn's `D_from_matrix`. That function has constants in float32, and goes through angles, which
    have no derivative at the identity.
    """
    directions, harmonics, inverse = _sampled_harmonics(degree)
    return (inverse.to(rotations.device) @ harmonics(directions.to(rotations.device) @ rotations.mT)).mT


@cache
def _sampled_harmonics(degree: int) -> tuple[Tensor, Any, Tensor]:
    """Some directions, the harmonics as a function, and the pseudo-inverse of their values in those directions."""
    from e3nn import o3

    with torch.inference_mode(False):
        directions = torch.randn(8 * degree + 4, 3, generator=as_generator(0), dtype=torch.float64)
        harmonics = o3.SphericalHarmonics(degree, normalize=True)
        return directions, harmonics, torch.linalg.pinv(harmonics(directions))


def require_fit(spec: Spec | None, values: Tensor, group: Group, what: str) -> None:
    """Raise an error unless the group can act on a tensor that is declared in this way."""
    if not isinstance(spec, Geometric):
        return
    names = [name for name in own_names(spec) if name != BATCH or values.ndim == len(own_names(spec))]
    declared = f"{what} is declared as {written(spec)}"
    if isinstance(spec, Image):
        if not group.finite:
            raise PermlabError(f'{declared}, which has only quarter turns and flips; pass group="C4", "D4" or "flip"')
        return
    if not (values.is_floating_point() or values.is_complex()):
        raise PermlabError(f"{declared}, but holds {values.dtype} values, which cannot be turned; pass real numbers")
    if isinstance(spec, Irreps):
        irreps = parsed_irreps(spec.irreps)
        if group.dimension != 3:
            raise PermlabError(f'{declared}, but {group} acts on the plane; pass a group such as "O3"')
        if irreps.dim != values.shape[-1]:
            raise PermlabError(
                f"{declared}, which has {irreps.dim} entries, but its last axis has {values.shape[-1]}; "
                "declare the irreps that it holds"
            )
        if any(irrep.l > MAX_DEGREE for _, irrep in irreps):
            raise PermlabError(f"{declared}; pass irreps of degree {MAX_DEGREE} at most")
    elif (
        least := min((values.shape[dim] for dim, name in enumerate(names) if name == XYZ), default=3)
    ) < group.dimension:
        raise PermlabError(
            f"{declared}, but its axis xyz has length {least}, and {group} needs {group.dimension} coordinates; "
            'call another axis xyz, or pass a group of the plane, such as "E2"'
        )
