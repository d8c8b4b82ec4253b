import networkx as nx
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import Graphs, center_step, orbit_variance
from permlab.models.catalogue import MODELS
from permlab.models.gcn import GCN
from permlab.models.gin import GINLayer
from permlab.models.layers import MaskedBatchNorm, Shape
from support import randn, random_batch

BATCHED = [name for name, model in MODELS.items() if model.kind != "nodes"]


def build(name, kind=None, **options):
    shape = Shape(3, 2, 6, edges=int((kind or MODELS[name].kind) == "graphs"), coordinates=2)
    return MODELS[name].network(shape, MODELS[name].options | options).double().eval()


@pytest.mark.parametrize("name", BATCHED)
def test_a_model_is_invariant_exactly_when_it_is_declared_so(name):
    batch = random_batch(MODELS[name].kind, 3, [5, 4], 6)
    for x, mask in zip(batch.x, batch.mask, strict=True):
        x[mask.nonzero()[:2, 0]] = 1  # a repeated element
    variance = orbit_variance(build(name), batch).values
    assert variance.max() < 1e-24 if MODELS[name].invariant else variance.min() > 1e-14


@pytest.mark.parametrize("name", BATCHED)
def test_padding_never_reaches_a_result(name):
    model, batch = build(name), random_batch(MODELS[name].kind, 3, [1, 3, 6], 6)
    alone = [model(*batch[index].trimmed().values) for index in range(3)]
    assert_close(batch.feed(model), torch.cat(alone))
    assert isinstance(model.get_submodule(model.latent_layer), nn.Module)


@pytest.mark.parametrize("name", ["cnn-dfs", "rnn-dfs"])
def test_a_search_does_not_jump_under_a_faint_soft_permutation(name):
    model, batch = build(name), random_batch("graphs", 3, [6, 6, 6], 6)
    assert_close(batch.mix(center_step(6, 1e-9)).feed(model), batch.feed(model))


def test_mlp_reads_every_entry_of_a_graph_and_no_padding():
    model, batch = build("mlp", "graphs"), random_batch("graphs", 3, [2, 5], 6)
    assert_close(batch.feed(model), torch.cat([model(*batch[index].trimmed().values) for index in range(2)]))
    x, adj = batch[1].trimmed().values
    assert torch.autograd.grad(model(x, adj.requires_grad_()).sum(), adj)[0].all()


@pytest.mark.parametrize("name", ["k-ary", "gru", "lstm", "cnn"])
def test_the_affine_readout_is_affine_and_the_mlp_is_not(name):
    for readout in ("affine", "mlp"):
        layers, h = build(name, readout=readout, width=6).readout, 3 * randn(2, 6)
        assert torch.allclose(layers(h.mean(0)), layers(h).mean(0)) == (readout == "affine")


def test_masked_batch_norm_is_batch_norm_of_the_real_rows():
    ours, torchs, batch = MaskedBatchNorm(3).double(), nn.BatchNorm1d(3).double(), random_batch("sets", 3, [2, 5], 6)
    assert_close(ours(batch.x, batch.mask)[batch.mask], torchs(batch.x[batch.mask]))
    assert_close((ours.running_mean, ours.running_var), (torchs.running_mean, torchs.running_var))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_the_dense_layers_agree_with_pytorch_geometric():
    from torch_geometric.nn import GCNConv, GINConv

    graph = random_batch("graphs", 3, [7], 7)
    edges, gcn, h = graph.adj[0].nonzero().T, GCN(3, 4).double(), graph.x[0]
    for depth, layer in enumerate(gcn.layers):
        convolution = GCNConv(layer.in_features, layer.out_features).double()
        convolution.lin.weight, convolution.bias = layer.weight, layer.bias
        h = convolution(h.relu() if depth else h, edges)
    assert_close(gcn(*graph.values)[0], h)

    gin = GINLayer(3, 4).double().eval()
    expected = GINConv(gin.update).double()(graph.x[0], edges)
    assert_close(gin(*graph.values)[0], gin.norm(expected[None])[0].relu())


def test_ids_separate_graphs_that_message_passing_cannot():
    pair = [nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))]
    graphs = Graphs(randn(1, 1, 3).expand(2, 6, 3), torch.stack([torch.tensor(nx.to_numpy_array(g)) for g in pair]))
    assert_close(*graphs.feed(build("gin")))
    assert not torch.allclose(*graphs.feed(build("rp-gin")), atol=1e-9, rtol=0)
