"""Networks that move particles, of the kind of EGNN, in space and in the plane."""

import torch
from torch import nn

import permlab
from as_called.pair import Part, prefix_mask

from .pair import Pair, centred, differences, mlp, squared_norm


class EGNNLayer(nn.Module):
    def __init__(self, width, limit=None):
        super().__init__()
        self.edge, self.node, self.weight = mlp(2 * width + 1, 8), mlp(width + 8, width), mlp(8, 1)
        self.limit = limit or nn.Identity()

    def forward(self, feats, coors):
        r = differences(coors)
        ends = torch.broadcast_tensors(feats[:, :, None], feats[:, None])
        messages = self.edge(torch.cat([*ends, squared_norm(r)], -1))
        steps = self.limit(r * self.weight(messages))
        return feats + self.node(torch.cat([feats, messages.mean(2)], -1)), coors + steps.mean(2)


class ClampedSteps(Pair):
    """EGNN for n bodies, with velocities. It limits each coordinate of a step, where it should limit the length."""

    layer, takes, gives = "layer_two.limit", ("same", "points", "vectors"), "points"

    def __init__(self, faulty):
        super().__init__(faulty)
        limit = Part(lambda step: step.clamp(-0.1, 0.1) if faulty else step / (1 + 100 * squared_norm(step)).sqrt())
        self.embed, self.speed = nn.Linear(2, 8), mlp(8, 1)
        self.layer_one, self.layer_two = EGNNLayer(8), EGNNLayer(8, limit)

    def forward(self, charges, loc, vel):
        h, loc = self.layer_one(self.embed(torch.cat([charges, squared_norm(vel)], -1)), loc)
        h, loc = self.layer_two(h, loc)
        return loc + self.speed(h) * vel

    @staticmethod
    def inputs():
        return torch.randn(4, 5, 1).sign(), torch.randn(4, 5, 3), torch.randn(4, 5, 3)


class ExchangedArguments(Pair):
    """lucidrains/egnn-pytorch#10. The features are three wide too, and the second layer gets them as coordinates."""

    kinds, layer, takes, gives = ("rotation", "translation"), "second", ("same", "points"), ("same", "points")

    def __init__(self, faulty):
        super().__init__(faulty)
        self.first, self.second = EGNNLayer(3), EGNNLayer(3)

    def forward(self, feats, coors):
        feats, coors = self.first(feats, coors)
        return self.second(coors, feats) if self.faulty else self.second(feats, coors)

    @staticmethod
    def inputs():
        return torch.randn(2, 7, 3), torch.randn(2, 7, 3)


class CentreOfPaddedMolecules(Pair):
    """A diffusion model removes the centre of mass. It divides by the padded size, and not by the number of atoms."""

    kinds, layer, takes, gives = ("translation",), "centre", ("points", "same"), "vectors"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.centre, self.scale = Part(self.without_mean), mlp(1, 1)

    def without_mean(self, x, mask):
        count = x.shape[1] if self.faulty else mask.sum(1, keepdim=True)
        return (x - (x * mask).sum(1, keepdim=True) / count) * mask

    def forward(self, x, mask):
        x = self.centre(x, mask[..., None])
        return x * self.scale(squared_norm(x))

    @staticmethod
    def inputs():
        mask = prefix_mask([7, 4, 5])
        return torch.randn(3, 7, 3) * mask[..., None], mask


class UnwrappedBearing(Pair):
    """Agents in the plane. The bearing of a neighbour is a difference of two angles, which is not brought into ±π."""

    group, layer, takes = "SE2", "bearing", ("points", "vectors")

    def __init__(self, faulty):
        super().__init__(faulty)
        self.bearing, self.risk = Part(self.angles), mlp(2, 4)

    def angles(self, r, velocity):
        angle = torch.atan2(r[..., 1], r[..., 0]) - torch.atan2(velocity[..., 1], velocity[..., 0])[..., None]
        return (angle if self.faulty else (angle + torch.pi) % (2 * torch.pi) - torch.pi)[..., None]

    def forward(self, position, velocity):
        r = differences(position)
        others = ~torch.eye(r.shape[1], dtype=torch.bool)[..., None]
        return (self.risk(torch.cat([self.bearing(r, velocity), squared_norm(r)], -1)) * others).sum(2)

    @staticmethod
    def inputs():
        return torch.randn(3, 6, 2), torch.randn(3, 6, 2)


class SidewaysForce(Pair):
    """A flock in the plane. Each bird is also pushed to its left, which is its right in a mirror."""

    group, kinds, layer, gives = "E2", ("reflection",), "push", "vectors"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.strength, self.push = mlp(1, 2), Part(self.forces)

    def forces(self, r, strength):
        second = torch.stack([-r[..., 1], r[..., 0]], -1) if self.faulty else r / (1 + squared_norm(r))
        return (strength[..., :1] * r + strength[..., 1:] * second).mean(2)

    def forward(self, pos):
        r = differences(pos)
        return self.push(r, self.strength(squared_norm(r)))

    @staticmethod
    def inputs():
        return torch.randn(4, 7, 2)


class FourthPowers(Pair):
    """Σx⁴ stands for |x|⁴. No exchange of axes or change of their signs shows it."""

    layer = "moments"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.moments, self.head = Part(self.powers), mlp(2, 5)

    def powers(self, x):
        fourth = x.pow(4).sum(-1, keepdim=True) if self.faulty else squared_norm(x).square()
        return torch.cat([squared_norm(x), fourth], -1).mean(1)

    def forward(self, x):
        return self.head(self.moments(centred(x)))

    @staticmethod
    def inputs():
        return torch.randn(2, 12, 3)

    @staticmethod
    def arguments():
        return {"axes": permlab.Points("b n xyz")}
