r"""Soft permutations: steps from the identity into the Birkhoff polytope of doubly stochastic matrices.

Every step has the form

$$D = I + \varepsilon \, (M - I) / \lVert M - I \rVert_F, \qquad 0 < \varepsilon \le \lVert M - I \rVert_F$$

for a doubly stochastic target M. See Murphy (2021), Section 5.2.3.
"""

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_float, number, whole_number
from permlab._core.tensors import fresh_generator
from permlab.symmetry.batches import ArrayLike, Batch, as_batch
from permlab.symmetry.orders import permutation_matrix, shuffling_orders

MAX_SIZE = 10_000


def distance_from_identity(matrices: Tensor) -> Tensor:
    """The Frobenius distance ε of each `(..., n, n)` matrix from the identity."""
    identity = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
    return torch.linalg.matrix_norm(matrices - identity)


def direction(target: Tensor) -> Tensor:
    """The unit vector from the identity toward each `(..., n, n)` target; zero for the identity itself."""
    offset = target - torch.eye(target.shape[-1], dtype=target.dtype, device=target.device)
    return offset / torch.linalg.matrix_norm(offset, keepdim=True).clamp_min(1e-12)


def step_toward(target: Tensor, distance: float) -> Tensor:
    """The matrix at Frobenius distance `distance` from the identity, on the way to each target."""
    return torch.eye(target.shape[-1], dtype=target.dtype, device=target.device) + distance * direction(target)


def center_step(n: int, distance: float) -> Tensor:
    r"""A soft permutation that moves every element a little toward the mean (Murphy, 2021, Section 5.2.3).

    $$D = (1 - c) I + c \mathbf{1}\mathbf{1}^\top / n, \qquad c = \varepsilon / \sqrt{n - 1}$$

    It is a step from the identity toward the centre of the Birkhoff polytope, the set of doubly stochastic matrices.

    Args:
        n: The number of elements, at least 2.
        distance: ε, the length of the step. It is above 0 and at most √(n − 1), where it reaches the centre.

    Returns:
        A doubly stochastic `(n, n)` float64 matrix at Frobenius distance `distance` from the identity.

    >>> center_step(2, 0.5).tolist()
    [[0.75, 0.25], [0.25, 0.75]]
    """
    distance = number("the distance ε", distance, positive=True, most=(_size(n) - 1) ** 0.5)
    return step_toward(torch.full((n, n), 1 / n, dtype=torch.float64), distance)


def segment_step(n: int, distance: float, pair: tuple[int, int] | None = None, *, seed: Seed | None = None) -> Tensor:
    r"""A soft permutation that partly swaps two elements (Murphy, 2021, Section 5.2.3).

    $$D = (1 - c) I + c Q, \qquad c = \varepsilon / 2$$

    It is a step from the identity toward the permutation matrix Q that swaps them.

    Args:
        n: The number of elements, at least 2.
        distance: ε, the length of the step. It is above 0 and at most 2, where the swap is complete.
        pair: The two positions, counted from 0. By default they are drawn at random.
        seed: A number or a `torch.Generator`, which fixes the random pair. By default every call draws a new one.

    Returns:
        A doubly stochastic `(n, n)` float64 matrix at Frobenius distance `distance` from the identity.

    >>> segment_step(2, 2.0).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    n, distance = _size(n), number("the distance ε", distance, positive=True, most=2)
    if pair is None:
        order = random_swap_orders(torch.ones(1, n, dtype=torch.bool), seed=fresh_generator(seed))[0]
        return step_toward(permutation_matrix(order), distance)
    i, j = (whole_number("a position of the pair", position, 0, n - 1) for position in pair)
    if i == j:
        raise PermlabError(f"the pair names position {i} twice; pass two different positions")
    swap = torch.eye(n, dtype=torch.float64)
    swap[[i, j]] = swap[[j, i]]
    return step_toward(swap, distance)


def random_swap_orders(mask: Tensor, *, seed: Seed = 0) -> Tensor:
    """For each row of a `(batch, n)` mask, the order that swaps two real elements drawn uniformly.

    A set of fewer than two elements gets the identity.
    """
    batch, n = mask.shape
    order, rank = torch.arange(n, device=mask.device).expand(batch, n), shuffling_orders(mask, seed=seed)
    is_full = mask.is_cpu and mask.all()
    pair = (rank if is_full else rank.masked_fill(~mask, n)).argsort(-1)[:, :2]
    swapped = order.scatter(1, pair, pair.flip(1))
    return swapped if is_full else torch.where(mask.sum(1, keepdim=True) > 1, swapped, order)


def tangent(inputs: Batch | ArrayLike, step: ArrayLike) -> Batch | Tensor:
    r"""The direction in which a soft permutation D moves a batch of sets or graphs (Murphy, 2021, Chapter 5).

    $$v = (T_D(x) - x) / \varepsilon, \qquad \varepsilon = \lVert D - I \rVert_F$$

    For sets, $T_D(x) = Dx$, and v does not depend on ε. For graphs it does, because the adjacency matrix A becomes $D A
    D^\top$.

    Args:
        inputs: `Sets`, `Graphs`, or an array of shape `(batch, n, ...)`.
        step: The matrix D, of shape `(n, n)` or `(batch, n, n)`.

    Returns:
        The tangent vector v, with the shape of `inputs`. It is `Sets` or `Graphs` if they are, and otherwise a tensor.

    >>> tangent([[1.0, 5.0]], segment_step(2, 1.0)).tolist()
    [[2.0, -2.0]]
    """
    batch = as_batch(inputs).zeroed()
    moved = batch.mix(step)
    length = distance_from_identity(as_float(step, "step")).clamp_min(1e-12).to(batch.x.device, batch.x.dtype)
    pairs = zip(moved.values, batch.values, strict=True)
    result = moved.with_values(*((new - old) / length.view(-1, *[1] * (old.ndim - 1)) for new, old in pairs))
    return result if isinstance(inputs, Batch) else result.x


def _size(n: int) -> int:
    if n == 1:
        raise PermlabError("a set of one element has only one order, so there is no step to take; pass n ≥ 2")
    return whole_number("n", n, 2, MAX_SIZE)
