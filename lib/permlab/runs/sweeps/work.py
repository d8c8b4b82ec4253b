"""What a worker does with the runs that it is sent."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from permlab import __version__
from permlab._core import PermlabError
from permlab.models import MODELS
from permlab.runs.sweeps.keys import KeyedRun, Keys
from permlab.runs.sweeps.planned import stacked, trained
from permlab.runs.sweeps.threads import using_threads
from permlab.training import Run
from permlab.training.many import stacks_of

OTHER_CODE = (
    "the worker found other code or other data than the sweep began with; use the same permlab, the same files of "
    "your own and the same data on every machine, and let the seed alone decide a task's data and a model's weights"
)
Stack = Sequence[KeyedRun]
"""The runs that one worker trains at the same time."""


@dataclass(frozen=True)
class Finished:
    """What a worker sends back. It writes nothing itself, since it may be on another machine."""

    record: dict[str, Any]
    weights: bytes
    is_stacked: bool


def in_stacks(plan: Sequence[KeyedRun], workers: int, stack: bool, side_by_side: bool = False) -> list[Stack]:
    """Divide the runs among the workers, as `stacked` does."""
    groups = stacked([keyed.planned for keyed in plan], workers, stack, side_by_side)
    return [[plan[place] for place in places] for places in groups]


def carry_out(stack: Stack, device: str, threads: int) -> list[Finished | str]:
    """In a worker: take over the sweep's declarations of the models, and train the runs."""
    MODELS.update({keyed.settings.model: keyed.architecture for keyed in stack if not keyed.settings.module})
    return train_checked(stack, device, threads)


def train_checked(stack: Stack, device: str, threads: int) -> list[Finished | str]:
    """Train and score, if this process gets the same keys. A run that fails gives its reason, so the others go on."""
    try:
        with using_threads(threads):
            keys = Keys()
            if any(keys.of(keyed.planned).stacked_key != keyed.stacked_key for keyed in stack):
                return [OTHER_CODE] * len(stack)
            return _timed(stack, device)
    except PermlabError as error:
        return [str(error)] * len(stack)
    except Exception as error:
        return [f"{type(error).__name__}: {error}"] * len(stack)


def _timed(stack: Stack, device: str) -> list[Finished | str]:
    cpu, wall = time.process_time(), time.perf_counter()
    runs = trained([keyed.planned for keyed in stack], device)
    times = {  # Each run is charged an equal share.
        "seconds": (time.perf_counter() - wall) / len(stack),
        "cpu_seconds": (time.process_time() - cpu) / len(stack),
    }
    alone = {places[0] for places in stacks_of([keyed.settings for keyed in stack]) if len(places) == 1}
    return [
        run if isinstance(run, str) else _finished(run, times, place not in alone) for place, run in enumerate(runs)
    ]


def _finished(run: Run, times: dict[str, float], is_stacked: bool) -> Finished:
    facts = {name: getattr(run, name) for name in ("hardware", "steps", "metrics", "history", "note")}
    record = {"permlab": __version__, "settings": run.settings.to_json(), **facts, **times}
    return Finished(record, run.weights(), is_stacked)
