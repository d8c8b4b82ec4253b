"""The diagnoses call a model as the audit does, and their figures are those of a plain loop."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from audited import Net
from permlab import Index, Lengths, Sets, audit, landscape, orbit_variance, sensitivity
from permlab._core import borrowed_generators
from permlab.calling import read_inputs
from permlab.calling.unmasked import has_run
from permlab.diagnosis.landscape import gradient_field, tangents_at, walk
from support import orders, randn, refused

SIZES = [4, 2, 3]
MASK = torch.arange(4) < torch.tensor(SIZES)[:, None]


def looped(f, sets):
    """The orbit variance of each set, from one call for each order."""
    outputs = (torch.stack([f(x[None, order]).flatten() for order in orders(len(x))]) for x in sets)
    return torch.stack([each.detach().double().var(0, correction=0).sum() for each in outputs])


def deep_sets():
    phi = nn.Sequential(nn.Linear(2, 8), nn.Dropout(0.5), nn.Tanh())
    return Net(lambda s, x: s.norm(s.phi(x).sum(1))[:, :1], phi=phi, norm=nn.BatchNorm1d(8)).double()


@pytest.mark.parametrize("form", [lambda x: x, lambda x: (x,)], ids=["array", "tuple"])
@pytest.mark.parametrize("hidden", [False, True])
def test_a_module_in_training_mode_is_measured_without_dropout_and_left_alone(form, hidden):
    net, x = deep_sets(), randn(1, 4, 2)
    model = (lambda x: net(x)) if hidden else net
    before, state = copy.deepcopy(net.state_dict()), torch.get_rng_state()
    assert orbit_variance(model, form(x)).mean < 1e-28
    assert orbit_variance(model, form(x), samples=5).mean < 1e-28
    assert sensitivity(model, form(x)).within_rounding
    view = landscape(model, form(x))
    assert view.within_rounding
    tangents_at(model, form(x), view, 0)
    gradient_field(model, form(x), view)
    assert all(each.training for each in net.modules())
    assert all(each.grad is None for each in net.parameters())
    assert torch.equal(state, torch.get_rng_state())
    assert_close(net.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("samples", [None, 6])
def test_rows_are_compared_by_element_only_where_they_follow_the_elements(samples):
    x = randn(2, 3, 3)
    equivariant = [nn.Linear(3, 3).double(), lambda x: x.mT, lambda x: x @ x.mT, lambda x: (x.sum(1), x.tanh())]
    invariant = [lambda x: x.sum(1), lambda x: x.sort(1).values]  # Three features, and three elements.
    for model in equivariant + invariant:
        assert max(orbit_variance(model, each, samples=samples).mean for each in (x, (x,))) < 1e-28
    for faulty in (lambda x: x.cumsum(1), lambda x: x[:, 0]):
        dense, apart = (orbit_variance(faulty, each, samples=samples).values for each in (x, (x,)))
        assert dense.min() > 0.01
        assert_close(dense, apart)
    rows = torch.stack([x[0, order].cumsum(0)[torch.as_tensor(order).argsort()] for order in orders(3)])
    assert orbit_variance(lambda x: x.cumsum(1), x).values[0] == pytest.approx(rows.var(0, correction=0).sum())


@pytest.mark.parametrize(
    "noise",
    [lambda: torch.rand(()), lambda: torch.randint(2, ()), np.random.rand, random.random, random.Random(0).random],
)
def test_a_function_that_stays_random_is_refused(noise):
    x = randn(1, 3, 2)
    for diagnose in (orbit_variance, sensitivity, landscape):
        with refused("different outputs for the same input"):
            diagnose(lambda x: x.sum((1, 2)) + noise(), x)


@pytest.mark.parametrize("form", [lambda x: x, lambda x: (x,)], ids=["array", "tuple"])
@pytest.mark.parametrize("leak", [lambda x: x.cumsum(0), lambda x: x + x[-1], lambda x: x / x.abs().max()])
def test_examples_that_affect_each_other_run_alone(leak, form):
    x = randn(3, 3, 2)
    assert orbit_variance(lambda x: leak(x.sum(1)), form(x)).mean < 1e-28
    assert_close(orbit_variance(lambda x: leak(x[:, 0]), form(x)).values, looped(lambda x: leak(x[:, 0]), x))
    view = landscape(lambda x: leak(x[:, 0, 0]), form(x[:1]))
    assert_close(view.at_vertices, torch.cat([leak(x[:1, order[0], 0]) for order in view.polytope.orders]))


class Cached(nn.Module):
    """It is invariant, but keeps the weights of the first input that it sees."""

    weights = None

    def forward(self, x):
        self.weights = x.softmax(1) if self.weights is None else self.weights
        return (self.weights * x).sum(1)


@pytest.mark.parametrize("form", [lambda x: x, lambda x: (x,)], ids=["array", "tuple"])
def test_a_stale_cache_shows_as_it_does_in_a_loop_and_stays_empty(form):
    model, x = Cached(), randn(2, 3, 2)
    expected = torch.cat([looped(Cached(), each[None]) for each in x])
    assert expected.min() > 0.01
    assert_close(orbit_variance(model, form(x)).values, expected)
    assert model.weights is None


def test_orders_share_calls_where_that_is_sound():
    def forward(s, x):
        s.last = x  # Keeping something for inspection does no harm.
        calls.append(len(x))
        return x[:, 0]

    calls = []
    orbit_variance(Net(forward), randn(2, 7, 2))
    assert len(calls) < 30 and max(calls) == 1024


def test_sampled_and_exact_figures_leave_out_the_same_padding():
    x, last = randn(3, 4, 2), lambda x, mask=None: x[:, -1]
    expected = looped(last, [each[:size] for each, size in zip(x, SIZES, strict=True)])
    assert_close(orbit_variance(last, Sets(x, MASK)).values, expected)
    assert_close(orbit_variance(last, Sets(x, MASK), samples=2000).values, expected, rtol=0.15, atol=0)


@pytest.mark.parametrize("form", [lambda x: x, lambda x: (x,)], ids=["array", "tuple"])
@pytest.mark.parametrize("left", [False, True])
def test_padding_without_a_mask_stays_in_place_as_in_the_audit(form, left):
    x, weights = randn(3, 4, 2) * MASK[..., None], randn(4, 1)
    x, mask = (x.flip(1), MASK.flip(1)) if left else (x, MASK)
    first_two = lambda x: x[:, -2:].sum(1) if left else x[:, :2].sum(1)  # noqa: E731
    assert "padded without a mask" in str(audit(first_two, form(x), max_calls=8))
    assert sensitivity(first_two, form(x), example=1).within_rounding
    assert not sensitivity(lambda x, mask: first_two(x), Sets(x, torch.ones_like(mask)), example=1).within_rounding
    assert orbit_variance(torch.tanh, form(x)).mean < 1e-28

    def padded_loop(each, real):
        return looped(lambda rows: (each.index_put((real,), rows[0]) * weights).sum(), [each[real]])

    weighted = lambda x: (x * weights).sum((1, 2))  # noqa: E731
    assert_close(orbit_variance(weighted, form(x)).values, torch.cat([*map(padded_loop, x, mask)]))
    assert_close(landscape(weighted, form(x), example=2).at_vertices.var(correction=0), padded_loop(x[2], mask[2])[0])


def test_the_quick_look_for_padding_misses_no_run_that_the_audit_reads():
    generator, found = np.random.default_rng(0), []
    model = nn.Embedding(50, 1, padding_idx=7)
    for _ in range(300):
        shape = generator.integers([1, 2, 1], [6, 7, 4])
        x = generator.normal(size=shape) if generator.random() < 0.5 else generator.integers(50, size=shape)
        mark = [0, 0, 7, -1, -100, x[0, 0].copy()][generator.integers(6)]
        for each in x:
            blank = generator.integers(shape[1])
            each[shape[1] - blank :] = mark
        x = torch.from_numpy(x).flip(1) if generator.random() < 0.3 else torch.from_numpy(x)
        x = x.squeeze(2) if generator.random() < 0.7 else x
        found.append(read_inputs(x, model=model).schema.axes["n"].unmasked)
        assert has_run(x, model) or not found[-1], x
    assert 20 < sum(found) < 280 and not has_run(randn(64, 5, 2))


def test_a_model_of_one_shape_keeps_its_padding_or_its_batch():
    x, weights = randn(3, 4, 2), randn(8)
    fixed_width = lambda x, mask: (x * mask[..., None]).flatten(1) @ weights  # noqa: E731
    fixed_batch = lambda x, mask: fixed_width(x, mask).view(3, 1)  # noqa: E731
    sets = [each[:size] for each, size in zip(x, SIZES, strict=True)]
    expected = looped(lambda x: x.flatten(1) @ weights[: x[0].numel()], sets)
    for model in (fixed_width, fixed_batch):
        for inputs in (Sets(x, MASK), (x, MASK)):
            assert_close(orbit_variance(model, inputs).values, expected)


def test_functions_get_the_arrays_and_the_precision_that_they_are_written_for():
    x, linear = randn(2, 3, 2), nn.Linear(2, 1)
    expected = looped(lambda x: x[:, 0], x)
    for model in (lambda x: np.take(x.copy(), 0, axis=1), lambda x: x.select(1, 0), lambda x: x[:, :1].max(1)[0]):
        assert_close(orbit_variance(model, x.numpy()).values, expected)
    expected = looped(lambda x: linear(x[:, 0]), x.float())
    assert_close(orbit_variance(lambda x: linear(x[:, 0]), (x.numpy(),)).values, expected, rtol=1e-4, atol=0)


def test_a_model_may_differentiate_in_its_forward_pass():
    def forces(x):
        return torch.autograd.grad(torch.cdist(x.requires_grad_(), 2 * x).sum(), x)[0]

    assert orbit_variance(forces, randn(2, 3, 2)).mean < 1e-20


def test_a_landscape_and_its_slopes_are_the_same_in_every_form():
    x, w = randn(3, 4, 2), randn(4)

    def measured(model, inputs, **options):
        view = landscape(model, inputs, **options)
        tangents = tangents_at(model, inputs, view, 1)
        point = walk(model, inputs, view, 1, tangents[0].matrix, 0.5).output
        return view.on_surface, [each.slope for each in tangents], point, gradient_field(model, inputs, view)[1]

    def of_numpy(points, lengths):
        return np.tanh(points.copy()[:, 1]) @ w.numpy()[: points.shape[2]]

    expected = measured(lambda x: x[..., 1].tanh() @ w[:3], x[2:, :3])
    rows = measured(lambda x, mask: x.tanh() * w[: x.shape[1], None], Sets(x, MASK), example=2, entry=1)
    assert_close(rows, expected)
    inputs = {"points": x.mT.numpy(), "lengths": np.array(SIZES)}
    axes = {"points": "b _ n", "lengths": Lengths("b", of="n")}
    assert_close(measured(of_numpy, inputs, example=2, axes=axes), expected, rtol=1e-5, atol=1e-6)


def test_a_landscape_refuses_what_cannot_be_averaged():
    embedding, edges = nn.Embedding(5, 1), torch.tensor([[0, 1], [1, 2]])
    with refused("token ids"):
        landscape(lambda ids: embedding(ids)[:, 0], torch.tensor([[1, 2, 3]]))
    with refused("integers or texts"):
        landscape(lambda frame: frame["count"].iloc[0], pd.DataFrame({"count": [1, 2, 4]}))
    with refused("edges holds positions"):
        landscape(lambda x, edges: x[0], (randn(3, 1), edges), axes=("n _", Index("_ e", into="n")))
    with refused("3 numbers"):
        landscape(lambda x: x.cumsum(1), randn(1, 3))
    with pytest.raises(RuntimeError, match="size"):
        landscape(lambda x: x @ randn(7), randn(1, 3))


def test_threads_may_share_a_model():
    model, x = deep_sets().eval(), randn(2, 4, 2)
    addresses, expected = [each.data_ptr() for each in model.state_dict().values()], model(x)

    def unmoved(x):
        assert [each.data_ptr() for each in model.state_dict().values()] == addresses
        return model(x) + x[:, 0, :1]

    with ThreadPoolExecutor(4) as pool:
        variances = [pool.submit(orbit_variance, unmoved, x) for _ in range(8)]
        outputs = [pool.submit(model, x) for _ in range(8)]
    for variance, output in zip(variances, outputs, strict=True):
        assert_close(variance.result().values, x[..., 0].var(1, correction=0))
        assert_close(output.result(), expected)


def test_a_walk_on_a_quiet_module_does_not_wait_for_another_threads_sandbox():
    model, x = deep_sets().eval(), randn(1, 4, 2)
    view, centre = landscape(model, x), torch.full((4, 4), 0.25, dtype=torch.float64)
    with ThreadPoolExecutor(1) as pool, borrowed_generators():
        quiet = pool.submit(walk, model, x, view, 0, centre, 0.5).result(timeout=60)
    assert walk(model.train(), x, view, 0, centre, 0.5).output == quiet.output


def test_noise_is_seen_in_half_precision():
    with refused("different outputs"):
        orbit_variance(lambda x: x.amax(1) * torch.rand(()), randn(1, 3).bfloat16())


@pytest.mark.parametrize("marks_real", [True, False])
@pytest.mark.parametrize("rows", [False, True])
def test_an_optional_mask_gets_the_meaning_that_the_model_gives_it(marks_real, rows):
    def model(x, mask=None):
        sums = (x if mask is None else x * (mask == marks_real)[..., None]).cumsum(1)
        return sums if rows else sums.sum(1)

    x = randn(3, 4, 2)
    expected = torch.cat([orbit_variance(model, x[row, None, :size]).values for row, size in enumerate(SIZES)])
    assert expected.min() > 0.01
    assert_close(orbit_variance(model, Sets(x, MASK)).values, expected)
