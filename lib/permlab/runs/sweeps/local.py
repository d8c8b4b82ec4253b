"""Runs on processes of this machine: one for each GPU, or for each share of the cores."""

import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import torch
from joblib import cpu_count

from permlab._core.devices import choose_device
from permlab.runs.sweeps.trials import Finished, PlannedRun

ATTEMPTS = 3
DIED = f"its process died {ATTEMPTS} times, perhaps for lack of memory; use fewer workers, or a smaller batch_size"

Answers = Generator[tuple[PlannedRun, Finished | str], None, None]
"""Each run as it ends, or the reason why it failed."""


def shares_of_cores(threads: int) -> int:
    """joblib's count heeds the limits of a container."""
    return max(1, cpu_count() // threads)


def worker_devices(device: str, workers: int | None, threads: int) -> list[str]:
    """The device of each worker. More workers than GPUs take them in turn."""
    chosen = choose_device(device)
    if chosen.type == "cuda" and chosen.index is None:
        places = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    else:
        places = [str(chosen)] * (shares_of_cores(threads) if chosen.type == "cpu" else 1)
    return [places[index % len(places)] for index in range(workers or len(places))]


class Worker:
    """A process that makes one run after another, and so reads each data set once. If it dies, another starts."""

    def __init__(self, device: str, threads: int) -> None:
        self.device, self.threads, self.dismissed = device, threads, False
        self.process: subprocess.Popen[bytes] | None = None

    def ask(self, trial: PlannedRun) -> Finished | str:
        for _ in range(ATTEMPTS):
            if self.dismissed:
                break
            process = self.process = self.process or self._start()
            assert process.stdin and process.stdout
            try:
                if not self.dismissed:
                    pickle.dump((trial, self.device, self.threads), process.stdin)
                    process.stdin.flush()
                    return pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.close()
        return DIED

    def dismiss(self) -> None:
        """End the run in hand. Another thread may be waiting for it."""
        self.dismissed = True
        if process := self.process:
            process.kill()

    def close(self) -> None:
        process, self.process = self.process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        # A session of its own keeps Ctrl-C from reaching it, so that only the sweep answers to that.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "permlab.runs.sweeps.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OMP_NUM_THREADS": str(self.threads)},
            start_new_session=True,
        )


def on_processes(trials: Sequence[PlannedRun], devices: Sequence[str], threads: int) -> Answers:
    workers = [Worker(device, threads) for device in devices]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def ask(trial: PlannedRun) -> tuple[PlannedRun, Finished | str]:
        worker = idle.get()
        try:
            return trial, worker.ask(trial)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(len(workers))
    try:
        for future in as_completed(pool.submit(ask, trial) for trial in trials):
            yield future.result()
    finally:
        for worker in workers:
            worker.dismiss()
        pool.shutdown(cancel_futures=True)
        for worker in workers:
            worker.close()
