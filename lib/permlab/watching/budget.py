"""How much may be measured, so that watching stays within its share of the loop's time."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_SHARE_OF_THE_CURVES, _LEAST_SHARE_OF_THE_PICTURES = 0.8, 0.15
"""Parts of the budget."""
_FREE_SECONDS = 0.2
"""Reading the inputs and filling caches happens once. Were it charged, a tiny model would wait long for pictures."""
_QUICK_ENOUGH = 0.001
"""Seconds. A measurement that is so quick consists of overhead, which fewer examples would not reduce."""
_USUAL_INTERVAL, _TIMINGS = 100, 3


def now() -> float:
    """A GPU first finishes the work of the training, which would otherwise count as that of the measurement."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class Budget:
    """Times the loop and the measurements.

    Args:
        share: The time that the measurements may take, relative to that of the loop. None is no limit.
        every: The steps between two measurements.
    """

    def __init__(self, share: float | None, every: int) -> None:
        self._share, self._every = share, every
        self._loop = self._spent = self._interval = self._last_picture = self._drawn = 0.0
        self._credit, self._resumed = _FREE_SECONDS, math.nan
        self._curve_costs: list[float] = []

    @property
    def used(self) -> float:
        """The share of the time so far that the measurements have taken."""
        return self._spent / (self._loop + self._spent) if self._loop else 0.0

    @contextmanager
    def pause(self) -> Iterator[None]:
        """The loop waits during this block."""
        started = now()
        self._interval = 0.0 if math.isnan(self._resumed) else started - self._resumed
        self._loop += self._interval
        self._drawn = 0.0
        try:
            yield
        finally:
            self._resumed = now()
            cost = self._resumed - started
            self._spent += cost
            if not self._interval:
                self._credit = min(0.0, self._credit - cost)
            elif self._share is not None:
                earned, drawn = self._share * self._interval, self._drawn
                self._credit += max(earned - (cost - drawn), _LEAST_SHARE_OF_THE_PICTURES * earned) - drawn
                self._credit = min(self._credit, 3 * self._last_picture)  # A long wait buys no burst of pictures.

    @property
    def allows_a_picture(self) -> bool:
        """The time for one more picture is held back, since the end of the run gets one."""
        return self._share is None or self._credit >= 2 * self._last_picture

    @contextmanager
    def picture(self) -> Iterator[None]:
        started = now()
        yield
        self._last_picture = self._drawn = now() - started

    def affordable(self, examples: int, seconds: float) -> int:
        """How many examples the curves may use from now on, given that the model took so long for these.

        A measurement is compared with 100 steps at least, so that a smaller `every` does not make it less accurate.
        """
        if self._share is None or not self._interval:
            return examples
        steps = self._interval * max(1, _USUAL_INTERVAL / self._every)
        self._curve_costs = [*self._curve_costs, seconds / steps if seconds > _QUICK_ENOUGH else 0][-_TIMINGS:]
        excess = min(self._curve_costs) / (_SHARE_OF_THE_CURVES * self._share)
        if len(self._curve_costs) < _TIMINGS or excess <= 1:  # One slow measurement may be another program's fault.
            return examples
        self._curve_costs = []
        return max(1, int(examples / excess))
