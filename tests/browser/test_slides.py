"""Presentation mode, and saving figures."""

import io
from xml.etree import ElementTree

import openpyxl
import pytest
from PIL import Image
from playwright.sync_api import expect
from reading import chart, saved, settled, solid, trace

from permlab import train
from support import wait_until

pytestmark = pytest.mark.slow


def rows(content):
    return list(openpyxl.load_workbook(io.BytesIO(content))["data"].iter_rows(min_row=2))


def test_presenting_enlarges_text_and_figures_and_lasts_across_pages_and_a_reload(page):
    def sizes(name):
        texts = page.get_by_test_id("stMetricValue").first, chart(page, name).locator(".xtitle")
        return [text.evaluate("text => parseFloat(getComputedStyle(text).fontSize)") for text in texts]

    def enlarged(name):
        return wait_until(lambda: all(now > 1.3 * before for now, before in zip(sizes(name), usual, strict=True)))

    page.goto("/")
    usual = sizes("answers")
    page.get_by_text("Present", exact=True).click()
    assert enlarged("answers")
    page.get_by_role("link", name="Train a network").click()
    assert enlarged("metric")
    page.reload()
    assert enlarged("metric")
    settled(page)
    page.get_by_text("Present", exact=True).click()
    wait_until(lambda: sizes("metric") == usual)


def test_a_figure_is_saved_for_slides_with_its_legend_and_its_data_and_a_name_stays_text(page, home):
    name = "=SUM(1,2)&<b>"
    train("max", "mlp", steps=3, width=2).save(home / "runs" / name)
    page.goto("/train?run==SUM(1,2)%26<b>")
    figure = chart(page, "loss")
    assert Image.open(io.BytesIO(saved(page, figure, "PNG"))).size == (1920, 1080)
    assert f"{name}, shuffled" in ElementTree.fromstring(saved(page, chart(page, "metric"), "SVG")).itertext()
    for _ in range(2):
        table = rows(saved(page, figure, "Data"))
        assert {(row[0].value, row[0].data_type) for row in table} == {(name, "s")}
        assert [row[2].value for row in table] == pytest.approx(trace(page, "loss", 0, "y"))
    assert Image.open(io.BytesIO(saved(page, solid(page), "PNG"))).size == (1920, 1080)
    table = rows(saved(page, solid(page), "Data"))
    assert len({row[2].value for row in table}) == len(table) == 24


@pytest.mark.parametrize("address", ["/permutohedron?present=true", "/prompts", "/rotations?step=30"])
def test_the_labels_of_a_saved_picture_fit_their_boxes_and_the_slide(page, address):
    page.goto(address)
    picture = saved(page, solid(page), "SVG").decode()
    page.set_viewport_size({"width": 1920, "height": 1080})
    page.goto("about:blank")
    page.set_content(picture)  # This page lacks the dashboard's font.
    overflowing = """texts => texts.filter((text) => {
        const holder = text.closest(".order, .tangent")?.querySelector("rect") ?? text.ownerSVGElement;
        const [box, frame] = [text, holder].map((each) => each.getBoundingClientRect());
        return box.left < frame.left - 1 || box.right > frame.right + 1;
    }).map((text) => text.textContent)"""
    assert page.locator("text").count() > 5 and page.locator("text").evaluate_all(overflowing) == []


def test_home_has_its_answers_and_figures_on_one_slide(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("/?present=true&shuffles=3")
    for part in (chart(page, "set"), chart(page, "answers"), page.get_by_text("It sums over the elements")):
        expect(part).to_be_in_viewport(ratio=0.999)
    expect(page.get_by_text("DeepSets gets this one right, and the other does not")).to_be_visible()


def test_the_board_is_saved_too(page):
    page.goto("/lipschitz?view=Laboratory&source=[I 1]&n=2&x=[[1,0],[0,-1]]")
    board = page.locator(".permlab-board")
    expect(board.locator("svg")).to_be_visible()
    assert len(Image.open(io.BytesIO(saved(page, board, "PNG"))).getcolors(10**6)) > 10
    table = [[cell.value for cell in row[:3]] for row in rows(saved(page, board, "Data"))]
    assert table[:2] + table[4:] == [["X", 1, 0], ["X", 0, -1], ["key", 1, 0], ["key", 0, 1], ["key", 1, 1]]
