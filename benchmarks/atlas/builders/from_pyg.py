"""Every convolution, pooling, aggregation and norm layer of PyG, on a batch of three small graphs."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn as gnn
from torch_geometric.data import Batch

from atlas.builders.case import Built, Case, LeftOut, with_noise
from atlas.probe.graphs import Graph, Graphs

WIDTH = 4
TYPES = 2
SIZES, OTHER_SIZES = (6, 9, 7), (5, 11)
EDGE_TYPES = [("node", "first", "node"), ("node", "second", "node")]
NOT_LAYERS = ("MessagePassing", "Aggregation", "Linear", "HeteroLinear", "HeteroDictLinear")
SEARCHES = ("KNNIndex", "knn", "knn_graph", "radius", "radius_graph", "nearest", "fps", "graclus", "voxel_grid")


class Called(torch.nn.Module):
    """A layer, and the line of code that calls it on a batch."""

    def __init__(self, layer: Any, line: Callable[..., Tensor]) -> None:
        super().__init__()
        self.layer, self.line = layer, line

    def forward(self, graphs: Batch) -> Tensor:
        return self.line(self.layer, graphs)


class CalledDense(Called):
    def forward(self, x: Tensor, adj: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        return self.line(self.layer, x, adj, mask)


def cases() -> Iterator[Case]:
    for package, words, build in (
        (gnn.conv, "on a batch of graphs", _per_node),
        (gnn.norm, "on a batch of graphs", _per_node),
        (gnn.pool, "on a batch of graphs", _pooling),
        (gnn.aggr, "on a batch of sets", _aggregation),
        (gnn.dense, "on padded adjacency matrices", _dense),
    ):
        for name in package.__all__:
            if name not in NOT_LAYERS:
                yield Case("PyG", name, words, partial(build, name))
    yield Case("PyG", "SAGEConv", 'on a batch of graphs, with aggr="lstm"', _sage_with_lstm)


def _per_node(name: str) -> Built:
    layer = _layer(name)
    line, reads = LINES.get(name) or _by_signature(layer)
    return _built(Called(layer, line), reads, per_node=True, name=name)


def _pooling(name: str) -> Built:
    """A pooling gives a smaller graph, whose nodes have no fixed order. So a summary of it is compared."""
    if name.endswith(SEARCHES):
        raise LeftOut("it is a search that returns positions, and not a layer")
    layer = _layer(name)
    if name == "PANPooling":  # It reads a matrix that PANConv makes.
        layer = torch.nn.ModuleDict({"conv": _layer("PANConv"), "pool": layer})
    line, reads = LINES[name]
    return _built(Called(layer, line), reads, per_node="neighbor" in name)


def _aggregation(name: str) -> Built:
    return _built(Called(_layer(name), lambda layer, g: layer(g.x, g.batch)), (), per_node=False)


def _dense(name: str) -> Built:
    def convolved(layer: Any, x: Tensor, adj: Tensor, mask: Tensor) -> Tensor:
        return layer(x, adj, mask)

    def pooled(layer: Any, x: Tensor, adj: Tensor, mask: Tensor) -> Tensor:
        return layer(x, adj, mask)[1]

    def pooled_by_function(assign: Any, x: Tensor, adj: Tensor, mask: Tensor) -> Tensor:
        return getattr(gnn, name)(x, adj, assign(x), mask)[0]

    per_node = name.endswith("Conv")
    if name.islower():
        model = CalledDense(torch.nn.Linear(WIDTH, 3), pooled_by_function)
    else:
        model = CalledDense(_layer(name), convolved if per_node else pooled)
    return _built(model, ("edge_index",), per_node, dense=True)


def _sage_with_lstm() -> Built:
    def line(layer: Any, g: Batch) -> Tensor:
        return layer(g.x, g.edge_index[:, g.edge_index[1].argsort(stable=True)])  # It needs edges sorted by target.

    return _built(Called(gnn.SAGEConv(WIDTH, WIDTH, aggr="lstm"), line), ("edge_index",), per_node=True)


def _built(model: Called, reads: tuple[str, ...], per_node: bool, dense: bool = False, name: str = "") -> Built:
    graphs, others = ([_graph(n, reads, name) for n in sizes] for sizes in (SIZES, OTHER_SIZES))
    arguments = {"output": "equivariant"} if per_node and not dense else {}
    return Built(with_noise(model), Graphs(graphs, others, per_node, dense, name != "MeshCNNConv"), arguments)


def _graph(n: int, reads: tuple[str, ...], name: str) -> Graph:
    """A path with random further edges, in both directions. It has `x`, and the attributes that the layer reads."""
    upper = (torch.rand(n, n) < 0.25).triu(1) | torch.ones(n - 1, dtype=torch.bool).diag(1)
    edges = (upper | upper.T).nonzero().T
    if name == "MeshCNNConv":  # Each node stands for an edge of a mesh, and has exactly four neighbours.
        targets = torch.arange(n).repeat_interleave(4)
        edges = torch.stack([(targets + torch.tensor([1, 2, -1, -2]).repeat(n)) % n, targets])
    unusual_features = {"DNAConv": torch.randn(n, 2, WIDTH), "WLConv": torch.randint(3, (n,))}
    attributes = {
        "x": unusual_features.get(name, torch.randn(n, WIDTH)),
        "pos": torch.randn(n, 3),
        "normal": torch.nn.functional.normalize(torch.randn(n, 3)),
        "node_type": torch.randperm(n) % TYPES,
        "edge_index": edges,
        "edge_attr": torch.rand(edges.shape[1], WIDTH),
        "edge_type": torch.randperm(edges.shape[1]) % TYPES,
    }
    return {key: value for key, value in attributes.items() if key == "x" or key in reads}


def _layer(name: str) -> Any:
    """The layer with its default settings. Each argument that has no default gets a value by its name."""
    layer = getattr(gnn, name, None) or getattr(gnn.conv, name)
    if not inspect.isclass(layer):
        return layer
    degrees = torch.tensor([0, 2, 6, 8, 4, 2])
    by_name: dict[str, Any] = {
        **dict.fromkeys(("in_channels", "out_channels", "channels", "hidden_channels", "edge_dim", "dim"), WIDTH),
        **dict.fromkeys(("num_relations", "num_types", "num_node_types", "num_edge_types"), TYPES),
        **dict.fromkeys(("K", "num_layers", "kernel_size", "filter_size", "heads", "groups", "patch_size"), 2),
        **dict.fromkeys(("k", "num_clusters", "processing_steps", "space_dimensions", "propagate_dimensions"), 3),
        **dict.fromkeys(("edge_type_emb_dim", "edge_attr_emb_dim"), 3),
        **dict.fromkeys(("aggr", "aggrs", "aggregators"), ("mean", "max")),
        **dict.fromkeys(("scaler", "scalers"), ("identity", "amplification")),
        "alpha": 0.3,
        "q": 0.3,
        "deg": degrees,
        "first_aggr": True,
        "max_num_elements": max(SIZES + OTHER_SIZES),
        "metadata": (["node"], EDGE_TYPES),
        "nn": _network(WIDTH, WIDTH),
        "gate_nn": _network(WIDTH, 1),
        "conv": gnn.GraphConv(WIDTH, WIDTH),
    }
    required = [key for key, each in inspect.signature(layer).parameters.items() if each.default is each.empty]
    settings = {key: by_name[key] for key in required if key in by_name}
    settings = {key: list(value) if key.startswith(("aggr", "scaler")) else value for key, value in settings.items()}
    return layer(**settings | SETTINGS.get(name, dict)())


def _network(inputs: int, outputs: int) -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(inputs, 8), torch.nn.Tanh(), torch.nn.Linear(8, outputs))


def _by_signature(layer: Any) -> tuple[Callable[..., Tensor], tuple[str, ...]]:
    """Pass what the layer needs, the batch vector and the types if it takes them, and edge features if it uses them."""
    parameters = inspect.signature(layer.forward).parameters
    optional = ["batch", "edge_type", "type_vec"] + ["edge_attr"] * isinstance(layer, NEED_EDGE_FEATURES)
    names = [
        name
        for name, each in parameters.items()
        if name in optional or (each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD)
    ]
    reads = tuple({"x_0": "x", "type_vec": "node_type", "hyperedge_index": "edge_index"}.get(n, n) for n in names)
    return lambda layer, g: layer(**{name: g[key] for name, key in zip(names, reads, strict=True)}), reads


def _by_type(layer: Any, g: Batch) -> Tensor:
    edges = {name: g.edge_index[:, g.edge_type == i] for i, name in enumerate(EDGE_TYPES)}
    return layer({"node": g.x}, edges)["node"]


def _equal_colours(layer: Any, g: Batch) -> Tensor:
    """The colours are arbitrary numbers. So count, for each node, the nodes of its graph that have its colour."""
    colours = layer(g.x, g.edge_index)
    return ((colours[:, None] == colours) & (g.batch[:, None] == g.batch)).sum(1, keepdim=True).float()


def _signed(layer: Any, g: Batch) -> Tensor:
    return layer(g.x, g.edge_index[:, g.edge_type == 0], g.edge_index[:, g.edge_type == 1])


def _summary(x: Tensor, edge_index: Tensor, batch: Tensor, graphs: int) -> Tensor:
    """One step of messages and then a sum, so that both the nodes and the edges of a pooled graph count."""
    return gnn.global_add_pool((x + gnn.SimpleConv()(x, edge_index)).tanh(), batch, graphs)


def _pooled(layer: Any, g: Batch, batch_at: int) -> Tensor:
    """Call a pooling whose result begins with the features and the edges, and has the batch vector at `batch_at`."""
    result = layer(g.x, g.edge_index, batch=g.batch)
    return _summary(result[0], result[1], result[batch_at], g.num_graphs)


def _pan(layers: Any, g: Batch) -> Tensor:
    x, edge_index, _, batch, _, _ = layers["pool"](*layers["conv"](g.x, g.edge_index), g.batch)
    return _summary(x, edge_index, batch, g.num_graphs)


def _clustered_graph(pool: Any, g: Batch) -> Tensor:
    pooled = pool(g.batch * TYPES + g.node_type, g)
    return _summary(pooled.x, pooled.edge_index, pooled.batch, g.num_graphs)


def _clustered_features(pool: Any, g: Batch) -> Tensor:
    return gnn.global_add_pool(*pool(g.batch * TYPES + g.node_type, g.x, g.batch), g.num_graphs)


NEED_EDGE_FEATURES = (gnn.GINEConv, gnn.GMMConv, gnn.SplineConv, gnn.NNConv, gnn.PDNConv, gnn.HEATConv)
EDGES, TYPED_EDGES = ("edge_index",), ("edge_index", "edge_type")

SETTINGS: dict[str, Callable[[], dict[str, Any]]] = {
    "NNConv": lambda: {"nn": _network(WIDTH, WIDTH * WIDTH)},
    "EdgeConv": lambda: {"nn": _network(2 * WIDTH, WIDTH)},
    "DynamicEdgeConv": lambda: {"nn": _network(2 * WIDTH, WIDTH)},
    "FusedGATConv": lambda: {"in_channels": WIDTH, "out_channels": WIDTH, "add_self_loops": False},
    "XConv": lambda: {"dim": 3},
    "EGConv": lambda: {"num_heads": 2, "num_bases": 2},
    "PointGNNConv": lambda: {
        "mlp_h": _network(WIDTH, 3),
        "mlp_f": _network(WIDTH + 3, WIDTH),
        "mlp_g": _network(WIDTH, WIDTH),
    },
    "HeteroConv": lambda: {"convs": {name: gnn.GraphConv(WIDTH, WIDTH) for name in EDGE_TYPES}},
    "EquilibriumAggregation": lambda: {"num_layers": [8]},
    "DeepSetsAggregation": lambda: {"local_nn": _network(WIDTH, WIDTH), "global_nn": _network(WIDTH, WIDTH)},
    "MLPAggregation": lambda: {"num_layers": 1},
}
"""Arguments of a layer that their names do not settle."""

LINES: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    **dict.fromkeys(("HGTConv", "HANConv", "HeteroConv"), (_by_type, TYPED_EDGES)),
    "SignedConv": (_signed, TYPED_EDGES),
    "WLConv": (_equal_colours, EDGES),
    "PANConv": (lambda layer, g: layer(g.x, g.edge_index)[0], EDGES),
    "MessageNorm": (lambda layer, g: layer(g.x, gnn.SimpleConv()(g.x, g.edge_index)), EDGES),
    **{f"global_{how}_pool": (lambda pool, g: pool(g.x, g.batch), ()) for how in ("add", "mean", "max")},
    **dict.fromkeys(("TopKPooling", "SAGPooling", "ASAPooling"), (partial(_pooled, batch_at=3), EDGES)),
    **dict.fromkeys(("EdgePooling", "ClusterPooling"), (partial(_pooled, batch_at=2), EDGES)),
    "PANPooling": (_pan, EDGES),
    "MemPooling": (lambda layer, g: layer(g.x, g.batch)[0], ()),
    **dict.fromkeys(("max_pool", "avg_pool"), (_clustered_graph, (*EDGES, "node_type"))),
    **dict.fromkeys(("max_pool_x", "avg_pool_x"), (_clustered_features, ("node_type",))),
    **dict.fromkeys(("max_pool_neighbor_x", "avg_pool_neighbor_x"), (lambda pool, g: pool(g.clone()).x, EDGES)),
}
"""For the layers whose signature does not say how to call them: the call, and the attributes that it reads."""
