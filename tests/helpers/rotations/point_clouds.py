"""Networks for shapes and proteins: vector neurons, geometric vector perceptrons, and frames."""

import torch
from torch import nn

import permlab
from as_called.pair import Part

from .pair import Pair, centred, differences, mlp, squared_norm


class VectorChannels(nn.Module):
    """Points (b, n, xyz) to vectors (b, n, channels, xyz), each a weighted mean of the directions to the others."""

    def __init__(self, channels):
        super().__init__()
        self.weights = nn.Linear(1, channels)

    def forward(self, points):
        r = differences(points)
        return torch.einsum("bijc,bijx->bicx", self.weights(squared_norm(r)).sin(), r) / points.shape[1]


class VectorNeuronMaximum(Pair):
    """Vector neurons, channels first. The pooling takes the largest of each coordinate, and not one whole vector."""

    group, layer, takes = "SO3", "pool", ("channels_first",)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift, self.direction = VectorChannels(6), nn.Linear(6, 6, bias=False)
        self.pool, self.head = Part(self.maximum), mlp(6, 4)

    def maximum(self, v, directions):
        if self.faulty:
            return v.amax(1)
        return v.take_along_dim((v * directions).sum(-1, keepdim=True).argmax(1, keepdim=True), 1)[:, 0]

    def forward(self, x):
        v = self.lift(x.mT)
        return self.head(self.pool(v, self.direction(v.mT).mT).norm(dim=-1))

    @staticmethod
    def inputs():
        return torch.randn(2, 3, 16)

    @staticmethod
    def arguments():
        return {"axes": permlab.Points("b xyz n")}


class ForgottenTranspose(Pair):
    """A geometric vector perceptron with three vector channels. Its linear layer mixes x, y and z, not the channels."""

    group, layer, gives = "SE3", "wh", ("same", "vectors")

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift, self.ws, self.gate = VectorChannels(3), mlp(3, 8), nn.Linear(8, 1)
        self.wh, self.wv = nn.Linear(3, 3, bias=False), nn.Linear(3, 1, bias=False)

    def forward(self, coords):
        v = self.lift(coords)
        hidden = self.wh(v if self.faulty else v.mT)
        scalars = self.ws((hidden.square().sum(-2) + 1e-8).sqrt())
        return scalars, self.wv(hidden)[..., 0] * self.gate(scalars).sigmoid()

    @staticmethod
    def inputs():
        return torch.randn(2, 9, 3)


class SignsOfSingularVectors(Pair):
    """aristoteleo/veckit#7. A cloud is turned to its principal axes, whose signs are arbitrary.

    The correct twin points each axis to the side on which the third moment is positive.
    """

    kinds, layer = ("rotation", "reflection"), "frame"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.frame, self.pointnet = Part(self.in_principal_axes), mlp(3, 5)

    def in_principal_axes(self, x):
        x = x @ torch.linalg.svd(x, full_matrices=False).Vh.mT
        return x if self.faulty else x * x.pow(3).sum(1, keepdim=True).sign()

    def forward(self, points):
        return self.pointnet(self.frame(centred(points))).amax(1)

    @staticmethod
    def inputs():
        return torch.randn(4, 20, 3) * torch.tensor([2.0, 1.0, 0.5])


class OneFrameTooFew(Pair):
    """Frame averaging over the signs of the principal axes. The faulty twin leaves out the signs of the last axis."""

    kinds, layer = ("rotation", "reflection"), "frames"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.frames, self.pointnet = Part(self.in_all_frames), mlp(3, 5)
        signs = torch.cartesian_prod(*[torch.tensor([1.0, -1.0])] * 3)
        self.register_buffer("signs", signs[::2] if faulty else signs)

    def in_all_frames(self, x):
        return (x @ torch.linalg.eigh(x.mT @ x).eigenvectors)[:, None] * self.signs[:, None]

    def forward(self, points):
        return self.pointnet(self.frames(centred(points))).amax(2).mean(1)

    @staticmethod
    def inputs():
        return torch.randn(4, 14, 3)


class CrossInABatchOfThree(Pair):
    """graeter-group/grappa#11. Without `dim`, `torch.cross` takes the first axis of size 3, which here is the batch."""

    group, layer, gives = "SE3", "cross", "vectors"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift = VectorChannels(2)
        self.cross = Part(lambda a, b: torch.cross(a, b, dim=a.shape.index(3) if faulty else -1))

    def forward(self, xyz):
        first, second = self.lift(xyz).unbind(2)
        return first + self.cross(first, second)

    @staticmethod
    def inputs():
        return torch.randn(3, 8, 3)


class BoundingBox(Pair):
    """A scan with normals and colours is scaled by the diagonal of its bounding box. The colours do not turn."""

    group, layer, takes = "SE3", "size", ("points", "vectors", "same")

    def __init__(self, faulty):
        super().__init__(faulty)
        self.size, self.head = Part(self.extent), mlp(5, 4)

    def extent(self, x):
        if self.faulty:
            return (x.amax(1, keepdim=True) - x.amin(1, keepdim=True)).norm(dim=-1, keepdim=True)
        return 2 * x.norm(dim=-1, keepdim=True).amax(1, keepdim=True)

    def forward(self, xyz, normals, rgb):
        x = centred(xyz)
        x = x / (self.size(x) + 1e-6)
        return self.head(torch.cat([squared_norm(x), (x * normals).sum(-1, keepdim=True), rgb], -1))

    @staticmethod
    def inputs():
        return torch.randn(2, 15, 3), nn.functional.normalize(torch.randn(2, 15, 3), dim=-1), torch.rand(2, 15, 3)
