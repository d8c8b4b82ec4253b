import itertools
import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from permlab import (
    LayerOutput,
    encoding_variance,
    landscape,
    orbit_variance,
    projected_gradient,
    sensitivity,
    soft_permutations,
)
from permlab.diagnosis.landscape import gradient_field, tangents_at, walk
from permlab.models.layers import Shape
from permlab.models.transformers import Transformer
from support import orders, randn, random_batch, refused


def linear(weights):
    return lambda x: x @ weights


def largest(x):
    return x.amax(1)


def test_orbit_variance_of_a_linear_model_is_hoeffdings():
    w, x = randn(5), randn(3, 5)
    expected = (w - w.mean()).square().sum() * x.var(1)
    assert_close(orbit_variance(linear(w), x).values, expected)
    sampled = orbit_variance(linear(w), x, samples=3000)
    assert not sampled.exact
    assert_close(sampled.values, expected, rtol=0.1, atol=0)
    assert orbit_variance(largest, x).mean < 1e-30


def test_the_thesis_scaling_sums_over_pairs_of_unit_outputs():
    w, x = randn(3, 2), randn(1, 3)
    units = [x[0, order] @ w / (x[0, order] @ w).norm() for order in orders(3)]
    expected = sum((a - b).square().sum() for a, b in itertools.product(units, units))
    assert orbit_variance(linear(w), x, scaling="thesis").mean == pytest.approx(expected.item())


@pytest.mark.parametrize("n", [1, 5, 12])
def test_the_worst_order_is_the_one_of_the_rearrangement_inequality(n):
    w, x = randn(n).sort().values, randn(1, n).sort().values
    result = sensitivity(linear(w), x)
    assert result.exact == (n <= 7)
    assert_close(result.worst_output, x.flip(1) @ w)
    assert_close(x[:, result.worst_order] @ w, result.worst_output)
    assert_close(result.swap_effects, -(w[:, None] - w) * (x.T - x))


def test_rounding_is_told_from_dependence():
    x = torch.randn(1, 30)
    assert sensitivity(lambda x: x.sum(1), x).within_rounding
    assert not sensitivity(lambda x: x.sum(1) + 1e-3 * x[:, 0], x).within_rounding


def test_an_invariant_model_is_equal_at_the_vertices_and_need_not_be_flat_between():
    view = landscape(largest, torch.tensor([[1.0, 5.0, 2.0]]))
    assert view.spread == 0
    assert view.on_surface.min() == pytest.approx(8 / 3)
    assert tangents_at(largest, torch.tensor([[1.0, 5.0, 2.0]]), view, 0)[1].slope == pytest.approx(-2)


def test_vertices_tangents_and_walks_agree_with_direct_evaluation():
    w, x = randn(6), randn(1, 6)
    view = landscape(linear(w), x, [0, 2, 3, 5])
    for vertex in (0, 9, 23):
        here = x[0, view.order_at(vertex, 6)]
        assert_close(view.at_vertices[vertex], here @ w)
        for tangent in tangents_at(linear(w), x, view, vertex):
            places, end = list(tangent.swap or [0, 2, 3, 5]), here.clone()
            end[places] = here[places].flip(0) if tangent.swap else here[places].mean()
            change, length = float((end - here) @ w), 2 if tangent.swap else math.sqrt(3)
            assert (tangent.change, tangent.slope) == pytest.approx((change, change / length))
            halfway = walk(linear(w), x, view, vertex, tangent.matrix, length / 2)
            assert halfway.output == pytest.approx(float(here @ w) + change / 2)
            assert_close(halfway.point, (view.polytope.vertices[vertex] + tangent.target) / 2)


def test_the_drawn_gradient_is_that_of_the_colours():
    w, x = randn(3), torch.arange(3.0).double()[None]  # for this x the drawing is the input's own permutohedron
    view = landscape(linear(w), x)
    _, vectors = gradient_field(linear(w), x, view)
    assert_close((view.polytope.vertices @ vectors.T), (view.at_vertices - w.sum())[:, None].expand(-1, len(vectors)))
    assert_close(vectors.norm(dim=1), projected_gradient(linear(w), x).norm().detach().expand(len(vectors)))


def test_proposition_5_the_projected_gradient_of_a_linear_model():
    w = randn(7)
    norms = projected_gradient(linear(w), randn(4, 7)).flatten(1).norm(dim=1)
    assert np.allclose(norms.detach(), np.std(w.numpy(), ddof=1) * math.sqrt(6))


@pytest.mark.parametrize(
    ("f", "vanishes"),
    [
        (lambda x: 3 * x.sum(1) + 1, True),
        (lambda x: x.sum(1).square(), True),  # not affine, so Theorem 5 as printed is false
        (lambda x: x.sum(1).sin().prod(1), True),
        (largest, False),  # invariant, but no function of the sum
        (lambda x: x.square().sum(1), False),
    ],
)
def test_corrected_theorem_5_zero_penalty_means_a_function_of_the_sum(f, vanishes):
    x = randn(20, 5, 2)
    inside = soft_permutations(torch.ones(20, 5), None, "stick-breaking") @ x
    assert (projected_gradient(f, inside).abs().max() < 1e-12) == vanishes
    assert torch.allclose(f(x), f(x.mean(1, keepdim=True).expand_as(x))) == vanishes


def test_the_projection_ignores_padding():
    result = projected_gradient(lambda x, mask: x.sum((1, 2)).exp(), random_batch("sets", 2, [2, 4], 5))
    assert result.abs().max() < 1e-12


def test_zero_encoding_variance_implies_invariance_but_not_the_reverse():
    model, x = Transformer(Shape(1, 1, 4), 8).double().requires_grad_(False), randn(2, 4, 1)
    model.encoding.copy_(randn(1, 8).expand(4, 8))
    assert encoding_variance(model.encoding) < 1e-30
    assert orbit_variance(model, x).mean < 1e-25
    model.encoding[:, 0] = torch.arange(4)
    assert orbit_variance(model, x).mean > 1e-9
    for layer in (model.attend.query, model.attend.key, model.attend.value):
        layer.weight[:, 0] = 0
    assert encoding_variance(model.encoding) == pytest.approx(1.25)
    assert orbit_variance(model, x).mean < 1e-25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sensitivity(largest, randn(2, 3)), r"inputs\[:1\]"),
        (lambda: sensitivity(largest, randn(1, 500)), "limit of 200"),
        (lambda: orbit_variance(largest, randn(1, 12)), "sample them"),
        (lambda: orbit_variance(lambda x: "text", randn(1, 3)), "have it return a tensor"),
        (lambda: sensitivity(lambda x: x[:, 0].log(), -torch.ones(1, 3)), "NaN or infinity"),
        (lambda: landscape(largest, randn(1, 6), [0, 1]), "three or four"),
    ],
)
def test_bad_input_is_named(call, message):
    with refused(message):
        call()


def test_the_thesis_scaling_of_an_invariant_model_is_zero_where_the_factorial_overflows():
    x = torch.randn(2, 100, 1)
    assert orbit_variance(lambda x: x.amax(1), x, samples=4, scaling="thesis").values.tolist() == [0, 0]
    assert orbit_variance(lambda x: x[:, 0], x, samples=4, scaling="thesis").mean > 1e300
    with refused("no example"):
        orbit_variance(lambda x: x.amax(1), x[:0])


@pytest.mark.parametrize("n", [3, 4])
def test_colours_from_the_vertices_are_flat_for_an_invariant_model_and_for_no_other(n):
    x = torch.arange(float(n)).view(1, n, 1)
    largest, first = (landscape(model, x) for model in (lambda x: x.amax(1), lambda x: x[:, 0]))
    assert_close(largest.from_vertices, torch.full_like(largest.on_surface, n - 1))
    assert largest.on_surface.min() < n - 1.2  # The maximum of a blend is lower.
    nearest = torch.cdist(first.polytope.vertices.double(), first.surface.points.double()).argmin(1)
    assert_close(first.from_vertices[nearest], first.at_vertices)


@pytest.mark.parametrize("with_gradients", [False, True])
def test_a_layers_output_is_not_changed_by_a_following_layer_that_works_in_place(with_gradients):
    network, x = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.ReLU(inplace=True)), torch.randn(5, 3)
    with torch.set_grad_enabled(with_gradients):
        assert torch.equal(LayerOutput(network, "0")(x), network[0](x)) and (network[0](x) < 0).any()
