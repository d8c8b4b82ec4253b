"""Networks of e3nn. Their constants are made in float32, which leaves an error near 1e-7 that is no fault."""

import torch
from e3nn import o3
from e3nn.nn import NormActivation
from torch import nn

import permlab
from as_called.pair import Part

from .pair import Motion, Pair, differences, mlp, squared_norm


class Environment(nn.Module):
    """Points (b, n, xyz) to the irreps 0e + 1o + 2e of the neighbours of each."""

    irreps = o3.Irreps("0e + 1o + 2e")

    def __init__(self):
        super().__init__()
        self.radial = mlp(1, 1)
        self.harmonics = o3.SphericalHarmonics(self.irreps, normalize=False, normalization="component")

    def forward(self, pos):
        r = differences(pos)
        return (self.harmonics(r) * self.radial(squared_norm(r)) * (-squared_norm(r) / 2).exp()).sum(2)


def clouds():
    return torch.randn(2, 6, 3)


class ActivationOnIrreps(Pair):
    """An ordinary activation is applied to every component, and not to the norm of each irrep."""

    layer = "activation"
    inputs = staticmethod(clouds)

    def __init__(self, faulty):
        super().__init__(faulty)
        hidden = "2x0e + 2x1o + 2x2e"
        self.environment, self.linear = Environment(), o3.Linear(Environment.irreps, hidden)
        self.activation = nn.Tanh() if faulty else NormActivation(hidden, torch.tanh)
        self.product = o3.FullyConnectedTensorProduct(hidden, hidden, "0e")

    def forward(self, pos):
        h = self.activation(self.linear(self.environment(pos)))
        return self.product(h, h).sum(1)


class PseudovectorAsForce(Pair):
    """The last tensor product makes 1e, which does not change its sign under inversion as a force does."""

    kinds, layer, gives = ("reflection",), "product", "vectors"
    inputs = staticmethod(clouds)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.first, self.second = Environment(), Environment()
        self.product = o3.FullyConnectedTensorProduct(Environment.irreps, Environment.irreps, "1e" if faulty else "1o")

    def forward(self, pos):
        return self.product(self.first(pos), self.second(pos))

    @staticmethod
    def arguments():
        return {"returns": permlab.Vectors("b n xyz")}


class MotionOfIrreps(Motion):
    def scalars_and_vectors(self, x):
        """The irreps 2x0e + 4x1o."""
        return torch.cat([x[..., :2], self.vectors(x[..., 2:].unflatten(-1, (4, 3))).flatten(-2)], -1)


class WrongLayout(Pair):
    """e3nn stores one vector after another. A gate of the user's own reads all x first, then all y, then all z."""

    group, layer, takes, gives = "O3", "gate", ("scalars_and_vectors",), "scalars_and_vectors"
    irreps = "2x0e + 4x1o"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.before, self.after = o3.Linear(self.irreps, "6x0e + 4x1o"), o3.Linear(self.irreps, self.irreps)
        self.gate = Part(self.gated)

    def gated(self, h):
        scalars, gates, vectors = h.split([2, 4, 12], -1)
        if self.faulty:
            vectors = vectors.unflatten(-1, (3, 4)) * gates.sigmoid()[..., None, :]
        else:
            vectors = vectors.unflatten(-1, (4, 3)) * gates.sigmoid()[..., None]
        return torch.cat([scalars.tanh(), vectors.flatten(-2)], -1)

    def forward(self, x):
        return self.after(self.gate(self.before(x)))

    @staticmethod
    def inputs():
        return torch.randn(2, 5, 14)

    @classmethod
    def arguments(cls):
        return {"axes": permlab.Irreps("b n _", cls.irreps), "returns": permlab.Irreps("b n _", cls.irreps)}

    @classmethod
    def motions(cls):
        return {kind: MotionOfIrreps(motion.matrix, motion.shift) for kind, motion in super().motions().items()}
