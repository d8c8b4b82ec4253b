"""What a call of the model costs, the limits of an audit, and how its calls are divided among the probes.

Operations are counted and never timed, so an audit is the same on every machine.
"""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from permlab.calling import Examples

INTERRUPTED = "the audit was interrupted"
_SMALLEST_SHARE = 2
_ENTRIES_PER_OPERATION = 5000
"""Starting an operation takes about as long as computing this many entries of a tensor."""
_OPERATIONS_PER_CALL = 20
_PYTHON_CALLS_PER_OPERATION = 10


@dataclass(frozen=True)
class Cost:
    operations: int = 0
    entries: int = 0
    """The number of entries in the tensors that the operations have computed."""

    @property
    def work(self) -> int:
        """Both counts in one number, whose unit is the computation of one entry."""
        return self.entries + _ENTRIES_PER_OPERATION * (self.operations + _OPERATIONS_PER_CALL)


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


class OutOfCalls(Exception):
    """The model may not be called again."""


class Budget:
    """Counts the calls of the model.

    Args:
        max_calls: The largest number of calls.
        max_size: The largest number of positions along an axis of an example.
        on_call: Called before each call of the model.
    """

    def __init__(
        self, max_calls: int | None = None, max_size: int | None = None, on_call: Callable[[], object] = lambda: None
    ) -> None:
        self.max_calls, self.max_size, self._on_call = max_calls, max_size, on_call
        self.calls = 0
        self.planned_calls: float = max_calls or math.inf
        """The number of calls that the steps of the audit share among them."""
        self.stop_reason = ""
        """Why the audit has ended early, if it has."""

    @property
    def is_limited(self) -> bool:
        return self.planned_calls < math.inf

    def spend(self) -> None:
        """Count one call, or raise `OutOfCalls`."""
        if not self.stop_reason and self.calls == self.max_calls:
            self.stop_reason = f"max_calls={self.max_calls} was reached"
        if self.stop_reason:
            raise OutOfCalls(self.stop_reason)
        self.calls += 1
        self._on_call()

    def share(self, fraction: float) -> Callable[[], bool]:
        """Set aside a fraction of the remaining calls. The function returned says whether they have been used."""
        limit = self.calls + max(_SMALLEST_SHARE, fraction * (self.planned_calls - self.calls))
        return lambda: self.calls >= limit

    def admits(self, examples: Examples) -> bool:
        """Whether the examples are within `max_size` along every axis."""
        if self.max_size is None:
            return True
        axes = [axis.name for axis in examples[0].schema.axes.values() if axis.resizable]
        return all(example.width(axis) <= self.max_size for example in examples for axis in axes)

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """Leave the block quietly when the calls run out, or when the user presses Ctrl-C."""
        try:
            yield
        except OutOfCalls:
            pass
        except KeyboardInterrupt:
            self.stop_reason = INTERRUPTED
