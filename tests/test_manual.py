"""The manual's examples run as printed, with default runs cut to a few steps, and its links lead somewhere."""

import re
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

from permlab.datasets.tasks import TASKS
from permlab.models.catalogue import MODELS
from permlab.training import settings

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (*sorted((ROOT / "docs").glob("*.md")), ROOT / "README.md")}


def examples(name):
    """A block marked `py` needs a download or a model of the reader's, and is not run."""
    return re.findall(r"(?s)```python\n(.*?)```", PAGES[name].read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", [name for name in PAGES if examples(name)])
@pytest.mark.sampled(every=11)
def test_a_pages_examples_run(name, tmp_path, monkeypatch):
    defaults = settings.default_options
    monkeypatch.setattr(settings, "default_options", lambda *pair: defaults(*pair) | {"steps": 2})
    monkeypatch.setattr("permlab.training.evaluation.FINAL_EXAMPLES", 50)
    shutil.copytree(ROOT / "data" / "samples", tmp_path / "data" / "samples")
    monkeypatch.chdir(tmp_path)
    with patch.dict(TASKS), patch.dict(MODELS):
        exec(compile("\n".join(examples(name)), name, "exec"), {"__name__": "example"})


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in (*PAGES.values(), ROOT / "data" / "README.md"):
        prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)
