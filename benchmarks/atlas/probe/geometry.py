"""Clouds of points and images, which are turned, mirrored and shifted besides the other comparisons."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from e3nn import o3
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_dense_batch

from atlas.probe.graphs import Graph, Graphs
from atlas.probe.verdict import MASKED_SCORE, change

MOTIONS = 4
"""The number of random motions that are tried for each kind."""

Action = Callable[[Tensor, Tensor, Tensor], Tensor]
"""What becomes of a tensor under an orthogonal matrix and a shift."""


def scalars(x: Tensor, matrix: Tensor, shift: Tensor) -> Tensor:
    return x


def vectors(x: Tensor, matrix: Tensor, shift: Tensor) -> Tensor:
    return x @ matrix.T


def points(x: Tensor, matrix: Tensor, shift: Tensor) -> Tensor:
    """The first three columns are a position. Any others are features."""
    return torch.cat([x[:, :3] @ matrix.T + shift, x[:, 3:]], 1)


def irreps(names: Any) -> Action:
    return lambda x, matrix, shift: x @ o3.Irreps(names).D_from_matrix(matrix).T


@dataclass(frozen=True)
class Output:
    action: Action
    per_node: bool


@dataclass(frozen=True)
class Clouds:
    """Graphs in space, in one batch.

    Attributes:
        graphs: The graphs.
        others: Different graphs, of other sizes.
        group: "SO3", "O3", "SE3" or "E3".
        actions: How each tensor of a graph moves. The others stay as they are.
        outputs: The leading outputs of the model.
        positional: The attributes of the `Batch` that the model takes in turn. Without any, it takes the `Batch`.
        padded: If there are any, the model takes these attributes, padded, by the given keywords, and a `mask`.
    """

    graphs: list[Graph]
    others: list[Graph]
    group: str
    actions: dict[str, Action]
    outputs: tuple[Output, ...]
    positional: tuple[str, ...] = ()
    padded: dict[str, str] | None = None

    def inputs(self) -> Any:
        return self._inputs(_batch(self.graphs))

    def measure(self, model: Any, dtype: torch.dtype) -> dict[str, float]:
        sizes: dict[str, float] = {}
        with _default_dtype(dtype):
            for position in range(len(self.outputs)):
                for kind, size in self._changes(model, position, dtype):
                    sizes[kind] = max(size, sizes.get(kind, 0))
        return sizes

    def _changes(self, model: Any, position: int, dtype: torch.dtype) -> Iterator[tuple[str, float]]:
        output = self.outputs[position]
        length = max(len(graph["x"]) for graph in self.graphs + self.others)
        call = partial(self._call, model, position, length)
        graphs = [{name: x.to(dtype) if x.is_floating_point() else x for name, x in g.items()} for g in self.graphs]

        orders = Graphs(graphs, self.others, output.per_node, takes_any_graph=False)
        yield from orders.measure(call, dtype).items()
        if "pos" in graphs[0]:
            yield "ties", replace(orders, graphs=list(map(_on_a_grid, graphs))).measure(call, dtype)["order"]
        if self.padded:
            for alone in (_batch([graph]) for graph in graphs):
                yield "padding", change([self._call(model, position, None, alone)], [call(alone)])

        before = call(_batch(graphs))
        for kind, matrix, shift in _motions(self.group, dtype):
            moved = [{name: self.actions.get(name, scalars)(x, matrix, shift) for name, x in g.items()} for g in graphs]
            yield kind, change([output.action(before, matrix, shift)], [call(_batch(moved))])

    def _inputs(self, batch: Batch, length: int | None = None) -> Any:
        if self.padded:
            pad = partial(to_dense_batch, batch=batch.batch, max_num_nodes=length)
            return {word: pad(batch[name])[0] for word, name in self.padded.items()} | {"mask": pad(batch.x)[1]}
        return tuple(batch[name] for name in self.positional) or batch

    def _call(self, model: Any, position: int, length: int | None, batch: Batch) -> Tensor:
        """One output, without its padding. Autograd is on, since a model may need it for its forces."""
        inputs = self._inputs(batch.clone(), length)
        with torch.enable_grad():
            result = model(**inputs) if self.padded else model(*inputs) if self.positional else model(inputs)
        result = (result if isinstance(result, tuple) else (result,))[position].detach()
        if result.abs().max() >= MASKED_SCORE:
            raise ValueError("the output is so large that it would be taken for masked scores")
        return result[inputs["mask"]] if self.padded and self.outputs[position].per_node else result


@dataclass(frozen=True)
class Images:
    """Square images `(b, channels, h, w)`, for a classifier of transformers. The group is "C4", "D4" or "flip"."""

    images: Tensor
    group: str

    def inputs(self) -> Any:
        return {"pixel_values": self.images}

    def measure(self, model: Any, dtype: torch.dtype) -> dict[str, float]:
        def call(images: Tensor) -> Tensor:
            return model(pixel_values=images.to(dtype))["logits"]

        images, together = self.images, call(self.images)
        alone, backward = [call(image[None])[0] for image in images], call(images.flip(0)).flip(0)
        sizes = {
            "random": change(together, call(images)),
            "batch": max(change(together, alone), change(together, backward)),
        }
        if self.group != "flip":
            sizes["rotation"] = max(change(together, call(images.rot90(k, (2, 3)))) for k in (1, 2, 3))
        if self.group != "C4":
            sizes["reflection"] = change(together, call(images.flip(3)))
        return sizes


def _motions(group: str, dtype: torch.dtype) -> Iterator[tuple[str, Tensor, Tensor]]:
    generator = torch.Generator().manual_seed(0)
    identity, zero = torch.eye(3, dtype=dtype), torch.zeros(3, dtype=dtype)
    for rotation in torch.from_numpy(Rotation.random(MOTIONS, rng=0).as_matrix()).to(dtype):
        yield "rotation", rotation, zero
        if not group.startswith("S"):
            yield "reflection", -rotation, zero
        if "E" in group:
            yield "translation", identity, 2 * torch.randn(3, generator=generator, dtype=dtype)


def _on_a_grid(graph: Graph) -> Graph:
    """The same graph with its points on a cubic grid, where many distances are equal."""
    grid = torch.cartesian_prod(*[torch.arange(size, dtype=graph["pos"].dtype) for size in (3, 2, 2)])
    return graph | {"pos": grid[: len(graph["pos"])]}


def _batch(graphs: list[Graph]) -> Batch:
    return Batch.from_data_list([Data(**graph) for graph in graphs])


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """ViSNet and e3nn make some tensors in the default precision, whatever their inputs are."""
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)
