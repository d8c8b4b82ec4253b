"""New numbers for the nodes of a PyTorch Geometric graph, or of each graph in a batch."""

import copy
import inspect
import sys
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError


def is_pyg(inputs: Any) -> bool:
    """Whether the inputs are a PyG graph. This does not import PyG, which is slow, and is loaded if they are."""
    data = sys.modules.get("torch_geometric.data")
    return data is not None and isinstance(inputs, data.Data | data.HeteroData)


class SparseGraphs:
    """A PyG `Data` or `Batch`, with the graph that each node and each edge belongs to."""

    def __init__(self, data: Any) -> None:
        if hasattr(type(data), "node_types") or "adj_t" in data:
            raise PermlabError("the penalty reads graphs of one node type with an edge_index; convert yours to that")
        self.data = data
        device = next((value.device for _, value in data if isinstance(value, Tensor)), None)
        no_index = torch.zeros(2, 0, dtype=torch.long, device=device)
        self.edges: Tensor = no_index if data.edge_index is None else data.edge_index
        self.owners: Tensor = no_index.new_zeros(data.num_nodes) if data.batch is None else data.batch
        sizes = self.owners.bincount()
        self.mask = torch.arange(int(sizes.max()), device=device) < sizes[:, None]
        """`(graphs, n)`, as for a dense batch of the same graphs."""

    def relabelled(self, orders: Tensor) -> tuple[Any, Tensor, Tensor]:
        """The graphs with their nodes in the `(graphs, n)` orders, and where each node and each edge was before.

        The edges are sorted by their new ends, by the target first if they came in that order.
        """
        sizes = self.mask.sum(1, keepdim=True)
        grouped = self.owners.argsort(stable=True)
        nodes = torch.empty_like(grouped)
        nodes[grouped] = grouped[(orders + sizes.cumsum(0) - sizes)[self.mask]]
        new_numbers = nodes.argsort()
        is_by_target = bool((self.edges[1].diff() >= 0).all())
        first, second = new_numbers[self.edges.flip(0) if is_by_target else self.edges]
        edges = (first * len(nodes) + second).argsort(stable=True)

        result = copy.copy(self.data)
        for key, value in self.data:
            if not isinstance(value, Tensor) or not value.ndim or key == "ptr":
                continue
            if key == "edge_index":
                result[key] = new_numbers[value][:, edges]
            elif self.is_list(key):
                result[key] = new_numbers[value]
            elif f"{key}_index" in self.data and key != "edge":  # as `edge_label`, whose pairs keep their order
                continue
            elif (axis := self.axis_of(value, prefer_edges="edge" in key)) in ("nodes", "edges"):
                result[key] = value[nodes if axis == "nodes" else edges]
        return result, nodes, edges

    def is_list(self, key: str) -> bool:
        """Whether an attribute lists numbers of nodes, by PyG's own rule. `edge_label_index` is an example."""
        return ("index" in key or key == "face") and not self.data[key].is_floating_point()

    def is_selection(self, key: str) -> bool:
        """Whether an attribute selects some nodes or some edges, as `train_mask` does."""
        value = getattr(self.data, key, None)
        is_mask = isinstance(value, Tensor) and value.dtype == torch.bool and value.ndim == 1
        return is_mask and self.axis_of(self.data[key]) in ("nodes", "edges")

    def readings(self, values: Tensor) -> list[str]:
        """What has as many entries as a tensor has rows: `nodes`, `edges`, or the key of a list or of a selection."""
        counts = {"nodes": len(self.owners), "edges": self.edges.shape[1]}
        for key, value in self.data:
            if isinstance(value, Tensor) and value.ndim and key != "edge_index":
                if self.is_list(key):
                    counts[key] = value.shape[-1]
                elif self.is_selection(key) and not value.all():
                    counts[key] = int(value.sum())
        return [key for key, count in counts.items() if values.shape[:1] == (count,)]

    def rows(self, reading: str, nodes: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """For each row of an output for the relabelled graphs, where it was before, and the graph that it is in."""
        if reading == "nodes":
            return nodes, self.owners[nodes]
        if reading == "edges":
            return edges, self.owners[self.edges[0, edges]]
        value = self.data[reading]
        if self.is_list(reading):
            return torch.arange(value.shape[-1], device=value.device), self.owners[torch.atleast_2d(value)[0]]
        places, graphs = self.rows(str(self.axis_of(value, prefer_edges="edge" in reading)), nodes, edges)
        return (value.cumsum(0) - 1)[places[value[places]]], graphs[value[places]]

    def axis_of(self, values: Tensor, prefer_edges: bool = False) -> str | None:
        """What the rows of a tensor belong to, judged by how many there are."""
        counts = {"nodes": len(self.owners), "graphs": len(self.mask), "edges": self.edges.shape[1]}
        axes = reversed(counts) if prefer_edges else counts
        return next((axis for axis in axes if values.shape[:1] == (counts[axis],)), None)


def argument_names(model: Any) -> list[str]:
    """The parameters of a model that takes a graph's tensors one by one, as PyG's layers do. Otherwise none."""
    names = list(inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters)
    return names if "edge_index" in names or "batch" in names[1:] else []
