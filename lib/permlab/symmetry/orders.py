"""Orders: tensors of indices, applied as `x[order]`."""

import math
from itertools import chain, permutations
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, whole_number
from permlab._core.tensors import fresh_generator
from permlab.symmetry.batches import Batch, Sets, real_first

Shuffled = TypeVar("Shuffled", bound=Tensor | Batch)

MAX_ORDERS = 1_000_000
"""The most orders that are listed or sampled at once. All orders of nine elements fit."""


def all_orders(n: int, k: int | None = None) -> Tensor:
    """List every order of `n` elements, or every ordered choice of `k` of them.

    Args:
        n: The number of elements. There may be at most 1,000,000 results, so without `k` it is at most 9.
        k: How many elements each order lists. The default is `n`.

    Returns:
        Indices of shape `(n! / (n − k)!, k)`, in dictionary order. The identity comes first.

    >>> all_orders(3).tolist()
    [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]
    """
    n = whole_number("n", n, 1, MAX_ORDERS)
    k = n if k is None else whole_number("k", k, 1, n)
    if k > 9 or math.perm(n, k) > MAX_ORDERS:
        raise PermlabError(
            f"{n} elements have more than {MAX_ORDERS:,} orders of length {k}, too many to visit; "
            "sample them instead, for example with samples=1000"
        )
    return torch.from_numpy(np.fromiter(chain.from_iterable(permutations(range(n), k)), np.int64)).view(-1, k)


def random_orders(n: int, count: int, *, seed: Seed = 0) -> Tensor:
    """Draw orders of `n` elements independently and uniformly at random.

    Args:
        n: The number of elements.
        count: How many orders to draw, up to 1,000,000.
        seed: A number or a `torch.Generator`, which fixes the draw.

    Returns:
        Indices of shape `(count, n)`. Each row holds the numbers 0 to n − 1, each once.

    >>> random_orders(3, count=2).sort().values.tolist()
    [[0, 1, 2], [0, 1, 2]]
    """
    shape = whole_number("samples", count, 1, MAX_ORDERS), whole_number("n", n, 1, MAX_ORDERS)
    return torch.rand(shape, generator=as_generator(seed), dtype=torch.float64).argsort(-1)


def shuffling_orders(mask: Tensor, *, seed: Seed = 0) -> Tensor:
    """A uniformly drawn order for each row of a `(batch, n)` mask, which leaves padding in place."""
    keys = torch.rand(mask.shape, generator=as_generator(seed))
    is_full = mask.is_cpu and mask.all()  # On a GPU, this question would cost more than it saves.
    return orders_by_key(keys.to(mask.device), None if is_full else mask)


def orders_by_key(keys: Tensor, mask: Tensor | None) -> Tensor:
    """The order that sorts the real elements of each row by `(batch, n)` keys, and leaves padding in place."""
    if mask is None:
        return keys.argsort(dim=-1, stable=True)
    ascending = keys.masked_fill(~mask, torch.inf).argsort(dim=-1, stable=True)
    return ascending.scatter(-1, real_first(mask), ascending)


def with_padding_in_place(orders: Tensor, places: Tensor, n: int) -> Tensor:
    """Orders of all `n` positions, from `(..., k)` orders of the k real elements and the places where those stand."""
    unmoved = torch.arange(n, device=places.device).expand(*orders.shape[:-1], n)
    return unmoved.scatter(-1, places, places.gather(-1, orders))


def shuffled(inputs: Shuffled, *, seed: Seed | None = None) -> Shuffled:
    """Put each example in its own uniformly drawn order. To do so in each step of training is called π-SGD.

    Args:
        inputs: A tensor of shape `(batch, n, ...)` without padding, `Sets` or `Graphs`. The padding that a mask marks
            stays in its place, and the edges of a graph follow its nodes.
        seed: A number or a `torch.Generator`, which fixes the orders. By default every call draws new ones, and
            `torch.manual_seed` fixes them as it fixes dropout. Calls with the same number and the same mask draw the
            same orders, so that a target for each element can follow its element.

    Returns:
        The reordered inputs, with the same type and shape.

    >>> shuffled(Sets(torch.tensor([[1, 2, 3, 0]]), torch.tensor([[True, True, True, False]])), seed=0).x.tolist()
    [[3, 1, 2, 0]]
    """
    if isinstance(inputs, Tensor):
        return cast(Shuffled, shuffled(Sets(inputs), seed=seed).x)
    if not isinstance(inputs, Batch):
        raise PermlabError(
            f"inputs is a {type(inputs).__name__}; pass a tensor, Sets(x, mask) or Graphs(x, adj, mask). "
            "For one graph of PyG, use graph.subgraph(torch.randperm(graph.num_nodes))"
        )
    return cast(Shuffled, inputs.permute(shuffling_orders(inputs.real, seed=fresh_generator(seed))))


def reversing_orders(mask: Tensor) -> Tensor:
    """The order that reverses each row's real elements, and leaves padding in place."""
    position = torch.arange(mask.shape[-1], dtype=torch.float32, device=mask.device)
    return orders_by_key(-position.expand_as(mask), mask)


def swap_orders(n: int) -> tuple[Tensor, Tensor]:
    """Every pair of positions i < j as `(pairs, 2)`, and the orders that swap them as `(pairs, n)`."""
    pairs = torch.triu_indices(n, n, 1).T
    return pairs, torch.arange(n).repeat(len(pairs), 1).scatter(1, pairs, pairs.flip(1))


def permutation_matrix(order: Tensor) -> Tensor:
    """The float64 matrix P with `P @ x == x[order]`, for orders of shape `(..., n)`."""
    return torch.eye(order.shape[-1], dtype=torch.float64, device=order.device)[order]
