"""Turning a pair with a small ratio into a collision, and telling a collision from rounding.

Gradient steps make a ratio small, but never 0. Newton's method then solves f(X) = f(Y) to the last digits, if there is
a solution nearby. Equal digits are not yet a collision: float64 also loses a small difference beside a large number,
and an injective function can be flatter than float64 can show. The derivatives tell these cases apart.

Newton's method starts from the three best pairs. A pair collides only if both of these hold:

1. Every entry of the two outputs agrees, to within its rounding error in float64.
2. In each direction, the outputs either do not change at all, or change by far more than their rounding error over the
   distance between the two sets. Nor do the sets differ where `tanh`, `sigmoid`, `exp` or a similar function of torch
   is so flat that float64 loses its derivative.

Without derivatives, the second condition is that the largest sampled ratio would have changed the outputs by 10⁹
rounding errors. That rule also serves, and Newton's method is left out, if the outputs times the points of a pair
exceed about 500,000, or if the system of equations is too large to solve in a second.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from permlab._core import PermlabError
from permlab._core.kernels import plain_kernels
from permlab.sorting.any_embedding import WitnessedRatio
from permlab.sorting.distortion.ruler import POINTS_AT_ONCE, Pair, Ruler, length
from permlab.sorting.distortion.search import Region

_ROUNDING = 32 * torch.finfo(torch.float64).eps
"""An output may be wrong by this share of the numbers that it is computed from."""
_ZERO, _CLEAR = 1e-13, 1e-8
"""As a share of the largest singular value, one below the first is zero, and one above the second is clearly not."""
_VISIBLE, _VISIBLE_WITHOUT_DERIVATIVES = 1e3, 1e9
"""A change of the outputs is beyond doubt if it is this many times their rounding error."""
_MOST_POINTS, _MOST_WORK = 2**19, 4e9
"""The limits on the points that are encoded for one Jacobian, and on the operations that solve one system with it."""
_NEWTON_STEPS, _STEP_SHARES = 20, (1.0, 0.5, 0.25)
_SATURATING = {"tanh", "sigmoid", "expit", "erf", "exp", "expm1", "elu", "selu", "celu", "softplus", "log_sigmoid"}
"""Functions that increase everywhere, but become so flat that float64 loses their derivative too."""
_FLAT = 1e-12
"""Such a function counts as flat where it rises by less than this over a step of 1."""


@dataclass(frozen=True, eq=False)
class _Equations:
    """The k equations f(X) = f(Y) at one pair, whose N coordinates are the unknowns. All is on the CPU."""

    difference: Tensor
    """`(k,)`: f(X) − f(Y)."""
    rounding: Tensor
    """`(k,)`: how large each difference can be by rounding alone."""
    jacobian: Tensor | None
    """`(k, N)`, or None if the encoder has no derivatives, or if there are too many."""

    @property
    def hold(self) -> bool:
        return bool((self.difference.abs() <= self.rounding).all())


def collides(ruler: Ruler, pair: Pair, largest_ratio: float) -> bool | None:
    """Whether two different sets have the same output. None if the outputs agree, but rounding may be the reason."""
    equations = _equations(ruler, pair)
    if not equations.hold:
        return False
    x, y = pair
    if not torch.equal(*(_flattened_values(ruler, each) for each in pair)):
        return None
    distance = float(ruler.distances(x[None], y[None]))
    if equations.jacobian is None:
        return distance * largest_ratio >= _VISIBLE_WITHOUT_DERIVATIVES * length(equations.rounding) or None
    # How many rounding errors the outputs change by, in each direction, if the sets move as far as they are apart.
    in_roundings = equations.jacobian / equations.rounding.where(equations.rounding > 0, _ROUNDING)[:, None]
    changes = torch.linalg.svdvals(in_roundings) * distance * ruler.scale(len(x), len(y))
    # If each is zero or clearly visible, a tiny move of the sets removes whatever difference rounding hides.
    nonzero = changes[changes > _ZERO * changes[0]]
    return bool((nonzero > max(_VISIBLE, _CLEAR * float(changes[0]))).all()) or None


class _Saturation(TorchFunctionMode):
    """Collects the numbers that reach one of the `_SATURATING` functions where it is flat."""

    def __init__(self) -> None:
        super().__init__()
        self.found = [torch.zeros(0, dtype=torch.float64)]

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").removeprefix("special_").removesuffix("_")
        if name in _SATURATING and args and isinstance(values := args[0], Tensor) and values.is_floating_point():
            below, above = (func(values + step, *args[1:], **(kwargs or {})).clone() for step in (0, 1))
            self.found.append(values[(above - below).abs() < _FLAT].cpu())
        return func(*args, **(kwargs or {}))


@torch.no_grad()
def _flattened_values(ruler: Ruler, points: Tensor) -> Tensor:
    """The numbers that the encoder loses by saturation, sorted. If those of two sets differ, so may exact outputs."""
    with _Saturation() as saturation:
        ruler.embed(points[None])
    return torch.cat(saturation.found).sort().values


def toward_collision(ruler: Ruler, region: Region, found: WitnessedRatio) -> WitnessedRatio:
    """Take steps of Newton's method on f(X) = f(Y), for as long as they lower the ratio by a tenth or more."""
    for _ in range(_NEWTON_STEPS):
        equations = _equations(ruler, found.witness)
        if equations.jacobian is None or not equations.difference.any():
            break
        points, sizes = torch.cat(found.witness), [len(each) for each in found.witness]
        step = _newton_step(ruler, region, found.witness, equations.jacobian, equations.difference)
        tried = (_rated(ruler, region, *region.confine(points + share * step).split(sizes)) for share in _STEP_SHARES)
        if not (better := next((each for each in tried if each.ratio < 0.9 * found.ratio), None)):
            break
        found = better
    return found


@torch.no_grad()
def _rated(ruler: Ruler, region: Region, x: Tensor, y: Tensor) -> WitnessedRatio:
    before, after = ruler.measure([x, y], [(0, 1)])
    is_apart = before * ruler.scale(len(x), len(y)) >= region.closest
    return WitnessedRatio(float(after / before) if is_apart else torch.inf, (x, y))


def _newton_step(ruler: Ruler, region: Region, pair: Pair, jacobian: Tensor, difference: Tensor) -> Tensor:
    """The shortest move of all points that solves the linearised equations, and keeps the two sets as far apart."""
    points = torch.cat(pair).requires_grad_()
    with torch.enable_grad():
        (apart,) = torch.autograd.grad(ruler.distances(*points[None].split([len(each) for each in pair], 1)), points)
    points = points.detach()
    # A coordinate moves the less, the closer it is to the end of its range.
    room = ((points - region.low).sqrt() * (region.high - points).sqrt()).flatten().cpu()
    apart = apart.flatten().cpu() * room
    apart = apart / (length(apart) or 1)
    system = jacobian * room
    system = system - (system @ apart)[:, None] * apart
    solution = torch.linalg.lstsq(system, -difference[:, None], rcond=_ZERO, driver="gelsd").solution[:, 0]
    return (solution * room).view_as(points).to(points.device)


def _equations(ruler: Ruler, pair: Pair) -> _Equations:
    with torch.no_grad():
        first, second = (each[0].cpu() for each in ruler.side_by_side(*(ruler.embed(each[None]) for each in pair)))
    size, jacobian = first.abs() + second.abs(), _jacobian(ruler, pair, len(first))
    if jacobian is not None:
        size = size + jacobian.abs() @ torch.cat(pair).flatten().abs().cpu()
    return _Equations(first - second, _ROUNDING * size, jacobian)


def _jacobian(ruler: Ruler, pair: Pair, equations: int) -> Tensor | None:
    """One backward pass gives many rows, since each equation is read from its own copy of the pair."""
    points, unknowns = sum(map(len, pair)), sum(each.numel() for each in pair)
    if equations * points > _MOST_POINTS or equations * unknowns * min(equations, unknowns) > _MOST_WORK:
        return None
    rows = []
    for some in torch.arange(equations).split(max(1, POINTS_AT_ONCE // points)):
        copies = [each.repeat(len(some), 1, 1).requires_grad_() for each in pair]
        with torch.enable_grad(), plain_kernels(pair[0].device):
            try:
                first, second = ruler.side_by_side(*map(ruler.embed, copies))
            except PermlabError:  # The encoder has run on this pair before, so only the gradient is missing.
                return None
            total = (first - second)[torch.arange(len(some)), some].sum()
            gradients = torch.autograd.grad(total, copies, materialize_grads=True)
        rows.append(torch.cat(gradients, 1).flatten(1).cpu())
    jacobian = torch.cat(rows)
    return jacobian if jacobian.isfinite().all() else None
