"""Whether a tensor inside the model agrees between the two runs of a trial, without knowing its layout."""

from itertools import combinations

import torch
from torch import Tensor

from permlab.auditing.probes.trials import Effect, Trial
from permlab.auditing.runtime.scale import scale_of

_MASKED = 1e30
"""Values of at least this size are taken to be the fill of a mask, and are compared as zeros."""
_HIDDEN_SCORE = -1e4
"""An additive mask hides a pair with a score of at most this."""

Stretch = tuple[int, Tensor]
"""The length of an axis, and the positions along it that matter."""


class Agreement:
    """Compares the tensors that one layer has in the two runs of a trial. Here they must be equal.

    >>> Agreement().deviation(torch.tensor([1.0, 4.0]), torch.tensor([2.0, 4.0]))
    0.25
    """

    marks_choices = False
    """Whether a choice among equal scores counts as a difference, although the indices that it gives may look right."""
    least_tolerance = 0.0
    """A deviation of this size never counts, however small the fault is."""

    def deviation(self, first: Tensor, second: Tensor) -> float | None:
        """How much two tensors differ, relative to their largest entry. None if they cannot be compared."""
        return gap(first, second) if first.shape == second.shape else 1.0

    def other_trial(self, trial: Trial) -> Trial | None:
        """The same change of other inputs, if one pair of runs cannot tell whether a tensor is right."""
        return None

    def beside(self, first: Tensor, second: Tensor, others: tuple[Tensor, Tensor]) -> float:
        """A further deviation, which shows only beside the values that the tensor has in `other_trial`."""
        return 0.0

    def stricter(self) -> "Agreement | None":
        """What to try next, if by this agreement even the wrong output looks right."""
        return None

    def follows(self, first: Tensor, second: Tensor, tolerance: float) -> bool | None:
        """Whether the rows have moved with their elements. None if no element has moved, or their axis is in doubt."""
        return None

    def is_wrong_mask(self, values: Tensor) -> bool:
        """Whether a tensor of the second run is a mask for attention that lets through what it should hide."""
        return False


class Reordered(Agreement):
    """A new order may move a tensor's values, but not change them."""

    def __init__(self, effect: Effect, marks_choices: bool = False) -> None:
        before, self.marks_choices = effect.examples[0], marks_choices
        axis = before.schema.axes[effect.trial.axis]
        self._other_lengths = {before.width(other) for other in before.slots if other != axis.name}
        self.order = effect.order if len(effect.trial.before) == 1 and axis.resizable and not axis.of_edges else None
        """The new order of the elements, if the trial reorders a single example."""

    def deviation(self, first: Tensor, second: Tensor) -> float | None:
        if first.numel() != second.numel():
            return 1.0
        deviation = gap(ranked(first), ranked(second))
        if first.is_floating_point() or not deviation:
            return deviation
        if self.order is None:
            return None
        return float(not torch.equal(ranked(first), ranked(self._renamed(second))))

    def _renamed(self, values: Tensor) -> Tensor:
        """Integers may be positions, which a new order renames. This undoes that."""
        assert self.order is not None
        values, n = values.long(), len(self.order)
        return self.order[values.clamp(0, n - 1)].where((values >= 0) & (values < n), values)

    def follows(self, first: Tensor, second: Tensor, tolerance: float) -> bool | None:
        if self.order is None or first.shape != second.shape:
            return None
        n, integers = len(self.order), not first.is_floating_point()
        axes = [axis for axis, length in enumerate(first.shape) if length == n]
        readings = [second, self._renamed(second)] if integers else [second]
        if integers and identical(first, readings[1], tolerance):
            return True
        for chosen in (subset for count in (1, 2, 3) for subset in combinations(axes, count)):
            moved = first
            for axis in chosen:
                moved = moved.index_select(axis, self.order)
            if any(gap(moved, each) <= tolerance for each in readings):
                return True
        # A last axis of length n may hold features. That is likely if another axis could hold the elements: with
        # one or two extra tokens, as pairs, or as edges.
        other_lengths = {n + 1, n + 2, n * n, *self._other_lengths} - {n}
        in_doubt = axes == [first.ndim - 1] and other_lengths.intersection(first.shape)
        return None if not axes or in_doubt else False


class Extended(Agreement):
    """Padding, or other examples, may add values to a tensor, but must leave those that were there.

    Args:
        before: The axes along which the two runs differ, as they are in the first run.
        after: The same axes in the second run.
        by_padding: Whether the added values belong to padding.
    """

    def __init__(self, before: list[Stretch], after: list[Stretch], by_padding: bool = False) -> None:
        self._stretches, self._by_padding = list(zip(before, after, strict=True)), by_padding

    def deviation(self, first: Tensor, second: Tensor) -> float | None:
        return missing(self._cut(first), second) if first.is_floating_point() else self._mismatch(first, second)

    def is_wrong_mask(self, values: Tensor) -> bool:
        width, places = self._stretches[0][1]
        if not self._by_padding or values.shape[-2:] != (width, width):
            return False
        is_open = values if values.dtype == torch.bool else values == 0
        is_mask = values.dtype == torch.bool or bool((is_open | (values <= _HIDDEN_SCORE)).all())
        rows = is_open[..., places, :]
        return is_mask and bool(is_open[..., places, places].all() and rows.sum() > rows[..., places].sum())

    def _mismatch(self, first: Tensor, second: Tensor) -> float | None:
        """For integers and masks: 1 if the example's own entries differ, both as values and as positions, or else 0.

        None if the two tensors cannot be lined up.
        """
        pairs = [(first.long(), second.long())]
        for old, new in self._stretches if first.dtype != torch.bool else ():
            pairs.append((_rank_among(first, old), _rank_among(second, new)))
        lined_up = [self._lined_up(*pair) for pair in pairs]
        if lined_up[0] is None:
            return None
        return float(self._admits_padding(second) or not any(torch.equal(*pair) for pair in lined_up if pair))

    def _admits_padding(self, flags: Tensor) -> bool:
        """Whether this is a mask, with one value at all real elements, which has that value in the padding too."""
        if not self._by_padding or flags.dtype != torch.bool:
            return False
        width, places = self._stretches[0][1]
        if flags.numel() != width or len(places) == width:
            return False
        real = flags.flatten()[places]
        return len(real.unique()) == 1 and int((flags == real[0]).sum()) > len(places)

    def _lined_up(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor] | None:
        if first.ndim != second.ndim:
            return None
        was_cut = False
        for dim in range(first.ndim):
            for (old_length, old), (new_length, new) in self._stretches:
                fits = (first.shape[dim], second.shape[dim]) == (old_length, new_length)
                if fits and (self._by_padding or old_length != new_length or not was_cut):
                    first, second, was_cut = first.index_select(dim, old), second.index_select(dim, new), True
                    break
        return (first, second) if first.shape == second.shape and (was_cut or self._by_padding) else None

    def _cut(self, values: Tensor) -> Tensor:
        """The entries of the first run that the second must have too."""
        kept = {length: places for (length, places), _ in self._stretches[::-1]}
        for dim, length in enumerate(values.shape):
            if length in kept:
                values = values.index_select(dim, kept[length])
        return values


def _rank_among(values: Tensor, stretch: Stretch) -> Tensor:
    """Integers as positions along an axis, counted among the positions that matter. Any other becomes −1."""
    length, places = stretch
    ranks = torch.full((length + 1,), -1).index_put((places,), torch.arange(len(places)))
    return ranks[values.long().where((values >= 0) & (values < length), length)]


def identical(first: Tensor, second: Tensor, tolerance: float) -> bool:
    return first.shape == second.shape and gap(first, second) <= tolerance


def finite(values: Tensor) -> Tensor:
    """The values in float64, with zeros for the fill of a mask."""
    values = values.double()
    return values.where(values.abs() < _MASKED, 0)


def ranked(values: Tensor) -> Tensor:
    return finite(values).flatten().sort().values


def gap(first: Tensor, second: Tensor) -> float:
    """The largest difference, relative to the largest entry."""
    first, second = finite(first), finite(second)
    return float(((first - second) / scale_of(first, second)).abs().max()) if first.numel() else 0.0


def missing(first: Tensor, second: Tensor) -> float:
    """How far some value of `first` lies from every value of `second`."""
    wanted, offered = finite(first).flatten(), ranked(second)
    above = torch.searchsorted(offered, wanted).clamp(max=len(offered) - 1)
    low, high = offered[(above - 1).clamp_min(0)], offered[above]
    return gap(wanted, low.where((wanted - low).abs() < (wanted - high).abs(), high))
