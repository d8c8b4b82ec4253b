"""Seeding the global random generators for a while, for code that cannot be given a generator of its own."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np
import torch

IS_WATCHING = ContextVar("IS_WATCHING", default=False)
"""Whether a user's training is being measured. Its other threads may draw at any moment, so nothing is seeded."""
_LOCK = threading.RLock()  # All threads share the generators, and each window of the dashboard is a thread.
_DRAWING = {
    random: {name for name in random.__all__ if name.islower()} - {"getstate"},
    np.random: {name for name in np.random.__all__ if hasattr(np.random.RandomState, name)} - {"get_state"},
    torch: {"rand", "rand_like", "randint", "randn", "randn_like", "randperm", "normal", "bernoulli", "multinomial"},
}
"""The functions of each module that use its global generator."""
_ALONE = nullcontext(lambda _: False)
_borrowers: list[int] = []
_last_draws: dict[ModuleType, list[threading.Thread]] = {}
"""For each module, the last thread that drew while another had borrowed it. Each draw makes a new list."""


@contextmanager
def borrowed_generators(seed: int | None = None) -> Iterator[list[torch.Tensor]]:
    """Put the generators of Python, NumPy and torch back after the block. One thread borrows them at a time.

    With a seed, they start from that seed. Without one, they go on from their present state, so that two blocks in
    a row draw the same numbers. But a generator from which another thread draws meanwhile is then not put back, since
    that thread would get the same numbers again. The block gets the `generator_states` from before it.
    """
    seed = None if IS_WATCHING.get() else seed
    has_others = seed is None and threading.active_count() > 1
    with _LOCK, _noticing_other_threads() if has_others else _ALONE as is_shared:
        of_python, generators, of_torch = random.getstate(), _torch_generators(), generator_states()
        # Another thread may be in the middle of a long draw.
        with np.random.get_bit_generator().lock:  # type: ignore[attr-defined]
            of_numpy: Any = np.random.get_state(legacy=False)
        if "key" in of_numpy["state"]:  # NumPy reads a list back much faster than an array.
            of_numpy["state"]["key"] = of_numpy["state"]["key"].tolist()
        try:
            if seed is not None:
                seed_generators(seed)
            yield of_torch
        finally:
            if not is_shared(random):
                random.setstate(of_python)
            if not is_shared(np.random):
                np.random.set_state(of_numpy)
            for generator, state in zip(generators, of_torch, strict=False):
                if generator is not torch.default_generator or not is_shared(torch):
                    generator.set_state(state)
            if torch.backends.mps.is_available():
                torch.mps.set_rng_state(of_torch[-1])


@contextmanager
def _noticing_other_threads() -> Iterator[Callable[[ModuleType], bool]]:
    """The block gets a function that says whether another thread has drawn with the functions of a module.

    A draw that began before the block is not seen. So `watch`, which never needs the same numbers twice, also counts
    an earlier draw of a thread that is still alive.
    """
    before, modules = _last_draws.copy(), [module for module in _DRAWING if type(module) is ModuleType]

    def is_shared(module: ModuleType) -> bool:
        last = _last_draws.get(module)
        return last is not None and (last is not before.get(module) or (IS_WATCHING.get() and last[0].is_alive()))

    _borrowers.append(threading.get_ident())
    try:
        for module in modules:
            module.__class__ = _noticing_class(module)
        yield is_shared
    finally:
        for module in modules:
            module.__class__ = ModuleType
        _borrowers.pop()


@cache
def _noticing_class(module: ModuleType) -> type[ModuleType]:
    """The borrower gets the module's own functions from it, and other threads get ones that note each draw."""

    def draw(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        if options.get("generator") is None and threading.get_ident() not in _borrowers:
            _last_draws[module] = [threading.current_thread()]
        return function(*arguments, **options)

    def attribute(name: str) -> property:
        def read(_: ModuleType) -> Any:
            return vars(module)[name] if threading.get_ident() in _borrowers else partial(draw, vars(module)[name])

        return property(read, lambda _, value: vars(module).update({name: value}))

    return type("module", (ModuleType,), {name: attribute(name) for name in _DRAWING[module]})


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
