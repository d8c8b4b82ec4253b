import os
from collections import Counter
from pathlib import Path

import pytest
import torch

from support import kill_jobs, require_data

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
if SHARED_DATA.is_dir():
    os.environ.setdefault("PERMLAB_DATA", str(SHARED_DATA))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test marked `sampled(every=n)`, every n-th case is quick and the others are slow."""
    seen = Counter()
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            if seen[item.function] % marker.kwargs["every"]:
                item.add_marker("slow")
            seen[item.function] += 1


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has its own stored runs, and leaves no training process behind."""
    folder = tmp_path / "home"
    monkeypatch.setenv("PERMLAB_HOME", str(folder))
    yield folder
    os.environ["PERMLAB_HOME"] = str(folder)
    kill_jobs()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def proteins():
    require_data("proteins")
