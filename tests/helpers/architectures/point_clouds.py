"""PointNet and its descendants."""

import torch
from torch import nn

from architectures.case import Case
from architectures.examples import clouds, full
from architectures.parts import WIDTH, mlp, pick


def shared_mlp(outputs, **norm):
    return nn.Sequential(nn.Conv1d(3, outputs, 1), nn.BatchNorm1d(outputs, **norm), nn.ReLU())


class PointNet(nn.Module):
    """Channels first, with an input transform, batch norm and dropout."""

    def __init__(self, **norm):
        super().__init__()
        self.transform, self.features = shared_mlp(9), shared_mlp(WIDTH, **norm)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(WIDTH, 3), nn.LogSoftmax(-1))

    def forward(self, x):
        matrix = self.transform(x.mT).amax(2).view(-1, 3, 3) + torch.eye(3)
        return self.head(self.features(matrix @ x.mT).amax(2))


def give_running_statistics(model):
    model.features[1].running_mean, model.features[1].running_var = torch.zeros(WIDTH), torch.ones(WIDTH)


class FarthestPoints(nn.Module):
    """The indices of four points far apart, starting from point 0 or from the point farthest along a direction."""

    def __init__(self, faulty=True):
        super().__init__()
        self.faulty, self.direction = faulty, nn.Parameter(torch.randn(3))

    def forward(self, x):
        chosen = [torch.zeros(len(x), dtype=torch.long) if self.faulty else (x * self.direction).sum(-1).argmax(1)]
        for _ in range(3):
            distances = (x[:, :, None] - pick(x, torch.stack(chosen, 1))[:, None]).square().sum(-1)
            chosen.append(distances.amin(2).argmax(1))
        return torch.stack(chosen, 1)


class RandomPoints(nn.Module):
    """RandLA-Net's sampling, which is drawn afresh in evaluation too."""

    faulty = True

    def forward(self, x):
        return x[:, torch.randperm(x.shape[1])[:4]] if self.faulty else x


class SetAbstraction(nn.Module):
    def __init__(self, sampler):
        super().__init__()
        self.sampler, self.local = sampler, mlp(3)

    def forward(self, x):
        sample = self.sampler(x)
        centres = sample if sample.is_floating_point() else pick(x, sample)
        offsets = x[:, None] - centres[:, :, None]
        return (self.local(offsets).relu() * (offsets.norm(dim=-1, keepdim=True) < 1.5)).amax(2)


class PointNetPlusPlus(nn.Module):
    def __init__(self, sampler):
        super().__init__()
        self.abstraction, self.head = SetAbstraction(sampler), mlp(WIDTH, 3)

    def forward(self, x):
        return self.head(self.abstraction(x).amax(1))


class Nearest(nn.Module):
    """The indices of each point's nearest four, itself included."""

    def forward(self, x):
        distances = (x[:, :, None] - x[:, None]).square().sum(-1)
        return distances.topk(min(4, x.shape[1]), largest=False).indices


class EdgeConv(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.nearest, self.edge = Nearest(), mlp(2 * inputs)

    def forward(self, x):
        neighbours = pick(x, self.nearest(x))
        centres = x[:, :, None].expand_as(neighbours)
        return self.edge(torch.cat([centres, neighbours - centres], -1)).amax(2)


class DGCNN(nn.Module):
    """With a kernel wider than 1, `fuse` mixes each point with those stored next to it."""

    def __init__(self, kernel=1, pooled=True):
        super().__init__()
        self.convs = nn.Sequential(EdgeConv(3), EdgeConv(WIDTH))
        self.fuse, self.pooled = nn.Conv1d(WIDTH, 5, kernel, padding=kernel // 2), pooled

    def forward(self, x):
        h = self.fuse(self.convs(x).mT).mT
        return h.amax(1) if self.pooled else h


class MaskedMax(nn.Module):
    """Zeroing the padding is not enough before a maximum: zero beats every negative feature."""

    faulty = True

    def forward(self, x, mask):
        return x.masked_fill(~mask[..., None], 0 if self.faulty else -torch.inf).amax(1)


class PillarNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.pool, self.head = mlp(4), MaskedMax(), nn.Linear(WIDTH, 3)

    def forward(self, x, mask):
        return self.head(self.pool(self.features(x), mask))


class Voxels(nn.Module):
    """A 2 × 2 grid of mean features. It keeps the first 40 points of a cell, so only a crowded cloud loses any."""

    faulty = True

    def forward(self, h, x):
        member = nn.functional.one_hot(2 * (x[..., 0] > 0).long() + (x[..., 1] > 0).long(), 4).to(h.dtype)
        if self.faulty:
            member = member * (member.cumsum(1) <= 40)
        return (member.mT @ h / member.sum(1).clamp(min=1)[..., None]).flatten(1)


class VoxelNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.voxels, self.head = mlp(3), Voxels(), nn.Linear(4 * WIDTH, 3)

    def forward(self, x):
        return self.head(self.voxels(self.features(x), x))


def one_crowded_cloud():
    x = clouds(60)
    x[2] = x[2].abs()
    return x


CASES = [
    Case("pointnet", PointNet, clouds, training=True),
    Case(
        "pointnet++",
        lambda: PointNetPlusPlus(FarthestPoints(faulty=False)),
        clouds,
        equal_distances="abstraction.sampler",
    ),
    Case("dgcnn", DGCNN, clouds, equal_distances="convs.0.nearest"),
    Case(
        "dgcnn-segmentation",
        lambda: DGCNN(pooled=False),
        clouds,
        output="equivariant",
        equal_distances="convs.0.nearest",
    ),
    Case(
        "pointnet-without-running-statistics",
        lambda: PointNet(track_running_stats=False),
        clouds,
        {"batch": "features.1"},
        training=True,
        mend=give_running_statistics,
    ),
    Case(
        "pointnet++-from-point-0", lambda: PointNetPlusPlus(FarthestPoints()), clouds, {"order": "abstraction.sampler"}
    ),
    Case("randla-net", lambda: PointNetPlusPlus(RandomPoints()), clouds, {"random": "abstraction.sampler"}),
    Case(
        "dgcnn-with-a-wide-kernel",
        lambda: DGCNN(kernel=3),
        clouds,
        {"order": "fuse"},
        mend=lambda model: model.fuse.weight[..., ::2].zero_(),
    ),
    Case("pillars-zeroed-before-a-maximum", PillarNet, full, {"padding": "pool"}),
    Case("voxelnet-with-one-crowded-cloud", VoxelNet, one_crowded_cloud, {"order": "voxels"}),
]
