"""Sorting the columns of integer arrays with the processor's vector instructions."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from permlab.sorting.fast_sort.buffers import working_array

NETWORK_ROWS = 8
"""Columns up to this long go through a sorting network, all at once. NumPy sorts longer ones, one by one."""
_REGISTER_BYTES = 2048  # with AVX-512, NumPy sorts a run of this size without partitioning it
_MOST_RUNS = 8


@contextmanager
def working_columns(shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
    """A `working_array` of shape `(sets, n, D)`, arranged in memory so that `sort_in_place` is quickest."""
    sets, n, columns = shape
    if n <= NETWORK_ROWS:
        with working_array((n, sets, columns), dtype) as array:
            yield array.swapaxes(0, 1)
    else:
        gap = 16 if n % 128 == 0 else 0  # columns that lie a power of two apart evict each other from the cache
        with working_array((sets, columns, n + gap), dtype) as array:
            yield array.swapaxes(1, 2)[:, :n]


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
    with working_array(low.shape, low.dtype) as smaller:
        np.minimum(low, high, out=smaller)
        np.maximum(low, high, out=high)
        low[...] = smaller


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
