"""Any pooling as an aggregation of PyTorch Geometric."""

import traceback
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch_geometric.nn.aggr import Aggregation

from permlab._core import PermlabError, whole_number


class PoolingAggregation(Aggregation):
    """Use a pooling as `aggr=` in a message-passing layer of PyTorch Geometric, or as the readout of a graph.

    The pooling receives the rows of each group in the order in which they are listed, and `index` need not be sorted.
    An empty group gives zeros. A group is padded only to the size of similar groups, so one node with many neighbours
    does not enlarge the whole batch.

    Args:
        pooling: A module whose `forward(x, mask)` maps `(groups, n, d)` and `(groups, n)` to `(groups, ...)`.
        size: For a pooling whose output grows with n, such as `OrderingPooling`: pad every group to this many rows, so
            that the output has one width. A larger group is refused. `QuantilePooling` needs no size. Under
            `torch.compile` and `torch.export`, every group is padded to this size, or else to the number of all rows.

    >>> from permlab.pooling.sum import SumPooling
    >>> PoolingAggregation(SumPooling())(torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([2, 0, 2])).flatten()
    tensor([2., 0., 5.])
    """

    def __init__(self, pooling: nn.Module, size: int | None = None) -> None:
        super().__init__()
        self.pooling, self.size = pooling, size if size is None else whole_number("size", size, 1, 100_000)

    def reset_parameters(self) -> None:
        """Reset the weights of the pooling's layers, as when you call `reset_parameters` of the PyG layer.

        A PyG layer also calls this while it is being built. That call changes nothing, so trained weights survive.
        """
        if _is_building_a_module():
            return
        for layer in self.pooling.modules():
            if hasattr(layer, "reset_parameters"):
                cast(Any, layer).reset_parameters()

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        """Pool each group of rows.

        Args:
            x: The rows, of shape `(rows, features)`.
            index: The group of each row, of shape `(rows,)`.
            ptr: In place of `index`, the row at which each group begins, followed by the number of rows.
            dim_size: The number of groups.
            dim: The axis that is pooled. It must be the first.

        Returns:
            One result for each group, of shape `(groups, ...)`.
        """
        if x.ndim != 2 or dim not in (0, -2):
            raise PermlabError(
                f"x has shape {tuple(x.shape)} and is pooled along axis {dim}; pass (rows, features), pooled along 0"
            )
        if index is None:
            assert ptr is not None  # PyG supplies one of the two
            index = torch.repeat_interleave(ptr.diff())
        if index.shape != x.shape[:1]:
            raise PermlabError(f"index has shape {tuple(index.shape)} but x has {len(x)} rows; pass one group for each")
        if torch.compiler.is_compiling() and dim_size is not None:
            return self._at_one_size(x, index, dim_size)
        counts = index.cpu().bincount(minlength=dim_size or 0)
        if not len(x):
            return self._zeros(x, len(counts))
        if self.size and int(counts.max()) > self.size:
            raise PermlabError(f"a group has {int(counts.max())} rows but size is {self.size}; raise the size")

        grouped, starts = index.cpu().argsort(stable=True), counts.cumsum(0) - counts
        # The groups of one class are pooled together. Their sizes differ by a factor of at most 4.
        classes = counts.clamp_max(1) if self.size else (counts + 1).log2().div(2).ceil()
        members = [(classes == one).nonzero()[:, 0] for one in classes[counts > 0].unique()]
        results = []
        for groups in members:
            places = torch.arange(self.size or int(counts[groups].max()))
            mask = (places < counts[groups, None]).to(x.device)
            rows = x[grouped[(starts[groups, None] + places).clamp_max(len(x) - 1)]]
            results.append(self.pooling(rows.masked_fill(~mask[..., None], 0), mask))
        if len({result.shape[1:] for result in results}) > 1:
            raise PermlabError(
                f"the output of {type(self.pooling).__name__} grows with the size of a group; "
                f"pass size={int(counts.max())}, or the largest size that any group will have"
            )
        pooled = torch.cat(results)
        return pooled.new_zeros(len(counts), *pooled.shape[1:]).index_copy(0, torch.cat(members).to(x.device), pooled)

    def _at_one_size(self, x: Tensor, index: Tensor, groups: int) -> Tensor:
        """`forward` for the compiler: no shape depends on the data. A group that is too large gives NaN."""
        counts = index.new_zeros(groups).index_add(0, index, torch.ones_like(index))
        places = torch.arange(self.size or len(x), device=x.device)
        starts, mask = counts.cumsum(0) - counts, places < counts[:, None].clamp_min(1)
        rows = x[index.argsort(stable=True)[(starts[:, None] + places).clamp_max(len(x) - 1)]]
        pooled = self.pooling(rows.masked_fill(~mask[..., None], 0), mask)
        counts = counts.view(-1, *[1] * (pooled.ndim - 1))
        return pooled.masked_fill(counts == 0, 0).masked_fill(counts > len(places), torch.nan)

    def _zeros(self, x: Tensor, groups: int) -> Tensor:
        """With no row at all, only a trial call tells how wide the output is."""
        trial = x.new_zeros(2, self.size or 1, x.shape[1])
        with torch.no_grad():
            shape = self.pooling(trial, torch.ones_like(trial[..., 0], dtype=torch.bool)).shape[1:]
        return x.new_zeros(groups, *shape)

    def __repr__(self) -> str:
        return f"PoolingAggregation({self.pooling!r})"


def _is_building_a_module() -> bool:
    """Whether the `__init__` of a module is running. PyG gives an aggregation no other sign of that."""
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "__init__")
    return any(isinstance(frame.f_locals.get("self"), nn.Module) for frame in frames)
