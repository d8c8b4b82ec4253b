"""Checking the raw inputs that a user hands to a trained model."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import networkx as nx
import torch

from permlab._core import PermlabError, as_tensor, require_finite
from permlab.datasets.examples import GraphList, Inputs, centred, sizes_of
from permlab.datasets.nodes import Nodes
from permlab.datasets.smiles import EDGE_FEATURES, read_smiles
from permlab.symmetry import Batch, Graphs, Sets

MAX_NODES = 10_000
MAX_SPARSE_NODES = 1_000_000


def read_sets(inputs: Any, features: int, offsets: Sequence[float] = ()) -> Inputs:
    """Accept `Sets` or an array of shape `(batch, n, features)`; `(batch, n)` for plain numbers."""
    if isinstance(inputs, Graphs):
        raise PermlabError("this model reads sets, not graphs; pass Sets(x, mask)")
    x, mask = (inputs.x, inputs.mask) if isinstance(inputs, Sets) else (as_tensor(inputs, "the input"), None)
    if features == 1 and x.ndim == 2:
        x = x[..., None]
    if x.ndim != 3 or x.shape[-1] != features:
        wanted = "(batch, n)" if features == 1 else f"(batch, n, {features})"
        raise PermlabError(
            f"the input has shape {tuple(x.shape)} but this task's sets have shape {wanted}; "
            "pass that shape, with x[None] for a single set"
        )
    return _checked(Sets(centred(x, offsets), mask))


def read_graphs(inputs: Any, features: int, offsets: Sequence[float] = ()) -> Inputs:
    """Accept `Graphs`, a networkx graph, or a list of them."""
    graphs: Inputs
    if isinstance(inputs, Graphs):
        if inputs.x.ndim != 3 or inputs.x.shape[-1] != features or inputs.adj.ndim != 3:
            raise PermlabError(
                f"x has shape {tuple(inputs.x.shape)} and adj {tuple(inputs.adj.shape)}; "
                f"this task needs (batch, n, {features}) and (batch, n, n)"
            )
        graphs = inputs.with_values(centred(inputs.x, offsets), inputs.adj.float())
    else:
        listed = [inputs] if isinstance(inputs, nx.Graph) else inputs
        if not isinstance(listed, list | tuple) or not all(isinstance(graph, nx.Graph) for graph in listed):
            raise PermlabError(f"this model reads graphs, not {type(inputs).__name__}; pass a list of networkx graphs")
        dense = [_from_networkx(graph, f"graph {index}", features) for index, graph in enumerate(listed)]
        graphs = GraphList([centred(x, offsets) for x, _ in dense], [adj for _, adj in dense])
    return _checked(graphs)


def read_molecules(inputs: Any, features: int, offsets: Sequence[float] = ()) -> Inputs:
    """Accept a SMILES string, any sequence of them, or `Graphs` that were made from some."""
    if isinstance(inputs, Graphs) and inputs.x.shape[2:] == (features,) and inputs.adj.shape[3:] == (EDGE_FEATURES,):
        return _checked(inputs)
    texts = [inputs] if isinstance(inputs, str) else list(inputs) if isinstance(inputs, Iterable) else [inputs]
    if not any(isinstance(text, str) for text in texts):
        raise PermlabError("this model reads molecules; pass a list of SMILES strings, such as ['CC(=O)O']")
    return read_smiles(texts)


def read_nodes(inputs: Any, features: int, offsets: Sequence[float] = ()) -> Inputs:
    """Accept one networkx graph. Its edges are read as undirected."""
    if isinstance(inputs, Nodes) and inputs.x.shape[1:] == (features,):
        return inputs
    graph = inputs[0] if isinstance(inputs, list | tuple) and len(inputs) == 1 else inputs
    if not isinstance(graph, nx.Graph):
        raise PermlabError(
            f"this model labels the nodes of one graph, not a {type(inputs).__name__}; pass a networkx graph"
        )
    nodes, x = _nodes_and_features(graph, "the graph", features, MAX_SPARSE_NODES)
    place = {node: index for index, node in enumerate(nodes)}
    edges = torch.tensor([(place[i], place[j]) for i, j in graph.edges()], dtype=torch.long).view(-1, 2)
    return Nodes.of(centred(x, offsets), edges)


def _from_networkx(graph: Any, name: str, features: int) -> tuple[torch.Tensor, torch.Tensor]:
    nodes, x = _nodes_and_features(graph, name, features, MAX_NODES)
    return x, torch.from_numpy(nx.to_numpy_array(graph, nodes, weight=None)).float()


def _nodes_and_features(graph: Any, name: str, features: int, most: int) -> tuple[list[Any], torch.Tensor]:
    """Nodes labelled by integers are taken in the order of their labels, and others as they were added."""
    if not 1 <= len(graph) <= most:
        raise PermlabError(f"{name} has {len(graph):,} nodes; pass graphs of 1 to {most:,} nodes")
    nodes = sorted(graph) if all(isinstance(node, Integral) for node in graph) else list(graph)
    rows = [as_tensor(graph.nodes[node].get("x", 1.0), f"x of node {node!r}").flatten().double() for node in nodes]
    for node, row in zip(nodes, rows, strict=True):
        if len(row) != features:
            held = f"{len(row)} features" if "x" in graph.nodes[node] else "no features"
            raise PermlabError(
                f"node {node!r} of {name} has {held} but this task has {features}; "
                f'store {features} numbers for each node under graph.nodes[node]["x"]'
            )
    return nodes, require_finite(torch.stack(rows), f"x of {name}")


def _checked(inputs: Inputs) -> Inputs:
    if len(inputs) == 0 or not sizes_of(inputs).all():
        raise PermlabError("the input is empty, or holds an empty example; pass at least one element in each")
    if isinstance(inputs, Batch):
        for values in inputs.zeroed().values:
            require_finite(values, "the input")
    return inputs
