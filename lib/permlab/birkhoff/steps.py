"""How much a model's outputs change under soft permutations, in each style that takes a step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, borrowed_generators
from permlab._core.kernels import plain_kernels
from permlab.birkhoff.gradient import projected_gradient
from permlab.birkhoff.polytope import distance_from_identity
from permlab.birkhoff.precision import HALF_TYPES, full_precision
from permlab.birkhoff.sites import Site
from permlab.birkhoff.slopes import slopes_along

SMALL_STEP = 0.5
"""A finite difference over a shorter step stands for a derivative."""
_TRIAL_SHARE = 2**-10
"""The share of a small step that the search for a jump takes."""
_CALLS_BETWEEN_SEARCHES, _FIRST_EXAMPLES = 16, 256
"""That search costs a pass. It is made once in so many calls, and at first until it has seen so many examples."""
_ROUNDING = 1e-3
"""A change below this share of the outputs' size may be rounding."""
_MOST_JUMPS = 0.1
"""The share of examples that may jump by chance, as when the step makes two close elements change places."""


def step_terms(
    site: Site, style: str, epsilon: float | None, draws: list[Tensor], for_training: bool
) -> tuple[Any, list[Tensor]]:
    """The model's outputs and, for each `(batch, n, n)` draw, the `(batch,)` penalties at λ = 1."""
    is_difference = style == "finite-differences" and bool(draws)
    is_small_step = is_difference and epsilon is not None and epsilon < SMALL_STEP

    def part_of_the_way(share: float) -> Tensor:
        with _extra_pass(site):
            return site.moved(draws[0], draws[0].new_full((len(site.batch),), share))

    changes, trial, start = [], None, None
    for steps in draws:
        with _extra_pass(site):
            changes.append(_MEASURES[style](site, steps))
    if is_small_step and not site.moves_weights and _search_is_due(site):
        trial = part_of_the_way(_TRIAL_SHARE).detach()
    # The two passes of a finite difference must be computed alike, or their rounding errors do not cancel.
    if is_difference and (not site.at_once or (for_training and (site.passes.widened or site.has_dropout))):
        start = part_of_the_way(0)

    with full_precision(site.batch.x.device):
        batch = site.given if for_training and site.passes.widened else site.batch
        outputs, unmoved = site.observe(batch, None if for_training else {})
        start = unmoved if start is None else start
        if not draws:
            return outputs, [start[:, :0].sum(1)]  # a zero that `backward` accepts
        if is_small_step:
            _require_precision(start)
        if trial is not None:
            _require_continuity(start.detach(), trial, changes[0].detach())
        return outputs, [_term(site, style, start, *each) for each in zip(draws, changes, strict=True)]


def _search_is_due(site: Site) -> bool:
    """Count this call, and say whether it should search for a jump."""
    calls = site.passes.findings.get(("small steps", site.on), 0)
    site.passes.findings["small steps", site.on] = calls + 1
    return is_search_due(calls, len(site.batch)) if site.searches is None else site.searches


def is_search_due(calls: int, examples: int) -> bool:
    """Whether the call after so many others, each on so many examples, should search for a jump."""
    is_early = calls < min(_CALLS_BETWEEN_SEARCHES, _FIRST_EXAMPLES / max(1, examples))
    return is_early or calls % _CALLS_BETWEEN_SEARCHES == 0


@contextmanager
def _extra_pass(site: Site) -> Iterator[None]:
    """The generators are put back after such a pass, so dropout drops the same units in the next one."""
    # A pass without dropout puts them back itself.
    with nullcontext() if site.avoids_dropout else borrowed_generators(), full_precision(site.batch.x.device):
        yield


def _term(site: Site, style: str, start: Tensor, steps: Tensor, change: Tensor) -> Tensor:
    # A set of one element has no tangent: its length is 0, and so is its penalty.
    length = distance_from_identity(steps).to(change.dtype)
    scale = (length > 0) / length.clamp_min(1e-12)
    if style == "finite-differences":
        return torch.linalg.vector_norm(change - site.expected(start, steps), dim=1) * scale
    if style == "tangent-prop":
        if site.has_equivariant_output:
            values = start.to(change.dtype)
            change = change - (site.expected(values, steps) - values)
        return (change * scale[:, None]).square().sum(1)
    if site.has_equivariant_output:
        raise PermlabError(
            "the projected gradient is defined for invariant outputs, and this one has a row for each element; "
            "choose another style, or pass output='invariant'"
        )
    return change.norm(dim=1)


def _require_precision(start: Tensor) -> None:
    if start.dtype in HALF_TYPES:
        raise PermlabError(
            f"the model itself rounds to {start.dtype}, in which a small step is lost; use Birkhoff.shuffling()"
        )


def _require_continuity(start: Tensor, trial: Tensor, end: Tensor) -> None:
    """Refuse a model that makes most of its change in the first thousandth of the step.

    That change is a jump. Divided by ε, it would give a penalty that grows without limit as ε shrinks.
    """
    early, whole = ((values - start).norm(dim=1) for values in (trial, end))
    jumps = (early > whole / 2) & (early > _ROUNDING * start.norm(dim=1).mean())
    if jumps.float().mean() > _MOST_JUMPS:
        raise PermlabError(
            "the model's output jumps as soon as its elements are mixed, as happens where it treats equal values "
            "specially, so the penalty of a small step would grow as 1/ε; use Birkhoff.shuffling(), or "
            "id_scheme='modulo' for a model with ids"
        )


def _derivative(site: Site, steps: Tensor) -> Tensor:
    """The Jacobian times T_D x − x, from backward passes alone."""
    with torch.enable_grad(), plain_kernels(site.batch.x.device):
        t = steps.new_zeros(len(steps), 1, requires_grad=True)
        measured = site.moved(steps, t[:, 0])
        slopes = slopes_along(measured, t, separate=not site.training_norms())
        return 0 * measured if slopes is None else slopes[0]  # None: the measured layer comes before what is moved.


def _projection(site: Site, steps: Tensor) -> Tensor:
    def measured(*fields: Tensor) -> Tensor:
        return site.observe(type(site.batch)(*fields), {})[1]

    return projected_gradient(measured, site.batch.mix(steps)).flatten(1)


_MEASURES: dict[str, Callable[[Site, Tensor], Tensor]] = {
    "finite-differences": Site.moved,
    "tangent-prop": _derivative,
    "projected-gradient": _projection,
}
