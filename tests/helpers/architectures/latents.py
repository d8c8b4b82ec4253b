"""Models that read a set through a fixed number of queries, slots or clusters."""

import torch
from torch import nn

from architectures.case import Case
from architectures.examples import ragged, rows
from architectures.parts import WIDTH, Block, Encoder, masked_mean, mlp, pick


class Queries(nn.Module):
    """Learned queries that attend to the set: the Set Transformer's PMA, or a Perceiver's first step."""

    def __init__(self, count):
        super().__init__()
        self.queries, self.block = nn.Parameter(torch.randn(1, count, WIDTH)), Block()

    def forward(self, x, mask):
        return self.block(self.queries.expand(len(x), -1, -1), mask, memory=x)


class ISAB(nn.Module):
    def __init__(self, masked):
        super().__init__()
        self.gather, self.scatter, self.masked = Queries(3), Block(), masked

    def forward(self, x, mask):
        return self.scatter(x, memory=self.gather(x, mask if self.masked else None))


class SetTransformer(nn.Module):
    def __init__(self, masked=True):
        super().__init__()
        self.encoder = Encoder([ISAB(True), ISAB(masked)], pooled=False)
        self.widen, self.pool = nn.Linear(3, WIDTH), Queries(1)

    def forward(self, x, mask):
        return self.pool(self.widen(self.encoder(x, mask)), mask)[:, 0]


class Perceiver(nn.Module):
    """Gives its latents. There are seven, as many as the example has elements, and they do not move with them."""

    def __init__(self):
        super().__init__()
        self.embed, self.read, self.process = nn.Linear(8, WIDTH), Queries(7), Block()

    def forward(self, x):
        return self.process(self.read(self.embed(torch.cat([x.sin(), x.cos()], -1)), None))


class InitialSlots(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.mean, self.faulty = nn.Parameter(torch.randn(3, WIDTH)), faulty

    def forward(self, batch):
        slots = self.mean.expand(batch, -1, -1)
        return slots + self.faulty * torch.randn_like(slots)


class SlotAttention(nn.Module):
    def __init__(self, sampled=False):
        super().__init__()
        self.embed, self.initial, self.update = mlp(4), InitialSlots(sampled), nn.GRUCell(WIDTH, WIDTH)

    def forward(self, x):
        h, slots = self.embed(x), self.initial(len(x))
        for _ in range(3):
            weights = (slots @ h.mT).softmax(1) + 1e-8
            means = weights / weights.sum(2, keepdim=True) @ h
            slots = self.update(means.flatten(0, 1), slots.flatten(0, 1)).view_as(slots)
        return slots


class Detr(nn.Module):
    """Object queries decoded by torch's own layers, with the sequence axis first."""

    def __init__(self, masked=True):
        super().__init__()
        self.embed, self.queries, self.boxes = mlp(4), nn.Embedding(5, WIDTH), nn.Linear(WIDTH, 4)
        self.decoder, self.masked = nn.TransformerDecoder(nn.TransformerDecoderLayer(WIDTH, 2, 16), 2), masked

    def forward(self, x, mask):
        queries, memory = self.queries.weight[:, None].repeat(1, len(x), 1), self.embed(x).transpose(0, 1)
        h = self.decoder(queries, memory, memory_key_padding_mask=~mask if self.masked else None)
        return self.boxes(h.transpose(0, 1)).sigmoid()


class GatedMil(nn.Module):
    """Attention over the instances of a bag. Code written for one bag at a time takes its softmax over axis 0."""

    def __init__(self, axis=1):
        super().__init__()
        self.features, self.gates, self.score = mlp(4), nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, 1)
        self.softmax, self.head = nn.Softmax(axis), nn.Linear(WIDTH, 1)

    def forward(self, x):
        h = self.features(x)
        a, b = self.gates(h).chunk(2, -1)
        return self.head((self.softmax(self.score(a.tanh() * b.sigmoid())) * h).sum(1)).sigmoid()[:, 0]


class MostConfident(nn.Module):
    """The three instances whose first feature, a detector's confidence, is highest. Mended, it keeps them all."""

    faulty = True

    def forward(self, x):
        return pick(x, x[..., 0].argsort(dim=1, descending=True, stable=True)[:, :3]) if self.faulty else x


class TopInstances(nn.Module):
    def __init__(self):
        super().__init__()
        self.select, self.bag = MostConfident(), GatedMil()

    def forward(self, x):
        return self.bag(self.select(x))


class NetVlad(nn.Module):
    """The faulty one normalises its descriptor along the batch."""

    def __init__(self, faulty=False):
        super().__init__()
        self.assign, self.centres, self.faulty = nn.Linear(4, 3), nn.Parameter(torch.randn(3, 4)), faulty

    def forward(self, x, mask):
        weights = self.assign(x).softmax(-1) * mask[..., None]
        residuals = (weights[..., None] * (x[:, :, None] - self.centres)).sum(1)
        return nn.functional.normalize(nn.functional.normalize(residuals, dim=2).flatten(1), dim=int(not self.faulty))


class NeuralProcess(nn.Module):
    """A conditional neural process, which predicts at five fixed targets. Its last layer starts at zero."""

    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = mlp(4), mlp(WIDTH + 1, 2)
        self.register_buffer("targets", torch.linspace(-1, 1, 5).view(1, 5, 1))
        for weights in self.decoder[2].parameters():
            nn.init.zeros_(weights)

    def forward(self, x, mask):
        context = masked_mean(self.encoder(x), mask)[:, None].expand(-1, 5, -1)
        return self.decoder(torch.cat([context, self.targets.expand(len(x), -1, -1)], -1))


CASES = [
    Case("set-transformer", SetTransformer, ragged),
    Case("perceiver", Perceiver, rows),
    Case("slot-attention-with-learned-slots", SlotAttention, rows),
    Case("detr", Detr, ragged, training=True),
    Case("netvlad", NetVlad, ragged),
    Case("neural-process-that-answers-0", NeuralProcess, ragged),
    Case(
        "isab-without-its-mask",
        lambda: SetTransformer(masked=False),
        ragged,
        {"padding": "encoder.blocks.1.gather.block.attention"},
        mend=lambda model: setattr(model.encoder.blocks[1], "masked", True),
    ),
    Case("slot-attention", lambda: SlotAttention(sampled=True), rows, {"random": "initial"}),
    Case(
        "detr-without-its-memory-mask",
        lambda: Detr(masked=False),
        ragged,
        {"padding": "decoder.layers.0.multihead_attn"},
        training=True,
        mend=lambda model: setattr(model, "masked", True),
    ),
    Case(
        "mil-with-softmax-over-bags",
        lambda: GatedMil(axis=0),
        rows,
        {"batch": "softmax"},
        mend=lambda model: setattr(model.softmax, "dim", 1),
    ),
    Case("mil-on-the-most-confident", TopInstances, rows, {"ties": "select"}),
    Case("netvlad-normalised-over-the-batch", lambda: NetVlad(faulty=True), ragged, {"batch": ""}),
]
