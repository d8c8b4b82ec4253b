"""Faults that show only in training mode, in a loss, or in a gradient."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import nn

import permlab

from .pair import Pair, Part, gradient, masked_mean, prefix_mask


def padded_sets():
    mask = prefix_mask((7, 3, 5, 4))
    return torch.randn(4, 7, 3) * mask[..., None], mask


class RootOfZero(Pair):
    """The length of a padded vector is the root of zero. The output drops it, but its gradient is NaN."""

    layer = "length"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift = nn.Linear(3, 4)
        self.length = Part(lambda h: (h.square().sum(-1, keepdim=True) + (0 if faulty else 1e-6)).sqrt())

    def forward(self, x, mask):
        return masked_mean(self.length(self.lift(x) * mask[..., None]), mask)

    inputs = staticmethod(padded_sets)

    @staticmethod
    def arguments():
        return {"training": True}

    def gap(self, x, mask):
        return gradient(self, self(x[1:2], mask[1:2]).sum()) - gradient(self, self(x[1:2, :3], mask[1:2, :3]).sum())


class ParticleBatchNorm(Pair):
    """ParticleNet, channels first, with dropout. In training, its batch norm counts the padded particles."""

    layer = "norm"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift, self.norm, self.dropout = nn.Conv1d(3, 6, 1), nn.BatchNorm1d(6), nn.Dropout(0.2)

    def forward(self, features, mask):
        h, real = self.lift(features), mask[:, 0]
        h = self.norm(h).mT if self.faulty else torch.zeros_like(h.mT).index_put((real,), self.norm(h.mT[real]))
        return masked_mean(self.dropout(h.relu()), real)

    @staticmethod
    def inputs():
        x, mask = padded_sets()
        return x.mT, mask[:, None]

    @staticmethod
    def arguments():
        return {"axes": ("b _ n", permlab.Mask("b _ n")), "training": True}

    def gap(self, x, mask):
        self.norm.train()
        return self(x, mask) - self(nn.functional.pad(x, (0, 4)), nn.functional.pad(mask, (0, 4)))


class GreedyMatching(Pair):
    """The loss of a set predictor. The faulty twin matches the targets one by one, so the first chooses first."""

    kinds = ("order",)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.boxes = nn.Linear(5, 12)

    def match(self, cost):
        if not self.faulty:
            return cost[linear_sum_assignment(cost.detach())].sum()
        free, total = list(range(cost.shape[1])), 0
        for row in cost[: len(free)]:
            total = total + row[free.pop(int(row[free].argmin()))]
        return total

    def forward(self, image, targets):
        costs = (targets[:, :, None] - self.boxes(image).view(-1, 1, 6, 2)).square().sum(-1)
        return torch.stack([self.match(cost) for cost in costs]).mean()

    @staticmethod
    def inputs():
        return torch.randn(3, 5), torch.randn(3, 4, 2)

    @staticmethod
    def arguments():
        return {"axes": ("b _", "b n _"), "returns": "", "training": True}

    def gap(self, image, targets):
        return self(image, targets) - self(image, targets.flip(1))


class Contrastive(Pair):
    """A contrastive loss is meant to compare the examples of a batch. The faulty twin's maximum reads the padding."""

    layer = "pool"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift = nn.Sequential(nn.Linear(3, 6), nn.Dropout(0.1))
        self.pool = Part(lambda h, mask: (h if faulty else h.masked_fill(~mask[..., None], -torch.inf)).amax(1))

    def forward(self, x, mask, captions):
        return nn.functional.cross_entropy(self.pool(self.lift(x), mask) @ captions.T, torch.arange(len(x)))

    @staticmethod
    def inputs():
        return *padded_sets(), torch.randn(4, 6)

    @staticmethod
    def arguments():
        return {"axes": ("b n _", permlab.Mask("b n"), "b _"), "returns": "", "training": True}

    def gap(self, x, mask, captions):
        return self(x, mask, captions) - self(x + 3 * ~mask[..., None], mask, captions)


class StraightThrough(Pair):
    """A straight-through estimator rounds the real elements, but passes the gradient of the padded ones too."""

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift = nn.Linear(3, 4)

    def forward(self, x, mask):
        h = self.lift(x)
        soft = h if self.faulty else h * mask[..., None]
        return ((h.sign() * mask[..., None]).detach() + (soft - soft.detach())).sum(1)

    inputs = staticmethod(padded_sets)

    @staticmethod
    def arguments():
        return {"training": True}

    def gap(self, x, mask):
        return gradient(self, self(x[1:2], mask[1:2]).sum()) - gradient(self, self(x[1:2, :3], mask[1:2, :3]).sum())


class BalanceLoss(Pair):
    """The load-balancing loss of a mixture of experts, returned beside the output, averages over the padding."""

    layer = "balance"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.router = nn.Linear(3, 5)
        self.balance = Part(lambda p, mask: (p.flatten(0, 1) if faulty else p[mask]).mean(0).square().sum())

    def forward(self, x, padding_mask):
        shares = self.router(x).softmax(-1)
        return shares, self.balance(shares, ~padding_mask)

    @staticmethod
    def inputs():
        x, mask = padded_sets()
        return {"x": x, "padding_mask": ~mask}

    @staticmethod
    def arguments():
        return {"training": True}

    def gap(self, x, padding):
        return self(x[1:2], padding[1:2])[1] - self(x[1:2, :3], padding[1:2, :3])[1]
