"""Models of the kind that docs/extending.md lets a user add, each with something that a fast path could get wrong."""

import itertools
import random

import numpy as np
import torch
from torch import nn

from permlab.models import MODELS, Architecture

GENERATOR, CALLS = np.random.default_rng(0), itertools.count()


class Plain(nn.Module):
    latent_layer = "readout.0"

    def __init__(self, shape, width):
        super().__init__()
        self.lift = nn.Linear(shape.features, width)
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.readout = nn.Sequential(nn.Tanh(), nn.Linear(width, shape.outputs))
        self.prepare(width)

    def prepare(self, width):
        pass

    def change(self, h):
        return h

    def pool(self, h, mask):
        return (h if mask is None else h * mask[..., None]).sum(1) / 10

    def forward(self, x, mask=None):
        return self.readout(self.second(self.first(self.change(self.pool(self.lift(x).tanh(), mask))).tanh()))


class TiedWeights(Plain):
    def prepare(self, width):
        self.second.weight = self.first.weight


class SharedLayer(Plain):
    def prepare(self, width):
        self.second = self.first


class Frozen(Plain):
    def prepare(self, width):
        self.first.requires_grad_(False)


class UnusedWeights(Plain):
    def prepare(self, width):
        self.unused = nn.Parameter(torch.ones(width))


class SharedMemory(Plain):
    def prepare(self, width):
        self.second.weight = nn.Parameter(self.first.weight.data)


class NumpyNoise(Plain):
    def change(self, h):
        return h + torch.as_tensor(np.random.normal(size=h.shape[-1]), dtype=h.dtype) if self.training else h


class RarePythonNoise(Plain):
    def change(self, h):
        return 0 * h if self.training and random.random() < 0.1 else h


class OwnGenerator(Plain):
    def prepare(self, width):
        self.generator = np.random.default_rng(0)

    def change(self, h):
        return h * self.generator.uniform(0, 2)


class GlobalGenerator(Plain):
    def change(self, h):
        return 0 * h if GENERATOR.random() < 1e-9 else h


class Dropout(Plain):
    def change(self, h):
        return nn.functional.dropout(h, 0.5, self.training)


class LateSwitch(Plain):
    """Its counter has no effect on the first steps."""

    steps = 0

    def change(self, h):
        self.steps += self.training
        return -h if self.steps > 6 else h


class TensorCounter(Plain):
    def prepare(self, width):
        self.calls = torch.zeros(())

    def change(self, h):
        self.calls += 1
        return h.where(self.calls < 10**6, -h)


class RandomLimit(Plain):
    """Its limit has no effect on the first steps."""

    def prepare(self, width):
        self.limit = random.uniform(10, 20)

    def change(self, h):
        return h.clamp_max(self.limit)


class GlobalCounter(Plain):
    def change(self, h):
        return -h if next(CALLS) > 10**9 else h


class ReplacedBuffer(Plain):
    def prepare(self, width):
        self.register_buffer("mean", torch.zeros(width))

    def change(self, h):
        if self.training:
            self.mean = (self.mean + h.detach().mean(0)) / 2
        return h - self.mean


class BatchNorm(Plain):
    def prepare(self, width):
        self.norm = nn.BatchNorm1d(width)

    def change(self, h):
        return self.norm(h)


class BatchStatistics(Plain):
    def change(self, h):
        return h - h.mean(0)


class Branching(Plain):
    def change(self, h):
        return h if h.sum() > 0 else -h


class RandomConstant(Plain):
    def prepare(self, width):
        self.offset = torch.randn(width)

    def change(self, h):
        return h + self.offset


class WeightsInAList(Plain):
    """Its last layer starts at zero, so at first nothing else affects its outputs."""

    def prepare(self, width):
        self.listed = [self.first.bias]
        nn.init.zeros_(self.readout[1].weight)

    def change(self, h):
        return h + self.listed[0]


class GradientHook(Plain):
    def prepare(self, width):
        self.first.weight.register_hook(torch.triu)


class IgnoresMask(Plain):
    def pool(self, h, mask):
        return h.mean(1)


def add(build, monkeypatch):
    """Put the model in the catalogue for one test, and return its name."""
    monkeypatch.setitem(MODELS, "added", Architecture("A model of a test.", build, {"width": 8}))
    return "added"


def seed_global_generators():
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
