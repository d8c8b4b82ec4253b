"""The seed of a random generator. Unlike its state, the seed stays the same while the generator is used."""

import random
import sys
from typing import Any

import numpy as np

from permlab._core.introspection import inherits

_WORDS, _MIDDLE, _TWIST, _TOP = 624, 397, 0x9908B0DF, 0x80000000
"""The constants of the Mersenne Twister, the generator behind `random` and `numpy.random.seed`."""
_MOST_BLOCKS = 6500
"""Its seed is found for about four million draws of 32 bits."""
_LARGEST_SEED = 2**32
"""A generator that got no seed takes a much larger one from the operating system."""


def is_generator(thing: Any) -> bool:
    is_repeatable = isinstance(thing, random.Random | np.random.RandomState | np.random.Generator)
    return (is_repeatable and not isinstance(thing, random.SystemRandom)) or inherits(thing, {"torch._C.Generator"})


def global_generators() -> dict[str, Any]:
    found: dict[str, Any] = {"random": random, "numpy": np.random}
    if torch := sys.modules.get("torch"):
        found["torch"] = torch.default_generator
        found |= {f"cuda:{place}": each for place, each in enumerate(torch.cuda.default_generators)}
    return found


def state_of(generator: Any) -> tuple[Any, Any]:
    """The generator's seed if it keeps that, and otherwise None. Then something that changes with each draw."""
    if hasattr(generator, "initial_seed"):
        return generator.initial_seed(), generator.get_state().tolist()
    if isinstance(generator, np.random.Generator):
        bits: Any = generator.bit_generator
        entropy, children = getattr(bits.seed_seq, "entropy", None), getattr(bits.seed_seq, "spawn_key", ())
        return [*np.ravel(np.array(entropy, dtype=object)), *children], repr(bits.state)
    if hasattr(generator, "getstate"):
        return None, generator.getstate()[1]
    state = generator.get_state(legacy=False)["state"]
    return None, (*state.get("key", np.zeros(0)).tolist(), state.get("pos"))


def seed_in(state: tuple[Any, Any]) -> str:
    """A text that stands for the seed behind a `state_of`. It is empty if the generator got none, or none is found.

    >>> used = random.Random(7)
    >>> _ = used.sample(range(10_000), 5000)
    >>> seed_in(state_of(used)), seed_in(state_of(random.Random()))
    ('7', '')
    """
    seed, words = state
    if seed is not None:
        parts = seed if isinstance(seed, list) else [seed]
        return " ".join(map(str, parts)) if all(part is not None and part < _LARGEST_SEED for part in parts) else ""
    for blocks in (8, _MOST_BLOCKS) if len(words) == _WORDS + 1 else ():
        if found := _seed_among(_earlier_states(words[:_WORDS], blocks)):
            return found
    return ""


def _earlier_states(words: tuple[int, ...], blocks: int) -> np.ndarray:
    """`(blocks + 1, 624)`: the Mersenne Twister keeps no seed, but its recurrence can be run backward."""
    x = np.concatenate([np.zeros(blocks * _WORDS, np.uint32), np.array(words, np.uint32)])
    for end in range(blocks * _WORDS, 0, 1 - _MIDDLE):
        start = max(end + 1 - _MIDDLE, 0)
        twisted = x[start + _WORDS - 1 : end + _WORDS] ^ x[start + _MIDDLE - 1 : end + _MIDDLE]
        odd = twisted >> 31
        joined = (twisted ^ odd * _TWIST) << 1 | odd  # the top bit of a word, and the lower bits of the next
        x[start:end] = joined[1:] & _TOP | joined[:-1] & (_TOP - 1)
    return x.reshape(-1, _WORDS)


def _seed_among(states: np.ndarray) -> str:
    """Seeding computes each word from the one before it, in one way in NumPy and in another in Python."""

    def mixed(words: np.ndarray, factor: int) -> np.ndarray:
        return (words ^ words >> 30) * np.uint32(factor)

    if (found := states[states[:, 2] == mixed(states[:, 1], 1812433253) + 2, 1]).size:
        return f"numpy {found[0]}"
    before_last_pass = (states[:, 4:7] + np.arange(4, 7, dtype=np.uint32)) ^ mixed(states[:, 3:6], 1566083941)
    start: Any = np.random.RandomState(19650218).get_state()
    seeds = before_last_pass[:, 1:] - (start[1][5:7] ^ mixed(before_last_pass[:, :2], 1664525))
    return next(map(str, seeds[seeds[:, 0] == seeds[:, 1], 0]), "")
