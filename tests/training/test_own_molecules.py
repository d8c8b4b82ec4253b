"""A user's module on molecules whose actives are favoured in training."""

import gzip

import pytest
import torch
from torch import nn

from permlab import train


class Constant(nn.Module):
    def __init__(self):
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(()))

    def forward(self, x, adj, mask=None):
        return self.logit.expand(len(x))


@pytest.mark.usefixtures("few_points")
@pytest.mark.parametrize("options", [{}, {"molecules": 100}, {"oversampling": 9}])
def test_a_module_predicts_the_true_share_of_actives_also_when_called_alone(options, tmp_path, monkeypatch):
    """A tenth of the table is active. With either option, half of the training data is."""
    (tmp_path / "moleculenet").mkdir()
    table = "smiles,HIV_active\n" + "CCO,1\n" * 50 + "CCO,0\n" * 450
    (tmp_path / "moleculenet" / "HIV.csv.gz").write_bytes(gzip.compress(table.encode()))
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))
    run = train("hiv", Constant(), steps=120, learning_rate=0.2, **options)
    assert run.predict(["CCO"]).item() == pytest.approx(0.1, abs=0.02)
    assert run.module.logit.sigmoid().item() == pytest.approx(0.1, abs=0.02)
