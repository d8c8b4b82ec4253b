"""`shuffled`, which gives π-SGD in a user's own loop."""

import pytest
import torch
from scipy.stats import chisquare
from torch_geometric.data import Data

from permlab import Graphs, PermlabError, Sets, shuffled


def test_each_example_of_a_tensor_gets_its_own_uniform_order():
    orders, counts = shuffled(torch.arange(3).expand(6000, 3), seed=0).unique(dim=0, return_counts=True)
    assert orders.sort().values.tolist() == [[0, 1, 2]] * 6
    assert chisquare(counts).pvalue > 0.001


def test_edges_follow_their_nodes_and_padding_stays():
    names, adj = torch.arange(6).expand(20, 6), torch.rand(20, 6, 6)
    mask = torch.rand(20, 6) < 0.7
    graphs = shuffled(Graphs(names, adj, mask), seed=0)
    assert torch.equal(graphs.mask, mask)
    assert torch.equal(graphs.x[~mask], names[~mask])
    assert not torch.equal(graphs.x, names)
    for old, new, order in zip(adj, graphs.adj, graphs.x, strict=True):
        assert torch.equal(new, old[order][:, order])


def test_with_the_same_seed_targets_follow_their_elements():
    x, mask = torch.randn(20, 6, 3), torch.rand(20, 6) < 0.7
    moved = shuffled(Sets(x, mask), seed=4).x
    assert torch.equal(shuffled(Sets(x[..., 0], mask), seed=4).x, moved[..., 0])
    assert not torch.equal(shuffled(Sets(x[..., 0], mask), seed=5).x, moved[..., 0])


def test_a_pyg_graph_is_refused_with_a_line_that_shuffles_it():
    path = torch.stack([torch.arange(9), torch.arange(1, 10)])
    graph = Data(torch.arange(10.0)[:, None], path, y=torch.arange(10))
    with pytest.raises(PermlabError, match=r"graph.subgraph\(torch.randperm\(graph.num_nodes\)\)"):
        shuffled(graph)
    other = graph.subgraph(torch.randperm(graph.num_nodes))
    assert not torch.equal(other.x, graph.x)
    assert torch.equal(other.x[:, 0].long(), other.y)
    assert torch.equal(other.y[other.edge_index], path)
