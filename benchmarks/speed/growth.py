"""How time and memory grow with the size of a set, n, and with the amount of data, N."""

import math
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch

from permlab import audit, sensitivity, train
from permlab.training.settings import Settings
from speed.timing import Row, Work, duration

USUAL_N, BATCH, FEATURES = 10, 64, 3
LEAST_MEMORY = 2**20  # a rise below this cannot be told from the allocator's own habits
PASS: dict[str, Callable[[int], float]] = {
    "deepsets": lambda n: n,
    "gru": lambda n: n,
    "sort": lambda n: n * math.log(n),
    "transformer": lambda n: n**2,
}
"""F(n): the work of one pass over one set."""


def _training(model: str, n: int, count: int, folder: Path) -> Work:
    x = np.random.default_rng(0).normal(size=(count, n, FEATURES)).astype(np.float32)
    np.savez(file := folder / "sets.npz", x=x, y=x[..., 0].max(1))
    return lambda: train(file, model, device="cpu", batch_size=BATCH, steps=math.ceil(count / BATCH))


def _untrained(model: str, n: int, count: int) -> tuple[torch.nn.Module, torch.Tensor]:
    x = torch.randn(count, n, 1, generator=torch.Generator().manual_seed(0))
    return Settings.of("max", model, n=n).build_model().eval(), x


def _sensitivity(model: str, n: int, count: int, folder: Path) -> Work:
    network, x = _untrained(model, n, 1)
    return lambda: sensitivity(network, x, samples=count)


def _audit(model: str, n: int, count: int, folder: Path) -> Work:
    network, x = _untrained(model, n, count)
    return lambda: audit(network, x)


@dataclass(frozen=True)
class Activity:
    prepare: Callable[[str, int, int, Path], Work]
    models: tuple[str, ...]
    usual_count: int
    time: Callable[[int, int, float], float]
    """The documented order of growth, from n, N and F(n)."""
    memory: Callable[[int, int, float], float]


ACTIVITIES = {
    "Training": Activity(
        _training,
        ("deepsets", "sort", "transformer"),
        2000,
        lambda n, count, f: count * f,
        lambda n, count, f: count * n + BATCH * f,
    ),
    "Sensitivity": Activity(
        _sensitivity,
        ("gru", "transformer"),
        1000,
        lambda n, count, f: (count + 1024 + n**2 / 2) * f,
        lambda n, count, f: (count + n**2 / 2) * n + min(1024, 2**13 // n, 2**20 // n**2) * f,
    ),
    "The audit": Activity(
        _audit, ("deepsets", "transformer"), 8, lambda n, count, f: count * f, lambda n, count, f: count * f
    ),
}


def _measure(name: str, model: str, n: int, count: int) -> tuple[float, float]:
    """This thread's seconds, and the rise in resident memory. A tiny case first loads all that is loaded once."""
    torch.set_num_threads(1)
    activity, process, done = ACTIVITIES[name], psutil.Process(), threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        activity.prepare(model, 3, max(2, activity.usual_count // 20), Path(folder))()
        work = activity.prepare(model, n, count, Path(folder))
        resident = [process.memory_info().rss]

        def watch() -> None:
            while not done.wait(0.002):
                resident.append(process.memory_info().rss)

        threading.Thread(target=watch, daemon=True).start()
        started = time.thread_time()
        work()
        done.set()
        return time.thread_time() - started, max(LEAST_MEMORY, max(resident) - resident[0])


def growth(names: tuple[str, ...] = tuple(ACTIVITIES)) -> Iterator[Row]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "torch._dynamo", "permlab.userdata.reading", "sklearn.model_selection"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        for name in names:
            activity = ACTIVITIES[name]
            sizes = [(n * USUAL_N, count * activity.usual_count) for n, count in ((1, 1), (10, 1), (1, 10), (10, 10))]
            for model in activity.models:
                spent = np.array([fresh.submit(_measure, name, model, *size).result() for size in sizes])
                laws = np.array(
                    [[law(*size, PASS[model](size[0])) for law in (activity.time, activity.memory)] for size in sizes]
                )
                for size, each, seen, due in zip(sizes, spent, spent / spent[0], laws / laws[0], strict=True):
                    yield _row(f"{name}: `{model}`", size, each, seen, due)


def _row(work: str, size: tuple[int, int], spent: np.ndarray, seen: np.ndarray, due: np.ndarray) -> Row:
    usual = (due == 1).all()
    time_grew, memory_grew = ("" if usual else f"{a:,.1f}× of {b:,.1f}×" for a, b in zip(seen, due, strict=True))
    return {
        "Work": work if usual else "",
        "n": f"{size[0]:,}",
        "N": f"{size[1]:,}",
        "Time": duration(spent[0]),
        "Grew, of predicted": time_grew,
        "Memory": f"{spent[1] / 2**20:,.0f} MiB",
        "Grew, of predicted ": memory_grew,
    }
