"""The audit under groups, on pairs written without sight of its code, and direct checks of their labels."""

import pytest

from rotations import PAIRS

each_pair = pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.__name__)


@each_pair
def test_only_the_faulty_twin_fails_the_direct_check(pair):
    assert pair.gaps(faulty=True)[pair.kinds[0]] > 1e-5
    assert max(pair.gaps(faulty=False).values()) < 1e-7
