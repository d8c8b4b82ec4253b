"""Seeding the global random generators for a while, for code that cannot be given a generator of its own."""

import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

_LOCK = threading.RLock()  # All threads share the generators, and each window of the dashboard is a thread.


@contextmanager
def borrowed_generators(seed: int | None = None) -> Iterator[None]:
    """Put the generators of Python, NumPy and torch back after the block. One thread borrows them at a time.

    With a seed, they start from that seed. Without one, they go on from their present state, so that two blocks in
    a row draw the same numbers.
    """
    with _LOCK, ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        state: Any = np.random.get_state(legacy=False)
        if "key" in state["state"]:  # NumPy reads a list back much faster than an array.
            state["state"]["key"] = state["state"]["key"].tolist()
        restore.callback(np.random.set_state, state)
        for generator in _torch_generators():
            restore.callback(generator.set_state, generator.get_state())
        if torch.backends.mps.is_available():
            restore.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        if seed is not None:
            seed_generators(seed)
        yield


def seed_generators(seed: int) -> None:
    """Seed the generators of Python, NumPy and torch. Call it only inside `borrowed_generators`."""
    random.seed(seed)
    np.random.seed(seed)
    for generator in _torch_generators():
        generator.manual_seed(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


def generator_states() -> list[torch.Tensor]:
    """The states of torch's global generators. They change whenever anything draws from them, as dropout does."""
    states = [generator.get_state() for generator in _torch_generators()]
    return [*states, torch.mps.get_rng_state()] if torch.backends.mps.is_available() else states


def _torch_generators() -> list[torch.Generator]:
    """CUDA's appear once it is in use. Their states cannot be read or set while a CUDA graph is recorded."""
    is_recording = torch.cuda.default_generators and torch.cuda.is_current_stream_capturing()
    return [torch.default_generator, *(() if is_recording else torch.cuda.default_generators)]
