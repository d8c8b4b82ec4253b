"""Periodic structures. The rows of a cell are its three lattice vectors, which turn with the atoms."""

import torch
from torch import nn
from torch_geometric.data import Batch, Data

from as_called.pair import Part

from .pair import Pair, all_edges, differences, mlp, squared_norm, summed


def cells(count):
    return 2 * torch.eye(3) + 0.3 * torch.randn(count, 3, 3)


def dense_crystals():
    cell = cells(2)
    return torch.rand(2, 5, 3) @ cell, cell


def nearest_images(pos, cell):
    r = differences(pos)
    return r - (r @ cell.inverse()[:, None]).round() @ cell[:, None]


class SignedVolume(Pair):
    """facebookresearch/fairchem#2134. A cell of the other handedness gets a negative volume."""

    kinds, layer, takes = ("reflection",), "volume", ("points", "vectors")
    inputs = staticmethod(dense_crystals)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.images, self.pairs, self.head = Part(nearest_images), mlp(1, 4), mlp(5, 1)
        self.volume = Part(lambda cell: cell.det() if faulty else cell.det().abs())

    def forward(self, pos, cell):
        h = self.pairs(squared_norm(self.images(pos, cell))).mean((1, 2))
        return self.head(torch.cat([h, pos.shape[1] / self.volume(cell)[:, None]], 1))


class TransposedCell(Pair):
    """A periodic graph of PyG, whose edges count the cells that they cross. The cell is read by columns."""

    layer, takes = "offsets", ({"pos": "points", "cell": "vectors"},)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.offsets = Part(lambda counts, cell: torch.einsum("ek,exk->ex" if faulty else "ek,ekx->ex", counts, cell))
        self.embed, self.filter, self.head = nn.Embedding(10, 8), mlp(1, 8), mlp(8, 1)

    def forward(self, data):
        j, i = data.edge_index
        r = data.pos[j] - data.pos[i] + self.offsets(data.cell_offsets.to(data.pos.dtype), data.cell[data.batch[i]])
        h = summed(self.filter(r.norm(dim=1, keepdim=True)) * self.embed(data.z)[j], i, len(data.z))
        return summed(self.head(h), data.batch, data.num_graphs)

    @staticmethod
    def inputs():
        def crystal(n):
            cell, edges = cells(1), all_edges(torch.zeros(n))
            atoms = {"z": torch.randint(1, 10, (n,)), "pos": torch.rand(n, 3) @ cell[0]}
            return Data(**atoms, cell=cell, edge_index=edges, cell_offsets=torch.randint(-1, 2, (edges.shape[1], 3)))

        return Batch.from_data_list([crystal(4), crystal(5)])


class StressWithoutShear(Pair):
    """The virial needs the outer product of each bond with its force. The faulty twin fills only the diagonal."""

    layer, takes, gives = "virial", ("points", "vectors"), ("same", "tensors")
    inputs = staticmethod(dense_crystals)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.images, self.pairs, self.virial = Part(nearest_images), mlp(1, 2), Part(self.products)

    def products(self, r, forces):
        return (torch.diag_embed(r * forces) if self.faulty else r[..., :, None] * forces[..., None, :]).sum((1, 2))

    def forward(self, pos, cell):
        r = self.images(pos, cell)
        energy, strength = self.pairs(squared_norm(r)).chunk(2, -1)
        return energy.mean((1, 2, 3)), self.virial(r, strength * r) / cell.det().abs()[:, None, None]


class LimitOnNeighbours(Pair):
    """facebookresearch/fairchem#467. In a lattice, rounding chooses which of the equally near atoms are kept.

    The correct twin keeps all that are about as near as the last one. The order of the atoms can choose too.
    """

    kinds, layer, takes = ("rotation", "order", "ties"), "neighbours", ("same", "points")

    def __init__(self, faulty):
        super().__init__(faulty)
        self.embed, self.neighbours, self.head = nn.Embedding(10, 8), Part(self.nearest), mlp(8, 1)

    def nearest(self, distances):
        nearest = distances.topk(min(3, distances.shape[-1]), largest=False)
        if self.faulty:
            return torch.zeros_like(distances).scatter(-1, nearest.indices, 1.0)
        return (distances < nearest.values[..., -1:] + 0.01).to(distances.dtype)

    def forward(self, z, pos):
        h = self.embed(z)
        return self.head(h * (self.neighbours(differences(pos).norm(dim=-1)) @ h)).sum(1)

    @staticmethod
    def inputs():
        cube = torch.cartesian_prod(*[torch.arange(2.0)] * 3)
        return torch.randint(1, 10, (2, 8)), torch.stack([1.5 * cube, 2 * cube])
