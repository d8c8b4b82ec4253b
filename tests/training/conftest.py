import pytest
import torch


@pytest.fixture
def few_points(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 2)


@pytest.fixture
def data(few_points):
    x = torch.randn(40, 4)
    return x, x.sum(1)
