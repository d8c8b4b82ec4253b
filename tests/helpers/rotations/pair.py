"""What every pair has in common, and the direct probe that checks its label.

A pair is one class that builds a faulty model or its correct twin. The pairs were written from the public interface of
the audit alone, and before it was run on them. Each follows a public bug report, or a common mistake in a real
architecture. They are model-labelled, and `gaps` checks each label in float64, with no code of permlab.
"""

from dataclasses import dataclass

import torch
from torch import nn
from torch_geometric.data import Data

PAIRS = []


@dataclass
class Motion:
    """x ↦ x @ matrix.T + shift. Each method says how one type of tensor follows the motion."""

    matrix: torch.Tensor
    shift: torch.Tensor

    def same(self, x):
        return x

    def points(self, x):
        return x @ self.matrix.T + self.shift

    def vectors(self, x):
        return x @ self.matrix.T

    def channels_first(self, x):
        return self.points(x.mT).mT

    def tensors(self, x):
        return self.matrix @ x @ self.matrix.T


def motions(group):
    """One motion of each kind that the group has."""
    size = int(group[-1])
    angles = torch.tensor([[0, 2.1, -0.8], [0, 0, 0.5], [0, 0, 0]], dtype=torch.float64)[:size, :size]
    identity, zero = torch.eye(size, dtype=torch.float64), torch.zeros(size, dtype=torch.float64)
    found = {"rotation": Motion(torch.linalg.matrix_exp(angles - angles.T), zero)}
    if not group.startswith("S"):
        found["reflection"] = Motion(torch.diag(torch.tensor([-1.0, 1, 1]).double()[:size]), zero)
    if "E" in group:
        found["translation"] = Motion(identity, torch.tensor([1.3, -0.7, 0.4], dtype=torch.float64)[:size])
    return found


def moved(value, types, motion):
    """`types` has the structure of the value, and holds the names of methods of `Motion`."""
    if isinstance(value, tuple):
        return tuple(moved(part, name, motion) for part, name in zip(value, types, strict=True))
    if isinstance(value, dict):
        return {key: moved(part, types.get(key, "same"), motion) for key, part in value.items()}
    if isinstance(value, Data):
        return value.clone().update({key: moved(value[key], name, motion) for key, name in types.items()})
    return getattr(motion, types)(value)


def in_float64(value):
    if isinstance(value, tuple):
        return tuple(map(in_float64, value))
    if isinstance(value, Data):
        return value.clone().apply(in_float64)
    return value.double() if value.is_floating_point() else value


def flattened(value):
    if isinstance(value, tuple | dict):
        return torch.cat([flattened(part) for part in (value.values() if isinstance(value, dict) else value)])
    return value.detach().flatten()


def relative_gap(result, expected):
    result, expected = flattened(result), flattened(expected)
    return float((result - expected).abs().max() / expected.abs().max())


class Pair(nn.Module):
    group = "E3"
    kinds = ("rotation",)  # the audit must report one of these for the faulty twin; the probe confirms the first
    layer = None  # the module that holds the fault
    takes, gives = ("points",), "same"  # the types of the inputs and of the output, which only the probe is told

    def __init__(self, faulty):
        super().__init__()
        self.faulty = faulty

    def __init_subclass__(cls):
        if cls.layer:
            PAIRS.append(cls)

    @classmethod
    def build(cls, faulty):
        """The model, and the inputs as its owner would hand them over."""
        torch.manual_seed(0)
        inputs = cls.inputs()
        return cls(faulty).eval(), inputs

    @staticmethod
    def inputs():
        raise NotImplementedError

    @staticmethod
    def arguments():
        """The keyword arguments of the audit, besides `group`."""
        return {}

    @classmethod
    def gaps(cls, faulty):
        """For each kind in the group, the relative difference between two results that should be equal."""
        model, inputs = cls.build(faulty)
        model, inputs = model.double(), in_float64(inputs if isinstance(inputs, tuple) else (inputs,))
        return {
            kind: relative_gap(model(*moved(inputs, cls.takes, motion)), moved(model(*inputs), cls.gives, motion))
            for kind, motion in cls.motions().items()
        }

    @classmethod
    def motions(cls):
        return motions(cls.group)


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.SiLU(), nn.Linear(8, outputs))


def differences(points):
    """(b, n, xyz) to (b, n, n, xyz)."""
    return points[:, :, None] - points[:, None]


def squared_norm(vectors):
    return vectors.square().sum(-1, keepdim=True)


def centred(points):
    return points - points.mean(1, keepdim=True)


def summed(values, index, size):
    return values.new_zeros(size, *values.shape[1:]).index_add(0, index, values)


def all_edges(batch):
    """The edges between any two different nodes of one graph, as (2, edges)."""
    return ((batch == batch[:, None]) & ~torch.eye(len(batch), dtype=torch.bool)).nonzero().T
