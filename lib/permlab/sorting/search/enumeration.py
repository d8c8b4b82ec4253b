"""Starting pairs from every choice of matchings in 2d columns. They find minima too narrow for a local search.

Two centred sets have 2d(n − 1) coordinates, and a matching in one column sets n − 1 equations. So matchings in 2d
columns, less their last equation, leave one pair up to scale. A pair that nearly collides in all columns lies close to
one of these. For five points in three dimensions there are some ten million, up to relabelling, and all are scored.

The search does that for four sets of columns. It skips this step if `starts` is below 100, or if the key has more than
16 columns and has shown no ratio below σ₁/10.
"""

import itertools
from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor

from permlab.sorting.search.starts import normalized
from permlab.symmetry import all_orders

POINTS, DIMENSIONS = 5, 3
"""The one size that is enumerated. Below it local search is enough, and above it there are billions of choices."""
_CANDIDATE_COLUMNS = 12
"""The 2d columns are chosen among this many of the longest."""
_SCORING_COLUMNS = 4
"""A pair's ratio is estimated with this many further columns."""
_SHORTLIST = 20_000
"""How many of the best pairs are returned."""
_SAME_SCORE = 1.00002
"""Scores within this factor are taken to belong to the same pair."""
_HEADS_AT_ONCE, _SPACES_AT_ONCE = 32, 128
"""Chunk sizes. A head is a choice of matchings in the first 2d − 2 columns."""
_PARTNERS = all_orders(POINTS, 3).T.contiguous()
"""`(3, 60)`: every way to match the first three points of X with points of Y."""
_TRIPLES = list(itertools.combinations(range(4), 3))
_SORTING_NETWORK = (0, 1), (3, 4), (2, 4), (2, 3), (1, 4), (0, 3), (0, 2), (1, 3), (1, 2)
"""Ordering these pairs of positions, one after another, sorts five numbers."""


def solvable_columns(key: Tensor) -> list[list[int]]:
    """Sets of 2d columns, those first in which every d are far from dependent. None has a zero or parallel column."""
    d, strongest = len(key), key.norm(dim=0).argsort(descending=True, stable=True)[:_CANDIDATE_COLUMNS].tolist()
    subsets = torch.tensor(list(itertools.combinations(strongest, 2 * d)), dtype=torch.long).view(-1, 2 * d)
    least = torch.linalg.svdvals(key.T[subsets[:, torch.combinations(torch.arange(2 * d), d)]])[..., -1]
    weakness = (1 / least).sum(1).sort(stable=True)
    return subsets[weakness.indices[weakness.values < 1e9]].tolist()


def enumerated_starts(key: Tensor, chosen: list[int], generator: torch.Generator) -> Tensor:
    """The most promising pairs `(count, 2, n, d)` among those that the `chosen` columns fix."""
    device, key = key.device, key.cpu()
    left, values, _ = torch.linalg.svd(key[:, chosen], full_matrices=False)
    whitening = (left / values).T  # solving in these coordinates keeps float32 accurate under a skewed key
    others = [k for k in key.norm(dim=0).argsort(descending=True).tolist() if k not in chosen][:_SCORING_COLUMNS]
    # The orbit distance costs too much here. It is estimated by the sorting embedding with a random rotation as key.
    rotation = torch.linalg.qr(torch.randn(DIMENSIONS, DIMENSIONS, generator=generator)).Q.to(key)
    scoring = (whitening @ torch.cat([key[:, [chosen[-1], *others]], rotation], 1)).to(device, torch.float32)

    scores, pairs, cutoff = [], [], torch.inf
    for spaces in _spaces((whitening @ key[:, chosen[:-1]]).to(device, torch.float32)):
        for space in spaces.split(_SPACES_AT_ONCE):
            weights, score = _solutions(space @ scoring)
            which, leaf = (score < cutoff).nonzero().T
            scores.append(score[which, leaf])
            pairs.append(torch.einsum("sk,sk...->s...", weights[which, :, leaf], space[which]))
        if sum(map(len, scores)) > 2 * _SHORTLIST:
            kept = _least_distinct(torch.cat(scores), _SHORTLIST)
            scores, pairs = [torch.cat(scores)[kept]], [torch.cat(pairs)[kept]]
            cutoff = float(scores[0][-1])
    found = torch.cat(pairs)[_least_distinct(torch.cat(scores), _SHORTLIST)]
    return normalized(found.to(key.dtype) @ whitening.to(device))


def _spaces(columns: Tensor) -> Iterator[Tensor]:
    """For each choice of matchings in these 2d − 1 columns, a basis `(n − 1, 2, n, d)` of the pairs that obey it."""
    n, d, device = POINTS, DIMENSIONS, columns.device
    orders, heads, tails = (tensor.to(device) for tensor in _matchings())
    centred = torch.linalg.svd(torch.ones(1, n)).Vh[1:]
    bases = torch.kron(torch.block_diag(centred, centred), torch.eye(d)).view(-1, 2, n, d).to(device)
    bases = bases.expand(len(heads), *bases.shape)
    for column, matching in zip(columns.T[:-1], heads.T, strict=True):
        bases = _obeying(bases, column, orders[matching])
    for some_bases, some_tails in zip(bases.split(_HEADS_AT_ONCE), tails.split(_HEADS_AT_ONCE), strict=True):
        head, matching = some_tails.nonzero().T
        yield _obeying(some_bases[head], columns[:, -1], orders[matching])


@cache
def _matchings() -> tuple[Tensor, Tensor, Tensor]:
    """All orders; the choices of them for 2d − 2 columns; and for each choice, which orders may come next.

    Choices that differ by relabelling or by swapping the sets count once. Points that meet in d columns are equal,
    which makes the pair a smaller one, so those choices are left out.
    """
    orders = all_orders(POINTS)
    inverses, digits = orders.argsort(), POINTS ** torch.arange(POINTS - 1, -1, -1)
    composed = torch.cat([orders, inverses])[:, orders].view(2, -1, *orders.shape)
    relabelled = inverses[torch.arange(len(orders))[:, None], composed]
    images = torch.searchsorted(orders @ digits, relabelled @ digits).transpose(0, 1).flatten(1)
    meets = torch.nn.functional.one_hot(orders).flatten(1).float()

    def may_follow(heads: Tensor) -> Tensor:
        return (meets[heads].sum(1) == DIMENSIONS - 1).float() @ meets.T == 0

    heads = torch.zeros(1, 1, dtype=torch.long)
    for length in range(2, 2 * DIMENSIONS - 1):
        head, matching = may_follow(heads).nonzero().T
        heads, places = torch.cat([heads[head], matching[:, None]], 1), len(orders) ** torch.arange(length - 1, -1, -1)
        heads = heads[heads @ places == (images[heads].mT @ places).amin(1)]
    return orders, heads, may_follow(heads)


def _obeying(bases: Tensor, column: Tensor, partners: Tensor) -> Tensor:
    """Cut orthonormal bases `(count, k, 2, n, d)` down to the pairs whose partners agree in this column."""
    x, y = (bases @ column).unbind(2)
    equations = (x - y.gather(2, partners[:, None].expand_as(y)))[..., :-1]  # for centred sets the last one follows
    size, count = equations.shape[1:]
    mixing = torch.cat([equations, torch.eye(size, device=bases.device).expand(len(bases), -1, -1)], 2)
    mixing = mixing.permute(1, 2, 0).contiguous()
    for _ in range(count):  # a Householder reflection for each, since batched QR is slow at this size
        mirror, mixing = mixing[:, 0].clone(), mixing[:, 1:]
        mirror[0] += mirror.square().sum(0).sqrt().copysign(mirror[0]) + 1e-15
        mirror = (mirror * mirror.square().sum(0).rsqrt())[:, None]
        mixing = mixing[1:].addcmul(mirror[1:], (mirror * mixing).sum(0), value=-2)
    return (mixing.permute(2, 0, 1).contiguous() @ bases.flatten(2)).unflatten(2, bases.shape[2:])


def _solutions(projections: Tensor) -> tuple[Tensor, Tensor]:
    """Solve each space for all 60 ways to match three points in one more column, and estimate the squared ratios.

    Args:
        projections: `(count, 4, 2, n, columns)`: each basis, projected on that column, on others of the key, and on
            the columns of a rotation.

    Returns:
        The weights `(count, 4, 60)` of the basis vectors, and the estimates `(count, 60)`.
    """
    # The three equations a, b and c have four unknowns. Their solution is the vector of cofactors (Cramer's rule).
    x, y = projections[..., 0].permute(2, 1, 3, 0).contiguous()
    a, b, c = (
        x[:, i, None] - y.index_select(1, partners) for i, partners in enumerate(_PARTNERS.to(projections.device))
    )
    minors = {(i, j): b[i] * c[j] - b[j] * c[i] for i, j in itertools.combinations(range(4), 2)}
    cofactors = [a[i] * minors[j, k] - a[j] * minors[i, k] + a[k] * minors[i, j] for i, j, k in _TRIPLES]
    weights = torch.stack([cofactors[3], -cofactors[2], cofactors[1], -cofactors[0]])
    weights = (weights * (weights.square().sum(0) + 1e-30).rsqrt()).permute(2, 0, 1).contiguous()

    ways = _PARTNERS.shape[1]
    points = list(
        (projections.permute(0, 3, 2, 4, 1).flatten(1, 3) @ weights)
        .view(len(projections), POINTS, 2, -1, ways)
        .unbind(1)
    )
    for i, j in _SORTING_NETWORK:
        points[i], points[j] = points[i].minimum(points[j]), points[i].maximum(points[j])
    squares = torch.zeros_like(points[0][:, 0])
    for point in points:
        gap = point[:, 0] - point[:, 1]
        squares.addcmul_(gap, gap)
    return weights, (squares[:, :-DIMENSIONS].sum(1) + 1e-10) / squares[:, -DIMENSIONS:].sum(1)


def _least_distinct(scores: Tensor, count: int) -> Tensor:
    """Indices of the least scores. Repeats are dropped, since a pair with repeated points solves many choices."""
    ranked = scores.sort()
    new = ranked.values > _SAME_SCORE * torch.cat([scores.new_zeros(1), ranked.values[:-1]])
    return ranked.indices[new][:count]
