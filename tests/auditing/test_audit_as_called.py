"""The audit on models as their owners call them, and direct checks that each pair's label is right."""

import json

import pytest
import torch

import permlab
from as_called import PAIRS
from permlab.figures.audit import deviation_figure, witness_figure

each_pair = pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.__name__)


def in_float64(inputs):
    def cast(value):
        if hasattr(value, "stores"):
            return value.apply(cast)
        return value.double() if torch.is_tensor(value) and value.is_floating_point() else value

    values = inputs.values() if isinstance(inputs, dict) else inputs if isinstance(inputs, tuple) else [inputs]
    return [cast(value) for value in values]


@each_pair
def test_only_the_faulty_twin_fails_the_direct_check(pair):
    def gap(faulty):
        model, inputs = pair.build(faulty)
        return model.double().gap(*in_float64(inputs)).detach().abs().nan_to_num(nan=torch.inf).max()

    assert gap(faulty=True) > 1e-4
    assert gap(faulty=False) < 1e-10


@each_pair
@pytest.mark.sampled(every=8)
def test_the_audit_finds_the_fault_and_passes_its_twin(pair):
    faulty, mended = (permlab.audit(*pair.build(faulty), **pair.arguments()) for faulty in (True, False))
    assert mended.passed, str(mended)
    layers = [finding.layer for finding in faulty.findings if finding.kind in pair.kinds]
    assert layers, str(faulty)
    assert pair.layer is None or any(f"{layer}.".startswith(f"{pair.layer}.") for layer in layers), str(faulty)
    for finding in faulty.findings:
        assert witness_figure(finding.witness).data and deviation_figure(finding).data
        assert finding.witness.replay(pair.build(faulty=True)[0]) == pytest.approx(finding.size, rel=0.01)
    assert json.loads(faulty.to_json())["reading"] == faulty.reading
