"""Timing two ways to do the same work, side by side."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

Work = Callable[[], Any]
Row = dict[str, str]
CPU = torch.device("cpu")


def seconds(work: Work, device: torch.device = CPU) -> float:
    """On a CPU, the process's own time, which other programs disturb least. On a card, the wall clock."""

    def clock() -> float:
        if device.type == "cpu":
            return time.process_time()
        torch.accelerator.synchronize(device)
        return time.perf_counter()

    started = clock()
    work()
    return clock() - started


def duration(value: float) -> str:
    return f"{value:.3g} s" if round(value, 3) >= 1 else f"{1000 * value:.3g} ms"


@dataclass(frozen=True)
class Comparison:
    times: np.ndarray
    """`(rounds, 2)`: the seconds of the baseline, and of permlab."""

    @classmethod
    def of(cls, baseline: Work, ours: Work, rounds: int, device: torch.device = CPU) -> "Comparison":
        """The two take turns, so that whatever else the machine does slows both alike."""
        return cls(np.array([[seconds(work, device) for work in (baseline, ours)] for _ in range(rounds)]))

    def as_fast(self, work: str) -> Row:
        return self._row(work, self.times[:, 0] / self.times[:, 1], "as fast")

    def as_long(self, work: str) -> Row:
        return self._row(work, self.times[:, 1] / self.times[:, 0], "as long")

    def _row(self, work: str, ratios: np.ndarray, sense: str) -> Row:
        (baseline, ours), (low, middle, high) = np.median(self.times, 0), np.percentile(ratios, [25, 50, 75])
        return {
            "Work": work,
            "Baseline": duration(baseline),
            "permlab": duration(ours),
            "Ratio": f"{_figure(middle)}× {sense}",
            "Quartiles": f"{_figure(low)} to {_figure(high)}",
        }


def _figure(ratio: float) -> str:
    return f"{ratio:#.3g}".rstrip(".")
