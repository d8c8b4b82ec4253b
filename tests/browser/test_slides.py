"""Presentation mode, and saving figures."""

import io
import re
from xml.etree import ElementTree

import openpyxl
import pytest
from PIL import Image
from playwright.sync_api import expect
from reading import button, chart, metric, saved, settled, solid, trace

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


def test_a_presented_permutohedron_has_large_labels_and_keeps_one_for_each_tangent(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("/permutohedron?present=true")
    expect(page.locator(".order text").first).to_have_attribute("font-size", re.compile(r"^23\."))
    expect(page.locator(".tangent")).to_have_count(14)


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


def test_a_saved_solid_of_answers_has_a_key_to_its_colours(page):
    page.goto("/prompts?question=37")
    texts = set(ElementTree.fromstring(saved(page, solid(page), "SVG")).itertext())
    assert {"1: ampere", "2: watt", "3: volt", "4: ohm"} <= texts
    expect(solid(page).locator(".answer")).to_have_count(0)


def test_the_saved_data_of_a_solid_names_each_run_and_holds_the_slopes_of_its_arrows(page, home):
    for seed in (0, 1):
        train("max", "mlp", steps=1, width=8, seed=seed).save(home / "runs" / f"twin-{seed}")
    page.goto("/permutohedron?run=twin-0&other=twin-1")
    names, *table = openpyxl.load_workbook(io.BytesIO(saved(page, solid(page), "Data")))["data"].values
    assert names[4] == "slope toward centre, moving the input"
    for seed in (0, 1):
        arrows = solid(page).locator(".panel").nth(seed).locator(".tangent-arrow")
        drawn = arrows.evaluate_all("arrows => arrows.map((arrow) => Number(arrow.dataset.slope))")
        given_order = next(row for row in table if row[0] == f"twin-{seed}")
        assert len(drawn) == 7 and sorted(given_order[4:]) == pytest.approx(sorted(drawn))


def test_the_saved_data_of_a_worst_pair_in_three_dimensions_has_three_coordinates(page):
    page.goto("/lipschitz?d=3")
    names, *table = openpyxl.load_workbook(io.BytesIO(saved(page, chart(page, "pair"), "Data")))["data"].values
    assert names[2:] == ("coordinate 1", "coordinate 2", "coordinate 3")
    assert [row[0] for row in table] == list("XXXYYY") and all(None not in row for row in table)


def test_home_has_its_answers_and_figures_on_one_slide(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("/?present=true")
    expect(page.get_by_text("Both get this one right")).to_be_visible()
    chart(page, "answers")
    place = button(page, "Shuffle").bounding_box()
    button(page, "Shuffle").click()
    expect(page.get_by_text("DeepSets gets this one right, and the other does not")).to_be_visible()
    assert metric(page, "A perceptron") < 87 and button(page, "Shuffle").bounding_box() == place
    for part in (chart(page, "set"), chart(page, "answers"), page.get_by_text("It sums over the elements")):
        expect(part).to_be_in_viewport(ratio=0.999)


def test_the_board_is_saved_too(page):
    page.goto("/lipschitz?view=Laboratory&source=[I 1]&n=2&x=[[1,0],[0,-1]]")
    board = page.locator(".permlab-board")
    expect(board.locator("svg")).to_be_visible()
    assert len(Image.open(io.BytesIO(saved(page, board, "PNG"))).getcolors(10**6)) > 10
    table = [[cell.value for cell in row[:3]] for row in rows(saved(page, board, "Data"))]
    assert table[:2] + table[4:] == [["X", 1, 0], ["X", 0, -1], ["key", 1, 0], ["key", 0, 1], ["key", 1, 1]]
