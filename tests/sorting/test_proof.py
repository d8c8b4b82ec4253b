"""The branch and bound proves true bounds, and the checker accepts nothing else."""

import itertools
import math
import random
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sympy import Matrix

from permlab import check_certificate, lipschitz, load_certificate, prove_lower_bound, random_key, universality
from permlab.sorting.proof import branching, checker
from permlab.sorting.proof.forms import Forms
from permlab.sorting.proof.solver import solve
from support import fan, randn, refused

SPACE = [[1, 0, 0, 1, 3, -2], [0, 1, 0, 2, -1, 5], [0, 0, 1, 4, 2, 1]]
SQUARE = [[1, 0, 1, 1], [0, 1, 1, -1]]


@pytest.fixture(scope="module")
def certificate():
    return prove_lower_bound(fan(4), 3).certificate


def with_block(certificate, **changes):
    return replace(certificate, blocks=(replace(certificate.blocks[0], **changes),))


@pytest.mark.parametrize(
    ("key", "n", "known"),
    [(fan(4), 3, 0.517638), (fan(8), 3, 0.822052), (fan(5), 4, 0.437016), (fan(5), 3, 0.618034), (SPACE, 3, 0.049433)],
)
@pytest.mark.sampled(every=3)
def test_the_known_optima_are_reached(key, n, known):
    proof = prove_lower_bound(key, n)
    assert proof.finished
    assert check_certificate(proof.certificate, key, n) == proof.bound == pytest.approx(known, rel=1e-4)
    assert 0.999 * proof.solver_bound < proof.bound < proof.solver_bound


@pytest.mark.parametrize(("columns", "passed"), [(6, 0.387), (8, 0.465)])
@pytest.mark.slow
def test_an_unfinished_proof_gives_its_best_bound(columns, passed):
    short, usual = (prove_lower_bound(fan(columns), 4, nodes=nodes) for nodes in (500, 2000))
    assert (usual.finished, short.nodes <= 500) == (False, True)
    assert 0 < short.bound < usual.bound > passed


def least_t_of_all_tuples(key, n):
    """Clarabel on every tuple of matchings, with no symmetry and no pruning."""
    reference = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "reference_solver.py"))["clarabel_bound"]
    tuples = itertools.product(itertools.permutations(range(n)), repeat=key.shape[1] - 1)
    return min(reference(key.numpy(), (tuple(range(n)), *rest)) for rest in tuples)


@pytest.mark.parametrize(("n", "d", "columns"), [(2, 2, 4), (3, 2, 4), (2, 3, 6)])
@pytest.mark.sampled(every=3)
def test_another_solver_on_all_tuples_agrees(n, d, columns):
    key = random_key(d, columns, seed=1)
    assert prove_lower_bound(key, n).bound ** 2 == pytest.approx(least_t_of_all_tuples(key, n), rel=5e-3)


@pytest.mark.parametrize("kind", ["plain", "whole", "skewed", "uneven", "parallel and zero", "huge", "tiny"])
@pytest.mark.parametrize(("n", "d", "columns"), [(3, 2, 5), (4, 2, 4), (3, 3, 6)])
@pytest.mark.sampled(every=8)
def test_the_bound_is_positive_exactly_for_universal_keys_and_never_passes_a_witness(kind, n, d, columns):
    key = randn(d, columns)
    key = {
        "plain": key,
        "whole": (2 * key).round(),
        "skewed": key * torch.logspace(0, -6, d)[:, None],
        "uneven": key * torch.logspace(0, -6, columns),
        "parallel and zero": torch.cat([0 * key[:, :1], -2 * key[:, :1], key], 1),
        "huge": 1e90 * key,
        "tiny": 1e-90 * key,
    }[kind]
    proof = prove_lower_bound(key, n)
    assert (proof.bound > 0) == universality(key, n).universal
    assert (
        0.99 * proof.solver_bound
        <= proof.bound
        <= lipschitz(key, n, starts=16, steps=16, proof_nodes=0).lower_witnessed
    )


@pytest.mark.parametrize(
    ("key", "n"), [([[1, 0, 1], [0, 1, 1]], 3), (SQUARE, 4), ([[1, 2], [2, 4]], 2), ([[0], [0]], 2), ([[1], [2]], 3)]
)
def test_a_key_with_a_collision_gets_zero(key, n):
    proof = prove_lower_bound(key, n)
    assert (proof.bound, proof.solver_bound, proof.certificate, proof.finished) == (0, 0, None, True)


@pytest.mark.parametrize(("d", "columns"), [(2, 3), (2, 7), (3, 5), (3, 8), (4, 7), (2, 5)])
@pytest.mark.sampled(every=3)
def test_two_points_never_pass_the_exact_constant(d, columns):
    key = randn(d, columns).numpy()
    splits = map(np.array, itertools.product([False, True], repeat=columns))
    exact = math.sqrt(
        min(sum(np.linalg.eigvalsh(key[:, s] @ key[:, s].T)[0] for s in (split, ~split)) for split in splits)
    )
    assert 0.999 * exact < prove_lower_bound(key, 2).bound <= exact


def test_blocks_of_columns_add():
    proof = prove_lower_bound(fan(8), 3, nodes=100)
    assert [len(block.columns) for block in proof.certificate.blocks] == [4, 4]
    assert proof.bound == pytest.approx(math.sqrt(2) * 0.517638, rel=1e-4)


def test_whole_numbers_and_floats_give_one_bound():
    forms, orders = Forms(random_key(2, 5), 3), list(itertools.permutations(range(3)))
    branches = [((0, 1, 2), *random.Random(seed).choices(orders, k=1 + seed % 4)) for seed in range(20)]
    exact = [torch.stack(part) for part in zip(*map(forms._in_whole_numbers, branches), strict=True)]
    values = [solve(*each, math.inf, torch.full((20,), 1e-6))[0] for each in (exact, forms.whitened(branches))]
    torch.testing.assert_close(*values, rtol=1e-4, atol=0)
    assert 0 < values[0].count_nonzero() < 20


def test_lipschitz_reports_the_checked_bound_and_says_when_the_ends_meet():
    steps = []
    result = lipschitz(fan(4), 3, starts=16, steps=20, progress=steps.append)
    assert result.lower_proven == check_certificate(result.certificate, fan(4)) == steps[-1].proven
    assert max(step.proven for step in steps[:-1]) == 0 < max(step.unchecked for step in steps)
    assert result.distortion < result.distortion_proven == pytest.approx(math.sqrt(2) / 0.517638, rel=1e-4)
    assert not result.known and "at least 0.5176" in result.summary
    assert "is known: 0.618" in lipschitz([[1, 0, 1], [0, 1, 1]], 2).summary


@pytest.mark.slow
def test_the_ends_meet_for_a_key_in_space():
    result = lipschitz(SPACE, 3)
    assert result.known and "is known: 0.04943" in result.summary


def test_a_solver_that_claims_too_much_proves_nothing(monkeypatch):
    monkeypatch.setattr(branching, "_MARGIN", -1e-3)
    result = lipschitz(fan(4), 3, starts=4, steps=4)
    assert (result.lower_proven, result.certificate) == (0, None)


def test_the_checker_misses_any_branch_that_is_removed(certificate):
    leaves = certificate.blocks[0].leaves
    for removed in leaves:
        with refused("nothing covers"):
            check_certificate(with_block(certificate, leaves={b: w for b, w in leaves.items() if b != removed}))


@pytest.mark.parametrize(("n", "columns"), [(3, 4), (4, 3)])
def test_the_branches_that_the_checker_asks_for_cover_every_tuple(n, columns):
    """Independently of its symmetry tables: a tuple acts as the graph that it draws between the two sets."""
    orders = list(itertools.permutations(range(n)))
    every = {(orders[0], *rest) for rest in itertools.product(orders, repeat=columns - 1)}
    block = checker.Block(tuple(range(columns)), 0.0, dict.fromkeys(every))
    reached = set()
    for branch, labels, exchanged in itertools.product(checker._covering_branches(block, n), orders, (False, True)):
        edges = (
            sorted((labels[j], labels[i]) if exchanged else (labels[i], labels[j]) for i, j in enumerate(m))
            for m in branch
        )
        reached.add(tuple(tuple(j for _, j in matching) for matching in edges))
    assert reached == every


def test_the_checker_rejects_raised_weights_a_raised_bound_and_another_key(certificate):
    (block,) = certificate.blocks
    branch, weights = next(iter(block.leaves.items()))
    raised = ((weights[0][0] + 1, *weights[0][1:]), *weights[1:])
    faults = {
        "one positive sum": with_block(certificate, leaves=block.leaves | {branch: raised}),
        "negative": with_block(certificate, leaves=block.leaves | {branch: ((2, -1, 0), (-1, 2, 0), (0, 0, 1))}),
        "fails": with_block(certificate, square=block.square * 1.0001),
        "branch .* fails": with_block(certificate, leaves=dict.fromkeys(block.leaves, ((1, 1, 1),) * 3)),
        "the branch .* fails": replace(certificate, key=((1.0, 0.0, 1.0, 2.0), (0.0, 1.0, 1.0, 2.0))),
        "a column twice": replace(certificate, blocks=(block, block)),
        "the key lacks": with_block(certificate, columns=(0, 1, 2, -1)),
        "nothing covers": replace(certificate, n=4),
        "not a number": with_block(certificate, square=math.nan),
    }
    for message, faulty in faults.items():
        with refused(message):
            check_certificate(faulty)
    with refused("another key"):
        check_certificate(certificate, np.nextafter(fan(4), 2))


def test_the_exact_test_of_semidefiniteness_agrees_with_sympy():
    verdicts = []
    for index in range(40):
        root = np.array(torch.randint(-2, 3, (4, 2 + index % 3)).tolist(), dtype=object)
        matrix = root @ root.T * 10**30 + np.diag([index % 2 - index % 5 // 3, 0, 0, 0]).astype(object)
        minors = (Matrix(matrix[np.ix_(s, s)]).det() for k in range(1, 5) for s in itertools.combinations(range(4), k))
        verdicts.append(all(minor >= 0 for minor in minors))
        assert checker._is_semidefinite(matrix.tolist()) == verdicts[-1]
        assert verdicts[-1] or not checker._is_semidefinite(checker._shortened(matrix.tolist()))
    assert set(verdicts) == {True, False}


def test_a_saved_certificate_is_read_back_and_a_damaged_one_is_named(certificate, tmp_path):
    file = tmp_path / "proof.json"
    certificate.save(file)
    assert load_certificate(file) == certificate
    text = file.read_text()
    damages = {text[:-9]: "damaged", "[1]": "damaged", text.replace('"format":1', '"format":2'): "upgrade"}
    damages |= {text.replace('"n":3', '"n":"3"'): "its n", text.replace('"columns":[0', '"columns":[0.5'): "lacks"}
    for content, message in damages.items():
        file.write_text(content)
        with refused(message):
            check_certificate(load_certificate(file))
    with refused("cannot read"):
        load_certificate(tmp_path / "absent.json")
