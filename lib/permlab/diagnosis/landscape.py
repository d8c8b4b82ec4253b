"""A model's output over the permutohedron of one input: its values, its slopes, and walks from a vertex."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from permlab._core import PermlabError, as_rows, number, plain_kernels, whole_number
from permlab.birkhoff.polytope import direction, distance_from_identity, step_toward
from permlab.diagnosis.probing import embed, one_example, outputs_when_mixed
from permlab.diagnosis.sensitivity import rounding_level
from permlab.symmetry import Batch, Model
from permlab.symmetry.batches import ArrayLike
from permlab.symmetry.orders import permutation_matrix, swap_orders
from permlab.symmetry.permutohedron import Permutohedron, Surface, permutohedron

_JUST_INSIDE = 1e-4
"""A slope is measured this far from its vertex, because the model may have no derivative at the vertex itself."""
_MESH_RESOLUTION = {3: 14, 4: 6}
"""For three and for four positions, the number of parts into which each side of a triangle is cut."""
_VERTICES_AT_ONCE = 6


@dataclass(frozen=True, eq=False)
class Landscape:
    """One output of a model, as three or four positions of an input are permuted and mixed."""

    polytope: Permutohedron
    """The permutohedron of the chosen positions."""
    surface: Surface
    """The mesh of points on its faces."""
    positions: Tensor
    """The positions of the input that are permuted, in increasing order."""
    at_vertices: Tensor
    """The output at each vertex, as `(vertices,)`. A vertex is a true reordering of the input."""
    on_surface: Tensor
    """The output at each point of `surface`, as `(points,)`. Such a point is a weighted mean of reorderings."""

    @property
    def spread(self) -> float:
        """The range of the output over the vertices. It is exact for these positions of this input."""
        return float(self.at_vertices.max() - self.at_vertices.min())

    @property
    def within_rounding(self) -> bool:
        """Whether the vertices differ by no more than rounding."""
        return self.spread <= rounding_level(self.at_vertices)

    @property
    def from_vertices(self) -> Tensor:
        """For each point of the surface, a mean of the outputs at the vertices, in which the nearest count most.

        Unlike `on_surface`, it involves no blended input, so it is constant for an invariant model.
        """
        distances = torch.cdist(self.surface.points.double(), self.polytope.vertices.double())
        weights = distances.clamp_min(1e-6) ** -4  # Shepard's interpolation
        return (weights @ self.at_vertices.double() / weights.sum(1)).to(self.on_surface.dtype)

    def order_at(self, vertex: int, n: int) -> Tensor:
        """The order of all `n` elements that a vertex stands for."""
        return torch.arange(n).index_put((self.positions,), self.positions[self.polytope.orders[vertex]])


@dataclass(frozen=True, eq=False)
class Tangent:
    """A direction in which to leave a vertex."""

    swap: tuple[int, int] | None
    """The two positions that trade places, or None for the direction of the centre."""
    matrix: Tensor
    """The doubly stochastic matrix at its end, which acts after the vertex's own order."""
    target: Tensor
    """Where the direction ends, in the coordinates of the permutohedron."""
    slope: float
    """The derivative of the output with respect to ε, the Frobenius length of the step."""
    change: float
    """How much the output has changed on reaching the target."""


@dataclass(frozen=True, eq=False)
class Walk:
    """A point on the way from a vertex."""

    step: Tensor
    """The soft permutation D that leads there."""
    point: Tensor
    """In the coordinates of the permutohedron."""
    output: float


def landscape(
    model: Model, inputs: Batch | ArrayLike, positions: Sequence[int] | None = None, *, faces: bool = True
) -> Landscape:
    """Evaluate a model at the vertices of the permutohedron of one input, and across its faces.

    A vertex is the input with some of its positions reordered. A point between vertices is a weighted mean of such
    inputs (Murphy, 2021, Chapter 5).

    Args:
        model: A module or a function that returns one number for each example.
        inputs: A batch of one example: `Sets`, `Graphs`, or an array of shape `(1, n, ...)`.
        positions: The three or four positions to permute, counted from 0. By default, the last four.
        faces: Whether the faces get a fine mesh. With False they get only their corners and centres, which is quicker.

    Returns:
        A `Landscape`, with the outputs `at_vertices` and `on_surface`.

    >>> view = landscape(lambda x: x[:, 0], [[1.0, 2.0, 4.0]])
    >>> view.at_vertices.tolist(), view.spread
    ([1.0, 1.0, 2.0, 2.0, 4.0, 4.0], 3.0)
    """
    example = _mixable(model, inputs)
    chosen = list(range(example.n)[-4:] if positions is None else positions)
    if example.n < 3:
        raise PermlabError(f"a permutohedron needs three elements to draw, and this input has {example.n}; add more")
    if len(chosen) not in (3, 4) or len(set(chosen)) < len(chosen):
        raise PermlabError(f"{len(set(chosen))} different positions cannot be drawn; choose three or four")
    places = torch.tensor(sorted(whole_number("a position", place, 0, example.n - 1) for place in chosen))
    polytope = permutohedron(len(places))
    surface = polytope.surface(_MESH_RESOLUTION[polytope.n] if faces else 1)
    matrices = torch.cat([permutation_matrix(polytope.orders), surface.matrices])
    outputs = outputs_when_mixed(model, example, matrices, places)
    if outputs.shape[1] != 1:
        raise PermlabError(
            f"the model returns {outputs.shape[1]} numbers but a colour shows one; "
            "pass a function such as lambda x: model(x)[:, 0]"
        )
    at_vertices, on_surface = outputs[:, 0].tensor_split([len(polytope.orders)])
    return Landscape(polytope, surface, places, at_vertices, on_surface)


def tangent_targets(view: Landscape) -> tuple[list[tuple[int, int] | None], Tensor]:
    """The `swap` and the `matrix` of each `Tangent`. They are the same at every vertex."""
    k = view.polytope.n
    pairs, swaps = swap_orders(k)
    centre = torch.full((1, k, k), 1 / k, dtype=torch.float64)
    return [None, *((i, j) for i, j in view.positions[pairs].tolist())], torch.cat([centre, permutation_matrix(swaps)])


def slopes_at(model: Model, inputs: Batch | ArrayLike, view: Landscape, vertices: Sequence[int]) -> Tensor:
    """The `slope` of every tangent at some vertices, as `(vertices, tangents)`."""
    example, (_, targets), slopes = _mixable(model, inputs), tangent_targets(view), []
    for orders in view.polytope.orders[list(vertices)].split(_VERTICES_AT_ONCE):
        here = permutation_matrix(orders)[:, None]
        with torch.enable_grad(), plain_kernels(example.x.device):
            epsilon = here.new_full((len(orders), len(targets), 1, 1), _JUST_INSIDE, requires_grad=True)
            steps = (here + epsilon * direction(targets) @ here).flatten(0, 1).to(example.x.dtype)
            outputs = as_rows(example.mix(embed(steps, view.positions, example.n)).feed(model), len(steps))
            slopes.append(torch.autograd.grad(outputs.sum(), epsilon)[0].flatten(1))
    return torch.cat(slopes)


def tangents_at(model: Model, inputs: Batch | ArrayLike, view: Landscape, vertex: int) -> list[Tangent]:
    """The directions from a vertex toward the centre and along each swap, with the model's slope on each."""
    example, (swaps, targets) = _mixable(model, inputs), tangent_targets(view)
    vertex = whole_number("vertex", vertex, 0, len(view.at_vertices) - 1)
    ends = targets @ permutation_matrix(view.polytope.orders[vertex])
    slopes = slopes_at(model, example, view, [vertex])[0]
    changes = outputs_when_mixed(model, example, ends, view.positions)[:, 0] - view.at_vertices[vertex]
    rows = zip(swaps, targets, view.polytope.project(ends), slopes.tolist(), changes.tolist(), strict=True)
    return [Tangent(*row) for row in rows]


def walk(
    model: Model, inputs: Batch | ArrayLike, view: Landscape, vertex: int, target: Tensor, distance: float
) -> Walk:
    """Go the distance ε from a vertex toward a `(k, k)` doubly stochastic target, which acts after its order."""
    here, reach = permutation_matrix(view.polytope.orders[vertex]), float(distance_from_identity(target))
    step = step_toward(target, number("the distance ε", distance, most=reach + 1e-9))
    output = outputs_when_mixed(model, _mixable(model, inputs), (step @ here)[None], view.positions)
    return Walk(step, view.polytope.project(step @ here), float(output))


def gradient_field(model: Model, inputs: Batch | ArrayLike, view: Landscape) -> tuple[Tensor, Tensor]:
    """Places across the faces, and the model's gradient at each, projected onto its face.

    The vectors are in the polytope's coordinates, so each points the way in which the colour rises fastest.
    """
    example, mesh = _mixable(model, inputs), view.polytope.surface(4 if view.polytope.n == 3 else 2)
    corners = mesh.matrices[mesh.triangles]
    with torch.enable_grad(), plain_kernels(example.x.device):
        centres = corners.mean(1).requires_grad_()
        outputs = example.mix(embed(centres, view.positions, example.n)).feed(model)
        (gradients,) = torch.autograd.grad(outputs.sum(), centres)
    sides = corners[:, 1:] - corners[:, :1]
    rises = (sides * gradients[:, None]).sum((2, 3))
    vectors = torch.linalg.pinv(view.polytope.project(sides)) @ rises[..., None]
    return view.polytope.project(centres.detach()), vectors[..., 0]


def _mixable(model: Model, inputs: Batch | ArrayLike) -> Batch:
    """The example with its integers converted to floats, since points between the vertices are not whole numbers."""
    example = one_example(model, inputs)
    return example.with_values(*(v if v.is_floating_point() else v.float() for v in example.values))
