"""The working memory of the sort, which is kept between calls.

The system clears new memory before a program may use it, and that can take as long as the sort itself.

There are up to eight buffers of 4 MiB, of which one thread uses two. No result shares their memory.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np

BUFFER_BYTES, KEPT_BUFFERS = 2**22, 8


@cache
def unused_buffers() -> deque[np.ndarray]:
    """The one pool of the process. Threads may pop from a deque and append to it at the same time."""
    return deque(maxlen=KEPT_BUFFERS)


@contextmanager
def working_array(shape: Sequence[int], dtype: np.dtype) -> Iterator[np.ndarray]:
    """An array of arbitrary content, which nothing else uses during the block. No view of it may outlive the block."""
    size = math.prod(shape) * dtype.itemsize
    if size > BUFFER_BYTES:
        yield np.empty(shape, dtype)
        return
    try:
        buffer = unused_buffers().pop()
    except IndexError:
        buffer = np.empty(BUFFER_BYTES, np.uint8)
    yield buffer[:size].view(dtype).reshape(shape)
    unused_buffers().append(buffer)
