"""Learning in context, and tables whose rows and columns are both axes."""

import torch
from torch import nn

import permlab

from .pair import Pair, Part, prefix_mask


def table():
    return torch.randn(12, 5), torch.randint(3, (12,)), torch.randn(4, 5)


def vote(known, labels, asked):
    return (asked @ known.T).softmax(1) @ nn.functional.one_hot(labels, 3).to(known.dtype)


class ColumnGroups(Pair):
    """TabPFN embeds columns in groups of two, so the prediction depends on which columns are neighbours."""

    kinds = ("order",)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.cell = nn.Linear(2, 6)

    def embed(self, rows):
        partner = rows.roll(1, 1) if self.faulty else rows.mean(1, keepdim=True).expand_as(rows)
        return self.cell(torch.stack([rows, partner], -1)).tanh().flatten(1)

    def forward(self, x_train, y_train, x_test):
        return vote(self.embed(x_train), y_train, self.embed(x_test))

    inputs = staticmethod(table)

    @staticmethod
    def arguments():
        return {"axes": ("n f", "n", "b f"), "returns": "b _"}

    def gap(self, x, y, queries):
        order = [2, 0, 1, 4, 3]
        return self(x, y, queries) - self(x[:, order], y, queries[:, order])


class LeakyScaler(Pair):
    """The features are centred on the mean of the training rows and the test rows together."""

    kinds, layer = ("batch",), "centre"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.centre = Part(lambda known, asked: (torch.cat([known, asked]) if faulty else known).mean(0))

    def forward(self, x_train, y_train, x_test):
        mean = self.centre(x_train, x_test)
        return vote(x_train - mean, y_train, x_test - mean)

    inputs = staticmethod(table)

    @staticmethod
    def arguments():
        return {"axes": ("n _", "n", "b _"), "returns": "b _"}

    def gap(self, x, y, queries):
        return self(x, y, queries)[0] - self(x, y, queries[:1])[0]


class NeuralProcess(Pair):
    """Context points and target points. The faulty twin has kept the causal mask of a language model."""

    kinds, layer = ("order",), "attend"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.context, self.target = nn.Linear(3, 8), nn.Linear(2, 8)
        self.attend = nn.MultiheadAttention(8, 2, batch_first=True)
        self.read = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x, y, targets, noise):
        h, n = self.context(torch.cat([x, y], -1)), x.shape[1]
        h = self.attend(h, h, h, attn_mask=torch.ones(n, n, dtype=torch.bool).triu(1) if self.faulty else None)[0]
        mean, spread = self.read(self.target(targets), h, h)[0].chunk(2, -1)
        return mean, noise + spread.exp()

    @staticmethod
    def inputs():
        return torch.randn(3, 6, 2), torch.randn(3, 6, 1), torch.randn(3, 6, 2), 0.1

    @staticmethod
    def arguments():
        return {"axes": ("b n _", "b n _", "b m _", None), "returns": ("b m _", "b m _")}

    def gap(self, x, y, targets, noise):
        return self(x, y, targets, noise)[0] - self(x.flip(1), y.flip(1), targets, noise)[0]


class TiedRowAttention(Pair):
    """The MSA Transformer scales its shared attention by the number of rows, which counts the padded rows."""

    def __init__(self, faulty):
        super().__init__(faulty)
        self.residues, self.key = nn.Embedding(21, 4), nn.Linear(4, 4)

    def forward(self, alignment, mask):
        h = self.residues(alignment) * mask[..., None]
        rows = alignment.shape[1] if self.faulty else mask.any(2).sum(1)[:, None, None]
        scores = torch.einsum("brid,brjd->bij", h, self.key(h)) / rows**0.5
        weights = scores.masked_fill(~mask.any(1)[:, None], -1e9).softmax(-1)
        return torch.einsum("bij,brjd->brid", weights, h)

    @staticmethod
    def inputs():
        mask = prefix_mask((5, 3))[:, :, None] & prefix_mask((6, 8))[:, None]
        return torch.randint(1, 21, (2, 5, 8)) * mask, mask

    @staticmethod
    def arguments():
        return {"axes": ("b r c", permlab.Mask("b r c")), "ordered": "c"}

    def gap(self, alignment, mask):
        return self(alignment, mask)[1, :3] - self(alignment[1:, :3], mask[1:, :3])[0]


class Prototypes(Pair):
    """A prototypical network reshapes its support set, as if it were sorted by class."""

    kinds = ("order",)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.embed = nn.Linear(5, 4)

    def forward(self, support, labels, queries):
        labels = labels.sort().values if self.faulty else labels
        members = nn.functional.one_hot(labels, 3).T.to(support.dtype)
        prototypes = members @ self.embed(support) / members.sum(1, keepdim=True)
        return -torch.cdist(self.embed(queries), prototypes)

    @staticmethod
    def inputs():
        return {"support": torch.randn(9, 5), "labels": torch.arange(9) // 3, "queries": torch.randn(4, 5)}

    @staticmethod
    def arguments():
        return {"axes": {"support": "n _", "labels": "n", "queries": "b _"}, "returns": "b _"}

    def gap(self, support, labels, queries):
        return self(support, labels, queries) - self(support.flip(0), labels.flip(0), queries)
