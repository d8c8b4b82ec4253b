"""Batches of graphs, as PyG's `Batch` or as padded adjacency matrices. A set is a graph without edges."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from atlas.probe.verdict import change

Graph = dict[str, Tensor]
"""One graph. A name that begins with "edge" has an entry for each edge, and any other has one for each node."""

ORDERS = 6
"""The number of random orders that are tried for each batch."""


@dataclass(frozen=True)
class Graphs:
    """Graphs in one batch.

    Attributes:
        graphs: The graphs.
        others: Different graphs, of other sizes.
        per_node: Whether the output has a row for each node. Otherwise it has one for each graph.
        dense: Whether the model takes `(x, adj, mask)`. Otherwise it takes a `Batch`.
        takes_any_graph: Whether the model also takes a path. A layer for meshes does not.
    """

    graphs: list[Graph]
    others: list[Graph]
    per_node: bool
    dense: bool = False
    takes_any_graph: bool = True

    def inputs(self) -> Any:
        return _dense(self.graphs, _most_nodes(self.graphs)) if self.dense else _sparse(self.graphs)

    def measure(self, model: Any, dtype: torch.dtype) -> dict[str, float]:
        generator = torch.Generator().manual_seed(0)
        usual_length = _most_nodes(self.graphs + self.others)

        def call(graphs: list[Graph], length: int = usual_length) -> list[Tensor]:
            """The output of each graph."""
            graphs = [{name: x.to(dtype) if x.is_floating_point() else x for name, x in g.items()} for g in graphs]
            sizes = [len(graph["x"]) for graph in graphs]
            output = model(*_dense(graphs, length)) if self.dense else model(_sparse(graphs))
            if not self.per_node:
                return list(output)
            return [rows[:n] for rows, n in zip(output, sizes, strict=True)] if self.dense else output.split(sizes)

        def by_node_order(graphs: list[Graph]) -> Iterator[float]:
            before = call(graphs)
            for _ in range(ORDERS):
                orders = [torch.randperm(len(graph["x"]), generator=generator) for graph in graphs]
                expected = [y[order] for y, order in zip(before, orders, strict=True)] if self.per_node else before
                yield change(expected, call(list(map(_relabelled, graphs, orders))))

        def by_edge_order(graphs: list[Graph]) -> Iterator[float]:
            before = call(graphs)
            for _ in range(ORDERS):
                yield change(before, call([_edges_shuffled(graph, generator) for graph in graphs]))

        graphs = self.graphs
        together = call(graphs)
        alone = [call([graph])[0] for graph in graphs]
        backward = call(graphs[::-1])[::-1]
        among_others = [call([*self.others, graph])[-1] for graph in graphs]
        tied_batches = list(_with_ties(graphs, self.takes_any_graph))
        sizes = {
            "random": max(change(together, call(graphs)) for _ in range(ORDERS)),
            "order": max(by_node_order(graphs)),
            "ties": max(size for tied in tied_batches for size in by_node_order(tied)),
            "batch": max(change(together, outputs) for outputs in (alone, backward, among_others)),
        }
        if self.dense:
            unpadded = [call([graph], len(graph["x"]))[0] for graph in graphs]
            more_padded = [call([graph], usual_length + 4)[0] for graph in graphs]
            sizes["padding"] = max(change(unpadded, alone), change(unpadded, more_padded))
        elif "edge_index" in graphs[0]:
            sizes["edge-order"] = max(by_edge_order(graphs))
            sizes["ties"] = max(sizes["ties"], *(size for tied in tied_batches for size in by_edge_order(tied)))
        return sizes


def _relabelled(graph: Graph, order: Tensor) -> Graph:
    """The same graph, whose node `i` is the old node `order[i]`. The list of edges keeps its order."""
    moved = {name: x if name.startswith("edge") else x[order] for name, x in graph.items()}
    if "edge_index" in graph:
        moved["edge_index"] = order.argsort()[graph["edge_index"]]
    return moved


def _edges_shuffled(graph: Graph, generator: torch.Generator) -> Graph:
    order = torch.randperm(graph["edge_index"].shape[1], generator=generator)
    moved = {name: x[order] for name, x in graph.items() if name.startswith("edge") and name != "edge_index"}
    return graph | moved | {"edge_index": graph["edge_index"][:, order]}


def _with_ties(graphs: list[Graph], takes_any_graph: bool) -> Iterator[list[Graph]]:
    """The same graphs with equal nodes, with two kinds of node, and with each feature in turn equal in all nodes.

    Along a path of equal nodes, the nodes still tie after message passing.
    """
    for kinds in (1, 2):
        yield [graph | {"x": graph["x"][torch.arange(len(graph["x"])) % kinds]} for graph in graphs]
    if graphs[0].keys() == {"x", "edge_index"} and takes_any_graph:
        yield [_path_of_equal_nodes(graphs[0]["x"][0], n) for n in (6, 9, _most_nodes(graphs))]
    if graphs[0]["x"].is_floating_point():
        for feature in range(graphs[0]["x"].shape[-1]):
            yield [graph | {"x": graph["x"].index_fill(-1, torch.tensor(feature), 0.5)} for graph in graphs]


def _path_of_equal_nodes(features: Tensor, n: int) -> Graph:
    steps = torch.stack([torch.arange(n - 1), torch.arange(1, n)])
    return {"x": features.expand(n, *features.shape), "edge_index": torch.cat([steps, steps.flip(0)], 1)}


def _most_nodes(graphs: list[Graph]) -> int:
    return max(len(graph["x"]) for graph in graphs)


def _sparse(graphs: list[Graph]) -> Batch:
    return Batch.from_data_list([Data(**graph) for graph in graphs])


def _dense(graphs: list[Graph], length: int) -> tuple[Tensor, Tensor, Tensor]:
    x = graphs[0]["x"].new_zeros(len(graphs), length, graphs[0]["x"].shape[1])
    adj = x.new_zeros(len(graphs), length, length)
    mask = torch.zeros(len(graphs), length, dtype=torch.bool)
    for i, graph in enumerate(graphs):
        n, (sources, targets) = len(graph["x"]), graph["edge_index"]
        x[i, :n], adj[i, sources, targets], mask[i, :n] = graph["x"], 1, True
    return x, adj, mask
