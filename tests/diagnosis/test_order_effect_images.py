"""Large arrays are items like any other, and are never turned into lists of numbers."""

import shutil
import tracemalloc
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

from permlab import order_effect, order_free
from permlab.diagnosis.lists.content import content_key


def arrays():
    """They agree in long beginnings, and differ in their shapes and types."""
    for shape, kind in product([(300,), (301,), (2, 300), (3, 300), (300, 2), (3,), (2, 3), (0,), ()], "?if"):
        yield np.zeros(shape, kind)
        for last in (1, np.nan, -0.0) if kind == "f" else (1,):
            array = np.zeros(shape, kind)
            array.flat[array.size - 1 :] = last
            yield array
    yield from (np.zeros(300), np.eye(20)[::-1].T, torch.eye(20, dtype=torch.bfloat16), torch.eye(20).requires_grad_())


def test_large_arrays_compare_and_print_as_their_lists_do():
    keys = [(content_key(array), ("array", content_key(array.tolist()))) for array in arrays()]
    assert all(ascii(key) == ascii(expected) for key, expected in keys)
    for (one, expected), (other, other_expected) in product(keys, repeat=2):
        assert (one < other, one == other) == (expected < other_expected, expected == other_expected)
        assert one != other or hash(one) == hash(other)


@dataclass
class Photo:
    pixels: np.ndarray


def first(items):
    return 0


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, Photo, lambda pixels: {"image": pixels}])
def test_a_list_of_images_takes_less_memory_than_a_copy_of_them(wrap, tmp_path):
    pixels = np.random.default_rng(0).random((8, 3, 224, 224), np.float32)
    images = list(map(wrap, pixels))

    def run():
        order_free(first)(images)
        return order_effect(first, [images], orders="cyclic", deterministic=True, cache=tmp_path / "cache.jsonl").calls

    assert run() == 8
    pixels[3, 1, 100, 100] += 1
    tracemalloc.start()
    try:
        assert (run(), run()) == (8, 0)
        assert tracemalloc.get_traced_memory()[1] < pixels.nbytes
    finally:
        tracemalloc.stop()


def test_a_cache_of_release_0_1_serves_large_arrays_in_the_same_sampled_orders(tmp_path):
    """That release wrote the file, with this call."""
    shutil.copy(Path(__file__).with_name("stored") / "images-0.1.jsonl", tmp_path / "cache.jsonl")
    images = [np.arange(300.0).reshape(3, 10, 10) * factor for factor in (3, -1, 2, 0, 5)]
    effect = order_effect(first, [images], orders=6, cache=tmp_path / "cache.jsonl")
    assert (effect.calls, effect.cached) == (0, 6)
