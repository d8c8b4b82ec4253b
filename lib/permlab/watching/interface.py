"""`watch`: two lines that let the dashboard follow the user's own training loop."""

import os
from typing import Any

from permlab._core import MAX_SEED, PermlabError, number, whole_number
from permlab.calling import Declared
from permlab.calling.declarations import Axes
from permlab.runs.managing import name_problem
from permlab.symmetry import named_group
from permlab.watching.borrowing import own_copy, unwrapped
from permlab.watching.budget import Budget
from permlab.watching.probe import Request
from permlab.watching.targets import Metric
from permlab.watching.watcher import Watcher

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
) -> Watcher:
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
