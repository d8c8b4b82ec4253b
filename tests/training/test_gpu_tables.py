"""The tables of `make gpu` that have targets run on the fake device, and a missed target is reported."""

from itertools import cycle

import numpy as np
import pytest
from speed import __main__ as tables
from speed.timing import Comparison

from cuda_stand_in import imitated_card


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("gpu-penalty", 5), ("gpu-sort", 1)])
def test_only_a_row_under_the_target_is_reported(name, least, monkeypatch):
    ratios = cycle([0.99 * least, least, least, least])

    def with_given_times(baseline, ours, *_):
        baseline(), ours()
        return Comparison(np.array([[next(ratios), 1.0]]))

    monkeypatch.setattr(Comparison, "of", with_given_times)
    monkeypatch.setattr("speed.graphs.STEPS", 1)
    monkeypatch.setattr("speed.library.LONG_SETS", [(2, 40, 3, 4)])
    monkeypatch.setattr("speed.library.SHORT_SETS", [])
    with imitated_card(monkeypatch) as device:
        rows = list(tables.ON_CUDA[name].func(device))
    (missed,) = tables.missed_targets(name, iter(rows))
    assert len(rows) > 1 and missed.startswith(rows[0]["Work"])
