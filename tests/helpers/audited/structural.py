"""Models that are awkward to test in their structure: tokens, masks, state, signatures and graphs."""

import threading
from functools import partial

import numpy as np
import torch
import torch_geometric.nn as pyg
from torch import nn

from audited import Net, case, graphs, masked_mean, mlp, ragged, random_adjacency
from audited.numerical import deep
from permlab import Graphs, Sets


def text_encoder(positions, pool):
    def embed(self, ids):
        return self.norm(self.words(ids) + positions * self.places(torch.arange(ids.shape[1])))

    def forward(self, ids, mask):
        states = self.encoder(self.embeddings(ids).transpose(0, 1), src_key_padding_mask=~mask)
        return {"states": states.transpose(0, 1)}

    embeddings = Net(embed, words=nn.Embedding(30, 8), places=nn.Embedding(40, 8), norm=nn.LayerNorm(8))
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8), 2, enable_nested_tensor=False)
    net, mask = Net(forward, embeddings=embeddings, encoder=encoder), torch.arange(8) < torch.tensor([[8], [5]])
    return lambda ids, mask: pool(net(ids, mask)["states"], mask), Sets(torch.randint(1, 30, (2, 8)) * mask, mask)


@case(order="embeddings")
def tokens_with_positions():
    return text_encoder(1, masked_mean)


@case()
def tokens_without_positions():
    return text_encoder(0, masked_mean)


@case(padding="")
def tokens_under_an_unmasked_maximum():
    return text_encoder(0, lambda h, mask: h.amax(1))


@case(order="embeddings", padding="")
def tokens_with_two_faults():
    return text_encoder(1, lambda h, mask: h.mean(1))


def encoded(pool):
    return Net(lambda s, x, mask: s.pool(s.phi(x), mask), phi=mlp(4, 4), pool=Net(pool))


@case(padding="pool")
def maximum_masked_by_a_product():
    return encoded(lambda s, x, mask: (x * mask[..., None]).amax(1)), ragged(12, 12)


@case(padding="pool")
def fixed_size_with_a_full_mask():
    return encoded(lambda s, x, mask: x.view(3, 6, 4).sum(1)), ragged(6, 6, 6)


@case(padding="pool")
def mean_over_the_longest_in_the_batch():
    return encoded(lambda s, x, mask: x[:, : int(mask.sum(1).max())].mean(1)), ragged(6, 3, 4)


@case(order="shared")
def bound_method_with_a_shared_layer_in_place():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.lock, self.phi = threading.Lock(), nn.Sequential(nn.Linear(4, 4), nn.ELU(inplace=True))
            self.shared = Net(lambda s, h, late: h.add_(late * h.roll(1, 1)))

        def encode(self, x, scale):
            x.mul_(scale)
            return self.phi(self.shared(self.phi(self.shared(x, 0)), 0.1)).sum(1), x.sum((1, 2))

    return partial(Model().encode, scale=2), torch.randn(4, 4, 4)


@case(random="blocks.3")
def a_layer_dropped_now_and_then():
    return deep(lambda h: h * float(np.random.rand() < 0.1)), torch.randn(2, 6, 4)


@case(random="")
def dropout_in_a_plain_list():
    return Net(lambda s, x: s.layers[0](x).sum(1), layers=[nn.Dropout(0.3)]), torch.randn(2, 6, 4)


@case("equivariant")
def edge_features_and_positions():
    def forward(self, g):
        lengths = (g.pos[g.edge_index[0]] - g.pos[g.edge_index[1]]).norm(dim=1, keepdim=True)
        return self.conv(g.x, g.edge_index, torch.cat([g.edge_attr, lengths], 1))

    return Net(forward, conv=pyg.GATv2Conv(-1, 4, edge_dim=3)), graphs(6, 8, pos=3, edge_attr=2)


@case("equivariant", edge_order="last")
def the_last_message_wins():
    last = Net(lambda s, x, edges: torch.zeros_like(x).index_put((edges[1],), x[edges[0]]))
    return Net(lambda s, g: s.last(s.phi(g.x), g.edge_index), phi=mlp(4, 4), last=last), graphs(7)[0]


@case(padding="pool")
def dense_edge_features():
    def forward(self, x, adj, mask):
        return self.pool(torch.einsum("bijd,bjd->bid", self.edge(adj), x) + self.own(x))

    adj = torch.stack([random_adjacency(5)[..., None] * torch.randn(5, 5, 2) for _ in range(2)])
    parts = {"edge": nn.Linear(2, 4, bias=False), "own": mlp(4, 4), "pool": Net(lambda s, h: h.sum(1))}
    return Net(forward, **parts), Graphs(torch.randn(2, 5, 4), adj, torch.ones(2, 5))


@case()
def soft_clusters():
    def forward(self, x, adj, mask):
        x, adj, *_ = pyg.dense_diff_pool(self.embed(x, adj, mask), adj, self.assign(x, adj, mask), mask)
        return self.after(x, adj).mean(1)

    parts = {name: pyg.DenseSAGEConv(4, 4) for name in ("embed", "assign", "after")}
    sets = ragged(6, 4)
    return Net(forward, **parts), Graphs(sets.x, torch.stack([random_adjacency(6)] * 2), sets.mask).zeroed()


@case(ties="pool.select")
def atom_types_under_top_k():
    def forward(self, g):
        x, edges, _, batch, *_ = self.pool(self.atoms(g.x[:, 0]), g.edge_index, batch=g.batch)
        return pyg.global_add_pool(self.conv(x, edges).tanh(), batch)

    batch = graphs(9, 8)
    batch.x = torch.randint(4, (17, 1))
    return Net(forward, atoms=nn.Embedding(4, 4), pool=pyg.TopKPooling(4, 0.5), conv=pyg.GraphConv(4, 4)), batch


@case()
def forces_from_an_energy():
    def forward(self, x):
        energy = self.phi(x.requires_grad_()).sum()
        return torch.autograd.grad(energy, x)[0].square().sum(1)

    return Net(forward, phi=mlp(3, 8, 1)), torch.randn(2, 7, 3)


@case(ties="pool.select")
def top_k_after_message_passing():
    def forward(self, g):
        x, edges, _, batch, *_ = self.pool(self.first(g.x, g.edge_index), g.edge_index, batch=g.batch)
        return pyg.global_add_pool(self.conv(x, edges).tanh(), batch)

    return Net(forward, first=pyg.GCNConv(4, 4), pool=pyg.SAGPooling(4), conv=pyg.GCNConv(4, 4)), graphs(7)
