"""A model's output over the permutohedron of one input: its values, its slopes, and walks from a vertex."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, as_generator, number, plain_kernels, whole_number
from permlab.birkhoff.polytope import direction, distance_from_identity, step_toward
from permlab.calling import Declared
from permlab.calling.declarations import Axes
from permlab.diagnosis.further_sets import require_chosen_axis
from permlab.diagnosis.manner import Manner
from permlab.diagnosis.moves import Moves
from permlab.diagnosis.orbits import Orbits
from permlab.diagnosis.rounding import rounding_level
from permlab.symmetry.batches import Model, first_weight
from permlab.symmetry.orders import permutation_matrix, swap_orders
from permlab.symmetry.permutohedron import Permutohedron, Surface, permutohedron

_JUST_INSIDE = 1e-4
"""A slope is measured this far from its vertex, because the model may have no derivative at the vertex itself."""
_SAME_SLOPES = 0.01
"""Slopes that differ by less than this share of the steepest at their vertex belong to one gradient."""
_MESH_RESOLUTION = {3: 14, 4: 6}
"""For three and for four positions, the number of parts into which each side of a triangle is cut."""
_OR_ORDERS = "or use sensitivity, which tries only true orders"


@dataclass(frozen=True, eq=False)
class Reading:
    """The number that a landscape shows. Its tangents and walks read the same one."""

    manner: Manner
    example: int
    entry: int | None
    positions: Tensor

    def at(self, orbits: Orbits, matrices: Tensor) -> Tensor:
        """The number after each of `(m, k, k)` doubly stochastic matrices has acted on the positions, as `(m,)`."""
        outputs = orbits.run(Moves(torch.full((len(matrices),), self.example), matrices, self.positions), self.entry)
        if outputs.shape[1] != 1:
            raise PermlabError(f"the model returns {outputs.shape[1]} numbers but a colour shows one; pass entry=0")
        return outputs[:, 0]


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
    reading: Reading = field(repr=False)
    """Which number of which example is shown, and how the model is run."""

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
    model: Model,
    inputs: object,
    positions: Sequence[int] | None = None,
    *,
    faces: bool = True,
    example: int | None = None,
    entry: int | None = None,
    axes: Axes = None,
    returns: Axes = None,
    ordered: bool | str | tuple[str, ...] = (),
    axis: str | None = None,
) -> Landscape:
    """Evaluate a model at the vertices of the permutohedron of one input, and across its faces.

    A vertex is the input with some of its positions reordered. A point between vertices is a weighted mean of such
    inputs (Murphy, 2021, Chapter 5).

    Args:
        model: A module or a function that returns one number for each example. It is left as it was.
        inputs: Any batch that `audit` takes, if its values can be averaged. Token ids and lists of edges cannot.
        positions: The three or four positions to permute, counted from 0. By default, the last four.
        faces: Whether the faces get a fine mesh. With False they get only their corners and centres, which is quicker.
        example: The example to measure, counted from 0. It may be left out for a batch of one.
        entry: Show this entry of the flattened output. An output with a row for each element is first summed over them.
        axes: A name for each axis of each input, such as `"b n _"`, as for `audit`. By default they are inferred.
        returns: The same for the outputs.
        ordered: The axes whose order is meant to matter, as for `audit`. They are never reordered.
        axis: The name of the axis to reorder, where the inputs hold several sets. By default it is the first.

    Returns:
        A `Landscape`, with the outputs `at_vertices` and `on_surface`.

    >>> view = landscape(lambda x: x[:, 0], [[1.0, 2.0, 4.0]])
    >>> view.at_vertices.tolist(), view.spread
    ([1.0, 1.0, 2.0, 2.0, 4.0, 4.0], 3.0)
    """
    orbits = Orbits(model, inputs, Manner(Declared(axes, ordered, returns), axis))
    require_chosen_axis(orbits)
    return landscape_of(orbits, orbits.one(example), positions, faces, entry)


def landscape_of(
    orbits: Orbits, row: int, positions: Sequence[int] | None, faces: bool, entry: int | None
) -> Landscape:
    """`landscape` for inputs that have been read already."""
    n = orbits.sizes[row]
    chosen = list(range(n)[-4:] if positions is None else positions)
    fields = {} if orbits.batch is not None else orbits.structure.schema.fields
    if indices := [key for key, each in fields.items() if orbits.axis in each.into]:
        raise PermlabError(f"{indices[0]} holds positions, which cannot be averaged; pass dense Graphs, {_OR_ORDERS}")
    if n < 3:
        raise PermlabError(f"a permutohedron needs three elements to draw, and this input has {n}; add more")
    if len(chosen) not in (3, 4) or len(set(chosen)) < len(chosen):
        raise PermlabError(f"{len(set(chosen))} different positions cannot be drawn; choose three or four")
    places = torch.tensor(sorted(whole_number("a position", place, 0, n - 1) for place in chosen))
    polytope = permutohedron(len(places))
    surface = _surface(polytope.n, _MESH_RESOLUTION[polytope.n] if faces else 1)
    matrices, copies = _distinct(polytope, surface)
    reading = Reading(orbits.manner, row, entry, places)
    with orbits.running():
        try:
            at_vertices, on_surface = reading.at(orbits, matrices)[copies].tensor_split([len(polytope.orders)])
        except PermlabError:
            raise
        except Exception as error:
            orbits.in_orders(row, torch.arange(n)[None])  # This raises if the mixing is not the cause.
            raise PermlabError(
                "the model does not take a mean of orders, which holds fractions in place of token ids, integers or "
                f"texts; pass the part of the model that follows their embedding, {_OR_ORDERS}"
            ) from error
    return Landscape(polytope, surface, places, at_vertices, on_surface, reading)


def from_vertices(positions: Sequence[int], outputs: Tensor) -> Landscape:
    """A landscape of which only the outputs at the vertices are known. Its faces are interpolated from those."""
    polytope, places = permutohedron(len(positions)), torch.tensor(positions)
    view = Landscape(polytope, _surface(polytope.n, 1), places, outputs, outputs, Reading(Manner(), 0, None, places))
    return replace(view, on_surface=view.from_vertices)


def tangent_targets(view: Landscape) -> tuple[list[tuple[int, int] | None], Tensor]:
    """The `swap` and the `matrix` of each `Tangent`. They are the same at every vertex."""
    pairs = combinations(view.positions.tolist(), 2)
    return [None, *pairs], _targets(view.polytope.n).clone()


def slopes_at(model: Model, inputs: object, view: Landscape, vertices: Sequence[int]) -> Tensor:
    """The `slope` of every tangent at some vertices, as `(vertices, tangents)`."""
    with Orbits(model, inputs, view.reading.manner).running() as orbits:
        at_once = max(1, orbits.at_once(view.reading.example) // len(_targets(view.polytope.n)))
        return torch.cat([_slopes(orbits, view, each) for each in torch.tensor(vertices).split(at_once)])


def smooth_slopes(orbits: Orbits, view: Landscape) -> Tensor | None:
    """`slopes_at` for all vertices, from two passes for each. It is None if the model has a kink at some vertex.

    One gradient gives the slopes in all directions, unless the model has a kink there, as a maximum has at a tie. To
    find that out, the gradient at each vertex is compared with that just inside it, in a random direction.
    """
    here = permutation_matrix(view.polytope.orders)
    directions = direction(_targets(view.polytope.n)) @ here[:, None]
    shares = torch.randn(directions.shape[:2], generator=as_generator(0), dtype=here.dtype).softmax(1)
    inside = here + _JUST_INSIDE * (shares[..., None, None] * directions).sum(1)
    points, size = torch.cat([here, inside]), orbits.at_once(view.reading.example)
    with orbits.running(), suppress(PermlabError):
        parts = zip(points.split(size), directions.repeat(2, 1, 1, 1).split(size), strict=True)
        slopes, nearby = torch.cat([_derivatives(orbits, view, *part) for part in parts]).chunk(2)
        if ((slopes - nearby).abs() <= _SAME_SLOPES * nearby.abs().amax(1, keepdim=True)).all():
            return slopes
    return None


def tangents_at(model: Model, inputs: object, view: Landscape, vertex: int) -> list[Tangent]:
    """The directions from a vertex toward the centre and along each swap, with the model's slope on each."""
    swaps, targets = tangent_targets(view)
    vertex = whole_number("vertex", vertex, 0, len(view.at_vertices) - 1)
    ends = targets @ permutation_matrix(view.polytope.orders[vertex])
    with Orbits(model, inputs, view.reading.manner).running() as orbits:
        slopes, changes = (
            _slopes(orbits, view, torch.tensor([vertex]))[0],
            view.reading.at(orbits, ends) - view.at_vertices[vertex],
        )
    rows = zip(swaps, targets, view.polytope.project(ends), slopes.tolist(), changes.tolist(), strict=True)
    return [Tangent(*row) for row in rows]


def walk(model: Model, inputs: object, view: Landscape, vertex: int, target: Tensor, distance: float) -> Walk:
    """Go the distance ε from a vertex toward a `(k, k)` doubly stochastic target, which acts after its order."""
    here, reach = permutation_matrix(view.polytope.orders[vertex]), float(distance_from_identity(target))
    step = step_toward(target, number("the distance ε", distance, most=reach + 1e-9))
    with Orbits(model, inputs, view.reading.manner).running() as orbits:
        return Walk(step, view.polytope.project(step @ here), float(view.reading.at(orbits, (step @ here)[None])))


def gradient_field(model: Model, inputs: object, view: Landscape) -> tuple[Tensor, Tensor]:
    """Places across the faces, and the model's gradient at each, projected onto its face.

    The vectors are in the polytope's coordinates, so each points the way in which the colour rises fastest.
    """
    mesh = _surface(view.polytope.n, 4 if view.polytope.n == 3 else 2)
    corners = mesh.matrices[mesh.triangles]
    centres, sides = corners.mean(1), corners[:, 1:] - corners[:, :1]
    with Orbits(model, inputs, view.reading.manner).running() as orbits:
        rises = _derivatives(orbits, view, centres, sides)
    vectors = torch.linalg.pinv(view.polytope.project(sides)) @ rises[..., None]
    return view.polytope.project(centres), vectors[..., 0]


@cache
def _surface(positions: int, resolution: int) -> Surface:
    return permutohedron(positions).surface(resolution)


@cache
def _distinct(polytope: Permutohedron, surface: Surface) -> tuple[Tensor, Tensor]:
    """The different matrices, and which of them each vertex and each point has. Adjacent triangles share points."""
    matrices = torch.cat([permutation_matrix(polytope.orders), surface.matrices])
    _, first, copies = np.unique(matrices.numpy().round(9), return_index=True, return_inverse=True, axis=0)
    kept = np.sort(first)
    return matrices[kept], torch.from_numpy(kept.searchsorted(first[copies.ravel()]))


@cache
def _targets(k: int) -> Tensor:
    return torch.cat([torch.full((1, k, k), 1 / k, dtype=torch.float64), permutation_matrix(swap_orders(k)[1])])


def _slopes(orbits: Orbits, view: Landscape, vertices: Tensor) -> Tensor:
    here = permutation_matrix(view.polytope.orders[vertices])[:, None]
    directions = direction(_targets(view.polytope.n)) @ here
    points = (here + _JUST_INSIDE * directions).flatten(0, 1)
    return _derivatives(orbits, view, points, directions.flatten(0, 1)[:, None]).view(len(here), -1)


def _derivatives(orbits: Orbits, view: Landscape, points: Tensor, directions: Tensor) -> Tensor:
    """The `(m, d)` derivatives at `(m, k, k)` points along `(m, d, k, k)` directions.

    They come from autograd. Where that cannot follow the model, as through NumPy, they are finite differences.
    """
    at, points, weight = partial(view.reading.at, orbits), points.clone(), first_weight(orbits.model)
    device = points.device if weight is None else weight.device
    with suppress(RuntimeError), torch.enable_grad(), plain_kernels(device):
        (gradients,) = torch.autograd.grad(at(points.requires_grad_()).sum(), points)
        return (directions * gradients[:, None]).sum((2, 3))
    points, step = points.detach(), torch.finfo(torch.result_type(view.at_vertices, 1.0)).eps ** 0.5
    ahead = at((points[:, None] + step * directions).flatten(0, 1)).view(directions.shape[:2])
    return (ahead.double() - at(points)[:, None]) / step
