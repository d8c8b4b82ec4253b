"""A lesson in a real JupyterLab, and every link to the dashboard. `make test-course` runs these."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest
from playwright.sync_api import expect
from reading import settled, solid, unreadable_text

from permlab.lessons.editions import course
from support import wait_until

DOCS = Path(__file__).parents[2] / "docs"
GUIDE = (DOCS / "teaching.md").read_text(encoding="utf-8")
LINKS = sorted(
    set(re.findall(r"\]\(http://127\.0\.0\.1:8501(/\S*?)\)", GUIDE + json.dumps(course(), ensure_ascii=False)))
)
MAIN_FIGURES = {
    "/": ["set", "answers"],
    "/train": ["metric", "permutohedron", "orbit"],
    "Sweep λ": ["strength"],
    "/sensitivity": ["orbit-0", "orbit-1"],
    "The choice of k": ["quality", "cost"],
    "Sampled orders": ["quality", "cost"],
    "π-SGD": ["unit-latent", "unit-output"],
    "/permutohedron": ["permutohedron"],
    "/lipschitz": ["closing", "distances"],
    "Laboratory": ["board", "columns"],
    "Smooth embeddings": ["repeat"],
    "Universality map": ["map"],
    "/graphs": ["graph-0", "graph-1"],
    "/rotations": ["rotations"],
    "/prompts": ["permutohedron", "reply"],
    "Retrieval": ["curve"],
}
ALL_DRAWN = "[...document.querySelectorAll('.permlab-chart')].every((plot) => plot.listening && !plot.waiting)"


@pytest.fixture
def lab(tmp_path):
    """The address of what `permlab notebooks` starts, with settings of its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = [os.environ["PERMLAB_COMMAND"]] if "PERMLAB_COMMAND" in os.environ else [sys.executable, "-m", "permlab"]
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(tmp_path / name) for name in folders} | {"JUPYTER_TOKEN": "test"}
    command, log = [*program, "notebooks", "--no-browser", "--port", str(port)], tmp_path / "log"
    with log.open("w") as file, subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=file) as process:
        try:
            wait_until(lambda: "Control-C" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            with suppress(psutil.Error):
                for started in (*psutil.Process(process.pid).children(recursive=True), process):
                    started.kill()


def test_a_student_runs_a_lesson_with_its_blanks_and_a_slider_moves_the_figure(page, lab):
    page.goto(f"{lab}/lab/tree/06-birkhoff-polytope.ipynb?token=test")
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    expect(page.get_by_text(re.compile(r"DeepSets +slope at the start"))).to_be_attached()

    widget = page.locator(".jp-Cell", has_text="def blend").locator(".jp-OutputArea").first
    widget.scroll_into_view_if_needed()
    expect(widget.locator(".bartext")).to_have_text(["10", "20", "60", "22.5", "20", "47.5"])
    handle = widget.locator(".noUi-handle")
    handle.scroll_into_view_if_needed()
    box = wait_until(handle.bounding_box)
    handle.hover()
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"], steps=5)
    page.mouse.up()
    expect(widget.locator(".bartext")).to_have_text(["10", "20", "60", "60", "20", "10"])
    expect(page.get_by_text("Exercise 6.1. Not answered yet")).to_be_attached()

    page.locator(".jp-Cell", has_text="explore_permutohedron(models").scroll_into_view_if_needed()
    vertex = solid(page).locator("circle").first
    place, parts = vertex.get_attribute("cx"), solid(page).locator(".part").all_text_contents()
    slider = solid(page).get_by_role("slider", name="Distance ε")
    slider.click(position={"x": 2, "y": 5})
    assert solid(page).locator(".part").all_text_contents() != parts and vertex.get_attribute("cx") == place

    for control, value in ((slider, slider.input_value), (handle, widget.locator(".widget-readout").inner_text)):
        control.press("ArrowLeft" if control is handle else "ArrowRight")  # It is now in view, and has the focus.
        top, values = control.bounding_box()["y"], [value()]
        for key in ("ArrowDown", "ArrowUp", "ArrowLeft", "ArrowRight"):
            page.keyboard.press(key)
            expect(control).to_be_focused(timeout=2000)
            values.append(value())
        assert values[0] == values[2] == values[4] != values[1] == values[3]
        assert control.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_the_molecule_of_lesson_13_turns_in_the_browser_and_gets_another_roll_from_the_kernel(page, lab):
    page.goto(f"{lab}/lab/tree/13-rotations.ipynb?token=test")
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    expect(page.get_by_text("In steps of 10°")).to_be_attached()

    page.locator(".jp-Cell", has_text="explore_rotations(models").scroll_into_view_if_needed()
    readings = solid(page).locator(".reading")
    upright = readings.all_text_contents()
    solid(page).get_by_role("slider", name="Tilt").press("End")
    turned = readings.all_text_contents()
    assert turned[0] != upright[0] and turned[1] == upright[1]
    solid(page).get_by_role("slider", name="Roll").press("End")
    expect(solid(page).locator(".caption")).to_contain_text("is 180° in all")
    assert readings.first.text_content() != turned[0]


def main_results(link):
    """What must be seen without scrolling, for a link of the guide."""
    page, settings = urlsplit(link).path, dict(parse_qsl(urlsplit(link).query))
    if page == "/audit":
        return ['text="pool (ScoredPooling)"', "text=go from 0 to 1 row of padding"]
    names = MAIN_FIGURES[settings.get("view") or settings.get("mode") or page]
    return [f'[data-name="{name}"]' for name in (["swaps-0"] if settings.get("other") == "none" else names)]


@pytest.mark.parametrize("link", LINKS)
def test_a_link_opens_on_a_picture_and_those_of_the_guide_fit_a_projector(page, link):
    is_in_guide = f":8501{link})" in GUIDE
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"{link}{'&' if '?' in link else '?'}present=true" if is_in_guide else link)
    expect(page.locator(".permlab-figure svg").first).to_be_attached()
    settled(page)
    assert page.get_by_role("alert").all_inner_texts() == []
    assert page.get_by_role("dialog").all_inner_texts() == []  # Streamlit's "Page not found"
    if is_in_guide:
        for selector in main_results(link):
            expect(page.locator(selector).first).to_be_in_viewport(ratio=0.999)
        expect(page.locator('[data-testid="stSidebar"][data-collapsed="false"]')).to_have_count(0)
        page.wait_for_function(ALL_DRAWN)
        with suppress(AssertionError):  # The sidebar takes a moment to fold, and the figures to follow.
            wait_until(lambda: not unreadable_text(page), 10)
        assert unreadable_text(page) == []


def test_the_guides_other_links_lead_to_files_and_headings():
    others = [link for link in re.findall(r"\]\((\S+?)\)", GUIDE) if not link.startswith("http://127.0.0.1:8501/")]
    assert others
    for name, _, anchor in (link.partition("#") for link in others):
        text = (DOCS / (name or "teaching.md")).read_text(encoding="utf-8")
        assert not anchor or re.search(rf"(?mi)^#+ {anchor.replace('-', '[ -]')}$", text), anchor
