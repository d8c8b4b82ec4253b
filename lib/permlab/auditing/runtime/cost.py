"""What a call of the model costs. Operations are counted and never timed, so an audit is the same on every machine."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

_ENTRIES_PER_OPERATION = 5000
"""Starting an operation takes about as long as computing this many entries of a tensor."""
_OPERATIONS_PER_CALL = 20
_PYTHON_CALLS_PER_OPERATION = 10
_HIGHEST_POWER = 50
_SLACK_OF_A_POWER = 0.1
"""A measured exponent is rounded up, unless it is within this distance above a whole number."""


@dataclass(frozen=True)
class Cost:
    operations: int = 0
    entries: int = 0
    """The number of entries in the tensors that the operations have computed."""

    @property
    def work(self) -> int:
        """Both counts in one number, whose unit is the computation of one entry."""
        return self.entries + _ENTRIES_PER_OPERATION * (self.operations + _OPERATIONS_PER_CALL)

    def extrapolated(self, earlier: "Cost | None", earlier_ratio: float, ratio: float) -> "Cost":
        """The cost at `ratio` times the present size, if it was `earlier` at a size `earlier_ratio` times smaller."""

        def grown(old: int, new: int, least_power: int) -> int:
            power = (
                math.ceil(math.log(new / max(old, 1)) / math.log(earlier_ratio) - _SLACK_OF_A_POWER) if new > old else 0
            )
            return int(new * ratio ** min(max(power, least_power), _HIGHEST_POWER))

        if earlier is None:
            return Cost(int(self.operations * ratio), int(self.entries * ratio))
        return Cost(grown(earlier.operations, self.operations, 0), grown(earlier.entries, self.entries, 1))


@dataclass
class PythonWork:
    """Counts Python's own steps. They are the only sign of the cost of a model that computes outside torch."""

    calls: int = 0

    @property
    def operations(self) -> int:
        return self.calls // _PYTHON_CALLS_PER_OPERATION

    @contextmanager
    def counting(self) -> Iterator[None]:
        def count(frame: Any, event: str, argument: Any) -> None:
            self.calls += 1

        if sys.getprofile() is not None:  # The user's own profiler is left alone.
            yield
            return
        sys.setprofile(count)
        try:
            yield
        finally:
            sys.setprofile(None)
