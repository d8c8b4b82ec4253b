"""The fast sort is `torch.sort`: the same bits, and the same derivatives of every kind."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import combinations

import numpy as np
import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from elsewhere import DEVICE, Elsewhere
from permlab import sort_embedding
from permlab.sorting.fast_sort import floats, integers
from permlab.sorting.fast_sort.floats import sort_down
from support import ragged_mask, randn

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
SHAPES = [(40, 2, 3), (40, 5, 3), (2, 3, 8, 1), (30, 9, 4), (128, 5), (2, 620, 3), (1100, 20)]


def plain(values):
    return values.sort(dim=-2, descending=True, stable=True).values


def test_off_the_cpu_a_sort_is_stable_only_for_a_derivative_and_nothing_is_read_back(monkeypatch):
    asked, sort = [], torch.Tensor.sort
    monkeypatch.setattr(torch.Tensor, "sort", lambda self, **how: asked.append(how["stable"]) or sort(self, **how))
    x, key = torch.empty(4, 5, 2, device="meta"), torch.empty(2, 3, device="meta")  # Reading a value would raise.
    sort_embedding(x, key)
    with torch.no_grad():
        sort_embedding(x, key.clone().requires_grad_())
    assert asked == [False, False]
    sort_embedding(x, key.clone().requires_grad_())
    func.vmap(lambda each: sort_embedding(each, key))(x.clone().requires_grad_())
    with forward_ad.dual_level():
        sort_embedding(forward_ad.make_dual(x, x), key)
    assert asked[2:] == [True, True, True]


def among(*specials):
    def make(shape):
        chosen = torch.tensor(specials, dtype=torch.float64)[torch.randint(len(specials), shape)]
        return torch.where(torch.rand(shape) < 0.4, chosen, randn(*shape))

    return make


VALUES = {
    "distinct": lambda shape: randn(*shape),
    "ties": lambda shape: randn(*shape).round() + 0.0,
    "constant": torch.ones,
    "last bits": lambda shape: among(-1e4)(shape).round() + randn(*shape) * 10.0 ** -torch.randint(4, 17, shape),
    "every scale": lambda shape: randn(*shape) * 10 ** torch.randint(-320, 308, shape).double(),
    "zeros": among(0.0, -0.0),
    "padding": among(-torch.inf),
    "infinities": among(torch.inf, -torch.inf),
    "nan": among(torch.nan, -torch.nan, torch.inf, -torch.inf, 0.0, -0.0),
}


@pytest.fixture(autouse=True)
def blocks(monkeypatch):
    """Small inputs take the fast path too, in several blocks. The list gains an entry whenever it is taken."""
    taken, sort = [], floats.sort_in_place
    monkeypatch.setattr(floats, "LEAST_WORK", 1)
    monkeypatch.setattr(floats, "_BLOCK", 500)
    monkeypatch.setattr(floats, "sort_in_place", lambda keys: taken.append(sort(keys)))
    return taken


def same(ours, theirs):
    """Equal values and signs of zero, and NaN in the same places."""
    ours, theirs = ours.detach(), theirs.detach()
    equal = (ours == theirs) & (ours.signbit() == theirs.signbit()) | ours.isnan() & theirs.isnan()
    return (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype) and bool(equal.all())


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("merging", [False, True])
def test_values_and_gradients_are_those_of_torch(kind, dtype, merging, blocks, monkeypatch):
    monkeypatch.setattr(integers, "_partitions_slowly", lambda: merging)
    for shape in SHAPES[-2:] if merging else SHAPES:
        values, weights = VALUES[kind](shape).to(dtype), randn(*shape).to(dtype)
        before = values.clone()
        assert same(sort_down(values), plain(values))
        assert sort_down(values).is_contiguous()
        ours, theirs = sort_down(values.requires_grad_()), plain(values)
        assert same(ours, theirs)
        assert torch.equal(*(torch.autograd.grad(result, values, weights)[0] for result in (ours, theirs)))
        assert same(values, before)
    assert blocks


def test_the_comparison_sees_ties_and_zeros():
    values = torch.tensor([[0.0], [-0.0]])
    assert not same(plain(values), plain(values.flip(0)))


def test_rounding_alone_would_leave_columns_unsorted():
    numbers = VALUES["last bits"]((1, 620, 3)).numpy()
    places = np.empty(numbers.shape, np.int64)
    floats._rough_places(numbers, places, np.arange(3, dtype=np.uint32)[None, None])
    assert (np.diff(numbers.take(places), axis=1) > 0).any()


@pytest.mark.parametrize("n", range(1, 14))
def test_the_networks_sort_every_sequence_of_zeros_and_ones(n):
    """By the zero-one principle, they then sort everything."""
    bits = (np.arange(2**n)[:, None] >> np.arange(n)) & 1
    for run in (1, 2, 4):
        integers.merge_sort(merged := bits.copy(), run)
        assert np.array_equal(merged, np.sort(bits))
    integers.sort_in_place(columns := bits[..., None].copy())
    assert np.array_equal(columns[..., 0], np.sort(bits))


def test_views_empty_batches_and_threads(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    whole = randn(6, 40, 50)
    for values in (whole, whole.mT, whole[::2, 1::3], whole[:1].expand(4, -1, -1), whole[:0], whole[:, :1]):
        assert same(sort_down(values), plain(values))
        assert same(sort_down(values.detach().requires_grad_()), plain(values))


def test_results_and_gradients_survive_later_sorts_in_other_threads():
    """Whole numbers make the products exact. The shapes give blocks of whole sets, and blocks of some columns."""
    shapes = [(6, 5, 3), (3, 40, 4), (2, 300, 1), (2, 300, 9), (1, 620, 3)] * 4
    cases = [(randn(sets, n, 2).mul(9).round(), randn(2, columns).mul(9).round()) for sets, n, columns in shapes]

    def embeddings(case):
        x, key = case
        given = x.clone().requires_grad_()
        return sort_embedding(x, key), sort_embedding(given, key), given

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(embeddings, cases))
    for (x, key), (values, tracked, given) in zip(cases, results, strict=True):
        expected, weights = plain(given @ key), randn(*values.shape)
        assert torch.equal(x, given) and torch.equal(values, expected) and torch.equal(tracked, expected)
        assert torch.equal(*(torch.autograd.grad(each, given, weights)[0] for each in (tracked, expected)))


@pytest.mark.parametrize("shape", [(6, 5, 3), (3, 40, 4), (2, 300, 1), (2, 300, 9)])
def test_a_sort_that_may_overwrite_its_input_gives_the_same_values(shape, blocks):
    values = randn(*shape)
    for layout in (values.clone(), values.mT.contiguous().mT, values.transpose(0, 1).contiguous().transpose(0, 1)):
        assert same(sort_down(layout, overwrite=True), plain(values))
    assert blocks


def test_the_sort_keeps_no_more_memory_than_the_manual_says(monkeypatch):
    from permlab.sorting.fast_sort import buffers

    buffers.unused_buffers().clear()
    with ExitStack() as held:
        arrays = [held.enter_context(buffers.working_array([n], np.dtype("f8"))) for n in [2**21] + [5] * 20]
        assert not any(np.shares_memory(*pair) for pair in combinations(arrays, 2))
    assert sum(buffer.nbytes for buffer in buffers.unused_buffers()) == 32 * 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="the allocator is that of Linux")
def test_after_a_sort_the_process_still_returns_freed_arrays_to_the_system():
    """A small array follows each large one, so that no free can shorten the heap."""
    code = """
import numpy as np, psutil, torch
from permlab import sort_embedding
sort_embedding(torch.randn(16, 500, 3), torch.randn(3, 40))
before = psutil.Process().memory_info().rss
large, small = zip(*[(np.ones(2**21), np.ones(2**13)) for _ in range(10)])
del large
print((psutil.Process().memory_info().rss - before) >> 20)
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 16  # The arrays had 160 MiB.


@pytest.mark.parametrize("n", [5, 300])
def test_masks_keep_padding_out_of_values_and_gradients(n, blocks):
    mask, key = ragged_mask([0, 1, n // 2, n], n), randn(2, 3).requires_grad_()
    x = randn(4, n, 2).round().masked_fill(~mask[..., None], torch.nan).requires_grad_()
    alone = [plain(points[real] @ key) for points, real in zip(x, mask, strict=True)]
    theirs = torch.stack([torch.cat([rows, rows.new_zeros(n - len(rows), 3)]) for rows in alone])
    ours, weights = sort_embedding(x, key, mask), randn(4, n, 3)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(result, (x, key), weights) for result in (ours, theirs)))
    assert blocks


def test_long_sets_give_a_tensor_that_can_be_viewed_and_changed():
    x, key = randn(2, 300, 2).round(), randn(2, 3).round()
    for points in (x, x.clone().requires_grad_()):
        assert torch.equal(sort_embedding(points, key).mul_(2).view(2, -1), 2 * plain(x @ key).flatten(1))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("n", [4, 10])
def test_second_and_forward_mode_derivatives(n, blocks):
    inputs = randn(n, 2).requires_grad_(), randn(2, 2).requires_grad_()
    assert torch.autograd.gradcheck(sort_embedding, inputs, check_batched_grad=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(sort_embedding, inputs)
    assert torch.autograd.gradgradcheck(sort_embedding, inputs, check_fwd_over_rev=True, fast_mode=True)
    assert blocks


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_tangent_follows_its_value_through_ties(blocks):
    values, tangent = randn(3, 20, 4).round(), randn(3, 20, 4)
    with forward_ad.dual_level(), torch.no_grad():
        ours, theirs = (forward_ad.unpack_dual(f(forward_ad.make_dual(values, tangent))) for f in (sort_down, plain))
    assert same(ours.primal, theirs.primal)
    assert same(ours.tangent, theirs.tangent)
    assert blocks


def cubes(f):
    return lambda values: (f(values) ** 3).cumsum(-2).sum()


TRANSFORMS = {
    "vmap": func.vmap,
    "grad": lambda f: func.grad(cubes(f)),
    "vmap of grad": lambda f: func.vmap(func.grad(cubes(f))),
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "hessian": lambda f: func.hessian(cubes(f)),
    "functionalize": func.functionalize,
    "make_fx": lambda f: make_fx(lambda values: f(values))(randn(2, 5, 3)),
    "trace": lambda f: torch.jit.trace(f, randn(2, 5, 3)),
    "compile": lambda f: torch.compile(f, backend="eager", fullgraph=True),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_and_tracers_see_the_sort(name):
    values = randn(2, 5, 3).round()
    assert same(TRANSFORMS[name](sort_down)(values), TRANSFORMS[name](plain)(values))


def test_other_devices_types_and_subclasses_are_left_to_torch(blocks):
    class Tagged(torch.Tensor):
        pass

    values = randn(2, 5, 3)
    with Elsewhere():
        assert same(sort_down(values.to(DEVICE)).held, plain(values))
    assert sort_down(values.to("meta")).is_meta
    assert type(sort_down(values.as_subclass(Tagged))) is Tagged
    assert torch.equal(sort_down(values.long()), plain(values.long()))
    assert not blocks


def test_inference_mode_and_autocast():
    x, key = torch.randn(3, 40, 2), torch.randn(2, 3)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        assert same(sort_embedding(x, key), plain(x @ key))
