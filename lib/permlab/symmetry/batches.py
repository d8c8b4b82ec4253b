"""Batches of sets and of graphs, and how orders and doubly stochastic matrices act on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core import PermlabError, as_mask, as_tensor, moved

Model = Callable[..., Tensor]
"""A module, or any other function that returns a tensor."""
ArrayLike = Tensor | np.ndarray | Sequence[Any]
"""A tensor, a NumPy array, or nested lists of numbers."""
OutputKinds = str | Sequence["OutputKinds"] | Mapping[str, "OutputKinds"]
"""A word such as `invariant` or `equivariant`, or a tuple or a dictionary with such a word for each output."""


class Batch:
    """The base class of `Sets` and `Graphs`. The first axis counts the examples, and the second their elements."""

    x: Tensor
    mask: Tensor | None

    def __post_init__(self) -> None:
        x = as_tensor(self.x, "x")
        if x.ndim < 2:
            raise PermlabError(
                f"x has shape {tuple(x.shape)} but a batch has shape (batch, n, ...); for one set pass x[None]"
            )
        object.__setattr__(self, "x", x)
        if self.mask is not None:
            object.__setattr__(self, "mask", as_mask(self.mask, x.shape[:2], x.device))

    @property
    def values(self) -> tuple[Tensor, ...]:
        """The tensors that a model reads, without the mask."""
        raise NotImplementedError

    def _along_elements(self, act: Callable[[Tensor], Tensor]) -> tuple[Tensor, ...]:
        """Apply `act`, which works on axis 1, along every axis that is indexed by elements."""
        raise NotImplementedError

    def with_values(self, *values: Tensor) -> Self:
        """A batch with the same mask and other values: `x` for sets, or `x` and `adj` for graphs."""
        return self._make(*values, self.mask)

    @classmethod
    def _make(cls, *fields: Tensor | None) -> Self:
        return cls(*fields)

    @property
    def n(self) -> int:
        """The number of elements in each example, padding included."""
        return self.x.shape[1]

    @property
    def real(self) -> Tensor:
        """The `(batch, n)` mask. It is all True if the batch has no mask."""
        if self.mask is None:
            return torch.ones(self.x.shape[:2], dtype=torch.bool, device=self.x.device)
        return self.mask

    def __len__(self) -> int:
        return self.x.shape[0]

    def __getitem__(self, index: int | slice | Tensor | list[int]) -> Self:
        """Select examples. The result is always a batch."""
        rows = torch.tensor([index]) if isinstance(index, int) else index
        return self._make(*(v[rows] for v in self.values), None if self.mask is None else self.mask[rows])

    def to(self, device: torch.device | str, dtype: torch.dtype | None = None) -> Self:
        """Move to `device`, casting floating-point values to `dtype` if one is given."""
        return self.with_values(*(moved(v, device, dtype if v.is_floating_point() else None) for v in self.values))

    def feed(self, model: Model) -> Tensor:
        """Call `model(x)` or `model(x, adj)`, with the mask as a last argument if there is one."""
        return model(*self.values) if self.mask is None else model(*self.values, self.mask)

    def permute(self, orders: ArrayLike) -> Self:
        """Reorder the elements of each example, as `x[order]` does.

        Args:
            orders: One order `(n,)` for all examples, or `(batch, n)` with an order for each. A batch of one example
                may take many orders.

        Returns:
            The reordered batch. For one example and many orders, it holds that example in each order.
        """
        orders = as_tensor(orders, "orders").to(self.x.device)
        if orders.ndim not in (1, 2) or orders.shape[-1] != self.n:
            raise PermlabError(
                f"orders has shape {tuple(orders.shape)} but each example has {self.n} elements; "
                f"pass shape ({self.n},) or ({len(self)}, {self.n})"
            )
        return self.select(torch.arange(len(self), device=self.x.device), orders if orders.ndim == 2 else orders[None])

    def select(self, rows: Tensor, picks: Tensor) -> Self:
        """A batch whose example i holds the elements `picks[i]` of example `rows[i]`, and the edges between them."""
        x, *adjacency = self.values
        rows, picks = rows.to(x.device).unsqueeze(1), picks.to(x.device)
        edges = (_edges_between(adj, rows, picks) for adj in adjacency)
        return self._make(x[rows, picks], *edges, None if self.mask is None else self.mask[rows, picks])

    def padded(self, n: int) -> Self:
        """The same batch with zeros added, up to `n` elements. A mask marks them as padding."""

        def extend(values: Tensor) -> Tensor:
            return nn.functional.pad(values, (0, 0) * (values.ndim - 2) + (0, n - self.n))

        if n <= self.n:
            return self
        return self._make(*self._along_elements(extend), None if self.mask is None else extend(self.mask))

    def mix(self, matrix: ArrayLike) -> Self:
        """Apply a soft permutation D, which gives `D x` for the features and `D A Dᵀ` for the adjacency matrix.

        Args:
            matrix: The doubly stochastic matrix D, of shape `(n, n)` or `(batch, n, n)`.

        Returns:
            The mixed batch.
        """
        self.require_mixable()
        matrix = moved(as_tensor(matrix, "matrix"), self.x.device, self.x.dtype)
        if matrix.ndim not in (2, 3) or matrix.shape[-2:] != (self.n, self.n):
            raise PermlabError(
                f"matrix has shape {tuple(matrix.shape)} but each example has {self.n} elements; "
                f"pass shape ({self.n}, {self.n}) or ({len(self)}, {self.n}, {self.n})"
            )

        def multiply(values: Tensor) -> Tensor:
            product = matrix @ values.to(matrix.dtype).reshape(len(values), self.n, -1)
            return product.reshape(-1, *values.shape[1:])

        mixed = self.zeroed()._along_elements(multiply)
        return self._make(*mixed, None if self.mask is None else self.mask.expand(len(mixed[0]), -1))

    def require_mixable(self) -> None:
        """Raise an error unless `x` holds floating-point numbers, which `mix` needs."""
        if not self.x.is_floating_point():
            raise PermlabError(
                f"x holds {self.x.dtype} values, which cannot be mixed; convert quantities with x.float(), and mix "
                "token ids after their embedding, as Birkhoff(on='embedding') does for a layer of that name"
            )

    def zeroed(self) -> Self:
        """The same batch with zeros in its padding, whatever was there."""
        if self.mask is None:
            return self
        return self.with_values(*self._along_elements(lambda values: zero_padding(values, self.mask)))

    def trimmed(self) -> Self:
        """The same batch with padding moved to the end, and cut to the size of the largest example."""
        if self.mask is None:
            return self
        padding_is_last = not (self.mask[:, 1:] > self.mask[:, :-1]).any()
        packed = self if padding_is_last else self.permute(real_first(self.mask))
        return packed.cut_to(int(self.mask.sum(1).max()))

    def cut_to(self, n: int) -> Self:
        """The same batch with only its first `n` positions."""
        if n >= self.n:
            return self
        mask = None if self.mask is None else self.mask[:, :n]
        return self._make(*self._along_elements(lambda values: values[:, :n]), mask)


@dataclass(frozen=True, eq=False)
class Sets(Batch):
    """A batch of sets. Sets of different sizes are padded to one size, and a mask tells the elements from the padding.

    Args:
        x: The elements, of shape `(batch, n, ...)`. A NumPy array or nested lists are converted to a tensor.
        mask: Booleans of shape `(batch, n)`, True at real elements and False at padding. None means no padding.

    >>> sets = Sets(torch.tensor([[1, 2, 3], [4, 5, 0]]), torch.tensor([[True, True, True], [True, True, False]]))
    >>> sets.permute([1, 0, 2]).x.tolist()
    [[2, 1, 3], [5, 4, 0]]
    """

    x: Tensor
    mask: Tensor | None = None

    @property
    def values(self) -> tuple[Tensor, ...]:
        """The tensors that a model reads, which are only `x`."""
        return (self.x,)

    def _along_elements(self, act: Callable[[Tensor], Tensor]) -> tuple[Tensor, ...]:
        return (act(self.x),)


@dataclass(frozen=True, eq=False)
class Graphs(Batch):
    """A batch of graphs with dense adjacency matrices. Reordering the nodes reorders `x` and both axes of `adj`.

    Args:
        x: The features of the nodes, of shape `(batch, n, ...)`.
        adj: The adjacency matrices, of shape `(batch, n, n)` or `(batch, n, n, edge features)`.
        mask: Booleans of shape `(batch, n)`, True at real nodes and False at padding. None means no padding.

    >>> graph = Graphs(torch.ones(1, 2, 1), torch.tensor([[[0, 1], [0, 0]]]))  # one edge, from node 0 to node 1
    >>> graph.permute([1, 0]).adj.tolist()
    [[[0, 0], [1, 0]]]
    """

    x: Tensor
    adj: Tensor
    mask: Tensor | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        adj, square = as_tensor(self.adj, "adj"), (len(self), self.n, self.n)
        if adj.ndim > 4 or adj.shape[:3] != square:
            raise PermlabError(
                f"adj has shape {tuple(adj.shape)} but x holds {len(self)} graphs of {self.n} nodes; "
                f"pass an adj of shape {square}, with edge features on a fourth axis if there are any"
            )
        object.__setattr__(self, "adj", adj.to(self.x.device))

    @property
    def values(self) -> tuple[Tensor, ...]:
        """The tensors that a model reads, which are `x` and `adj`."""
        return self.x, self.adj

    def _along_elements(self, act: Callable[[Tensor], Tensor]) -> tuple[Tensor, ...]:
        return act(self.x), act(act(self.adj).transpose(1, 2)).transpose(1, 2)


def as_sets(x: Any, mask: Any) -> Sets:
    """`Sets` from tensors, NumPy arrays or nested lists. `Sets` converts them, but its fields are typed as tensors."""
    return Sets(x, mask)


def as_batch(inputs: Any) -> Batch:
    """Accept `Sets`, `Graphs`, or an array of shape `(batch, n, ...)`."""
    return inputs if isinstance(inputs, Batch) else Sets(inputs)


def on_model_device(model: Model, inputs: Any) -> Batch:
    """The inputs as a batch, on the device of a module's weights and in their precision."""
    batch = as_batch(inputs)
    weight = first_weight(model)
    if weight is None or all((each.device, each.dtype) == (weight.device, weight.dtype) for each in batch.values):
        return batch
    return batch.to(weight.device, weight.dtype)


def first_weight(model: Any) -> Tensor | None:
    """A tensor that shows the device and the precision of a module, or of the module whose method this is."""
    module = getattr(model, "__self__", model)
    weights = chain(module.parameters(), module.buffers()) if isinstance(module, nn.Module) else ()
    return next((tensor for tensor in weights if tensor.is_floating_point()), None)


def zero_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """Replace padding by zeros. Unlike a product with the mask, this also clears NaN."""
    if mask is None:
        return x
    return x.masked_fill(~mask.reshape(*mask.shape, *[1] * (x.ndim - mask.ndim)), 0)


def _edges_between(adj: Tensor, rows: Tensor, picks: Tensor) -> Tensor:
    """`adj[row, i, j]` for all i and j among the picks of each row. One flat index is much faster than three."""
    n = adj.shape[1]
    rows, picks = rows % len(adj), picks.long() % n  # A negative index counts from the end.
    places = ((rows * n + picks) * n)[..., None] + picks[:, None]
    return adj.flatten(0, 2).index_select(0, places.flatten()).unflatten(0, places.shape)


def real_first(mask: Tensor) -> Tensor:
    """The order that moves padding to the end and keeps the real elements in sequence."""
    return (~mask).to(torch.uint8).argsort(dim=-1, stable=True)


def pack(x: Tensor, mask: Tensor | None) -> Tensor:
    """The real rows of `(..., n, d)` sets in their given order, followed by zeros."""
    if mask is None:
        return x
    return zero_padding(x, mask).gather(-2, real_first(mask)[..., None].expand_as(x))
