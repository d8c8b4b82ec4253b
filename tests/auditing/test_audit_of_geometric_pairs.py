"""The audit under groups, on pairs written without sight of its code, and direct checks of their labels."""

import pytest

import permlab
from rotations import PAIRS

each_pair = pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.__name__)


@each_pair
def test_only_the_faulty_twin_fails_the_direct_check(pair):
    assert pair.gaps(faulty=True)[pair.kinds[0]] > 1e-5
    assert max(pair.gaps(faulty=False).values()) < 1e-7


@each_pair
@pytest.mark.sampled(every=8)
def test_the_audit_finds_the_fault_in_its_layer_and_passes_the_twin(pair):
    faulty, correct = (permlab.audit(*pair.build(each), group=pair.group, **pair.arguments()) for each in (True, False))
    assert correct.passed, str(correct)
    layers = [finding.layer for finding in faulty.findings if finding.kind in pair.kinds]
    assert any(f"{layer}.".startswith(f"{pair.layer}.") for layer in layers), str(faulty)
