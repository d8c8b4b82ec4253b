"""The interactive permutohedron: what it shows, and that its controls act in the browser."""

import pytest
import torch
from playwright.sync_api import expect
from reading import (
    answered,
    click_vertex,
    face_colours,
    link,
    metric,
    settled,
    solid,
    spread,
    turn_solid,
    unreadable_text,
)

from permlab import load_run
from support import wait_until

pytestmark = pytest.mark.slow

NUMBERS = "input=1 2 3 4 5 6 10 20 30 40"
NO_MORE_MESSAGES = "() => { WebSocket.prototype.send = () => {}; }"


def texts(page, selector):
    return solid(page).locator(selector).all_text_contents()


@pytest.mark.parametrize(("positions", "name", "swaps"), [("7/8/9/10", "10 20 40 30", 6), ("8/9/10", "40 20 30", 3)])
def test_the_rim_of_a_vertex_takes_a_click_that_shows_its_order_and_its_tangents(page, positions, name, swaps):
    page.goto(f"/permutohedron?other=none&positions={positions}&moves=input&{NUMBERS}")
    click_vertex(page, name, rim=0.85)
    numbers = [*["1", "2", "3", "4", "5", "6", "10"][: 10 - len(name.split())], *name.split()]
    expect(page.get_by_text(f"Vertex {name}:")).to_contain_text(" ".join(numbers))
    expect(page.get_by_test_id("stTable").get_by_text("swap")).to_have_count(swaps)
    assert len(texts(page, ".tangent")) == swaps + 1 and "vertex" in link(page)

    model, x = load_run("recorded-max-transformer", device="cpu").model.double(), torch.tensor([[*map(float, numbers)]])
    swapped = x[:, [*range(8), 9, 8]].double()
    slope = (model(x + 0.5e-3 * (swapped - x)) - model(x)).item() / 1e-3  # A whole swap has the length 2.
    (label,) = (text for text in texts(page, ".tangent") if text.startswith("9↔10"))
    assert float(label.split(": ")[1].replace("−", "-").replace("≈", "")) == pytest.approx(slope, rel=0.1, abs=0.03)


def arrows(page):
    """For each arrow of a tangent: its panel, the size of its slope, and its length on the screen in pixels."""
    script = """solid => [...solid.querySelectorAll(".panel")].flatMap((panel, index) =>
        [...panel.querySelectorAll(".tangent-arrow")].map((arrow) => {
            const [start, tip] = [0, 1].map((part) => arrow.children[part].getPointAtLength(0));
            return [index, Math.abs(arrow.dataset.slope), Math.hypot(tip.x - start.x, tip.y - start.y)];
        }))"""
    return solid(page).evaluate(script)


@pytest.mark.parametrize("settings", ["moves=input", "moves=encoding", "moves=input&positions=8/9/10"])
def test_a_steeper_slope_has_a_longer_arrow_from_every_camera(page, settings):
    page.goto(f"/permutohedron?{settings}")
    solid(page)
    settled(page)
    page.evaluate(NO_MORE_MESSAGES)
    seen, cameras = 0, [None, *([azimuth, up] for azimuth in range(0, 360, 45) for up in (-90, -45, 0, 35, 90))]
    for camera in cameras:
        solid(page).evaluate("(solid, camera) => solid.explorer.change({ camera })", camera)
        if drawn := sorted(each[1:] for each in arrows(page)):
            (least, shortest), (most, longest), seen = drawn[0], drawn[-1], seen + 1
            on_a_line = [shortest + (longest - shortest) * (slope - least) / (most - least) for slope, _ in drawn]
            assert longest > shortest + 8 and [length for _, length in drawn] == pytest.approx(on_a_line, abs=0.2)
    assert seen > len(cameras) / 2


def test_the_page_opens_on_the_tangents_that_the_penalty_acts_on(page):
    def steepest(panel):
        return max(slope for index, slope, _ in arrows(page) if index == panel)

    page.goto("/permutohedron")
    expect(solid(page).locator(".moves")).to_contain_text("moves the positional encoding")
    assert steepest(1) < steepest(0) / 100
    page.get_by_role("combobox", name="The arrows move the").select_option("input")
    expect(solid(page).locator(".moves")).to_contain_text("moves the input")
    assert steepest(1) > steepest(0) / 2
    expect(page.get_by_text("That is another set")).to_be_attached()
    assert link(page)["moves"] == "input"


def test_the_caption_follows_the_training_time(page):
    page.goto("/permutohedron?other=none")
    expect(page.get_by_text("step 1,500 of 1,500")).to_be_attached()
    page.get_by_role("slider", name="Training time").fill("2")
    expect(solid(page).locator(".spread")).to_contain_text("step 30 ")
    expect(page.get_by_text("max-transformer: as it was at step 30")).to_be_attached()
    expect(page.get_by_text("step 1,500")).to_have_count(0)


@pytest.mark.parametrize(("field", "text"), [("Validation example", "3"), ("Its numbers", "5 6 7 8 9")])
def test_another_example_drops_the_swap_that_named_the_positions_of_the_last(page, field, text):
    page.goto("/permutohedron?run=recorded-max-deepsets&other=none&positions=1/2/10")
    page.get_by_role("combobox", name="Walk toward").select_option("swap 1↔10")
    wait_until(lambda: "toward" in link(page))
    page.get_by_label(field).fill(text)
    page.get_by_label(field).blur()
    wait_until(lambda: text in link(page).values())
    answered(page)
    expect(page.get_by_role("combobox", name="Walk toward")).to_have_value("centre")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_an_invariant_model_is_one_flat_colour_until_blended_inputs_are_shown(page):
    page.goto("/permutohedron?run=recorded-max-mlp&other=recorded-max-deepsets")
    assert len(face_colours(page, 1)) == 1 < len(face_colours(page, 0))
    assert "0, to rounding" in texts(page, ".spread")[1]
    page.get_by_text("Show blended orders").click()
    wait_until(lambda: len(face_colours(page, 1)) > 1)


def test_every_control_works_without_the_server(page):
    page.goto(f"/permutohedron?positions=8/9/10&toward=swap 8↔10&epsilon=1.99&gradient=true&{NUMBERS}")
    time, play = page.get_by_role("slider", name="Training time"), page.get_by_role("button", name="Play")
    expect(time).to_be_enabled()
    settled(page)
    page.evaluate(NO_MORE_MESSAGES)
    assert len(texts(page, ".part")) == 2
    page.get_by_role("slider", name="Distance ε").press("ArrowRight")
    assert texts(page, ".part") == ["1.00 × 40 30 20"] and texts(page, ".entry") == list("001010100")
    click_vertex(page, "30 20 40")
    assert texts(page, ".part") == ["1.00 × 40 20 30"]

    trained = spread(page)
    assert spread(page, 1) < trained / 20
    time.press("Home")
    assert spread(page) < trained / 20
    play.click()
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    expect(time).to_have_value("100")
    assert spread(page) == trained and "vertex" not in link(page)


def test_the_link_holds_the_camera_and_a_chosen_vertex_turns_into_view(page):
    page.goto(f"/permutohedron?other=none&{NUMBERS}")
    far_side = solid(page).locator('[data-order="40 30 20 10"]')
    expect(far_side).to_have_count(0)
    page.get_by_role("combobox", name="Vertex").select_option("40 30 20 10")
    expect(far_side).to_have_count(1)
    wait_until(lambda: metric(page, "At 40 30 20 10"))
    turn_solid(page, 40, 30)
    wait_until(lambda: "camera" in link(page))
    settled(page)
    place = wait_until(far_side.bounding_box)  # There is no box at the moment when the solid is drawn again.
    page.reload()
    settled(page)
    wait_until(lambda: far_side.bounding_box() == pytest.approx(place, abs=1))
    page.goto("/permutohedron?camera=left")
    expect(page.get_by_role("alert")).to_contain_text("give an azimuth and an elevation")


def test_no_label_is_cut_off_or_covered_from_any_side(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("/permutohedron")
    solid(page)
    settled(page)
    page.evaluate(NO_MORE_MESSAGES)
    for _ in range(12):
        turn_solid(page, 70, 12)
        assert unreadable_text(page) == [] and len(texts(page, ".order")) >= 12

    solid(page).evaluate("solid => solid.querySelector('svg').append(solid.querySelector('.order').cloneNode(true))")
    solid(page).evaluate("solid => solid.querySelector('.spread').setAttribute('x', 0)")
    faults = " ".join(unreadable_text(page))  # The check notices both kinds of fault.
    assert "lies on" in faults and "is cut off" in faults
