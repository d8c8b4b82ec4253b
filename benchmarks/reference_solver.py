"""The semidefinite program of one branch, stated plainly for Clarabel. The batched solver is compared with it."""

from collections.abc import Sequence

import clarabel
import numpy as np
from scipy.sparse import csc_matrix


def clarabel_bound(key: np.ndarray, branch: Sequence[Sequence[int]]) -> float:
    """The largest t for which Q − R_W ⪰ 0, where W ≥ 0 has all row and column sums t."""
    return clarabel.DefaultSolver(*clarabel_problem(key, branch)).solve().x[-1]


def clarabel_problem(key: np.ndarray, branch: Sequence[Sequence[int]], tolerance: float = 1e-8) -> tuple:
    """The arguments of Clarabel's solver. The variables are the entries of W, and then t."""
    n, d = len(branch[0]), len(key)
    points = np.eye(2 * n)[:, 1:]  # x_0 = 0
    gaps = [[np.outer(points[i] - points[n + j], points[i] - points[n + j]) for j in range(n)] for i in range(n)]
    columns = zip(key.T, branch, strict=False)
    form = np.sum([np.kron(gaps[i][j], np.outer(a, a)) for a, order in columns for i, j in enumerate(order)], 0)

    def triangle(matrix: np.ndarray) -> np.ndarray:
        """Clarabel's layout of a symmetric matrix."""
        return (matrix * np.where(np.eye(len(matrix)), 1, np.sqrt(2)))[np.tril_indices(len(matrix))]

    costs = np.stack([triangle(np.kron(gap, np.eye(d))) for row in gaps for gap in row], 1)
    sums = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])[:-1]  # the last one follows
    t_column = np.concatenate([-np.ones(len(sums)), np.zeros(n * n + len(costs))])
    constraints = np.column_stack([np.vstack([sums, -np.eye(n * n), costs]), t_column])
    limits = np.concatenate([np.zeros(len(sums) + n * n), triangle(form)])
    cones = [clarabel.ZeroConeT(len(sums)), clarabel.NonnegativeConeT(n * n), clarabel.PSDTriangleConeT(len(form))]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    objective, no_quadratic = -np.eye(n * n + 1)[-1], csc_matrix((n * n + 1, n * n + 1))
    return no_quadratic, objective, csc_matrix(constraints), limits, cones, settings
