"""Runs on Ray. Data goes to the workers, and results come back, through Ray's own store: no file is shared."""

import logging
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import islice
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import torch

from permlab._core import PermlabError, one_of, private_apis, write_if_changed
from permlab._core.devices import DEVICE_VARIABLE
from permlab.runs.sweeps.keys import KeyedRun
from permlab.runs.sweeps.local import ATTEMPTS, DIED, Answers, shares_of_cores
from permlab.runs.sweeps.work import Finished, Stack, carry_out, in_stacks

NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0"}
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, Ray reads this on Linux too. It then binds to loopback, and seeks no address of its own."""
_QUEUED, _STORE_BYTES = 1000, 2**30


@contextmanager
def _borrowed_process(environment: dict[str, str]) -> Iterator[None]:
    """Set these environment variables. Afterward undo that, and what `ray.init` changes in the process."""
    with patch.dict(os.environ, environment), warnings.catch_warnings(), ExitStack() as restore:
        import ray

        logger = logging.getLogger(ray.__name__)
        restore.callback(logger.setLevel, logger.level)
        if threading.current_thread() is threading.main_thread():  # No other thread can set a handler.
            restore.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        yield


@contextmanager
def local_instance(cpus: int) -> Iterator[str]:
    """Start Ray on loopback, and yield its address. It contacts nothing outside this machine."""
    with _borrowed_process(NO_REPORTS | LOOPBACK_ONLY), private_apis.ray_without_outside_contact():
        import ray

        try:
            ray.init(
                "local",
                num_cpus=cpus,
                num_gpus=torch.cuda.device_count(),
                resources={"TPU": 0},  # To detect a TPU, Ray would ask a cloud's metadata service.
                object_store_memory=_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
            yield ray.get_runtime_context().gcs_address
        finally:
            ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    with _borrowed_process(NO_REPORTS):
        import ray

        try:
            if address != "auto":
                _knock(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            raise PermlabError(
                f"cannot join Ray at {address!r} ({' '.join(str(error).split())}); on a node of the cluster pass "
                "HOST:PORT, and elsewhere ray://HOST:PORT"
            ) from error
        try:
            yield
        finally:
            ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("it needs a host and a port")
    socket.create_connection((parts.hostname, parts.port), timeout=10).close()


def on_ray(
    plan: Sequence[KeyedRun], address: str | None, device: str, workers: int | None, threads: int, stack: bool
) -> Answers:
    device = one_of("device on Ray, which deals out the GPUs itself:", device, ("auto", "cpu", "cuda"))
    if device == "auto":
        device = os.environ.get(DEVICE_VARIABLE, "").strip().lower().partition(":")[0] or "auto"
    if find_spec("ray") is None:
        raise PermlabError("Ray is not installed; run pip install ray, or leave Ray out")
    if (ray := sys.modules.get("ray")) and ray.is_initialized():  # the caller's own connection is used, and left open
        yield from _answers(plan, device, workers or _QUEUED, threads, stack)
        return
    with _joined(address) if address else local_instance(threads * (workers or shares_of_cores(threads))):
        yield from _answers(plan, device, workers or _QUEUED, threads, stack)


def _answers(plan: Sequence[KeyedRun], device: str, at_once: int, threads: int, stack: bool) -> Answers:
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    has_gpu, most_cores = any(node.get("GPU") for node in nodes), max(node.get("CPU", 0) for node in nodes)
    if device == "cuda" and not has_gpu:
        raise PermlabError("the device cuda was asked for, but Ray finds no GPU; choose the device auto or cpu")
    if 0 < most_cores < threads:
        raise PermlabError(f"no node of the cluster has {threads} cores; pass at most {most_cores:g} threads")
    gpus = int(has_gpu and device != "cpu")
    # A worker that lives on reads each data set once. But it would keep its first GPU, so a GPU task gets a new one.
    task = ray.remote(num_cpus=threads, num_gpus=gpus, max_retries=ATTEMPTS - 1, max_calls=1 if gpus else 0)(_on_a_node)
    files = {keyed.settings.definition.file for keyed in plan}
    contents: dict[Any, Any] = {file: ray.put(file.fetch().read_bytes()) for file in files if file}

    places = sum(node.get("GPU", 0) if gpus else node.get("CPU", 0) // threads for node in nodes)
    waiting = iter(in_stacks(plan, min(at_once, int(places)) or at_once, stack))
    running: dict[Any, Stack] = {}
    while True:
        for runs in islice(waiting, at_once - len(running)):
            content = contents.get(runs[0].settings.definition.file)
            running[task.remote(runs, content, "cuda" if gpus else "cpu", threads)] = runs
        if not running:
            return
        (ready,), _ = ray.wait(list(running))
        try:
            answer = ray.get(ready)
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
            answer = DIED
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            answer = f"Ray could not run it ({cause}); install permlab and your own modules on every node"
        runs = running.pop(ready)
        yield from zip(runs, [answer] * len(runs) if isinstance(answer, str) else answer, strict=True)


def _on_a_node(runs: Stack, content: bytes | None, device: str, threads: int) -> list[Finished | str]:
    if content and (file := runs[0].settings.definition.file) and not file.find():
        write_if_changed(file.download_path, content)
    return carry_out(runs, device, threads)
