"""The watcher of one training: when it measures what, and how it survives a failure."""

import atexit
import math
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from torch import Tensor

from permlab._core import PermlabError
from permlab._core.display import live_view
from permlab._core.files import expanded
from permlab.runs.watched import PRECISIONS, RESERVED, Watched, parse_watched
from permlab.training.storage import runs_folder
from permlab.watching.borrowing import is_first_process
from permlab.watching.budget import Budget
from permlab.watching.probe import Probe, Request
from permlab.watching.writer import LOG, Record, Writer, new_folder, or_none

_QUICK_RETRIES, _RARE_RETRY = 3, 16
"""Reading a model takes time. So after three failures in a row, only every 16th measurement tries again."""


class Watcher:
    """What `watch` returns. In Jupyter it shows its figures below the cell, and keeps them up to date."""

    # The user's objects are restored after a measurement, and one of them may hold the watcher. What has slots is left
    # out of that, so the measurement itself is not undone.
    __slots__ = (
        "__weakref__", "_at_exit", "_budget", "_drawn", "_every", "_failures", "_is_closed", "_is_first", "_logged",
        "_measured", "_probe", "_record", "_request", "_view", "_writer", "folder", "problems",
    )  # fmt: skip

    def __init__(
        self, request: Request, name: str, every: int, budget: Budget, start: int, parent: str | os.PathLike[str] | None
    ) -> None:
        self._record = Record(start)
        self.folder: Path | None = None
        """The run's folder. It is None in every process but the first, and if it could not be made."""
        self.problems = self._record.problems
        """For each thing that could not be measured the last time, the reason."""
        self._request, self._every, self._budget = request, every, budget
        self._probe: Probe | None = None
        self._writer: Writer | None = None
        self._view: Any = None
        self._logged: set[str] = set()
        self._is_first, self._is_closed, self._failures = is_first_process(), False, 0
        self._measured = self._drawn = -1
        if self._is_first:
            with self._guarded("run's folder"):
                self.folder = new_folder(expanded(parent or runs_folder()).absolute(), name)
                self._writer = Writer(self.folder, self._record)
            if _is_in_jupyter():
                with self._guarded("display"):
                    self._view = live_view(self.folder.name if self.folder else name)
        # Nothing here keeps the watcher alive, so a notebook's cell that runs again ends its earlier run.
        weakref.finalize(self, self._record.end).atexit = False
        self._at_exit = atexit.register(partial(_close_at_exit, weakref.ref(self), os.getpid()))
        self._measure({}, draw=True)

    def step(self, **figures: Any) -> dict[str, float]:
        """Count one step of the optimiser, and measure the model if that is due.

        Args:
            **figures: Your own numbers or tensors, such as `loss`. Each gets a curve. They are read only when the
                model is measured, so a GPU does not have to wait for them at other steps.

        Returns:
            An empty dictionary or, at each measurement, `orbit_variance`. With targets there are also `metric` and
            `metric_permuted`, or `metric_rotated` with a group. If the model cannot be measured, the variance is NaN.
        """
        if self._is_closed:
            return {}
        self._record.steps += 1
        return {} if self._record.steps % self._every else self._measure(figures, draw=False)

    def close(self) -> None:
        """Measure the final model, and mark the run as finished. Closing twice does no harm."""
        if not self._is_closed and self._drawn != self.steps:
            self._measure({}, draw=True)
        self._end("finished")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        if kind is None:
            self.close()
        else:
            self._end("failed", f"the loop ended with {kind.__name__}")

    def __repr__(self) -> str:
        return f"<Watcher: step {self.steps:,}{f', stored in {self.folder}' if self.folder else ''}>"

    @property
    def run(self) -> Watched:
        """All that has been measured so far. Its `history` has a dictionary of figures for each measurement."""
        return parse_watched(self._record.content(), self.folder or Path())

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return self._record.steps

    def _end(self, state: str, message: str = "") -> None:
        if self._is_closed:
            return
        self._is_closed, self._probe = True, None
        atexit.unregister(self._at_exit)
        self._record.end(state, message)
        if self._writer:
            self._writer.wait()
        self._show(at_once=True)

    @contextmanager
    def _guarded(self, part: str) -> Iterator[None]:
        """An error in this block only costs that part."""
        try:
            yield
            self.problems.pop(part, None)
        except Exception as error:
            self._complain(part, error)

    def _complain(self, part: str, error: Exception) -> None:
        """Other errors than permlab's may quote the user's data or code, so only their type is stored."""
        is_ours = isinstance(error, PermlabError)
        self.problems[part] = str(error) if is_ours else f"{type(error).__name__}, which the loop's log describes"
        if part not in self._logged and self._is_first:
            self._logged.add(part)
            cause = error if is_ours else f"{type(error).__name__}: {error}"
            LOG.warning("permlab.watch goes on without the %s at step %d: %s", part, self.steps, cause)

    def _measure(self, own: dict[str, Any], draw: bool) -> dict[str, float]:
        """What the model does to a `ContextVar` stays in a copy of the context."""
        return copy_context().run(self._measure_here, own, draw)

    def _measure_here(self, own: dict[str, Any], draw: bool) -> dict[str, float]:
        figures = {"orbit_variance": math.nan}
        with self._guarded("measurement"), self._budget.pause():
            draw = self._is_first and (draw or self._budget.allows_a_picture)
            if self._probe and draw:
                self._probe.check_again()
            if self._measured != self.steps:
                self._measured, figures = self.steps, self._curves() or figures
                row = {"step": self.steps, "examples": self._probe.curves.examples if self._probe else 0}
                self._record.add("history", or_none(row | self._numbers(own) | figures))
            if self._probe and draw:
                with self._budget.picture(), self._probe.loan.unnoticed():
                    self._draw(self._probe)
            self._show()
        self._record.share = self._budget.used
        return figures

    def _numbers(self, own: dict[str, Any]) -> dict[str, float]:
        numbers = {}
        for name, value in own.items():
            with self._guarded(f"figure {name}"):
                value = value.detach().float().mean() if isinstance(value, Tensor) else value
                numbers[f"your {name}" if name in RESERVED else name] = math.nan if value is None else float(value)
        return numbers

    def _curves(self) -> dict[str, float] | None:
        """After a failure the model is read anew, since it may have moved to another device."""
        probe, self._probe = self._probe, None
        if probe:
            with suppress(Exception):
                return self._curves_of(probe)
        self._failures += 1
        if self._failures <= _QUICK_RETRIES or self._failures % _RARE_RETRY == 0:
            with self._guarded("orbit variance"):
                figures, self._failures = self._curves_of(Probe(self._request)), 0
                return figures
        return None

    def _curves_of(self, probe: Probe) -> dict[str, float]:
        targets = None
        with self._guarded("targets"):
            targets = probe.targets
        with probe.loan.unnoticed():
            figures, failure = probe.curves.measure(targets)
        with self._guarded("metric"):
            if failure:
                raise failure
        probe.curves.use(self._budget.affordable(probe.curves.examples, probe.curves.seconds))
        self._probe = probe
        return figures

    def _draw(self, probe: Probe) -> None:
        record, step = self._record, self.steps
        picture: dict[str, Any] = {"step": step, "outputs": [], "slopes": [], "layers": {}}
        self._drawn = step
        with self._guarded("orbit"):
            outputs, exact = probe.orbit()
            given, *others = outputs.double().tolist()
            precision = str(outputs.dtype).removeprefix("torch.")
            record.set(precision=precision if precision in PRECISIONS else "float64")
            record.set(orbit={"step": step, "given": given, "outputs": others, "exact": exact})
        with self._guarded("permutohedron"):
            positions, outputs, slopes = probe.permutohedron()
            record.set(positions=positions)
            picture |= {"outputs": outputs.double().tolist(), "slopes": slopes.tolist()}
        with self._guarded("layers"):
            picture["layers"] = or_none(probe.layer_changes())
        with self._guarded("sorting keys"):
            record.set(keys=probe.keys())
        with self._guarded("sphere"):
            record.set(sphere=probe.sphere(step))
        record.add("pictures", picture)
        record.set(about=probe.description())

    def _show(self, at_once: bool = False) -> None:
        if self._view and (at_once or self._view.is_due):
            with self._guarded("display"):
                self._view.show(self.run)


def _close_at_exit(reference: "weakref.ref[Watcher]", process: int) -> None:
    """A forked process inherits this call. At an interactive prompt, the last error says nothing about the loop."""
    if (watcher := reference()) and os.getpid() == process:
        error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        watcher.__exit__(None if error is None else type(error), error, None)


def _is_in_jupyter() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")
