"""Sorting the columns of integer arrays with the processor's vector instructions."""

import math
import time
from functools import cache

import numpy as np

NETWORK_ROWS = 8
"""Columns up to this long go through a sorting network, all at once. NumPy sorts longer ones, one by one."""
_REGISTER_BYTES = 2048  # with AVX-512, NumPy sorts a run of this size without partitioning it
_MOST_RUNS = 8


def laid_out(block: np.ndarray) -> np.ndarray:
    """A copy of a `(sets, n, D)` array, arranged in memory as `sort_in_place` likes it."""
    sets, n, columns = block.shape
    if n <= NETWORK_ROWS:
        copy = np.empty((n, sets, columns), block.dtype).swapaxes(0, 1)
    else:
        gap = 16 if n % 128 == 0 else 0  # columns that lie a power of two apart evict each other from the cache
        copy = np.empty((sets, columns, n + gap), block.dtype).swapaxes(1, 2)[:, :n]
    copy[...] = block
    return copy


def sort_in_place(keys: np.ndarray) -> None:
    """Put each column of `(sets, n, D)` integers in increasing order."""
    n, run = keys.shape[1], _REGISTER_BYTES // keys.itemsize
    if n <= NETWORK_ROWS:
        for turn in range(n):  # odd-even transposition: n rounds of comparing neighbours sort n rows
            for row in range(turn % 2, n - 1, 2):
                _exchange(keys[:, row], keys[:, row + 1])
    else:
        merge_sort(keys.swapaxes(1, 2), run if run < n <= _MOST_RUNS * run and _partitions_slowly() else n)


def merge_sort(keys: np.ndarray, run: int) -> None:
    """Batcher's bitonic sort along the last axis, in place, which leaves runs of at most `run` keys to NumPy.

    >>> keys = np.array([4, 1, 5, 3, 2])
    >>> merge_sort(keys, run=2)
    >>> keys.tolist()
    [1, 2, 3, 4, 5]
    """
    runs = math.ceil(keys.shape[-1] / run)
    if runs > 1:
        first, second = keys[..., : runs // 2 * run], keys[..., runs // 2 * run :]
        merge_sort(first, run)
        merge_sort(second, run)
        first[...] = first[..., ::-1]
    _merge(keys, run)


def _merge(keys: np.ndarray, run: int) -> None:
    """Sort keys that fall and then rise. Comparing one half with the other leaves every smaller key in the first,
    and each half can be split in the same way again."""
    n = keys.shape[-1]
    if n <= run:
        keys.sort()
        return
    half = 2 ** (n - 1).bit_length() // 2  # the second half acts as if infinities filled it to this size
    _exchange(keys[..., : n - half], keys[..., half:])
    _merge(keys[..., :half], run)
    _merge(keys[..., half:], run)


def _exchange(low: np.ndarray, high: np.ndarray) -> None:
    """Put the smaller of each pair in `low`, and the larger in `high`."""
    a, b = np.ascontiguousarray(low), np.ascontiguousarray(high)
    low[...], high[...] = np.minimum(a, b), np.maximum(a, b, out=b)


@cache
def _partitions_slowly() -> bool:
    """Whether a key costs far more in a long run than in a short one, as on AMD's Zen 4, where the instruction that
    NumPy partitions with is slow. Merging is then quicker. Either way the result is the same."""
    keys = np.random.default_rng(0).integers(2**31, size=2**14, dtype=np.int32)

    def seconds(run_bytes: int) -> float:
        started = time.perf_counter()
        np.sort(keys.reshape(-1, run_bytes // keys.itemsize))
        return time.perf_counter() - started

    short, long = (min(seconds(size) for _ in range(5)) for size in (_REGISTER_BYTES, 2 * _REGISTER_BYTES))
    return long > 2.25 * short
