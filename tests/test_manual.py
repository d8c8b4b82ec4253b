"""The manual's examples run as printed, with default runs cut to a few steps, and its links lead somewhere."""

import re
import shutil
from functools import reduce
from pathlib import Path
from unittest.mock import patch

import pytest

import permlab
from permlab.datasets.tasks import TASKS
from permlab.models.catalogue import MODELS
from permlab.training import settings

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (*sorted((ROOT / "docs").glob("*.md")), ROOT / "README.md", ROOT / "CHANGELOG.md")}
MAX_PICTURE_BYTES = 60_000


def examples(name):
    """A block marked `py` needs a download or a model of the reader's, and is not run."""
    return re.findall(r"(?s)```python\n(.*?)```", PAGES[name].read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", [name for name in PAGES if examples(name)])
@pytest.mark.sampled(every=11, rest="slow")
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


def test_every_name_of_permlab_that_the_manual_mentions_exists():
    """The changelog also mentions names that are gone."""
    text = "\n".join(page.read_text(encoding="utf-8") for name, page in PAGES.items() if name != "CHANGELOG.md")
    names = set(re.findall(r"(?<![\w/.-])permlab\.([A-Za-z_][\w.]*\w)", text))
    assert {"audit", "figures"} <= names
    for name in names:
        reduce(getattr, name.split("."), permlab)


def test_every_file_of_the_repository_that_the_manual_mentions_exists():
    for page in PAGES.values():
        for path in re.findall(r"`((?:lib|tests|tools|dashboard|benchmarks|data)/[\w./-]*)`", page.read_text("utf-8")):
            assert (ROOT / path).exists(), (page.name, path)


def test_the_page_for_each_job_opens_on_a_small_picture_and_an_example():
    navigation = (ROOT / "mkdocs.yml").read_text(encoding="utf-8")
    jobs = re.findall(r"[\w-]+\.md", navigation.partition("- Use:")[2].partition("- Reference:")[0])
    assert "audit.md" in jobs
    for name in jobs:
        opening = PAGES[name].read_text(encoding="utf-8").partition("\n## ")[0]
        picture = re.match(r"# .*\n\n!\[.+\]\((.+)\)", opening)
        assert picture and re.search("```(python|sh)", opening), name
        assert (ROOT / "docs" / picture[1]).stat().st_size <= MAX_PICTURE_BYTES, name
