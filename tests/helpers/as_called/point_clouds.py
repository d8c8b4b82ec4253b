"""Point clouds and meshes."""

import torch
from torch import nn

import permlab

from .pair import Pair, Part, masked_mean, prefix_mask


def squared_distances(a, b):
    return (a[..., :, None, :] - b[..., None, :, :]).square().sum(-1)


class EdgeConvolution(Pair):
    """DGCNN, channels first. Without an offset for each cloud, all neighbours are read from the first cloud."""

    kinds, layer = ("batch",), "neighbours"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.neighbours, self.mix = Part(self.weighted_neighbours), nn.Conv1d(3, 6, 1)

    def weighted_neighbours(self, points):
        clouds, n, _ = points.shape
        index = torch.arange(n).expand(clouds, n)
        if not self.faulty:
            index = index + n * torch.arange(clouds)[:, None]
        return (-squared_distances(points, points)).softmax(-1) @ points.reshape(-1, 3)[index]

    def forward(self, x):
        return self.mix(self.neighbours(x.mT).mT - x).amax(2)

    @staticmethod
    def inputs():
        return torch.randn(2, 3, 24)

    @staticmethod
    def arguments():
        return {"axes": "b _ n"}

    def gap(self, x):
        return self(x)[1] - self(x[1:])[0]


class Chamfer(Pair):
    """The Chamfer distance of two padded clouds. A padded point of the second cloud can be the nearest."""

    def forward(self, x, y, x_lengths, y_lengths):
        distances = squared_distances(x, y)
        if not self.faulty:
            distances = distances.masked_fill(~prefix_mask(y_lengths, y.shape[1])[:, None], torch.inf)
        return masked_mean(distances.amin(2)[..., None], prefix_mask(x_lengths, x.shape[1]))[:, 0]

    @staticmethod
    def inputs():
        lengths = torch.tensor([10, 6, 8]), torch.tensor([13, 4, 7])
        return *(torch.randn(3, int(n.max()), 3) * prefix_mask(n)[..., None] for n in lengths), *lengths

    @staticmethod
    def arguments():
        return {"axes": ("b n _", "b m _", permlab.Lengths("b", of="n"), permlab.Lengths("b", of="m"))}

    def gap(self, x, y, n, m):
        return self(x, y, n, m)[1] - self(x[1:2], y[1:2, :4], n[1:2], m[1:2])[0]


class ViewForTranspose(Pair):
    """PointNet wants channels first. The faulty twin gets them by `reshape`, which mixes points and coordinates."""

    kinds = ("order",)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.mlp = nn.Sequential(nn.Conv1d(3, 8, 1), nn.BatchNorm1d(8), nn.ReLU())

    def forward(self, points, category):
        h = self.mlp(points.reshape(len(points), 3, -1) if self.faulty else points.mT)
        return torch.cat([h, h.amax(2, keepdim=True).expand_as(h), category[..., None].expand(-1, -1, h.shape[2])], 1)

    @staticmethod
    def inputs():
        return torch.randn(2, 20, 3), torch.eye(5)[[1, 3]]

    @staticmethod
    def arguments():
        return {"axes": ("b n _", "b _"), "returns": "b _ n"}

    def gap(self, points, category):
        return self(points, category) - self(points.flip(1), category).flip(2)


class FlatClouds(Pair):
    """All the points in one table, with a vector that names their cloud. The radius search ignores that vector."""

    kinds = ("batch",)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift = nn.Linear(3, 5)

    def forward(self, pos, batch):
        near = (2 - squared_distances(pos, pos)).relu()
        if not self.faulty:
            near = near * (batch == batch[:, None])
        h = (near @ self.lift(pos)).tanh()
        return h.new_zeros(int(batch.max()) + 1, 5).index_add(0, batch, h)

    @staticmethod
    def inputs():
        return torch.randn(21, 3), torch.arange(3).repeat_interleave(torch.tensor([8, 6, 7]))

    @staticmethod
    def arguments():
        return {"axes": ("n _", permlab.Index("n", into="b")), "returns": "b _"}

    def gap(self, pos, batch):
        return self(pos, batch)[0] - self(pos[:8], batch[:8])[0]


class VertexNormals(Pair):
    """`normals[corner] += face` keeps only one face for a repeated vertex, and the order of the faces picks it."""

    kinds = ("order", "edge-order")

    def forward(self, vertices, faces):
        a, b, c = vertices[faces].unbind(1)
        face_normals, normals = torch.linalg.cross(b - a, c - a), torch.zeros_like(vertices)
        for corner in faces.T:
            if self.faulty:
                normals[corner] += face_normals
            else:
                normals.index_add_(0, corner, face_normals)
        return normals

    @staticmethod
    def inputs():
        return torch.randn(8, 3), torch.rand(12, 8).argsort(1)[:, :3]

    @staticmethod
    def arguments():
        return {"axes": ("v _", permlab.Index("f _", into="v")), "returns": "v _"}

    def gap(self, vertices, faces):
        return self(vertices, faces) - self(vertices, faces.flip(0))


class PillarMaximum(Pair):
    """PointPillars zeroes the padded points before its linear layer, so the bias takes part in the maximum."""

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift = nn.Linear(4, 16)

    def forward(self, voxels, num_points):
        mask = prefix_mask(num_points, voxels.shape[1])[..., None]
        h = self.lift(voxels * mask).relu()
        return (h if self.faulty else h * mask).amax(1)

    @staticmethod
    def inputs():
        counts = torch.tensor([1, 7, 2, 3, 5])
        return torch.randn(5, 10, 4) * prefix_mask(counts, 10)[..., None], counts

    def gap(self, voxels, counts):
        return self(voxels, counts)[0] - self(voxels[:1, :1], counts[:1])[0]
