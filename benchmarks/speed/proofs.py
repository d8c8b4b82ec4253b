"""The batched solver of the proof, and the orbit distance on a line, against general solvers."""

from collections.abc import Iterator

import clarabel
import torch
from reference_solver import clarabel_bound, clarabel_problem
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch.testing import assert_close

from permlab import orbit_distance, random_key
from permlab.sorting.proof.forms import Forms
from permlab.sorting.proof.solver import solve
from speed.library import normal
from speed.timing import CPU, Comparison, Row

BRANCHES = 128
TOLERANCE = 1e-5


def solvers() -> Iterator[Row]:
    for n, d, columns in (3, 2, 8), (3, 3, 8), (4, 2, 6), (5, 2, 6):
        yield _programs(n, d, columns)
    yield _on_a_line(2000)


def _programs(n: int, d: int, columns: int) -> Row:
    """Random complete branches. Clarabel's matrices are built before the clock starts, and permlab's after."""
    key, generator = random_key(d, columns), torch.Generator().manual_seed(0)
    orders = torch.rand(BRANCHES, columns, n, generator=generator).argsort()
    branches = [tuple(map(tuple, branch)) for branch in orders.tolist()]
    problems = [clarabel_problem(key.numpy(), branch, TOLERANCE) for branch in branches]

    def one_by_one() -> None:
        for problem in problems:
            clarabel.DefaultSolver(*problem).solve()

    def batched() -> torch.Tensor:
        tolerance = torch.full((BRANCHES,), TOLERANCE, dtype=torch.float64)
        return solve(*Forms(key, n).whitened(branches), torch.inf, tolerance)[0]

    # At TOLERANCE, Clarabel can pass the optimum by a few percent. So the values come from its full precision.
    precise = [clarabel_bound(key.numpy(), branch) for branch in branches]
    assert_close(batched().tolist(), precise, rtol=1e-4, atol=1e-6)
    comparison = Comparison.of(one_by_one, batched, 3)
    return comparison.as_fast(f"{BRANCHES} semidefinite programs, n = {n}, d = {d}, D = {columns}")


def _on_a_line(n: int) -> Row:
    (x, y), found = normal(CPU, (n, 1), (n, 1)), {}

    def assignment() -> None:
        costs = cdist(x, y, "sqeuclidean")
        found["scipy"] = costs[linear_sum_assignment(costs)].sum() ** 0.5

    comparison = Comparison.of(assignment, lambda: orbit_distance(x, y), 3)
    assert_close(float(orbit_distance(x, y)), float(found["scipy"]), rtol=1e-5, atol=0)
    return comparison.as_fast(f"`orbit_distance`, n = {n:,}, d = 1")
