"""Runs on processes of this machine: one for each GPU, or for each share of the cores."""

import os
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, as_completed

import torch
from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from permlab._core import choose_device
from permlab.runs.sweeps.keys import KeyedRun
from permlab.runs.sweeps.lifetime import attach_to_sweep
from permlab.runs.sweeps.work import OTHER_CODE, Finished, Stack, carry_out, train_checked

ATTEMPTS = 3
DIED = f"its process died {ATTEMPTS} times, perhaps for lack of memory; use fewer workers, or a smaller batch_size"

Answers = Generator[tuple[KeyedRun, Finished | str], None, None]
"""Each run as it ends, or the reason why it failed."""


def shares_of_cores(threads: int) -> int:
    """How many workers of `threads` threads fit on the cores. joblib's count respects the limits of a container."""
    return max(1, cpu_count() // threads)


def worker_devices(device: str, workers: int | None, threads: int) -> list[str]:
    """The device of each worker. More workers than GPUs take them in turn."""
    chosen = choose_device(device)
    if chosen.type == "cuda" and chosen.index is None:
        places = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    else:
        places = [str(chosen)] * (shares_of_cores(threads) if chosen.type == "cpu" else 1)
    return [places[index % len(places)] for index in range(workers or len(places))]


def on_processes(stacks: Sequence[Stack], devices: Sequence[str], threads: int) -> Answers:
    """Give each worker its own process pool. It then keeps its device and its data, and a crash harms no other run."""
    pools = [_new_pool(threads) for _ in devices]
    waiting = deque((stack, 1) for stack in stacks)
    running: dict[Future[list[Finished | str]], tuple[int, Stack, int]] = {}

    def assign(worker: int) -> None:
        if waiting:
            stack, attempt = waiting.popleft()
            try:
                future = pools[worker].submit(carry_out, stack, devices[worker], threads)
            except BrokenProcessPool:
                pools[worker] = _new_pool(threads)
                future = pools[worker].submit(carry_out, stack, devices[worker], threads)
            running[future] = worker, stack, attempt

    with warnings.catch_warnings():
        # loky replaces a worker that has grown, as it does on reading a large data set. That needs no warning.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="joblib")
        try:
            for worker in range(len(pools)):
                assign(worker)
            while running:
                future = next(as_completed(running))
                worker, stack, attempt = running.pop(future)
                if not isinstance(future.exception(), TerminatedWorkerError):
                    yield from zip(stack, _answers(future, stack, devices[worker], threads), strict=True)
                elif attempt < ATTEMPTS:
                    waiting.extendleft(([keyed], attempt + 1) for keyed in stack)  # Alone, each needs less memory.
                else:
                    yield from ((keyed, DIED) for keyed in stack)
                assign(worker)
        finally:
            for pool in pools:
                pool.shutdown(kill_workers=True)


def _answers(future: Future[list[Finished | str]], stack: Stack, device: str, threads: int) -> list[Finished | str]:
    """The worker's answers. If it could not receive the runs, or imported other code, this process trains them."""
    if future.exception() or OTHER_CODE in future.result():
        return train_checked(stack, device, threads)
    return future.result()


def _new_pool(threads: int) -> ProcessPoolExecutor:
    environment = {"OMP_NUM_THREADS": str(threads), "PYTHONSAFEPATH": "1"}
    return ProcessPoolExecutor(1, initializer=attach_to_sweep, initargs=(os.getpid(),), env=environment)
