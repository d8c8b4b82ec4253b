"""The kinds of fault in public bug reports, and the correct models that one shuffle and `allclose` would fail."""

import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.nn.functional import dropout

from audited import Net, adjacency, case, graphs, masked_mean, mlp, ragged, random_adjacency
from permlab import Graphs


def pooled(pool, width=8, **parts):
    """An encoder, the given pooling, and a head."""

    def forward(self, x, *mask):
        return self.head(self.pool(self.encoder(x), *mask))

    return Net(forward, encoder=mlp(4, 8, width), pool=Net(pool, **parts), head=nn.Linear(width, 2))


@case(padding="pool")
def padding_in_a_softmax():
    return pooled(lambda s, h, mask: (s.score(h).softmax(1) * h).sum(1), score=nn.Linear(8, 1)), ragged(5, width=8)


@case(padding="pool.attention")
def mask_used_too_late():
    def pool(self, h, mask):
        return (self.attention(h, h, h)[0] * mask[..., None]).sum(1)

    return pooled(pool, attention=nn.MultiheadAttention(8, 2, batch_first=True)), ragged(5, 8, 3)


@case(padding="pool")
def unmasked_mean():
    return pooled(lambda s, h, mask: h.mean(1)), ragged(6, 6)


@case(padding="pool.norm")
def padding_in_normalisation():
    return pooled(lambda s, h, mask: masked_mean(s.norm(h.mT).mT.tanh(), mask), norm=nn.InstanceNorm1d(8)), ragged(5, 8)


def read_out(aggregation):
    return Net(lambda s, g: s.aggr(s.encoder(g.x), g.batch), encoder=nn.Identity(), aggr=aggregation)


@case(order="aggr.lstm", batch="aggr")
def last_state_is_padding():
    return read_out(pyg.aggr.LSTMAggregation(4, 8)), graphs(5, 9)


@case(ties="aggr")
def ties_in_sort_pooling():
    return read_out(pyg.aggr.SortAggregation(3)), graphs(6, 8)


@case(ties="aggr")
def ties_in_the_given_data():
    batch = graphs(6, 8)
    batch.x[:, -1] = 0.5
    return read_out(pyg.aggr.SortAggregation(3)), batch


def top_k():
    def forward(self, g):
        x, edges, _, batch, *_ = self.pool(g.x, g.edge_index, batch=g.batch)
        return pyg.global_add_pool(self.conv(x, edges).tanh(), batch)

    return Net(forward, pool=pyg.TopKPooling(4, 0.5), conv=pyg.GraphConv(4, 8))


@case(ties="pool.select")
def ties_in_top_k():
    return top_k(), graphs(6, constant=True, path=True)


@case(ties="pool.select")
def ties_in_top_k_that_the_data_lacks():
    return top_k(), graphs(8, 7)


@case(order="regroup")
def unstable_sort():
    def forward(self, g):
        return pyg.global_add_pool(self.conv(self.regroup(g.x, g.batch), g.edge_index).tanh(), g.batch)

    return Net(forward, regroup=Net(lambda s, x, batch: x[batch.argsort()]), conv=pyg.GCNConv(4, 8)), graphs(6, 7)


@case(order="regroup")
def unstable_sort_in_a_large_batch():
    return unstable_sort()[0], graphs(12, 11, 13)


def convolved(conv):
    return Net(lambda s, g: pyg.global_mean_pool(s.conv(g.x, g.edge_index).tanh(), g.batch), conv=conv)


@case(edge_order="conv.aggr_module.lstm")
def order_of_messages():
    return convolved(pyg.SAGEConv(4, 8, aggr="lstm")), graphs(7, 9, by_target=True)


def laplacian(cycle):
    def forward(self, x, adj):
        return self.phi(torch.cat([x, self.encoding(adj)], -1)).sum(1)

    encoding = Net(lambda s, adj: torch.linalg.eigh(adj.sum(-1).diag_embed() - adj)[1][..., 1:3])
    return Net(forward, encoding=encoding, phi=mlp(3, 8, 2)), Graphs(torch.ones(1, 6, 1), adjacency(6, cycle)[None])


@case(order="encoding")
def laplacian_of_a_path():
    return laplacian(False)


@case(order="encoding")
def laplacian_of_a_cycle():
    return laplacian(True)


@case(random="pool")
def dropout_left_on():
    return pooled(lambda s, h: dropout(h, 0.1).sum(1)), torch.randn(3, 6, 4)


@case(batch="pool.attention")
def wrong_attention_axis():
    return pooled(lambda s, h: s.attention(h, h, h)[0].sum(1), attention=nn.MultiheadAttention(8, 2)), torch.randn(
        3, 6, 4
    )


@case(order="group")
def first_k_neighbours():
    def group(self, x):
        first = (torch.cdist(x, x) > 0.6).int().argsort(dim=-1, stable=True)[..., :2]
        inside = torch.cdist(x, x).gather(2, first) <= 0.6
        return (x[torch.arange(len(x))[:, None, None], first] - x[:, :, None]) * inside[..., None]

    model = Net(lambda s, x: s.phi(s.group(x)).amax(2).sum(1), group=Net(group), phi=mlp(3, 8, 4))
    return model, torch.rand(2, 8, 3)


@case(order="pool")
def parameters_tied_to_position():
    return pooled(lambda s, h: (h + s.table).tanh().sum(1), table=nn.Parameter(torch.randn(6, 8))), torch.randn(3, 6, 4)


@case()
def a_table_of_zeros():
    return pooled(lambda s, h: (h + s.table).tanh().sum(1), table=nn.Parameter(torch.zeros(6, 8))), torch.randn(3, 6, 4)


@case()
def untrained_batch_norm_over_nodes():
    return pooled(lambda s, h: s.norm(h).tanh().sum(1), norm=nn.BatchNorm1d(6)), torch.randn(3, 6, 4)


@case(order="pool.norm")
def batch_norm_over_nodes():
    model, x = untrained_batch_norm_over_nodes()
    model(torch.randn(8, 6, 4))
    return model, x


@case(order="conv")
def stale_cache():
    return convolved(pyg.GCNConv(4, 8, cached=True)), graphs(7, 6)


@case(order="conv")
def stale_cache_handed_over_full():
    model, batch = stale_cache()
    model(batch)
    return model, batch


@case()
def wide_attention():
    attention = nn.MultiheadAttention(384, 6, batch_first=True)
    return Net(lambda s, x: s.attention(x, x, x)[0].mean(1), attention=attention), torch.randn(2, 16, 384)


@case()
def long_sum():
    return lambda x: x.float().sum(1), 100 * torch.randn(1, 4096, 4)


@case()
def transformer_in_training_mode():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return pooled(lambda s, h: s.layer(h).mean(1), layer=layer), torch.randn(3, 7, 4)


@case()
def sparse_gcn():
    return convolved(pyg.GCNConv(4, 8)), graphs(7, 9, 4)


@case("equivariant")
def dense_gcn():
    return pyg.DenseGCNConv(4, 8), Graphs(torch.randn(2, 7, 4), torch.stack([random_adjacency(7) for _ in range(2)]))
