"""Small models of points in space, with and without their symmetry, and the forms in which they get their inputs."""

import torch
from torch import nn
from torch_geometric.data import Batch, Data

from permlab import Sets


class Potential(nn.Module):
    """An energy of the distances, and its forces by autograd. A `field` along z breaks the symmetry."""

    def __init__(self, field=0.0):
        super().__init__()
        self.field, self.pairs = field, nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)).double()

    def energy(self, pos, pairs, real):
        offsets = pos[..., :, None, :] - pos[..., None, :, :]
        terms = self.pairs(offsets.square().sum(-1, keepdim=True))[..., 0] + self.field * offsets[..., 2].cos()
        return (terms * pairs).sum(-1) * real

    def forward(self, pos, mask=None):
        real = torch.ones_like(pos[..., 0]) if mask is None else mask
        pos = pos.requires_grad_()
        energy = self.energy(pos, real[:, None], real).sum(1)
        return {"energy": energy, "forces": -torch.autograd.grad(energy.sum(), pos, create_graph=True)[0]}


class FlatPotential(Potential):
    def forward(self, pos, batch):
        pos = pos.requires_grad_()
        energy = pos.new_zeros(int(batch.max()) + 1).index_add(0, batch, self.energy(pos, batch[:, None] == batch, 1))
        return {"energy": energy, "forces": -torch.autograd.grad(energy.sum(), pos, create_graph=True)[0]}


class GraphPotential(FlatPotential):
    def forward(self, data):
        return super().forward(data.pos, data.batch)


def in_form(form, clouds, field):
    """The same model and the same clouds, as `padded`, `flat` or `pyg`."""
    torch.manual_seed(0)
    sizes = torch.tensor([len(cloud) for cloud in clouds])
    if form == "flat":
        return FlatPotential(field), {"pos": torch.cat(clouds), "batch": torch.repeat_interleave(sizes)}
    if form == "pyg":
        return GraphPotential(field), Batch.from_data_list([Data(pos=cloud) for cloud in clouds])
    return Potential(field), Sets(nn.utils.rnn.pad_sequence(clouds, True), torch.arange(sizes.max()) < sizes[:, None])


FORMS = ("padded", "flat", "pyg")
