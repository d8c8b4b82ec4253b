"""Models that are awkward to test in their numbers: faint faults, extreme scales, low precision and rounding."""

import math
from itertools import permutations

import numpy as np
import torch
from torch import nn

from audited import Net, adjacency, case, mlp, ragged
from permlab import Graphs


def deep(fault, scale=1.0):
    """Six residual blocks, of which the fourth adds `fault(h)`."""

    def block(extra):
        return Net(lambda s, h: h + s.mix(s.phi(h).mean(1, keepdim=True)) + extra(h), phi=mlp(8, 8), mix=mlp(8, 8, 8))

    blocks = nn.Sequential(*(block(fault if index == 3 else lambda h: 0) for index in range(6)))
    return Net(lambda s, x: scale * s.blocks(s.embed(x)).tanh().mean(1), embed=nn.Linear(4, 8), blocks=blocks)


@case(order="blocks.3")
def faint_at_a_tiny_scale():
    return deep(lambda h: 1e-5 * h[:, :1], 1e-9), torch.randn(8, 8, 4)


@case(order="blocks.3")
def faint_in_one_sample():
    x = torch.randn(6, 9, 4)
    x[4, 3] = 40
    return deep(lambda h: 1e-3 * h[:, -1:] * (h[:, -1:].norm(dim=-1, keepdim=True) > 15), 1e9), x


@case(order="blocks.3")
def only_past_256_elements():
    return deep(lambda h: h[:, :256].mean(1, keepdim=True)), torch.randn(2, 8, 4)


@case(batch="blocks.3")
def faint_leak_into_a_batch_of_one():
    return deep(lambda h: 1e-4 * h.mean((0, 1))), torch.randn(1, 8, 4)


@case()
def zero_up_to_rounding():
    return lambda x: (x - x.mean(1, keepdim=True)).sum((1, 2)), torch.randn(4, 9, 3)


@case()
def zero_up_to_rounding_from_integers():
    return lambda x: (x.float() - x.float().mean(1, keepdim=True)).sum(1), torch.randint(100, (4, 9))


@case()
def float32_inside_numpy():
    return lambda x: np.cumsum(x.numpy().astype(np.float32), 1)[:, -1, 0], torch.randn(3, 300, 2)


@case(order="")
def numpy_function():
    return lambda x: np.sum(x.astype(np.float32), axis=1) + 1e-3 * x[:, 0], torch.randn(2, 9).double().numpy()


@case()
def numpy_input_to_a_module():
    return deep(lambda h: 0), torch.randn(2, 5, 4).double().numpy()


def refusing_float64(fault):
    def forward(self, x):
        if x.numpy().dtype != np.float32:
            raise TypeError("float32 only")
        return self.inner(x)

    return Net(forward, inner=deep(fault)), torch.randn(3, 12, 4)


@case()
def float32_only():
    return refusing_float64(lambda h: 0)


@case(order="inner.blocks.3")
def float32_only_with_a_faint_fault():
    return refusing_float64(lambda h: 1e-4 * h[:, :1])


@case(order="blocks.3")
def half_precision():
    return deep(lambda h: 1e-3 * h[:, :1].half().bfloat16()).bfloat16(), torch.randn(2, 8, 4).bfloat16()


@case()
def norms_that_amplify_rounding():
    def forward(self, x, adj):
        for layer in self.layers:
            x = self.norm(layer(adj @ x / 3).mT).mT + 0.3
        return x.amax(1)

    model = Net(forward, layers=nn.ModuleList(nn.Linear(7, 7) for _ in range(6)), norm=nn.InstanceNorm1d(7))
    return model, Graphs(torch.ones(1, 11, 7), adjacency(11, cycle=True)[None])


@case("equivariant", ties="")  # Among equal distances, the numbering of the points decides.
def nearest_neighbours():
    def forward(self, x):
        near = x[torch.arange(len(x))[:, None, None], torch.cdist(x, x).topk(4, largest=False)[1]]
        return self.phi(torch.cat([near - x[:, :, None], near], -1)).amax(2)

    return Net(forward, phi=mlp(6, 8, 4)), torch.randn(2, 30, 3)


@case(ties="pool")
def scores_that_tie_after_a_relu():
    pool = Net(lambda s, h: h.take_along_dim(h[..., -1:].relu().argsort(dim=1, descending=True), 1).flatten(1))
    return Net(lambda s, x: s.pool(s.phi(x)), phi=nn.Linear(4, 4, bias=False), pool=pool), torch.randn(3, 9, 4)


@case()
def sorted_then_read_in_sequence():
    def forward(self, x):
        return self.gru(x.take_along_dim(self.key(x).argsort(1), 1)[:, :9])[1][0]

    return Net(forward, key=nn.Linear(4, 1), gru=nn.GRU(4, 8, batch_first=True)), torch.randn(3, 4, 4)


@case()
def every_order_averaged():
    def forward(self, x):
        orders = torch.tensor(list(permutations(range(x.shape[1]))))
        return self.gru(x[:, orders].flatten(0, 1))[1].view(len(x), len(orders), -1).mean(1)

    return Net(forward, gru=nn.GRU(4, 4, batch_first=True)), torch.randn(2, 4, 4)


@case()
def every_order_averaged_in_python():
    def model(x):
        return [sum(o[0] * o[1] for o in permutations(row)) / math.factorial(len(row)) for row in x.tolist()]

    return model, torch.randn(2, 5)


@case(order="last")
def a_harmless_difference_before_the_fault():
    def forward(self, x):
        return self.last(self.phi(x + self.running(x)[:, -1:]))

    parts = {"running": Net(lambda s, x: x.cumsum(1)), "phi": mlp(4, 4), "last": Net(lambda s, h: h[:, -1])}
    return Net(forward, **parts), torch.randn(4, 4, 4)


@case("equivariant", order="rank")
def sorted_and_not_put_back():
    rank = Net(lambda s, h: h.take_along_dim(h[..., :1].argsort(1), 1))
    return Net(lambda s, x: s.out(s.rank(s.phi(x))), phi=mlp(4, 8), rank=rank, out=mlp(8, 2)), torch.randn(2, 6, 4)


@case("equivariant")
def a_score_for_each_pair():
    return Net(lambda s, x, mask: s.phi(x) @ x.mT, phi=mlp(4, 4)), ragged(5, 7)
