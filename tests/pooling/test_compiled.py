"""Under torch.compile and torch.export, each pooling gives what it gives without them."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import JanossyPooling, PoolingAggregation, QuantilePooling, RelationalPooling, sort_embedding
from permlab.pooling import (
    AttentionPooling,
    IdentityPooling,
    KernelPooling,
    LastColumnPooling,
    OrderingPooling,
    Set2SetPooling,
    SumPooling,
)
from support import ragged_mask

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
N, D = 3, 4


class Embedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.key = nn.Parameter(torch.randn(D, 5))

    def forward(self, x, mask=None):
        return sort_embedding(x, self.key, mask)


class Reader(nn.Module):
    """It depends on order, and reads sequences of any length."""

    def forward(self, x, adj=None):
        return (x if adj is None else adj @ x).cumsum(1).tanh().sum(1)


POOLINGS = {
    "sort_embedding": Embedding,
    "quantiles": lambda: QuantilePooling(torch.randn(D, 5), 4, learn=True),
    "ordering": lambda: OrderingPooling(torch.randn(D, 5)),
    "sum": SumPooling,
    "identity": IdentityPooling,
    "last column": LastColumnPooling,
    "kernels": lambda: KernelPooling(torch.randn(6, D)),
    "attention": lambda: AttentionPooling(D),
    "set2set": lambda: Set2SetPooling(D),
    "janossy": lambda: JanossyPooling(Reader()),
    "pairs": lambda: JanossyPooling(Reader(), k=2),
    "subsets": lambda: JanossyPooling(Reader(), k=2, order="subsets"),
    "sorted": lambda: JanossyPooling(Reader(), order="sorted"),
}


def compiled(module, _):
    torch.compiler.reset()
    return torch.compile(module, fullgraph=True, backend="aot_eager")


def exported(module, example):
    return torch.export.export(module, example).module()


def assert_same(transform, module, draw):
    """The inputs that it is compared on are not those that it was traced with."""
    first, second = draw(), draw()
    traced = transform(module, first)
    traced(*first)
    x = second[0].requires_grad_(transform is compiled)
    assert_close(ours := traced(*second), theirs := module(*second))
    if x.requires_grad:
        assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in (ours, theirs)))


@pytest.mark.parametrize("transform", [exported, compiled])
@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("name", POOLINGS)
@pytest.mark.sampled(every=60)
def test_a_pooling_is_traced_whole(name, masked, transform):
    def draw():
        return torch.randn(3, N, D), *([ragged_mask(torch.randperm(3) + 1, N)] if masked else [])

    assert_same(transform, POOLINGS[name](), draw)


@pytest.mark.slow
@pytest.mark.parametrize("transform", [exported, compiled])
def test_sampled_orders_and_graphs_are_traced_too(transform):
    assert_same(transform, JanossyPooling(Reader(), samples=3, seed=7).eval(), lambda: (torch.randn(3, 6, D),))
    assert_same(transform, RelationalPooling(Reader()), lambda: (torch.randn(2, N, D), torch.randn(2, N, N)))
    x = torch.randn(3, 6, D)
    in_training = transform(JanossyPooling(Reader(), train_samples=1), (x,))
    assert not torch.equal(in_training(x), in_training(x))


@pytest.mark.slow
@pytest.mark.parametrize("transform", [exported, compiled])
@pytest.mark.parametrize(("name", "size"), [("quantiles", None), ("ordering", 9)])
def test_an_aggregation_is_traced_whole(name, size, transform):
    class Readout(nn.Module):
        def __init__(self):
            super().__init__()
            self.aggregate = PoolingAggregation(POOLINGS[name](), size)

        def forward(self, x, index):
            return self.aggregate(x, index, dim_size=4)

    assert_same(transform, Readout(), lambda: (torch.randn(9, D), torch.randint(3, (9,))))
