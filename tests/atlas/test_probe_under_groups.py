"""The direct probe finds faults of rotation, reflection and translation, and the stand-ins follow their definitions."""

from itertools import permutations

import pytest
import torch
from atlas.builders.stand_ins import radius_graph, triplets
from atlas.probe.geometry import Clouds, Images, Output, irreps, points, scalars, vectors
from atlas.probe.verdict import probe
from torch_geometric.utils import scatter


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def centred(g):
    return g.pos - scatter(g.pos, g.batch, reduce="mean")[g.batch]


def cross(g):
    weights = g.x + centred(g).norm(dim=1, keepdim=True)
    return torch.linalg.cross(centred(g), scatter(centred(g) * weights, g.batch)[g.batch])


@pytest.mark.parametrize(
    ("model", "action", "group", "kinds"),
    [
        (lambda g: centred(g) * g.x, vectors, "E3", []),
        (lambda g: g.pos + centred(g) * g.x, points, "E3", []),
        (lambda g: centred(g).pow(4).sum(1), scalars, "E3", ["rotation"]),
        (lambda g: g.pos.norm(dim=1), scalars, "E3", ["translation"]),
        (lambda g: g.pos.norm(dim=1), scalars, "O3", []),
        (cross, vectors, "E3", ["reflection"]),
        (cross, vectors, "SE3", []),
        (cross, irreps("1e"), "E3", []),
    ],
)
def test_clouds(model, action, group, kinds):
    graphs = [{"x": randn(n, 1), "pos": randn(n, 3)} for n in (4, 6, 5)]
    clouds = Clouds(graphs[:2], graphs[2:], group, {"pos": points}, (Output(action, per_node=True),))
    assert probe(model, clouds).kinds == kinds


@pytest.mark.parametrize(
    ("part", "kinds"),
    [
        (lambda x: x, []),
        (lambda x: x[..., :1, :], ["rotation"]),
        (lambda x: x * x.rot90(1, (2, 3)) ** 2, ["reflection"]),
    ],
)
def test_images(part, kinds):
    def model(pixel_values):
        return {"logits": part(pixel_values).sum((2, 3))}

    assert probe(model, Images(randn(2, 3, 4, 4), "D4")).kinds == kinds


def test_the_stand_ins_list_every_edge_and_every_path():
    pos, batch = randn(9, 3), torch.arange(9) // 5
    edge_index = radius_graph(pos, 2.0, batch)
    edges = list(map(tuple, edge_index.T.tolist()))
    near = [(j, i) for j, i in permutations(range(9), 2) if batch[i] == batch[j] and pos[i].dist(pos[j]) < 2]
    assert sorted(edges) == near and 0 < len(near) < 5 * 4 + 4 * 3
    paths = [
        (i, j, k, edges.index((k, j)), edges.index((j, i)))
        for i, j, k in permutations(range(9), 3)
        if (k, j) in edges and (j, i) in edges
    ]
    assert paths and sorted(zip(*(part.tolist() for part in triplets(edge_index, 9)[2:]), strict=True)) == paths
