"""The working memory of the sort, which is kept between calls.

The system clears new memory before a program may use it, and that can take as long as the sort itself.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

BUFFER_BYTES, KEPT_BUFFERS = 2**22, 8
_unused = deque[np.ndarray](maxlen=KEPT_BUFFERS)  # Threads may pop from a deque and append to it at the same time.


@contextmanager
def working_array(shape: Sequence[int], dtype: np.dtype) -> Iterator[np.ndarray]:
    """An array of arbitrary content, which nothing else uses during the block. No view of it may outlive the block."""
    size = math.prod(shape) * dtype.itemsize
    if size > BUFFER_BYTES:
        yield np.empty(shape, dtype)
        return
    try:
        buffer = _unused.pop()
    except IndexError:
        buffer = np.empty(BUFFER_BYTES, np.uint8)
    yield buffer[:size].view(dtype).reshape(shape)
    _unused.append(buffer)
