"""The permutohedron: the convex hull of all orders of (0, 1, …, n − 1)."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations, cycle

import torch
from torch import Tensor

from permlab._core import whole_number
from permlab.symmetry.orders import all_orders, permutation_matrix

MAX_N = 7


@dataclass(frozen=True, eq=False)
class Surface:
    """A triangle mesh over the faces, with the doubly stochastic matrix that each point stands for."""

    matrices: Tensor
    """The doubly stochastic matrix of each point, as `(points, n, n)`."""
    points: Tensor
    """The coordinates of each point, as `(points, n − 1)`."""
    triangles: Tensor
    """The indices of the three corners of each triangle, as `(triangles, 3)`."""


@dataclass(frozen=True, eq=False)
class Permutohedron:
    """The polytope of dimension n − 1 whose vertices are the n! orders."""

    orders: Tensor
    """The order at each vertex, as `(n!, n)`. The identity is vertex 0."""
    edges: Tensor
    """Pairs of vertices, as `(edges, 2)`. An edge joins two orders that differ by a swap of elements i and i + 1."""
    faces: tuple[tuple[int, ...], ...]
    """The two-dimensional faces, squares and hexagons, each with its vertices in cyclic order."""

    @property
    def n(self) -> int:
        """The number of elements that are permuted."""
        return self.orders.shape[1]

    @property
    def vertices(self) -> Tensor:
        """Coordinates of the vertices, `(n!, n − 1)`."""
        return self.project(permutation_matrix(self.orders))

    def project(self, matrices: Tensor) -> Tensor:
        """Where doubly stochastic `(..., n, n)` matrices take the identity vertex, as `(..., n − 1)`.

        The coordinates are those of Helmert's orthonormal basis of the hyperplane that holds the
        polytope, so lengths and angles are true and the centre is the origin.
        """
        basis = torch.ones(self.n, self.n).triu(1) - torch.diag(torch.arange(self.n))
        basis = torch.nn.functional.normalize(basis[:, 1:].to(matrices), dim=0)
        return matrices @ torch.arange(self.n).to(matrices) @ basis

    def surface(self, resolution: int = 4) -> Surface:
        """Triangulate each face about its centroid, and cut each triangle's sides into `resolution` parts.

        A point of a face stands for many matrices. This picks the mixture of the vertices' permutation
        matrices that has the point's barycentric weights.
        """
        r = whole_number("resolution", resolution, 1, 64)
        grid = {point: i for i, point in enumerate((a, b) for a in range(r + 1) for b in range(r + 1 - a))}
        weights = torch.tensor([(a, b, r - a - b) for a, b in grid], dtype=torch.float64) / r
        up = [(grid[a, b], grid[a + 1, b], grid[a, b + 1]) for a, b in grid if a + b < r]
        down = [(grid[a + 1, b], grid[a + 1, b + 1], grid[a, b + 1]) for a, b in grid if a + b < r - 1]

        rims = [permutation_matrix(self.orders[list(face)]) for face in self.faces]
        corners = torch.cat([torch.stack([m, m.roll(1, 0), m.mean(0).expand_as(m)], 1) for m in rims])
        matrices = torch.einsum("pc,tcij->tpij", weights, corners).flatten(0, 1)
        triangles = torch.tensor(up + down) + len(grid) * torch.arange(len(corners)).view(-1, 1, 1)
        return Surface(matrices, self.project(matrices), triangles.flatten(0, 1))


@cache
def permutohedron(n: int) -> Permutohedron:
    """Build the permutohedron, the convex hull of all orders of (0, 1, …, n − 1).

    It is a hexagon for three elements, and a truncated octahedron for four.

    Args:
        n: The number of elements, from 3 to 7.

    Returns:
        A `Permutohedron`, with its `orders`, `vertices`, `edges` and `faces`.

    >>> solid = permutohedron(4)
    >>> len(solid.orders), len(solid.edges), len(solid.faces)
    (24, 36, 14)
    """
    orders = all_orders(whole_number("n", n, 3, MAX_N))
    index = {tuple(order): vertex for vertex, order in enumerate(orders.tolist())}
    # neighbours[i][v] is the vertex reached from v by swapping elements i and i + 1.
    swapped = (orders + (orders == i).long() - (orders == i + 1).long() for i in range(n - 1))
    neighbours = [[index[tuple(order)] for order in moved.tolist()] for moved in swapped]
    edges = sorted((v, w) for row in neighbours for v, w in enumerate(row) if v < w)

    # Alternating two such swaps walks once around a face.
    faces = []
    for pair in combinations(neighbours, 2):
        for start in range(len(orders)):
            walk = [start]
            for neighbour in cycle(pair):
                if neighbour[walk[-1]] == start:
                    break
                walk.append(neighbour[walk[-1]])
            if start == min(walk):
                faces.append(tuple(walk))
    return Permutohedron(orders, torch.tensor(edges), tuple(faces))
