"""Convolutional networks that should respect the quarter turns or the flips of an image."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional

import permlab

from .pair import Pair


@dataclass
class MotionOfImages:
    image: Any

    def same(self, x):
        return x


class ImagePair(Pair):
    takes = ("image",)

    @staticmethod
    def inputs():
        return torch.randn(2, 3, 8, 8)

    @classmethod
    def motions(cls):
        turn = {"rotation": MotionOfImages(lambda x: x.rot90(1, (2, 3)))}
        flip = {"reflection": MotionOfImages(lambda x: x.flip(3))}
        return {"C4": turn, "flip": flip, "D4": turn | flip}[cls.group]


class SymmetricConvolution(nn.Conv2d):
    """Its kernel is the sum of the copies that `copies` makes of the weights."""

    def __init__(self, inputs, outputs, copies):
        super().__init__(inputs, outputs, 3, padding=1)
        self.copies = copies

    def forward(self, x):
        return functional.conv2d(x, sum(self.copies(self.weight)), self.bias, padding=1)


def turns(kernel):
    return [kernel.rot90(k, (-2, -1)) for k in range(4)]


def turns_and_flips(kernel):
    return turns(kernel) + turns(kernel.mT)


class GroupConvolution(nn.Module):
    """A convolution from (b, channels, orientations, h, w) to four orientations, as in a group CNN."""

    def __init__(self, inputs, outputs, orientations, roll=True):
        super().__init__()
        self.weight, self.roll = nn.Parameter(torch.randn(outputs, inputs, orientations, 3, 3) / 5), roll

    def forward(self, x):
        kernels = [kernel.roll(k if self.roll else 0, 2) for k, kernel in enumerate(turns(self.weight))]
        return torch.stack([functional.conv2d(x.flatten(1, 2), each.flatten(1, 2), padding=1) for each in kernels], 2)


class OrientationsNotRolled(ImagePair):
    """A group CNN. Its second layer turns its kernels, and does not cycle their orientations."""

    group, layer = "C4", "second"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift, self.second = GroupConvolution(3, 4, 1), GroupConvolution(4, 4, 4, roll=not faulty)
        self.head = nn.Linear(4, 5)

    def forward(self, images):
        return self.head(self.second(self.lift(images[:, :, None]).relu()).relu().mean((2, 3, 4)))


class ShrinkingToOneCorner(ImagePair):
    """A small U-Net. It shrinks by the mode "nearest", which keeps the top left pixel of each square."""

    group, kinds, layer, gives = "D4", ("rotation", "reflection"), "down", "image"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.encode = SymmetricConvolution(3, 4, turns_and_flips)
        self.down = nn.Upsample(scale_factor=0.5, mode="nearest" if faulty else "bilinear")
        self.up, self.decode = nn.Upsample(scale_factor=2), SymmetricConvolution(8, 2, turns_and_flips)

    def forward(self, images):
        h = self.encode(images).tanh()
        return self.decode(torch.cat([h, self.up(self.down(h))], 1))

    @staticmethod
    def arguments():
        return {"axes": permlab.Image("b _ h w"), "returns": permlab.Image("b _ h w")}


class KernelsWithoutMirror(ImagePair):
    """The kernels of the second layer are the same after a half turn, which does not make them so after a flip."""

    group, kinds, layer = "flip", ("reflection",), "features.2"

    def __init__(self, faulty):
        super().__init__(faulty)
        second = SymmetricConvolution(4, 4, (lambda kernel: turns(kernel)[::2]) if faulty else turns_and_flips)
        self.features = nn.Sequential(SymmetricConvolution(3, 4, turns_and_flips), nn.ReLU(), second, nn.ReLU())
        self.head = nn.Linear(4, 5)

    def forward(self, images):
        return self.head(self.features(images).mean((2, 3)))

    @staticmethod
    def inputs():
        return torch.randn(2, 3, 6, 10)
