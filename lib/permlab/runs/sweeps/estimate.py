"""How long some runs will take, from timing a few steps of each kind."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict

from permlab.runs.sweeps.planned import PlannedRun
from permlab.runs.sweeps.threads import using_threads
from permlab.training import Settings, Trainer

_ENOUGH, _FIRST_BATCH, _GROWTH = 0.15, 16, 8


def training_seconds(
    plan: Sequence[PlannedRun],
    device: str = "auto",
    threads: int = 1,
    progress: Callable[[float], object] | None = None,
) -> float:
    """The time that one worker like this machine's would train for. Reading data and scoring are not counted."""
    kinds: dict[str, list[Settings]] = {}
    for settings in (planned.settings for planned in plan):
        options = {name: value for name, value in settings.options.items() if name != "steps"}
        penalty = settings.penalty and asdict(settings.penalty) | {"strength": None, "scheme": None}
        kinds.setdefault(repr((settings.task, settings.module or settings.model, penalty, options)), []).append(
            settings
        )
    total = 0.0
    with using_threads(threads):
        for done, runs in enumerate(kinds.values(), 1):
            total += _step_seconds(runs[0], device) * sum(run.training.steps for run in runs)
            if progress:
                progress(done / len(kinds))
    return total


def _step_seconds(settings: Settings, device: str) -> float:
    """A step that is too slow to wait for is timed on a smaller batch, and scaled up."""
    wanted = settings.training.batch_size
    size = min(_FIRST_BATCH, wanted)
    while True:
        trainer = Trainer(settings.with_options({"batch_size": size}), device)
        trainer.step()  # the first is slow
        started, steps = time.perf_counter(), 0
        while time.perf_counter() - started < _ENOUGH:
            trainer.step()
            float(next(trainer.run.model.parameters()).detach().sum())  # waits for a GPU
            steps += 1
        seconds = (time.perf_counter() - started) / steps
        if size == wanted or seconds > 4 * _ENOUGH:
            return seconds * wanted / size
        size = min(_GROWTH * size, wanted)
