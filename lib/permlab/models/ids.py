"""One-hot ids for the nodes of a graph, which turn message passing into relational pooling (Murphy 2021, 4.1.1)."""

from typing import Annotated, Literal, get_args

import torch
from torch import Tensor, nn

from permlab._core import Option, PermlabError, one_of
from permlab.symmetry.batches import Sets, zero_padding

Scheme = Literal["modulo", "unique", "ties"]
IdCount = Annotated[int, Option("How many one-hot ids there are, unless they are unique.", 1, 1000)]
_SCHEMES = (
    "With modulo, node i gets the id i modulo `ids`. With unique, each node gets an id of its own. "
    "With ties, only nodes that have equal features get ids."
)
IdScheme = Annotated[Scheme, Option(_SCHEMES, before="modulo")]


class NodeIds(nn.Module):
    """Appends an id to each node's features. It depends on the node's position, and so on the order.

    Args:
        scheme: With `modulo`, node i gets i modulo `count`. With `unique` it gets i, out of `largest` ids. With `ties`,
            nodes of equal features are numbered among themselves, modulo `count`, and a node like no other gets none.
        count: 0 gives no ids at all.

    >>> NodeIds("ties", 2)(torch.tensor([[[7.0], [5.0], [7.0]]]))[0].tolist()
    [[7.0, 1.0, 0.0], [5.0, 0.0, 0.0], [7.0, 0.0, 1.0]]
    """

    def __init__(self, scheme: str, count: int, largest: int = 0) -> None:
        super().__init__()
        self.scheme = one_of("scheme of ids", scheme, get_args(Scheme))
        self.count = (largest or count) if count and self.scheme == "unique" else count

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if not self.count:
            return x
        real = Sets(x, mask).real
        if self.scheme == "ties":
            rows = zero_padding(x, mask).detach()
            alike = (torch.cdist(rows, rows, p=1) == 0) & real[:, None]
            number, named = alike.tril(-1).sum(-1), alike.sum(-1) > 1
        else:
            number, named = real.cumsum(1) - 1, real
        if self.scheme == "unique" and x.shape[1] > self.count and int(number.max()) >= self.count:
            raise PermlabError(
                f"a graph has {int(number.max()) + 1} nodes but there are {self.count} unique ids; "
                "pass smaller graphs, or train with id_scheme='modulo'"
            )
        ids = (number[..., None] % self.count == torch.arange(self.count, device=x.device)) & named[..., None]
        return torch.cat([x, ids.to(x.dtype)], -1)
