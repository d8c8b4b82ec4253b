import os
from collections import Counter
from pathlib import Path

import pytest
import torch

from support import kill_jobs, require_data

DATA_FOLDERS = [parent / "shared" / "data" for parent in Path(__file__).resolve().parents]
if not os.environ.get("PERMLAB_DATA") and (nearest := next(filter(Path.is_dir, DATA_FOLDERS), None)):
    os.environ["PERMLAB_DATA"] = str(nearest)


def pytest_report_header():
    return f"real data sets: {os.environ.get('PERMLAB_DATA') or 'none, so their tests are skipped; set PERMLAB_DATA'}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test marked `sampled(every=n)`, every n-th case is quick. The others are `exhaustive`, or as `rest` says."""
    seen = Counter()
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            if seen[item.function] % marker.kwargs["every"]:
                item.add_marker(marker.kwargs.get("rest", "exhaustive"))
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
