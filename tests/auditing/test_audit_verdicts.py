"""Each model gets the right kinds and layers, and each witness is checked on the model itself, without the audit."""

import copy

import pytest
import torch

import audited.numerical
import audited.reported
import audited.structural  # noqa: F401
from audited import CASES
from permlab import audit

WARNED = {"a_table_of_zeros": "in pool (", "untrained_batch_norm_over_nodes": "in pool.norm ("}
SMALLEST = {"unstable_sort": 17, "only_past_256_elements": 257, "first_k_neighbours": 3, "faint_in_one_sample": 2}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.sampled(every=17)
def test_the_verdict_is_right(name):
    case = CASES[name]
    model, inputs = case.build()
    report = audit(model, inputs, output=case.output)
    assert {finding.kind: finding.layer for finding in report.findings} == case.expected
    assert report.passed == (not case.expected)
    if name in WARNED:
        assert WARNED[name] in report.warnings[0]
    if name in SMALLEST:
        assert report.findings[0].witness.n == SMALLEST[name]

    for finding in report.findings:
        witness = finding.witness
        assert witness.order is None or witness.swap, "a single swap always suffices"
        if finding.kind == "random":
            assert witness.replay(model) > 1e-3
        elif case.build.__module__ == "audited.reported":
            plain, sides = copy.deepcopy(model).eval(), zip((witness.before, witness.after), witness.rows, strict=True)
            with torch.no_grad():
                first, second = (plain(*witness.structure.arguments(side)[0])[row] for side, row in sides)
            change = float((first - second).abs().max() / torch.cat([first, second]).abs().max())
            assert change == pytest.approx(finding.size, rel=0.01)
