"""Equivariant, separate and finite-group pooling, and the adapter to PyTorch Geometric."""

import itertools
import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import SAGEConv
from torch_geometric.nn.aggr import Aggregation

from permlab import (
    JanossyPooling,
    PoolingAggregation,
    equivariant_janossy,
    generated_group,
    group_average,
    janossy,
    separate_janossy,
)
from permlab.models.layers import Shape
from permlab.models.recurrent import LSTM
from permlab.pooling.attention import AttentionPooling
from permlab.pooling.identity import IdentityPooling
from permlab.pooling.kernels import KernelPooling
from permlab.pooling.last_column import LastColumnPooling
from permlab.pooling.ordering import OrderingPooling
from permlab.pooling.set2set import Set2SetPooling
from permlab.pooling.sum import SumPooling
from support import orders, ragged_mask, randn, random_batch, refused


def running(x, adj=None):
    return (x if adj is None else adj.tril() @ x + x).cumsum(1).sin()


@pytest.mark.parametrize("kind", ["sets", "graphs"])
def test_equivariant_pooling_moves_with_its_input(kind):
    batch = random_batch(kind, 2, [4, 2, 3], 5)
    pooled = equivariant_janossy(running, batch)
    for order in orders(5)[::11]:
        assert_close(equivariant_janossy(running, batch.permute(order)), pooled[:, order])
    assert not pooled[~batch.mask].any()

    one, expected = batch[0].trimmed(), torch.zeros(4, 2).double()
    for order in orders(4):
        expected[order] += running(*one.permute(order).values)[0] / 24
    assert_close(pooled[0, batch.mask[0]], expected)
    assert not torch.allclose(running(*one.values)[0], expected, atol=0.05)


def test_separate_pooling_ignores_both_orders_and_joint_pooling_does_not():
    def f(matrix):
        return matrix.flatten(1).cumsum(1).sin().sum(1)

    matrix = randn(1, 3, 3)
    orbit = torch.cat([matrix[:, rows][:, :, columns] for rows, columns in itertools.product(orders(3), repeat=2)])
    assert_close(separate_janossy(f, orbit), f(orbit).mean().expand(36))
    assert sum(f(orbit[:, order][:, :, order]) for order in orders(3)).std() > 0.1
    assert_close(separate_janossy(f, matrix, samples=20_000), f(orbit).mean()[None], atol=0.1, rtol=0)

    padded, rows, columns = randn(2, 4, 5), ragged_mask([2, 3], 4), ragged_mask([4, 1], 5)
    alone = [separate_janossy(f, padded[i][rows[i]][:, columns[i]][None]) for i in range(2)]
    assert_close(separate_janossy(f, padded, rows, columns), torch.cat(alone))
    with refused("pairs of orders.*samples=1000"):
        separate_janossy(f, randn(1, 7, 7))


def test_a_group_average_is_invariant_to_that_group_alone():
    f, x = LSTM(Shape(2, 1, 4), 4).double(), 3 * randn(3, 4, 2)
    shifts = generated_group([[1, 2, 3, 0]])
    pooled = group_average(f, x, shifts)
    assert_close(pooled, sum(f(x.roll(shift, 1)) for shift in range(4)) / 4)
    assert not torch.allclose(group_average(f, x[:, [1, 0, 2, 3]], shifts), pooled)
    assert_close(group_average(f, x, generated_group([[1, 2, 3, 0], [1, 0, 2, 3]])), janossy(f, x))

    def turn(angle):
        return torch.tensor([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]], dtype=x.dtype)

    hexagon = generated_group([turn(math.pi / 3), [[1, 0], [0, -1]]])
    assert len(hexagon) == 12
    assert_close(group_average(f, x @ turn(math.pi / 3), hexagon), group_average(f, x, hexagon))
    assert not torch.allclose(group_average(f, x @ turn(0.5), hexagon), group_average(f, x, hexagon))
    assert_close(group_average(f, x, [torch.clone, torch.neg]), (f(x) + f(-x)) / 2)
    with refused("infinitely many"):
        generated_group([[[2.0]]])
    with refused("full precision"):
        generated_group([[[-0.5, -0.866], [0.866, -0.5]]])
    assert len(generated_group([[[-0.5, -0.866025], [0.866025, -0.5]]])) == 3
    with refused("is no order of 4"):
        group_average(f, x, [[0, 1, 1, 2]])


POOLINGS = {
    "sum": lambda: SumPooling(),
    "janossy": lambda: JanossyPooling(LSTM(Shape(4, 4, 9), 4), k=2),
    "attention": lambda: AttentionPooling(4),
    "kernels": lambda: KernelPooling(torch.randn(4, 4)),
    "set2set": lambda: Set2SetPooling(4),
    "ordering": lambda: OrderingPooling(torch.randn(4, 2)),
    "identity": lambda: IdentityPooling(),
    "last-column": lambda: LastColumnPooling(),
}


@pytest.mark.parametrize("name", POOLINGS)
def test_every_pooling_is_an_aggregation_that_equals_the_dense_result(name):
    pooling, index = POOLINGS[name]().double(), torch.tensor([0] * 9 + [3] * 2 + [1])[torch.randperm(12)]
    x, grows = randn(12, 4), name in ("ordering", "identity", "last-column")
    aggregation = PoolingAggregation(pooling, size=9 if grows else None)
    assert isinstance(aggregation, Aggregation)
    sparse = aggregation(x, index, dim_size=5)
    for group in (0, 1, 3):
        rows = x[index == group]
        padded = nn.functional.pad(rows, (0, 0, 0, 9 - len(rows)))
        assert_close(sparse[group], pooling(padded[None], torch.arange(9)[None] < len(rows))[0])
    assert not sparse[[2, 4]].any()
    assert_close(aggregation(x[index.argsort(stable=True)], ptr=torch.tensor([0, 9, 10, 10, 12, 12])), sparse)
    assert aggregation(x[:0], index[:0], dim_size=5).shape == sparse.shape
    if grows:
        with refused("pass size=9"):
            PoolingAggregation(pooling)(x, index)


def test_a_pyg_layer_with_janossy_pooling_trains_and_equals_the_dense_result():
    graphs = random_batch("graphs", 3, [5, 7, 6], 7).trimmed().zeroed()
    parts = [graphs[i].trimmed() for i in range(3)]
    batch = Batch.from_data_list([Data(part.x[0], part.adj[0].nonzero().T) for part in parts])
    pool = JanossyPooling(LSTM(Shape(3, 3, 7), 8), k=2)
    layer = SAGEConv(3, 1, aggr=PoolingAggregation(pool)).double()
    targets, before = (graphs.adj @ graphs.x)[graphs.mask][:, :1].sign(), pool.f.recurrent.weight_hh_l0.clone()

    optimizer, losses = torch.optim.Adam(layer.parameters(), 0.03), []
    for _ in range(40):
        losses.append((layer(batch.x, batch.edge_index) - targets).square().mean())
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 3
    assert not torch.equal(pool.f.recurrent.weight_hh_l0, before)

    # Densely, each node pools all nodes of its graph, with its row of the adjacency as the mask.
    neighbours = graphs.adj[graphs.mask].bool()
    sets, joined = graphs.x[:, None].expand(-1, 7, -1, -1)[graphs.mask], neighbours.any(1)
    pooled = torch.zeros(len(sets), 3).double().index_put((joined,), pool(sets[joined], neighbours[joined]))
    shuffled_edges = batch.edge_index[:, torch.randperm(batch.num_edges)]
    assert_close(layer(batch.x, shuffled_edges), layer.lin_l(pooled) + layer.lin_r(graphs.x[graphs.mask]))

    trained = pool.f.recurrent.weight_hh_l0.clone()
    layer.reset_parameters()
    assert not torch.equal(pool.f.recurrent.weight_hh_l0, trained)


@pytest.mark.parametrize("recompute", [False, True])
def test_each_output_in_a_tuple_or_a_dictionary_is_pooled_as_it_would_be_alone(recompute):
    def rows(x):
        return x.cumsum(1).tanh()

    def last(x):
        return rows(x)[:, -1] * x[:, 0]

    batch = random_batch("sets", 2, [1, 3, 4], 5)
    batch.x.requires_grad_()
    alone = janossy(last, batch), equivariant_janossy(rows, batch)
    pair = janossy(lambda x: (last(x), rows(x)), batch, output=("invariant", "equivariant"), recompute=recompute)
    assert_close(pair, alone)
    named = janossy(lambda x: {"y": last(x), "none": None, "h": rows(x)}, batch, output={"h": "equivariant"})
    assert_close(named, {"y": alone[0], "none": None, "h": alone[1]})
    with refused("does not match the tuple"):
        janossy(lambda x: (last(x), rows(x)), batch, output={"h": "equivariant"})
