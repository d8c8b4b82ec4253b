"""Taking the user's batch apart into examples, and putting examples together again in the user's form."""

import copy
import sys
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, private_apis, require_finite
from permlab.auditing.inputs.examples import Example, Examples
from permlab.symmetry.batches import Batch, Graphs, Sets, as_batch, real_first


@dataclass(frozen=True)
class Format:
    name: str
    """`tensor`, `Sets`, `Graphs`, or PyG's `Data` or `Batch`."""
    masked: bool
    device: torch.device

    @property
    def sparse(self) -> bool:
        return self.name in ("Data", "Batch")

    def join(self, examples: Examples) -> Any:
        """New tensors every time, so that a model which writes into its input harms nothing."""
        if self.sparse:
            from torch_geometric.data import Batch as GraphBatch

            graphs = [_as_data(example) for example in examples]
            return (graphs[0].clone() if self.name == "Data" else GraphBatch.from_data_list(graphs)).to(self.device)
        x = torch.stack([example.nodes["x"] for example in examples]).to(self.device)
        sizes = torch.tensor([example.size for example in examples])
        mask = torch.arange(x.shape[1]) < sizes[:, None] if self.masked else None
        if self.name == "Graphs":
            return Graphs(x, torch.stack([each.adj for each in examples if each.adj is not None]), mask)
        return Sets(x, mask) if self.name == "Sets" else x


def arguments(inputs: Any) -> tuple[Any, ...]:
    """What the model is called with."""
    if not isinstance(inputs, Batch):
        return (inputs,)
    return inputs.values if inputs.mask is None else (*inputs.values, inputs.mask)


def is_pyg(inputs: Any) -> bool:
    data = sys.modules.get("torch_geometric.data")
    return data is not None and isinstance(inputs, data.Data | data.HeteroData)


def split(inputs: Any) -> tuple[Format, Examples]:
    """The form of the inputs, and their examples on the CPU. Empty examples are left out."""
    if isinstance(inputs, dict) or (isinstance(inputs, tuple) and any(hasattr(part, "shape") for part in inputs)):
        raise PermlabError(
            f"the inputs are a {type(inputs).__name__}, which does not say what moves with the elements; "
            "pass a tensor, Sets(x, mask), Graphs(x, adj, mask) or a PyG Batch"
        )
    form, examples = _split_sparse(inputs) if is_pyg(inputs) else _split_dense(inputs)
    examples = tuple(example for example in examples if example.size)
    if not examples:
        raise PermlabError("the inputs hold no element; pass at least one set or graph that is not empty")
    for example in examples:
        for key, values in example.nodes.items():
            if key != "y":  # a missing label is often NaN
                require_finite(values[: example.size], f"{key} of example {example.name}")
    return form, examples


def _split_dense(inputs: Any) -> tuple[Format, Examples]:
    batch = as_batch(inputs)
    name = type(batch).__name__ if isinstance(inputs, Batch) else "tensor"
    form = Format(name, batch.mask is not None, batch.x.device)
    batch = batch.with_values(*(values.detach() for values in batch.values)).to("cpu")
    batch = batch.permute(real_first(batch.real))
    x = batch.x.where(batch.x.isfinite() | batch.real.view(*batch.real.shape, *[1] * (batch.x.ndim - 2)), 0)
    adj = batch.adj if isinstance(batch, Graphs) else [None] * len(batch)
    sizes, slots = batch.real.sum(1).tolist(), torch.arange(batch.n)
    return form, tuple(Example(i, sizes[i], slots, {"x": x[i].to(batch.x.dtype)}, adj[i]) for i in range(len(batch)))


def _split_sparse(inputs: Any) -> tuple[Format, Examples]:
    if hasattr(type(inputs), "node_types") or "adj_t" in inputs:
        raise PermlabError("the audit reads graphs of one node type with an edge_index; convert yours to that form")
    device = next((value.device for _, value in inputs if isinstance(value, Tensor)), torch.device("cpu"))
    inputs = copy.copy(inputs).detach().cpu()
    graphs = inputs.to_data_list() if private_apis.remembers_its_graphs(inputs) else _cut_by_batch_vector(inputs)
    roles = {key: _role(key, graphs) for key, _ in graphs[0] if key not in ("edge_index", "num_nodes")}
    roles = dict(sorted(roles.items(), key=lambda item: {"x": 0, "z": 1, "pos": 2}.get(item[0], 3)))
    by_target = all(graph.edge_index is None or (graph.edge_index[1].diff() >= 0).all() for graph in graphs)

    def example(name: int, graph: Any) -> Example:
        fields: Any = {role: {key: graph[key] for key in roles if roles[key] == role} for role in _ROLES}
        n, edge_names = graph.num_nodes or 0, torch.arange(graph.num_edges)
        return Example(
            name, n, torch.arange(n), edge_index=graph.edge_index, edge_names=edge_names, by_target=by_target, **fields
        )

    form = Format("Data" if inputs.batch is None else "Batch", False, device)
    return form, tuple(example(name, graph) for name, graph in enumerate(graphs))


_ROLES = ("nodes", "edges", "pointers", "extras")


def _role(key: str, graphs: list[Any]) -> str:
    """What an attribute is indexed by. Where there are as many edges as nodes, its name decides."""
    if not all(isinstance(graph[key], Tensor) and graph[key].ndim for graph in graphs):
        return "extras"
    if ("index" in key or key == "face") and graphs[0][key].dtype == torch.long:
        return "pointers" if all((graph[key] < graph.num_nodes).all() for graph in graphs) else "extras"
    of_nodes = all(len(graph[key]) == graph.num_nodes for graph in graphs)
    of_edges = all(graph.edge_index is not None and len(graph[key]) == graph.num_edges for graph in graphs)
    if of_edges and (not of_nodes or "edge" in key or "bond" in key):
        return "edges"
    return "nodes" if of_nodes else "extras"


def _cut_by_batch_vector(data: Any) -> list[Any]:
    """The graphs of a `Data` that was batched by hand."""
    if data.batch is None:
        return [data]
    graphs, count = [], int(data.batch.max()) + 1
    for index in range(count):
        graph = data.subgraph(data.batch == index)
        del graph.batch, graph.ptr
        for key, value in data:
            if key in graph and isinstance(value, Tensor) and _role(key, [data]) == "extras" and value.ndim:
                graph[key] = value[index : index + 1] if len(value) == count else value
        graphs.append(graph)
    return graphs


def _as_data(example: Example) -> Any:
    from torch_geometric.data import Data

    fields = example.nodes | example.edges | example.pointers | example.extras
    counted = {} if "x" in fields else {"num_nodes": example.size}
    return Data(edge_index=example.edge_index, **fields, **counted)
