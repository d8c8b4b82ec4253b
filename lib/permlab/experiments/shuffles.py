"""The first demonstration, on the Home page and in the manual: two recorded networks, and one set that is shuffled."""

import torch
from torch import Tensor

from permlab.symmetry.orders import random_orders

MODELS = {"A perceptron": "max-mlp-any-range", "DeepSets": "max-deepsets-any-range"}
NUMBERS = "7 12 23 35 41 48 56 69 74 88"
STORY = "Two networks learned to find the largest of ten numbers, from sets that were always in ascending order."
MAX_SHUFFLES = 200


def shuffle_orders(n: int, count: int) -> Tensor:
    """The given order of n elements, and then the first `count` of a fixed series of shuffles, as `(1 + count, n)`."""
    return torch.cat([torch.arange(n)[None], random_orders(n, MAX_SHUFFLES)[:count]])
