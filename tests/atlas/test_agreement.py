"""The audit agrees with the direct probe on real models: in the stored table, and again on a seeded sample of it."""

import random

import pytest
from atlas.rows import all_cases, judge

from permlab.auditing.atlas import Row, read_atlas

ATLAS = read_atlas()
SAMPLE = {("transformers", False): 9, ("transformers", True): 7, ("PyG", False): 4, ("PyG", True): 3}
SAMPLE |= {("scikit-learn", False): 1, ("scikit-learn", True): 1}
SAMPLE |= {("e3nn", False): 2, ("e3nn", True): 1, ("egnn-pytorch", False): 1, ("egnn-pytorch", True): 1}
"""The number of rows for each library, without a fault and with one."""


def name_of(row):
    return f"{row['library']}/{row['model']}/{row['call']}"


def sample():
    generator = random.Random(ATLAS.seed)
    for group, count in SAMPLE.items():
        rows = [row for row in ATLAS.rows if (row.library, bool(row.probe)) == group]
        yield from generator.sample(rows, min(count, len(rows)))


def test_the_stored_table_is_large_and_has_no_disagreement_and_no_error():
    assert len(ATLAS.rows) >= 300
    # In one row, the audit reports a fault of the probe as a side effect. In all others, its findings are the same.
    (row,) = [row for row in ATLAS.rows if row.problem or row.audit != row.probe]
    assert name_of(vars(row)) == 'PyG/SAGEConv/on a batch of graphs, with aggr="lstm"' and not row.problem
    assert (row.audit, row.side_effects, row.probe) == (["edge-order"], ["batch"], ["batch", "edge-order"])


@pytest.mark.slow
@pytest.mark.parametrize("stored", list(sample()), ids=lambda row: name_of(vars(row)))
def test_a_sampled_row_agrees_and_is_reproduced(stored):
    record = judge(next(case for case in all_cases() if case.name == name_of(vars(stored))))
    assert "row" in record, record
    row = Row(**record["row"])
    assert row.agrees, row
    assert (row.audit, row.layers, row.remedies) == (stored.audit, stored.layers, stored.remedies)
    # Where ties decide, the size depends on how this machine's sort breaks them.
    if "ties" not in row.probe:
        assert [row.sizes[kind] for kind in row.probe] == pytest.approx(
            [stored.sizes[kind] for kind in row.probe], rel=0.05
        )
