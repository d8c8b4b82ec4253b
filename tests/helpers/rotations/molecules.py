"""Networks for molecules, of the kinds of PaiNN, SchNet and DimeNet."""

import torch
from torch import nn
from torch_geometric.data import Batch, Data

import permlab
from as_called.pair import Part

from .pair import Pair, all_edges, differences, mlp, squared_norm, summed


class Message(nn.Module):
    """PaiNN's first message. It gives scalars (b, n, 8) and vectors (b, n, xyz, 8)."""

    def __init__(self):
        super().__init__()
        self.embed, self.filter = nn.Embedding(10, 8), mlp(1, 16)

    def forward(self, z, pos):
        r, h = differences(pos), self.embed(z)
        for_scalars, for_vectors = self.filter((-squared_norm(r) / 4).exp()).chunk(2, -1)
        return h + (for_scalars * h[:, None]).sum(2), torch.einsum("bijf,bjf,bijx->bixf", for_vectors, h, r)


def dense_molecules():
    return torch.randint(1, 10, (2, 6)), torch.randn(2, 6, 3)


def flat_molecules():
    return torch.randint(1, 10, (15,)), torch.randn(15, 3), torch.arange(3).repeat_interleave(torch.tensor([5, 4, 6]))


class LayerNormOnVectors(Pair):
    """pengxingang/Pocket2Mol#16. A layer norm scales each coordinate of the vectors on its own."""

    layer, takes = "norm", ("same", "points")
    inputs = staticmethod(dense_molecules)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.message = Message()
        self.norm = nn.LayerNorm(8) if faulty else Part(lambda v: v / (v.square().mean((2, 3), True) + 1e-5).sqrt())
        self.mix, self.head = nn.Linear(8, 8, bias=False), mlp(16, 1)

    def forward(self, z, pos):
        scalars, vectors = self.message(z, pos)
        lengths = self.mix(self.norm(vectors)).norm(dim=2)
        return self.head(torch.cat([scalars, lengths], -1)).sum((1, 2))


class ActivationInForceHead(Pair):
    """PaiNN predicts forces directly. The head applies SiLU to the vectors, where it should apply it to their gate."""

    layer, takes, gives = "forces.1", ("same", "points"), {"forces": "vectors"}
    inputs = staticmethod(dense_molecules)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.message, self.energy = Message(), mlp(8, 1)
        activation = nn.SiLU() if faulty else Part(lambda v: v * v.norm(dim=2, keepdim=True).sigmoid())
        self.forces = nn.Sequential(nn.Linear(8, 4, bias=False), activation, nn.Linear(4, 1, bias=False))

    def forward(self, z, pos):
        scalars, vectors = self.message(z, pos)
        return {"energy": self.energy(scalars).sum((1, 2)), "forces": self.forces(vectors)[..., 0]}


class EpsilonInsideTheVector(Pair):
    """SchNet, with forces by autograd. The small number that protects the square root is added to each coordinate."""

    layer, takes, gives = "distance", ("same", "points", "same"), ("same", "vectors")
    inputs = staticmethod(flat_molecules)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.distance = Part(lambda r: (squared_norm(r + 1e-4) if faulty else squared_norm(r) + 1e-4).sqrt())
        self.embed, self.filter, self.head = nn.Embedding(10, 8), mlp(6, 8), mlp(8, 1)
        self.register_buffer("centres", torch.linspace(0, 4, 6))

    @torch.enable_grad()
    def forward(self, z, pos, batch):
        pos = pos.detach().requires_grad_()
        i, j = all_edges(batch)
        weights, h = self.filter((-(self.distance(pos[i] - pos[j]) - self.centres).square()).exp()), self.embed(z)
        energy = summed(self.head(h + summed(weights * h[j], i, len(z))), batch, int(batch.max()) + 1)
        return energy, -torch.autograd.grad(energy.sum(), pos)[0]


class AngleAtTheOrigin(Pair):
    """DimeNet, on a batch of PyG. The angle of two bonds is taken between the positions of their far ends."""

    kinds, layer, takes = ("translation",), "angle", ({"pos": "points"},)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.angle, self.embed, self.interact = Part(self.cosine), nn.Embedding(10, 4), mlp(9, 1)

    def cosine(self, first, middle, last):
        if not self.faulty:
            first, last = first - middle, last - middle
        return torch.cosine_similarity(first, last)[:, None]

    def forward(self, data):
        source, target = data.edge_index
        into, out_of = ((target[:, None] == source) & (source[:, None] != target)).nonzero().T
        k, j, i = source[into], target[into], target[out_of]
        h = self.embed(data.z)
        terms = self.interact(torch.cat([self.angle(data.pos[k], data.pos[j], data.pos[i]), h[k] * h[i], h[j]], 1))
        return summed(terms, data.batch[j], data.num_graphs)

    @staticmethod
    def inputs():
        def molecule(n):
            return Data(z=torch.randint(1, 10, (n,)), pos=torch.randn(n, 3), edge_index=all_edges(torch.zeros(n)))

        return Batch.from_data_list([molecule(4), molecule(5)])


class SignedTorsion(Pair):
    """A force field with a term for each torsion. The sine of the angle tells a molecule from its mirror image."""

    kinds, layer, takes = ("reflection",), "torsion", ("points", "same")

    def __init__(self, faulty):
        super().__init__(faulty)
        self.torsion, self.energy = Part(self.harmonics), mlp(2, 1)

    def harmonics(self, first, middle, last):
        left, right = torch.linalg.cross(first, middle), torch.linalg.cross(middle, last)
        angle = torch.atan2(middle.norm(dim=-1) * (first * right).sum(-1), (left * right).sum(-1))
        return torch.stack([angle.cos(), angle.sin() if self.faulty else (2 * angle).cos()], -1)

    def forward(self, pos, torsions):
        return self.energy(self.torsion(*pos[torsions].diff(dim=1).unbind(1))).sum()

    @staticmethod
    def inputs():
        return torch.randn(9, 3), torch.arange(9).unfold(0, 4, 1).clone()

    @staticmethod
    def arguments():
        return {"axes": (permlab.Points("n xyz"), permlab.Index("t _", into="n"))}


class FiniteDifferences(Pair):
    """ACEsuit/mace#1719. The field of the charges comes from differences of the potential along the fixed axes."""

    layer, takes = "field", ("same", "points")
    inputs = staticmethod(dense_molecules)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.charge, self.field, self.energy = nn.Embedding(10, 1), Part(self.slope), mlp(1, 1)

    def slope(self, r, charges):
        def potential(at):
            return (charges[:, None] * (-squared_norm(at)).exp()).sum(2)

        if not self.faulty:
            return (-2 * r * charges[:, None] * (-squared_norm(r)).exp()).sum(2)
        steps = 0.1 * torch.eye(3, dtype=r.dtype)
        return torch.cat([(potential(r + step) - potential(r - step)) / 0.2 for step in steps], -1)

    def forward(self, z, pos):
        return self.energy(squared_norm(self.field(differences(pos), self.charge(z)))).sum(1)


class DipoleOfAnIon(Pair):
    """The charges do not add up to zero, so the dipole depends on the origin, unless the atoms are centred."""

    kinds, layer, takes, gives = ("translation",), "dipole", ("same", "points"), "vectors"
    inputs = staticmethod(dense_molecules)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.message, self.charge, self.dipole = Message(), mlp(8, 1), Part(self.first_moment)

    def first_moment(self, charges, pos):
        return (charges * (pos if self.faulty else pos - pos.mean(1, keepdim=True))).sum(1)

    def forward(self, z, pos):
        return self.dipole(self.charge(self.message(z, pos)[0]), pos)
