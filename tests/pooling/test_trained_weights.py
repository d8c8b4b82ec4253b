"""A trained pooling inside a layer of PyTorch Geometric."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn import GINConv, GraphConv, GraphSAGE, SAGEConv

from permlab import JanossyPooling, PoolingAggregation, QuantilePooling
from permlab.pooling import AttentionPooling

POOLINGS = {
    "janossy": lambda: JanossyPooling(nn.Sequential(nn.Flatten(), nn.Linear(8, 4)), k=2),
    "attention": lambda: AttentionPooling(4),
    "quantiles": lambda: QuantilePooling(torch.randn(4, 2), 2, learn=True),
}
LAYERS = {
    "SAGEConv": lambda aggr: SAGEConv(4, 4, aggr=aggr),
    "GraphConv": lambda aggr: GraphConv(4, 4, aggr=aggr),
    "GINConv": lambda aggr: GINConv(nn.Linear(4, 4), aggr=aggr),
    "several aggregations": lambda aggr: SAGEConv(4, 4, aggr=[aggr, "mean"]),
    "GraphSAGE": lambda aggr: GraphSAGE(4, 4, 2, aggr=aggr),
}


@pytest.mark.parametrize("pooling", POOLINGS)
@pytest.mark.parametrize("layer", LAYERS)
def test_building_a_layer_keeps_the_weights_and_asking_for_a_reset_resets_them_all(pooling, layer):
    pool = POOLINGS[pooling]()
    for weight in pool.parameters():
        nn.init.constant_(weight, 7)
    trained = copy.deepcopy(pool.state_dict())
    built = LAYERS[layer](PoolingAggregation(pool))
    assert_close(pool.state_dict(), trained)
    built.reset_parameters()
    assert not any((weight == 7).any() for weight in built.parameters())
