"""Whether a tensor inside the model agrees between the two runs of a trial, without knowing its layout.

A reordered input may move a tensor's values but not change them. Padding, or other examples, may add values to it,
but must leave those that were there.
"""

from itertools import combinations

import torch
from torch import Tensor

from permlab.auditing.inputs.examples import positions
from permlab.auditing.probes.trials import Effect
from permlab.auditing.runtime.outputs import scale_of

_MASKED = 1e30


class Agreement:
    def __init__(self, effect: Effect) -> None:
        trial, self.change = effect.trial, effect.trial.change
        names = [example.name for example in trial.before]
        before = trial.before[names.index(effect.name)]
        after = next(example for example in trial.after if example.name == effect.name)
        self._edges = len(before.edge_names)
        self.order: Tensor | None = None
        """Of the elements, where a trial reorders a single example."""
        if self.change == "order" and len(names) == 1:
            self.order = positions(after.slots, before.slots)
        self._cuts: dict[int, tuple[int, int]] = {}
        """For an axis of a given length, where the entries that matter start, and how many there are."""
        if self.change == "padding" and before.width > before.size:
            self._cuts = {before.width + more: (0, before.size + more) for more in (0, 1)}  # there may be a class token
        elif self.change == "batch" and len(names) > 1:
            index = names.index(effect.name)
            start, total = (sum(example.width for example in part) for part in (trial.before[:index], trial.before))
            self._cuts = {total: (start, before.width), len(names): (index, 1)}

    def deviation(self, first: Tensor, second: Tensor) -> float | None:
        """Relative to the tensor's largest entry. None where nothing can be said."""
        if not first.numel() or not second.numel():
            return None
        if self.change == "random":
            return _gap(first, second) if first.shape == second.shape else 1.0
        if self.change in ("padding", "batch"):
            return _missing(self._cut(first), second) if first.is_floating_point() else None
        if first.numel() != second.numel():
            return 1.0
        deviation = _gap(_ranked(first), _ranked(second))
        if first.is_floating_point() or not deviation:
            return deviation
        if self.order is None:
            return None
        return float(not torch.equal(_ranked(first), _ranked(self._renamed(second))))

    def _renamed(self, values: Tensor) -> Tensor:
        """Integers may be positions, which a new order renames. This undoes that."""
        assert self.order is not None
        values, n = values.long(), len(self.order)
        return self.order[values.clamp(0, n - 1)].where((values >= 0) & (values < n), values)

    def follows(self, first: Tensor, second: Tensor, tolerance: float) -> bool | None:
        """Whether the rows have moved with their elements. None if the axis of the elements is missing or in doubt."""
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
            if any(_gap(moved, each) <= tolerance for each in readings):
                return True
        # An axis of n may be one of features, where the elements have extra tokens, or are folded into pairs or edges.
        rivals = {n + 1, n + 2, n * n, self._edges} - {n}
        return False if axes and not (axes == [first.ndim - 1] and rivals.intersection(first.shape)) else None

    def _cut(self, values: Tensor) -> Tensor:
        for axis, length in enumerate(values.shape):
            if length in self._cuts:
                values = values.narrow(axis, *self._cuts[length])
        return values


def identical(first: Tensor, second: Tensor, tolerance: float) -> bool:
    return first.shape == second.shape and _gap(first, second) <= tolerance


def _finite(values: Tensor) -> Tensor:
    values = values.double()
    return values.where(values.abs() < _MASKED, 0)


def _ranked(values: Tensor) -> Tensor:
    return _finite(values).flatten().sort().values


def _gap(first: Tensor, second: Tensor) -> float:
    first, second = _finite(first), _finite(second)
    return float(((first - second) / scale_of(first, second)).abs().max()) if first.numel() else 0.0


def _missing(first: Tensor, second: Tensor) -> float:
    """How far some value of `first` lies from every value of `second`."""
    wanted, offered = _finite(first).flatten(), _ranked(second)
    above = torch.searchsorted(offered, wanted).clamp(max=len(offered) - 1)
    low, high = offered[(above - 1).clamp_min(0)], offered[above]
    return _gap(wanted, low.where((wanted - low).abs() < (wanted - high).abs(), high))
