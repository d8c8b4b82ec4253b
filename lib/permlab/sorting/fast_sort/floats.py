"""`torch.sort` down the columns, several times as fast on a CPU, with the same values and the same derivatives.

Floats become integers, which `integers.py` sorts. Where a derivative is needed, each integer carries its row in
its last bits. That breaks ties as a stable sort does, and tells where each value came from.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from permlab._core import private_apis
from permlab.sorting.fast_sort.integers import sort_in_place, working_columns

LEAST_WORK = 2**17
"""Below about this many comparisons, torch is as quick."""
_BLOCK = 2**18  # numbers sorted at a time, so that the passes over them stay in the processor's cache
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def sort_down(values: Tensor, overwrite: bool = False) -> Tensor:
    """Each column of `(..., n, D)` in decreasing order. NaN comes first, and in a derivative ties keep their order.

    With `overwrite`, the result may take the memory of `values`, which the caller must then not use again.
    """
    if not values.is_cpu:  # Only a derivative shows the order of ties, and on a GPU keeping it takes longer.
        is_stable = _is_transformed() or _has_derivative(values)
        return values.sort(dim=-2, descending=True, stable=is_stable).values
    if not _numpy_may_read(values):
        return values.sort(dim=-2, descending=True, stable=True).values
    numbers = _as_array(values)
    if _has_derivative(values) or _has_nan_or_negative_zero(numbers):
        return _Rearranged.apply(values)
    if overwrite and _each_block_is_contiguous(numbers):
        ordered = numbers.ravel("K").reshape(numbers.shape)
    else:
        ordered = np.empty(numbers.shape, numbers.dtype)
    _by_blocks(_sort_values, numbers, ordered)
    return torch.from_numpy(ordered.reshape(values.shape)).to(values.dtype)


def _has_derivative(values: Tensor) -> bool:
    return values.requires_grad or unpack_dual(values).tangent is not None


def _is_transformed() -> bool:
    """Whether anything records or transforms what torch does. A derivative may then be taken later."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or private_apis.operations_are_intercepted()


def _numpy_may_read(values: Tensor) -> bool:
    """Whether there are enough ordinary numbers in the CPU's memory."""
    return (
        not _is_transformed()
        and type(values) in (Tensor, torch.nn.Parameter)
        and values.dtype in _FLOATS
        and values.numel() * (values.shape[-2] - 1).bit_length() >= LEAST_WORK
    )


def _as_array(values: Tensor) -> np.ndarray:
    """As `(sets, n, D)`, in at least single precision."""
    sets = values.detach().reshape(-1, *values.shape[-2:])
    return sets.to(torch.promote_types(values.dtype, torch.float32)).numpy(force=True)


def _bits(numbers: np.ndarray) -> np.ndarray:
    return numbers.view(f"i{numbers.itemsize}")


def _has_nan_or_negative_zero(numbers: np.ndarray) -> bool:
    """These are the floats that tie with others whose bits differ."""
    return bool(np.isnan(numbers.max()) or _bits(numbers).min() == np.iinfo(_bits(numbers).dtype).min)


def _sort_values(block: np.ndarray, ordered: np.ndarray) -> None:
    with working_columns(block.shape, _bits(block).dtype) as keys:
        keys[...] = _bits(block)
        _reverse_negatives(keys)
        sort_in_place(keys)
        _reverse_negatives(keys)
        _bits(ordered)[...] = keys[:, ::-1]


def _reverse_negatives(bits: np.ndarray) -> None:
    """Read as integers, floats are in their own order, except that the negative ones run backward."""
    with working_columns(bits.shape, bits.dtype) as flips:
        np.right_shift(bits, 8 * bits.itemsize - 1, out=flips)
        flips &= np.iinfo(bits.dtype).max
        bits ^= flips


class _Rearranged(torch.autograd.Function):
    """Sorted values, which remember where each came from. Each derivative is again a rearrangement."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ordered, places = _sort_with_places(_as_array(values))
        ctx.save_for_backward(index := torch.from_numpy(places).flatten(1))
        ctx.save_for_forward(index)
        return torch.from_numpy(ordered.reshape(values.shape)).to(values.dtype)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        flat = gradients[0].reshape(ctx.saved_tensors[0].shape)
        return torch.empty_like(flat).scatter_(1, ctx.saved_tensors[0], flat).view(gradients[0].shape)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        flat = tangents[0].reshape(ctx.saved_tensors[0].shape)
        return flat.gather(1, ctx.saved_tensors[0]).view(tangents[0].shape)


def _sort_with_places(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted numbers, and the place of each in its set, counted row after row.

    They are sorted by rounded values, and then corrected where the rounding has hidden a difference.
    """
    places = np.empty(numbers.shape, np.int64)
    columns = np.broadcast_to(np.arange(numbers.shape[2], dtype=np.uint32), numbers.shape)
    _by_blocks(_rough_places, numbers, places, columns)
    gathered = torch.from_numpy(numbers).flatten(1).gather(1, torch.from_numpy(places).flatten(1))
    ordered, right = gathered.numpy().reshape(numbers.shape), np.ones(numbers.shape, bool)
    for correct in (_swap_neighbours, _sort_again):
        np.greater_equal(ordered[:, :-1], ordered[:, 1:], out=right[:, :-1])
        if right.all():
            break
        correct(ordered, places, ~right.ravel())
    return ordered, places


def _swap_neighbours(ordered: np.ndarray, places: np.ndarray, wrong: np.ndarray) -> None:
    """Swap each entry with a larger one below it, unless that must itself move down. This fixes most errors."""
    width, flat, faults = ordered.shape[2], ordered.ravel(), np.flatnonzero(wrong)
    upper = faults[(flat[faults] < flat[faults + width]) & ~wrong[faults + width]]
    for array in (flat, places.ravel()):
        array[upper], array[upper + width] = array[upper + width], array[upper]


def _sort_again(ordered: np.ndarray, places: np.ndarray, wrong: np.ndarray) -> None:
    """A stable sort is quick on a column that is nearly sorted. Read from the bottom up, it puts NaN on top."""
    sets, columns = np.nonzero(wrong.reshape(ordered.shape).any(1))
    upward = np.s_[sets, ::-1, columns]
    order = ordered[upward].argsort(kind="stable")
    for array in (ordered, places):
        array[upward] = np.take_along_axis(array[upward], order, 1)


def _rough_places(block: np.ndarray, places: np.ndarray, columns: np.ndarray) -> None:
    """Sort 32-bit keys, which hold a value's depth below the top, and then its row."""
    n, width = block.shape[1], places.strides[1] // places.itemsize
    row_bits = max(8, (n - 1).bit_length())
    with working_columns(block.shape, columns.dtype) as keys:
        _write_depths(block, keys, 32 - row_bits)
        keys <<= row_bits
        keys |= np.arange(n, dtype=np.uint32)[:, None]
        sort_in_place(keys)
        keys &= 2**row_bits - 1
        keys *= width
        keys += np.ascontiguousarray(columns[:, :1])
        places[...] = keys


def _write_depths(block: np.ndarray, keys: np.ndarray, bits: int) -> None:
    """Write to `keys` how far each value lies below the top, as a whole number of so many bits."""
    deepest = 2**bits - 1
    axis = 1 if bits < 24 else None  # short columns leave enough bits for the depth to share one scale
    # Whatever overflows, equal values get equal depths, and the rest is corrected after the sort.
    with working_columns(block.shape, block.dtype) as depths, np.errstate(all="ignore"):
        depths[...] = block
        top, bottom = depths.max(axis, keepdims=True), depths.min(axis, keepdims=True)
        if padded := bottom.min() == -np.inf:
            bottom = np.where(depths > -np.inf, depths, top).min(axis, keepdims=True)
        np.subtract(top, depths, out=depths)
        depths *= 0.99 * deepest / (top - bottom)
        if padded:
            np.minimum(depths, deepest, out=depths)
        keys.view(np.int32)[...] = depths


def _block_size(n: int, width: int) -> tuple[int, int]:
    """How many sets, and how many of their columns, are sorted at a time."""
    return max(1, _BLOCK // (n * width)), math.ceil(width / max(1, n * width // _BLOCK))


def _each_block_is_contiguous(numbers: np.ndarray) -> bool:
    """Whether each block fills one stretch of memory, so that its sorted values can be written over it."""
    _, n, width = numbers.shape
    has_whole_sets = _block_size(n, width)[1] == width
    return has_whole_sets and (numbers.flags.c_contiguous or numbers.swapaxes(1, 2).flags.c_contiguous)


def _by_blocks(work: Callable[..., None], *arrays: np.ndarray) -> None:
    """Call `work` on matching blocks of `(sets, n, D)` arrays, each with whole columns, on torch's count of threads."""
    count, n, width = arrays[0].shape
    sets, columns = _block_size(n, width)
    blocks = [np.s_[i : i + sets, :, j : j + columns] for i in range(0, count, sets) for j in range(0, width, columns)]
    parts = [[array[block] for block in blocks] for array in arrays]
    if (threads := min(torch.get_num_threads(), len(blocks))) > 1:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, *parts))
    else:
        list(map(work, *parts))
