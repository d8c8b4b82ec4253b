"""What every pair has in common, and small parts that the pairs share.

A pair is one class that builds a faulty model or its mended twin. The pairs were written from the public interface of
the audit alone. Each follows a common mistake in a real architecture. They are model-labelled, and `gap` checks each
label directly.
"""

import torch
from torch import nn

PAIRS = []


class Pair(nn.Module):
    kinds = ("padding",)  # the audit must report one of these for the faulty twin
    layer = None  # the module that holds the fault, where there is only one candidate

    def __init__(self, faulty):
        super().__init__()
        self.faulty = faulty

    def __init_subclass__(cls):
        PAIRS.append(cls)

    @classmethod
    def build(cls, faulty):
        """The model, and the inputs as its owner would hand them over."""
        torch.manual_seed(0)
        return cls(faulty).eval(), cls.inputs()

    @staticmethod
    def inputs():
        raise NotImplementedError

    @staticmethod
    def arguments():
        """The keyword arguments of the audit."""
        return {}

    def gap(self, *inputs):
        """The difference between two results that should be equal."""
        raise NotImplementedError


class Part(nn.Module):
    """A module without weights, which applies a function."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def prefix_mask(lengths, size=None):
    lengths = torch.as_tensor(lengths)
    return torch.arange(size or int(lengths.max())) < lengths[:, None]


def masked_mean(values, mask):
    weights = mask[..., None].to(values.dtype)
    return (values * weights).sum(1) / weights.sum(1)


def gradient(model, loss):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(model.parameters()))])
