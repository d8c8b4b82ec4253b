"""The audit on real architectures, and direct checks that each one's label is right."""

import pytest
import torch

import permlab
from architectures.oracle import CHECKS, gaps
from architectures.registry import CASES, CORRECT, FAULTY

ROUNDING = 1e-10  # in float64


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@each(CASES)
@pytest.mark.sampled(every=16)
def test_the_audit_gives_the_verdict_the_kinds_and_the_layers(case):
    report = permlab.audit(*case.build(), output=case.output)
    faults = {"ties": case.equal_distances} if case.equal_distances else case.faults
    assert report.passed == (not faults), str(report)
    assert {f.kind for f in report.findings} == set(faults), str(report)
    assert {(f.kind, f.layer) for f in report.findings} == set(faults.items()), str(report)


@each([case for case in CORRECT if case.equal_distances])
def test_a_model_labelled_with_equal_distances_depends_on_order_on_a_grid(case):
    grid = torch.cartesian_prod(*[torch.tensor([-1.0, 0.0, 1.0])] * 3)[None]
    assert gaps(case.build()[0], grid, case.output)["order"] > 1e-3


@each(CORRECT)
def test_a_model_labelled_correct_passes_every_direct_check(case):
    found = gaps(*case.build(), case.output, case.scale)
    assert max(found.values()) < ROUNDING, found


@each(FAULTY)
def test_a_model_labelled_faulty_has_those_faults_alone_and_loses_them_when_mended(case):
    model, inputs = case.build()
    inputs = case.shown_on() if case.shown_on else inputs
    found = gaps(model, inputs, case.output)
    for kind in case.faults:
        assert 1e-4 < found[kind] < (3e-4 if case.faint else float("inf")), found

    # A random model disturbs every check, and one that depends on order does so on tied inputs too.
    disturbed = set(CHECKS) if "random" in case.faults else {"ties"} if "order" in case.faults else set()
    assert {kind for kind, gap in found.items() if gap > ROUNDING} - disturbed <= set(case.faults), found

    mended = gaps(case.mended(), inputs, case.output)
    assert max(mended.values()) < ROUNDING, mended
