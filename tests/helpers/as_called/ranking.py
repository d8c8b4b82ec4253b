"""Ranking and recommendation: lists of documents, with a query or with grades."""

import torch
from torch import nn

import permlab

from .pair import Pair, Part, prefix_mask


def documents():
    mask = prefix_mask((8, 3, 5))
    return torch.randn(3, 8, 4) * mask[..., None], mask


class ListNet(Pair):
    """The softmax of ListNet's loss runs over the padded documents too."""

    layer = "normalize"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.score = nn.Linear(4, 1)
        self.normalize = Part(lambda s, mask: (s if faulty else s.masked_fill(~mask, -1e9)).log_softmax(1))

    def forward(self, x, grades, mask):
        wanted = grades.masked_fill(~mask, -torch.inf).softmax(1)
        return -(wanted * self.normalize(self.score(x)[..., 0], mask)).sum(1).mean()

    @staticmethod
    def inputs():
        x, mask = documents()
        return x, torch.randint(4, (3, 8)).float().masked_fill(~mask, -1), mask

    @staticmethod
    def arguments():
        return {"training": True}

    def gap(self, *inputs):
        return self(*(t[1:2] for t in inputs)) - self(*(t[1:2, :3] for t in inputs))


class ListMLE(Pair):
    """ListMLE sorts by grade, so documents with equal grades are ranked by their position. Breslow's rule mends it."""

    kinds = ("order", "ties")

    def __init__(self, faulty):
        super().__init__(faulty)
        self.score = nn.Linear(4, 1)

    def forward(self, x, grades):
        scores = self.score(x)[..., 0]
        if self.faulty:
            scores = scores.gather(1, grades.argsort(dim=1, stable=True))
            return (scores.logcumsumexp(1) - scores).sum(1)
        better = grades[:, None] > grades[..., None]
        return (scores[:, None].masked_fill(better, -torch.inf).logsumexp(2) - scores).sum(1)

    @staticmethod
    def inputs():
        return torch.randn(3, 8, 4), torch.randint(3, (3, 8))

    @staticmethod
    def arguments():
        return {"axes": ("b n _", "b n"), "returns": "b"}

    def gap(self, x, grades):
        return self(x, grades) - self(x.flip(1), grades.flip(1))


class ContextReranker(Pair):
    """A query vector and its documents. The faulty twin reads the list with a GRU, as DLCM does."""

    kinds, layer = ("order",), "context"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.context = nn.GRU(4, 4, batch_first=True) if faulty else nn.MultiheadAttention(4, 1, batch_first=True)
        self.query = nn.Linear(6, 4)

    def forward(self, query, docs, mask):
        h = self.context(docs) if self.faulty else self.context(docs, docs, docs, key_padding_mask=~mask)
        return ((docs + h[0]) * self.query(query)[:, None]).sum(-1).masked_fill(~mask, -torch.inf)

    @staticmethod
    def inputs():
        docs, mask = documents()
        return {"query": torch.randn(3, 6), "docs": docs, "mask": mask}

    def gap(self, query, docs, mask):
        return self(query, docs, mask)[0] - self(query, docs.flip(1), mask.flip(1))[0].flip(0)


class InterestNetwork(Pair):
    """DIN attends to a user's history. The faulty twin sets the padding's scores to zero before the softmax."""

    layer = "weigh"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.items = nn.Embedding(50, 4, padding_idx=0)
        self.weigh = Part(lambda scores, mask: scores.masked_fill(~mask, 0 if faulty else -1e9).softmax(1))

    def forward(self, candidate, history, history_length):
        wanted, seen = self.items(candidate), self.items(history)
        weights = self.weigh((seen * wanted[:, None]).sum(-1), prefix_mask(history_length, history.shape[1]))
        return ((weights[..., None] * seen).sum(1) * wanted).sum(-1)

    @staticmethod
    def inputs():
        lengths = torch.tensor([7, 2, 4, 5])
        return torch.randint(1, 50, (4,)), torch.randint(1, 50, (4, 7)) * prefix_mask(lengths), lengths

    @staticmethod
    def arguments():
        return {"axes": ("b", "b n", permlab.Lengths("b", of="n"))}

    def gap(self, candidate, history, lengths):
        return self(candidate, history, lengths)[1] - self(candidate[1:2], history[1:2, :2], lengths[1:2])[0]


class ReciprocalRank(Pair):
    """One list with no batch axis. The faulty twin takes the sorting order for the ranks, which are its inverse."""

    kinds, layer = ("order",), "rank"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.score = nn.Linear(4, 1)
        self.rank = Part((lambda s: s.argsort(descending=True)) if faulty else (lambda s: (s > s[:, None]).sum(1)))

    def forward(self, docs):
        scores = self.score(docs)[:, 0]
        return scores / (1 + self.rank(scores))

    @staticmethod
    def inputs():
        return torch.randn(9, 4)

    @staticmethod
    def arguments():
        return {"axes": "n _", "returns": "n"}

    def gap(self, docs):
        return self(docs) - self(docs.flip(0)).flip(0)
