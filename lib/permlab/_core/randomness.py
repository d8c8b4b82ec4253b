"""Seeding the global random generators for a while, for code that cannot be given a generator of its own."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

_LOCK = threading.RLock()  # All threads share the generators, and each window of the dashboard is a thread.


@contextmanager
def borrowed_generators(seed: int | None = None) -> Iterator[list[torch.Tensor]]:
    """Put the generators of Python, NumPy and torch back after the block. One thread borrows them at a time.

    With a seed, they start from that seed. Without one, they go on from their present state, so that two blocks in
    a row draw the same numbers. The block gets the `generator_states` from before it.
    """
    with _LOCK:
        of_python, generators, of_torch = random.getstate(), _torch_generators(), generator_states()
        of_numpy: Any = np.random.get_state(legacy=False)
        if "key" in of_numpy["state"]:  # NumPy reads a list back much faster than an array.
            of_numpy["state"]["key"] = of_numpy["state"]["key"].tolist()
        try:
            if seed is not None:
                seed_generators(seed)
            yield of_torch
        finally:
            random.setstate(of_python)
            np.random.set_state(of_numpy)
            for generator, state in zip(generators, of_torch, strict=False):
                generator.set_state(state)
            if torch.backends.mps.is_available():
                torch.mps.set_rng_state(of_torch[-1])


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
