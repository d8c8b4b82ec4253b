"""Keeping the working memory of a repeated computation."""

from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """Stop Linux's allocator from returning working memory to the system, which must then clear it for the next call.

    The allocator keeps up to twice the largest block that was ever freed, and counts only blocks below 32 MiB. So one
    such block is reserved and freed here. It is never written, which makes that quick. Other systems are not affected.
    """
    np.empty(31 * 2**20, np.uint8)
