"""Models for points in space from PyG, egnn-pytorch and e3nn, and an image network, each under a group."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import egnn_pytorch
import torch
import transformers
from e3nn import nn as enn, o3
from e3nn.nn.models import gate_points_2101, gate_points_2102
from e3nn.nn.models.v2106 import gate_points_networks
from torch import Tensor
from torch_geometric import nn as gnn

from atlas.builders import stand_ins
from atlas.builders.case import Built, Case, with_noise
from atlas.builders.from_pyg import OTHER_SIZES, SIZES, WIDTH, Called
from atlas.probe.geometry import Clouds, Images, Output, irreps, points, scalars, vectors
from atlas.probe.graphs import Graph
from permlab import Irreps, Points

ENERGY, FEATURES = Output(scalars, per_node=False), Output(scalars, per_node=True)
FORCES, POSITIONS = Output(vectors, per_node=True), Output(points, per_node=True)
MIXED = "2x0e + 1x0o + 2x1o + 1x1e + 1x2e"
SPHERE = "0e + 1o + 2e"


def cases() -> Iterator[Case]:
    yield from _pyg_cases()
    yield from _egnn_cases()
    for name, layer in E3NN_LAYERS.items():
        yield Case("e3nn", name, "under O3", partial(_e3nn_layer, layer))
    for name, network in E3NN_NETWORKS.items():
        yield Case("e3nn", name, "under E3", partial(_e3nn_network, network))
    for group in ("C4", "flip"):
        yield Case("transformers", "ResNetForImageClassification", f"under {group}", partial(_resnet, group))


def _clouds(graph: Callable[[int], Graph], group: str, **described: Any) -> Clouds:
    return Clouds([graph(n) for n in SIZES], [graph(n) for n in OTHER_SIZES], group, **described)


def _molecule(n: int) -> Graph:
    return {"x": torch.randint(1, 10, (n,)), "pos": torch.randn(n, 3)}


def _cloud(n: int, width: int = WIDTH) -> Graph:
    return {"x": torch.randn(n, width), "pos": torch.randn(n, 3)}


def _edges(n: int) -> Graph:
    return {"edge_index": stand_ins.radius_graph(torch.randn(n, 3), 2.5)}


# PyTorch Geometric


def _pyg_cases() -> Iterator[Case]:
    schnet = partial(gnn.SchNet, hidden_channels=8, num_filters=8, num_interactions=2, num_gaussians=8)
    bases = {"hidden_channels": 8, "out_channels": 1, "num_blocks": 1, "num_spherical": 3, "num_radial": 3}
    dimenet = partial(gnn.DimeNet, **bases, num_bilinear=2)
    dimenet_plus = partial(gnn.DimeNetPlusPlus, **bases, int_emb_size=4, basis_emb_size=4, out_emb_channels=8)
    visnet = partial(gnn.ViSNet, num_heads=2, num_layers=2, hidden_channels=8, num_rbf=8)
    models: list[tuple[Any, list[dict[str, Any]]]] = [
        (schnet, [{}, {"dipole": True}]),
        (dimenet, [{}]),
        (dimenet_plus, [{}]),
        (visnet, [{}, {"derivative": True}, {"lmax": 2}, {"vertex": True}, {"vecnorm_type": "max_min"}]),
    ]
    for model, variants in models:
        module = model.func.__module__
        replaced: dict[str, Any] = {"radius_graph": stand_ins.radius_graph}
        if module.endswith("dimenet"):
            replaced["triplets"] = stand_ins.triplets
        for options in variants:
            words = f"under E3{_with(options)}, with a stand-in for {' and for '.join(replaced)}"
            by_path = {f"{module}.{name}": function for name, function in replaced.items()}
            yield Case("PyG", model.func.__name__, words, partial(_molecular, model, options, by_path))
    yield Case("PyG", "PPFConv", "under E3", _ppf)
    yield Case("PyG", "PointNetConv", "under E3", _pointnet)


def _with(options: dict[str, Any]) -> str:
    return "".join(f", with {name}={value!r}".replace("'", '"') for name, value in options.items())


def _molecular(model: Callable[..., Any], options: dict[str, Any], replaced: dict[str, Any]) -> Built:
    outputs = (ENERGY, FORCES) if "derivative" in options else (ENERGY,)
    clouds = _clouds(_molecule, "E3", actions={"pos": points}, outputs=outputs, positional=("x", "pos", "batch"))
    return Built(with_noise(model(**options)), clouds, {"group": "E3"}, replaced)


def _ppf() -> Built:
    def graph(n: int) -> Graph:
        return _cloud(n) | _edges(n) | {"normal": torch.nn.functional.normalize(torch.randn(n, 3))}

    layer = gnn.PPFConv(torch.nn.Linear(WIDTH + 4, WIDTH))
    model = Called(layer, lambda layer, g: layer(g.x, g.pos, g.normal, g.edge_index))
    clouds = _clouds(graph, "E3", actions={"pos": points, "normal": vectors}, outputs=(FEATURES,))
    return Built(with_noise(model), clouds, {"group": "E3", "output": "equivariant"})


def _pointnet() -> Built:
    layer = gnn.PointNetConv(torch.nn.Linear(WIDTH + 3, WIDTH))
    model = Called(layer, lambda layer, g: layer(g.x, g.pos, g.edge_index))
    clouds = _clouds(lambda n: _cloud(n) | _edges(n), "E3", actions={"pos": points}, outputs=(FEATURES,))
    return Built(with_noise(model), clouds, {"group": "E3", "output": "equivariant"})


# egnn-pytorch


def _egnn_cases() -> Iterator[Case]:
    layer = partial(egnn_pytorch.EGNN, dim=WIDTH)
    network = partial(egnn_pytorch.EGNN_Network, dim=WIDTH, depth=2, num_tokens=10, coor_weights_clamp_value=0.1)
    models: list[tuple[Any, Any, list[dict[str, Any]]]] = [
        (layer, _cloud, [{}, {"norm_coors": True}, {"m_pool_method": "mean"}, {"num_nearest_neighbors": 3}]),
        (network, _molecule, [{}, {"num_positions": 16}, {"global_linear_attn_every": 1}]),
    ]
    for model, graph, variants in models:
        for options in variants:
            build = partial(_egnn, partial(model, **options), graph)
            yield Case("egnn-pytorch", model.func.__name__, f"under E3, padded{_with(options)}", build)
    yield Case("egnn-pytorch", "EGNN_Sparse", "under E3", _sparse_egnn)


def _egnn(model: Callable[[], Any], graph: Callable[[int], Graph]) -> Built:
    padded = {"feats": "x", "coors": "pos"}
    clouds = _clouds(graph, "E3", actions={"pos": points}, outputs=(FEATURES, POSITIONS), padded=padded)
    return Built(with_noise(model()), clouds, {"group": "E3"})


def _sparse_egnn() -> Built:
    """Its input and its output hold the position in the first three columns, and the features after them."""

    def graph(n: int) -> Graph:
        return {"x": torch.randn(n, 3 + WIDTH)} | _edges(n)

    model = Called(egnn_pytorch.EGNN_Sparse(WIDTH), lambda layer, g: layer(g.x, g.edge_index, batch=g.batch))
    clouds = _clouds(graph, "E3", actions={"x": points}, outputs=(POSITIONS,))
    return Built(with_noise(model), clouds, {"group": "E3", "axes": {"x": Points("n xyz")}, "returns": Points("n xyz")})


# e3nn

E3NN_LAYERS: dict[str, Callable[[], Any]] = {
    "Linear": lambda: o3.Linear(MIXED, MIXED, biases=True),
    "FullyConnectedTensorProduct": lambda: o3.FullyConnectedTensorProduct(MIXED, SPHERE, MIXED),
    "FullTensorProduct": lambda: o3.FullTensorProduct(SPHERE, SPHERE),
    "ElementwiseTensorProduct": lambda: o3.ElementwiseTensorProduct(SPHERE, "3x1o"),
    "TensorSquare": lambda: o3.TensorSquare(SPHERE),
    "Norm": lambda: o3.Norm(MIXED),
    "SphericalHarmonics": lambda: o3.SphericalHarmonics([0, 1, 2, 3], normalize=True),
    "Activation": lambda: enn.Activation("2x0e + 2x0o + 1x1o", [torch.sigmoid, torch.tanh, None]),
    "Gate": lambda: enn.Gate("2x0e", [torch.tanh], "3x0e", [torch.sigmoid], "2x1o + 1x2e"),
    "NormActivation": lambda: enn.NormActivation(MIXED, torch.sigmoid),
    "BatchNorm": lambda: enn.BatchNorm(MIXED),
    "S2Activation": lambda: enn.S2Activation(o3.Irreps(SPHERE), torch.tanh, res=20),
}
_RADIAL = {"layers": 1, "max_radius": 3.0, "num_neighbors": 4, "num_nodes": 7}
_GATE_POINTS = (MIXED, "2x0e + 2x0o + 2x1o + 2x1e", SPHERE, "0e", SPHERE)
_BASES = {"number_of_basis": 4, "radial_layers": 1, "radial_neurons": 8}
E3NN_NETWORKS: dict[str, Callable[[], Any]] = {
    "gate_points_2101.Network": lambda: gate_points_2101.Network(*_GATE_POINTS, **_RADIAL, **_BASES),
    "gate_points_2102.Network": lambda: gate_points_2102.Network(*_GATE_POINTS, **_RADIAL, **_BASES),
    "v2106.SimpleNetwork": lambda: gate_points_networks.SimpleNetwork(MIXED, SPHERE, **_RADIAL, mul=2, lmax=1),
    "v2106.NetworkForAGraphWithAttributes": lambda: gate_points_networks.NetworkForAGraphWithAttributes(
        MIXED, "2x0e", "2x0e", SPHERE, **_RADIAL, mul=2, lmax=1
    ),
}


def _e3nn_layer(make: Callable[[], Any]) -> Built:
    """The layer gets the irreps `x` of each node. A product of two inputs also gets `y`."""
    layer = make()
    if isinstance(layer, enn.BatchNorm):
        taken, given = {"x": layer.irreps}, layer.irreps
    elif hasattr(layer, "irreps_in"):
        taken, given = {"x": layer.irreps_in}, layer.irreps_out
    else:
        taken, given = {"x": layer.irreps_in1, "y": layer.irreps_in2}, layer.irreps_out

    def graph(n: int) -> Graph:
        return {name: each.randn(n, -1) for name, each in taken.items()}

    def line(layer: Any, batch: Any) -> Tensor:
        return layer(*(batch[name] for name in taken))

    actions = {name: irreps(each) for name, each in taken.items()}
    clouds = _clouds(graph, "O3", actions=actions, outputs=(Output(irreps(given), per_node=True),))
    axes = {name: Irreps("n _", str(each)) for name, each in taken.items()}
    arguments = {"group": "O3", "axes": axes, "returns": Irreps("n _", str(given))}
    return Built(with_noise(Called(layer, line)), clouds, arguments)


def _e3nn_network(make: Callable[[], Any]) -> Built:
    network = make()

    def graph(n: int) -> Graph:
        cloud = _cloud(n, o3.Irreps(MIXED).dim)
        if not hasattr(network, "irreps_node_input"):
            return cloud
        edges = {"edge_index": stand_ins.radius_graph(cloud["pos"], network.max_radius)}
        return (
            cloud | edges | {"node_attr": torch.randn(n, 2), "edge_attr": torch.randn(edges["edge_index"].shape[1], 2)}
        )

    actions = {"pos": points, "x": irreps(MIXED)}
    clouds = _clouds(graph, "E3", actions=actions, outputs=(Output(irreps(SPHERE), per_node=False),))
    arguments = {"group": "E3", "axes": {"x": Irreps("n _", MIXED)}, "returns": Irreps("b _", SPHERE)}
    return Built(with_noise(network), clouds, arguments)


# transformers


def _resnet(group: str) -> Built:
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    model = transformers.ResNetForImageClassification(config)
    return Built(with_noise(model), Images(torch.randn(3, 3, 32, 32), group), {"group": group})
