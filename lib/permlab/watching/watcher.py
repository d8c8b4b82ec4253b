"""`watch`: two lines that let the dashboard follow the user's own training loop."""

import atexit
import logging
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from torch import Tensor

from permlab._core import MAX_SEED, PermlabError, number, whole_number
from permlab._core.display import live_view
from permlab._core.files import expanded
from permlab.calling import Declared
from permlab.calling.declarations import Axes
from permlab.runs.managing import name_problem
from permlab.runs.watched import PRECISIONS, RESERVED, Watched, parse_watched
from permlab.symmetry import named_group
from permlab.training.storage import runs_folder
from permlab.watching.borrowing import is_first_process, own_copy, unnoticed, unwrapped
from permlab.watching.budget import Budget
from permlab.watching.probe import Probe, Request
from permlab.watching.targets import Metric
from permlab.watching.writer import Record, Writer, new_folder, or_none

_LOG = logging.getLogger("permlab")
"""A warning of Python's could be set to raise an error, which would stop the training."""
_MOST = 10**12


def watch(
    model: Any,
    batch: Any,
    *,
    name: str = "watched",
    every: int = 100,
    targets: Any = None,
    metric: Metric | None = None,
    axes: Axes = None,
    returns: Axes = None,
    ordered: bool | str | tuple[str, ...] = (),
    group: str | None = None,
    examples: int = 32,
    samples: int = 4,
    entry: int = 0,
    budget: float | None = 0.03,
    start: int = 0,
    folder: str | os.PathLike[str] | None = None,
    seed: int = 0,
) -> "Watcher":
    """Measure a model while your own loop trains it, and store a run that the dashboard's Train page follows live.

    Call `step` on the result after each step of the optimiser. The training stays exactly as it would have been. What
    cannot be measured is logged once, and the training goes on. docs/watch.md has the details.

    Args:
        model: A module or a function. It may be compiled, or wrapped in `DistributedDataParallel`.
        batch: One batch of inputs, in any form that `audit` takes. It is copied, and used for every measurement.
        name: The name of the run. If it is taken, a number is added.
        every: The number of steps between two measurements.
        targets: The true outputs for the batch. With them, the error is measured in the given order and shuffled.
        metric: A function of outputs and targets, each with one flat row for an example, that returns their mean
            score. By default it is the accuracy for classes, and the mean absolute error for numbers.
        axes: A name for each axis of each input, such as `"b n _"`, as for `audit`. By default they are inferred.
        returns: The same for the outputs.
        ordered: The axes whose order is meant to matter, as for `audit`. Pass False to reorder tokens.
        group: Measure the effect of rotations and other motions in place of that of order, as `orbit_variance` does.
            The run then has a sphere of orientations too.
        examples: The curves use at most so many examples, from the start of the batch.
        samples: How many orders or motions of each example they use.
        entry: Which number of the flattened output the permutohedron and the orbit show, counted from 0.
        budget: The time for measuring, relative to that of the loop. Pictures wait until there is time for them, and
            curves that are too slow use fewer examples. With None, everything is measured every time.
        start: The number of steps that have been taken already, for a training that is resumed.
        folder: Where to make the run's folder. By default it is where the dashboard looks, under `PERMLAB_HOME`.
        seed: Fixes the sampled orders.

    Returns:
        A `Watcher`. Close it after the loop, or use it in a `with` statement.

    >>> import tempfile, torch
    >>> model, x = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(5, 1)), torch.randn(8, 5, 1)
    >>> with tempfile.TemporaryDirectory() as folder, watch(model, x, every=2, folder=folder) as watcher:
    ...     [list(watcher.step(loss=0.5)) for _ in range(2)]
    [[], ['orbit_variance']]
    """
    if problem := name_problem(str(name)):
        raise PermlabError(f"a run cannot be named {name!r}: {problem}; choose another")
    request = Request(
        unwrapped(model),
        own_copy(batch),
        own_copy(targets),
        metric,
        Declared(axes, ordered, returns, group=None if group is None else named_group(group)),
        whole_number("examples", examples, 1, _MOST),
        whole_number("samples", samples, 2, 10_000),
        whole_number("entry", entry, 0, _MOST),
        whole_number("seed", seed, 0, MAX_SEED),
    )
    every, start = whole_number("every", every, 1, _MOST), whole_number("start", start, 0, _MOST)
    share = None if budget is None else number("budget", budget)
    return Watcher(request, str(name), every, Budget(share, every), start, folder)


class Watcher:
    """What `watch` returns. In Jupyter it shows its figures below the cell, and keeps them up to date."""

    def __init__(
        self, request: Request, name: str, every: int, budget: Budget, start: int, parent: str | os.PathLike[str] | None
    ) -> None:
        self.steps = start
        """How many steps have been taken."""
        self.folder: Path | None = None
        """The run's folder. It is None in every process but the first, and if it could not be made."""
        self.problems: dict[str, str] = {}
        """For each thing that could not be measured or written the last time, the reason."""
        self._request, self._every, self._budget, self._record = request, every, budget, Record()
        self._probe: Probe | None = None
        self._writer: Writer | None = None
        self._view: Any = None
        self._logged: set[str] = set()
        self._is_first, self._is_closed, self._process = is_first_process(), False, os.getpid()
        self._measured = self._drawn = -1
        if self._is_first:
            with self._guarded("run's folder"):
                self.folder = new_folder(expanded(parent or runs_folder()).absolute(), name)
                self._writer = Writer(self.folder, self._content, self._record, self._cannot_write)
            if _is_in_jupyter():
                with self._guarded("display"):
                    self._view = live_view(self.folder.name if self.folder else name)
        atexit.register(self._at_exit)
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
        self.steps += 1
        if self.steps % self._every or self._is_closed:
            return {}
        return self._measure(figures, draw=False)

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
        return parse_watched(self._content(), self.folder or Path())

    def _content(self) -> bytes:
        return self._record.content(steps=self.steps, share=self._budget.used, problems=dict(self.problems))

    def _at_exit(self) -> None:
        if os.getpid() == self._process:  # A forked process inherits this call.
            error = getattr(sys, "last_value", None) if not hasattr(sys, "ps1") else None
            self.__exit__(type(error) if error else None, error, None)

    def _end(self, state: str, message: str = "") -> None:
        if self._is_closed:
            return
        self._is_closed, self._probe = True, None
        atexit.unregister(self._at_exit)
        self._record.set(state=state, message=message)
        if self._writer:
            self._writer.close()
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
            _LOG.warning("permlab.watch goes on without the %s at step %d: %s", part, self.steps, cause)

    def _cannot_write(self, error: Exception) -> None:
        self._complain("stored run", error)
        del self.problems["stored run"]  # If a later write succeeds, nothing is missing.

    def _measure(self, own: dict[str, Any], draw: bool) -> dict[str, float]:
        figures = {"orbit_variance": math.nan}
        with self._guarded("measurement"), self._budget.pause():
            if self._measured != self.steps:
                self._measured, figures = self.steps, self._curves() or figures
                row = {"step": self.steps, "examples": self._probe.curves.examples if self._probe else 0}
                self._record.add("history", or_none(row | self._numbers(own) | figures))
            if self._probe and self._is_first and (draw or self._budget.allows_a_picture):
                with self._budget.picture(), unnoticed(self._probe.layers):
                    self._draw(self._probe)
            self._show()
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
        with self._guarded("orbit variance"):
            probe, self._probe, targets = self._probe or Probe(self._request), None, None
            with self._guarded("targets"):
                targets = probe.targets
            with unnoticed(probe.layers):
                figures, failure = probe.curves.measure(targets)
            with self._guarded("metric"):
                if failure:
                    raise failure
            probe.curves.use(self._budget.affordable(probe.curves.examples, probe.curves.seconds))
            self._probe = probe
            return figures
        return None

    def _draw(self, probe: Probe) -> None:
        record, step = self._record, self.steps
        picture: dict[str, Any] = {"step": step, "outputs": [], "slopes": [], "layers": {}}
        self._drawn = step
        probe.check_again()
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


def _is_in_jupyter() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")
