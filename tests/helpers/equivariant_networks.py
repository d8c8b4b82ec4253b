"""Small networks for points and for images. Each has one fault, chosen by its name, or none."""

import torch
from torch import nn
from torch.nn import functional

import permlab


class Step(nn.Module):
    """A function as a layer with a name."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def differences(pos):
    return pos[:, :, None] - pos[:, None]


def lengths(vectors, dim=-1):
    return (vectors.square().sum(dim) + 1e-3).sqrt()


class Painn(nn.Module):
    """Scalars of shape (b, n, 8) and vectors of shape (b, n, 3, 8), with an energy and forces."""

    def __init__(self, fault=""):
        super().__init__()
        self.fault, self.embed, self.filter = fault, nn.Embedding(9, 8), nn.Linear(1, 8)
        self.edges = Step(self.weights)
        self.mix = nn.Linear(8, 8, bias=fault in ("bias", "zero bias"))
        if fault == "zero bias":
            nn.init.zeros_(self.mix.bias)
        self.norm = nn.LayerNorm(8) if fault == "layer norm" else Step(lambda v: v / (1 + lengths(v, 2)[:, :, None]))
        self.act = Step(torch.relu if fault == "relu" else lambda v: v * lengths(v, 2)[:, :, None].sigmoid())
        powers = {"fourth powers": lambda v: v.pow(4).sum(2), "faint": lambda v: lengths(v, 2) + 1e-4 * v[:, :, 0]}
        self.invariants = Step(powers.get(fault, lambda v: lengths(v, 2)))
        self.head = nn.Sequential(nn.Linear(8, 8), nn.SiLU(), nn.Linear(8, 1))
        self.direct = nn.Linear(8, 3)

    def weights(self, r):
        near = (r.abs() < 1.5).all(-1) if self.fault == "box" else lengths(r) < 2.5
        return near * (-lengths(r)).exp()

    def forward(self, z, pos):
        r = differences(pos.requires_grad_())
        messages = self.edges(r)[..., None] * self.filter(lengths(r)[..., None]) * self.embed(z)[:, None]
        v = self.act(self.norm(self.mix(3 * torch.einsum("bijf,bijx->bixf", messages, r))))
        s = self.invariants(v)
        energy = self.head(s).sum((1, 2))
        if self.fault == "direct forces":
            return energy, self.direct(s)
        return energy, -torch.autograd.grad(energy.sum(), pos, create_graph=self.training)[0]


class Egnn(nn.Module):
    """Features and new positions, for a padded batch."""

    def __init__(self, fault=""):
        super().__init__()
        self.fault, self.scale, self.centre = fault, Step(lambda pos: pos / 2), Step(self.centred)
        self.embed = nn.Linear(6 if fault == "reads positions" else 3, 8)
        self.message, self.weight = nn.Sequential(nn.Linear(9, 8), nn.SiLU()), nn.Linear(8, 1)
        self.update = Step(lambda pos, step: (0.9 * pos if fault == "shrinks" else pos) + step)

    def centred(self, pos, mask):
        total = (pos * mask[..., None]).sum(1, keepdim=True)
        return pos - total / (mask.sum(1)[:, None, None] + (self.fault == "centre"))

    def forward(self, feats, pos, mask):
        if self.fault == "exchanged":
            feats, pos = pos, feats
        small = self.scale(pos)
        h = self.embed(torch.cat([feats, small], 2) if self.fault == "reads positions" else feats)
        r = differences(small)
        m = self.message(torch.cat([h[:, :, None] + h[:, None], lengths(r)[..., None]], 3)) * mask[:, None, :, None]
        h = h + m.sum(2) * lengths(self.centre(small, mask))[..., None]
        return h, self.update(pos, (self.weight(m) * r * mask[:, None, :, None]).sum(2))


class Frames(nn.Module):
    """Reads a cloud along its principal axes."""

    def __init__(self, fault=""):
        super().__init__()
        self.axes = Step(lambda p: torch.linalg.eigh(p.mT @ p)[1])
        self.project = Step(lambda p, axes: p @ axes if fault else (p @ axes).square())
        self.encoder = nn.Sequential(nn.Linear(3, 4), nn.Tanh())

    def forward(self, pos):
        p = pos - pos.mean(1, keepdim=True)
        return self.encoder(self.project(p, self.axes(p))).sum(1)


class Crystal(nn.Module):
    """The nearest images of each atom, and their angles."""

    def __init__(self, fault=""):
        super().__init__()
        self.fault, self.neighbours, self.embed = fault, Step(self.nearest), nn.Embedding(9, 4)
        self.volume = Step(lambda cell: cell.det() if fault == "handed cell" else cell.det().abs())
        self.head = nn.Sequential(nn.Linear(5, 4), nn.Tanh())

    def nearest(self, distances):
        if self.fault == "limit":
            return torch.zeros_like(distances).scatter(2, distances.topk(4, largest=False).indices, 1)
        return (distances < distances.topk(4, largest=False).values[..., -1:] + 1e-4).to(distances.dtype)

    def forward(self, z, pos, cell):
        images = torch.cartesian_prod(*[torch.arange(-1.0, 2)] * 3) @ cell
        r = (differences(pos)[:, :, :, None] + images[:, None, None]).flatten(2, 3)
        kept, kinds = self.neighbours(lengths(r)), self.embed(z).repeat_interleave(27, 1)
        h = lengths(torch.einsum("bij,bjf,bijx->bifx", kept, kinds, r))
        return self.head(torch.cat([h, self.volume(cell)[:, None, None].expand(-1, h.shape[1], 1) / 8], 2)).sum(1)


class Torsions(nn.Module):
    """The area that each point spans with two weighted sums of the points."""

    def __init__(self, fault=""):
        super().__init__()
        self.fault = fault
        self.normal = Step(torch.cross if fault == "cross" else lambda a, b: torch.cross(a, b, dim=-1))
        self.triple = Step(lambda n, c: (n * c).sum(-1, keepdim=True).pow(1 if fault == "chiral" else 2))
        self.head = nn.Sequential(nn.Linear(2, 4), nn.Tanh())

    def forward(self, pos):
        p = pos - pos.mean(1, keepdim=True)
        a, c = (
            (p * weight(lengths(p))[..., None]).mean(1, keepdim=True).expand_as(p) for weight in (torch.sin, torch.cos)
        )
        normal = self.normal(p, 3 * a)
        return self.head(torch.cat([lengths(normal)[..., None], self.triple(normal, 3 * c)], 2)).sum(1)


class VectorNeurons(nn.Module):
    """Vectors of shape (b, channels, 3, n), for points that come with the coordinates first."""

    def __init__(self, fault=""):
        super().__init__()
        self.lift, self.direction = (nn.Linear(size, 6, bias=False) for size in (2, 6))
        self.pool = Step(lambda v: v.amax(3) if fault else v.mean(3))
        self.head = nn.Linear(6, 4)

    def forward(self, x):
        v = self.lift(torch.stack([x, x * lengths(x, 1)[:, None]], 3))
        k = self.direction(v)
        v = v - (v * k).sum(1, keepdim=True).clamp(max=0) * k / lengths(k, 1)[:, None] ** 2
        return self.head(lengths(self.pool(v.movedim(3, 1)), 2))


class QuarterTurns(nn.Module):
    """A lifting convolution and a group convolution for C4, with a map as the output."""

    def __init__(self, fault=""):
        super().__init__()
        first, second = torch.randn(2, 1, 3, 3), torch.randn(2, 2, 4, 3, 3) / 4
        sign = -1 if fault == "roll" else 1
        lifted = torch.stack([first.rot90(k, (2, 3)) for k in range(4)], 1).flatten(0, 1)
        turned = torch.stack([second.roll(sign * k, 2).rot90(k, (3, 4)) for k in range(4)], 1)
        self.lift = Step(lambda x: functional.conv2d(x, lifted.to(x), padding=1).tanh())
        self.pad = nn.ZeroPad2d((0, 2, 0, 2) if fault == "padding" else 1)
        self.conv = Step(lambda x: functional.conv2d(x, turned.flatten(0, 1).flatten(1, 2).to(x)).tanh())
        self.down = nn.MaxPool2d(3, 2, 1) if fault == "stride" else nn.MaxPool2d(2)
        self.pool = Step(lambda x: x[:, ::4] if fault == "one channel" else x.unflatten(1, (2, 4)).amax(2))

    def forward(self, images):
        return self.pool(self.down(self.conv(self.pad(self.lift(images)))))


def molecules():
    return torch.randint(9, (2, 6)), torch.randn(2, 6, 3)


def padded():
    mask = torch.arange(6) < torch.tensor([[6], [4]])
    return torch.randn(2, 6, 3), torch.randn(2, 6, 3) * mask[..., None], mask


def salt():
    corners = torch.cartesian_prod(*[torch.arange(2.0)] * 3)
    return torch.randint(9, (1, 8)), 1.25 * corners[None], 2.5 * torch.eye(3)[None]


FAMILIES = {
    Painn: (molecules, "E3"),
    Egnn: (padded, "E3"),
    Frames: (lambda: torch.randn(1, 8, 3), "E3"),
    Crystal: (salt, "E3"),
    Torsions: (lambda: torch.randn(2, 8, 3), "E3"),
    VectorNeurons: (lambda: torch.randn(2, 3, 8), "O3"),
    QuarterTurns: (lambda: torch.randn(2, 1, 8, 8), "C4"),
}
FAULTS = [
    (Painn, "bias", "rotation", "mix"),
    (Painn, "layer norm", "rotation", "norm"),
    (Painn, "relu", "rotation", "act"),
    (Painn, "fourth powers", "rotation", "invariants"),
    (Painn, "faint", "rotation", "invariants"),
    (Painn, "box", "rotation", "edges"),
    (Painn, "direct forces", "rotation", "direct"),
    (Egnn, "reads positions", "translation", "embed"),
    (Egnn, "reads positions", "rotation", "embed"),
    (Egnn, "exchanged", "rotation", "embed"),
    (Egnn, "centre", "translation", "centre"),
    (Egnn, "shrinks", "translation", "update"),
    (Frames, "signs", "rotation", "axes"),
    (Crystal, "limit", "rotation", "neighbours"),
    (Crystal, "handed cell", "reflection", "volume"),
    (Torsions, "cross", "rotation", "normal"),
    (Torsions, "chiral", "reflection", "normal"),
    (VectorNeurons, "max", "rotation", "pool"),
    (QuarterTurns, "roll", "rotation", "conv"),
    (QuarterTurns, "padding", "rotation", "pad"),
    (QuarterTurns, "stride", "rotation", "down"),
    (QuarterTurns, "one channel", "rotation", "pool"),
]
"""Each fault with its kind and its layer. These labels are model-labelled."""


def built(family, fault="", seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return family(fault).eval(), FAMILIES[family][0]()


def audited(family, fault="", seed=0, **options):
    return permlab.audit(*built(family, fault, seed), **{"group": FAMILIES[family][1], "seed": seed, **options})
