import math

import numpy as np
import ot
import pytest
import torch
from scipy.spatial import ConvexHull
from scipy.stats import chisquare
from torch.testing import assert_close

import permlab
from permlab import Graphs, Sets, orbit_distance
from permlab.symmetry.orders import permutation_matrix, reversing_orders, shuffling_orders
from support import brute_distance, orders, randn, random_batch, refused


@pytest.mark.parametrize("n", [1, 2, 5])
def test_all_orders_lists_each_once(n):
    assert permlab.all_orders(n).tolist() == orders(n)


def test_shuffles_are_uniform_and_leave_padding_alone():
    mask = torch.tensor([True, False, True, True]).expand(6000, 4)
    drawn = shuffling_orders(mask)
    counts = drawn.unique(dim=0, return_counts=True)[1]
    assert (drawn[:, 1] == 1).all()
    assert len(counts) == 6
    assert chisquare(counts).pvalue > 0.001
    assert reversing_orders(mask[:1]).tolist() == [[3, 1, 2, 0]]


def test_a_permutation_matrix_mixes_as_its_order_permutes():
    graphs = Graphs(randn(2, 4, 3), randn(2, 4, 4, 2))
    for order in orders(4):
        mixed, permuted = graphs.mix(permutation_matrix(torch.tensor(order))), graphs.permute(order)
        assert_close(permuted.x, graphs.x[:, order])
        assert_close(permuted.adj, graphs.adj[:, order][:, :, order])
        assert_close(mixed.values, permuted.values)


def test_trimming_keeps_the_real_elements_in_sequence():
    batch = random_batch("graphs", 2, [3, 1], 6)
    trimmed, real = batch.trimmed(), batch.mask[0]
    assert_close(trimmed.x[0], batch.x[0, real])
    assert_close(trimmed.adj[0], batch.adj[0, real][:, real])


@pytest.mark.parametrize("n", [1, 2, 4, 6, 7])
def test_orbit_distance_is_the_least_over_all_orders(n):
    x, y = randn(2, 3, n, 2).round(decimals=1)
    x[0, -1] = x[0, 0]
    assert_close(orbit_distance(x, y), torch.tensor([brute_distance(a, b) for a, b in zip(x, y, strict=True)]))


@pytest.mark.parametrize("n", [3, 40])
def test_squared_orbit_distance_is_n_times_squared_wasserstein(n):
    x, y = randn(2, n, 3).numpy()
    wasserstein = ot.emd2(np.full(n, 1 / n), np.full(n, 1 / n), ot.dist(x, y))
    assert orbit_distance(x, y).item() ** 2 == pytest.approx(n * wasserstein)
    assert orbit_distance(x, y).item() ** 2 != pytest.approx(wasserstein)  # as the talk has it


def test_orbit_distance_does_not_round_whole_numbers():
    for start in (1_700_000_000, 1_700_000_000 * 10**9, -(2**62)):
        x, y = [[start], [start + 30]], [[start + 10], [start + 50]]
        assert orbit_distance(x, y).item() == pytest.approx(math.hypot(10, 20))
    assert orbit_distance([[1_700_000_001, 0]], torch.tensor([[1.7e9, 0]])) == 1
    assert orbit_distance(*torch.tensor([[[0]], [[200]]], dtype=torch.uint8)) == 200


@pytest.mark.parametrize("shape", [(4, 1), (4, 2), (7, 2)])
def test_orbit_distance_holds_in_every_type_and_at_every_scale(shape):
    x, y = randn(2, *shape).bfloat16().double()
    expected = brute_distance(x, y)
    cases = {torch.float16: [1, 2**13], torch.bfloat16: [1, 2**100], torch.float32: [1e19, 1e-25, 1e37, 1e-36]}
    for dtype, scales in (cases | {torch.float64: [1e200, 1e-200]}).items():
        factors = torch.tensor([float(scale) for scale in scales], dtype=torch.float64)
        found = orbit_distance(*((points * factors[:, None, None]).to(dtype) for points in (x, y)))
        assert (found / factors).tolist() == pytest.approx([expected] * len(scales), rel=1e-5)


def test_orbit_distance_sees_a_tiny_difference_beside_a_large_point():
    x, y = torch.tensor([[[1, 0], [0, 1e-25], [0, 5e-25]], [[0, 6e-25], [1, 0], [0, 1e-25]]])
    assert orbit_distance(x, y).item() / 1e-25 == pytest.approx(1, rel=1e-5)


def test_orbit_distance_on_a_line_sorts_and_needs_no_solver(monkeypatch):
    monkeypatch.delattr("scipy.optimize.linear_sum_assignment")
    x, y = randn(2, 20_000, 1)
    assert_close(orbit_distance(x, y), (x.sort(0).values - y.sort(0).values).norm())
    assert torch.autograd.gradcheck(orbit_distance, (x[:8].requires_grad_(), y[:8].requires_grad_()))


def test_orbit_distance_is_zero_on_an_orbit_and_has_a_gradient():
    x = 1e6 + randn(9, 2)
    assert orbit_distance(x, x.flip(0)) == 0
    assert torch.autograd.gradcheck(orbit_distance, (randn(4, 2).requires_grad_(), randn(4, 2).requires_grad_()))


@pytest.mark.parametrize("n", [2, 3, 7])
def test_steps_follow_their_formulas(n):
    eye, c = torch.eye(n, dtype=torch.float64), 0.5 / math.sqrt(n - 1)
    assert_close(permlab.center_step(n, 0.5), (1 - c) * eye + c / n)
    swap = eye[[n - 1, *range(1, n - 1), 0]]
    assert_close(permlab.segment_step(n, 0.5, (0, n - 1)), 0.75 * eye + 0.25 * swap)
    assert_close(permlab.segment_step(n, 2, (0, n - 1)), swap)


def test_the_tangent_depends_on_epsilon_for_graphs_and_not_for_sets():
    near, far = permlab.center_step(4, 0.1), permlab.center_step(4, 1.0)
    graphs = Graphs(randn(1, 4, 2), randn(1, 4, 4))
    assert_close(permlab.tangent(graphs.x, near), (far @ graphs.x - graphs.x))
    assert_close(permlab.tangent(graphs, near).adj, (near @ graphs.adj @ near.T - graphs.adj) / 0.1)
    assert not torch.allclose(permlab.tangent(graphs, near).adj, permlab.tangent(graphs, far).adj, atol=0.01)


def test_the_permutohedron_is_the_convex_hull_of_the_orders():
    solid = permlab.permutohedron(4)
    vertices = solid.vertices
    assert_close(torch.cdist(vertices, vertices), torch.cdist(solid.orders.double(), solid.orders.double()))
    planes = np.unique(ConvexHull(vertices.numpy()).equations.round(9) + 0, axis=0)
    on_plane = np.abs(vertices.numpy() @ planes[:, :3].T + planes[:, 3]) < 1e-7
    assert {frozenset(face) for face in solid.faces} == {frozenset(np.flatnonzero(rim).tolist()) for rim in on_plane.T}
    shortest = ((torch.cdist(vertices, vertices) - math.sqrt(2)).abs() < 1e-9).triu().nonzero()
    assert solid.edges.tolist() == shortest.tolist()


@pytest.mark.parametrize("n", [3, 4])
def test_the_surface_covers_the_faces_with_doubly_stochastic_matrices(n):
    solid = permlab.permutohedron(n)
    surface, hull = solid.surface(3), ConvexHull(solid.vertices.numpy())
    sides = surface.points[surface.triangles[:, 1:]] - surface.points[surface.triangles[:, :1]]
    assert (torch.linalg.det(sides @ sides.mT).sqrt() / 2).sum() == pytest.approx(hull.volume if n == 3 else hull.area)
    for axis in (1, 2):
        assert_close(surface.matrices.sum(axis), torch.ones(len(surface.points), n, dtype=torch.float64))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Sets(torch.ones(8, 6, 1), torch.ones(8, 5)), r"pass a mask of shape \(8, 6\)"),
        (lambda: Sets([1, 2, 3]), r"x\[None\]"),
        (lambda: Sets([[1, 2], [3]]), "equal length"),
        (lambda: Graphs(torch.ones(2, 3, 1), torch.ones(2, 3, 4)), r"adj of shape \(2, 3, 3\)"),
        (lambda: orbit_distance(torch.ones(3, 2), torch.ones(4, 2)), "sets of one shape"),
        (lambda: orbit_distance([[math.nan]], [[1.0]]), "NaN"),
        (lambda: permlab.all_orders(10**6), "sample them"),
        (lambda: permlab.center_step(5, 2.1), "at most 2"),
        (lambda: permlab.segment_step(1, 0.1), "one element"),
        (lambda: permlab.permutohedron(50), "from 3 to 7"),
    ],
)
def test_bad_input_is_named(call, message):
    with refused(message):
        call()
