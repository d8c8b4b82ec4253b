import re

import pytest
from playwright.sync_api import expect
from reading import changed, chart, link, metric, press, settled, trace

from permlab import load_certificate
from support import wait_until

pytestmark = pytest.mark.slow


def drag(page, kind, dx, dy, index=0):
    """Yields in mid-drag, before the button is released."""
    settled(page)
    box = wait_until(page.locator(f'[data-kind="{kind}"][data-index="{index}"]').bounding_box)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + dx, y + dy)
    yield
    page.mouse.up()


def test_dragging_a_point_or_the_key_moves_the_ratio_and_the_columns(page):
    page.goto("/lipschitz?view=Laboratory")
    for kind, setting in (("x", "x="), ("key", "key=")):
        ratio, columns = changed(lambda: metric(page, "Ratio")), changed(lambda: trace(page, "columns", "X", "y"))
        for _ in drag(page, kind, 45, -70):
            moved = ratio()
            columns()
        page.wait_for_url(lambda url, setting=setting: setting in url)
    page.reload()
    assert metric(page, "Ratio") == moved


def test_the_formulas_collision_follows_the_key_until_a_point_is_dragged(page):
    page.goto("/lipschitz?view=Laboratory&key=1 0 1 1 -0.6; 0 1 1 -1.5 0.4")
    press(page, "Collide by formula")
    expect(page.get_by_role("status")).to_contain_text("any 5 directions collide on 6 points")
    expect(page.locator('[data-kind="x"]')).to_have_count(6)
    moved = changed(lambda: [point.get_attribute("cx") for point in page.locator('[data-kind="x"]').all()])
    for _ in drag(page, "key", 40, 25, index=2):
        moved()
        assert metric(page, "Ratio") < 1e-9 < metric(page, "Orbit distance")
    wait_until(lambda: not link(page)["key"].startswith("1 0 1 "))
    page.reload()
    assert metric(page, "Ratio") < 1e-9 < metric(page, "Orbit distance")
    for _ in drag(page, "x", 30, 30):
        wait_until(lambda: metric(page, "Ratio") > 0.01)
    expect(page.get_by_role("status")).to_have_count(0)
    page.goto("/lipschitz?view=Laboratory&source=Fan 8")
    press(page, "Collide by formula")
    expect(page.get_by_role("alert")).to_contain_text("at most 6 columns")


def test_the_buttons_animate_the_search_and_show_the_collision(page):
    page.goto("/lipschitz?view=Laboratory&source=Fan 5")
    press(page, "Search for the worst pair")
    expect(page.locator(".permlab-board")).to_contain_text("Searching: ratio")
    wait_until(lambda: metric(page, "Ratio") == pytest.approx(0.764, abs=0.002))
    press(page, "Decide universality")
    expect(page.get_by_role("status").filter(has_text="Universal for n = 3, proven")).to_be_visible()
    page.get_by_test_id("stRadio").get_by_text("[I 1]").click()
    page.wait_for_url(lambda url: "Fan" not in url)
    settled(page)
    press(page, "Decide universality")
    expect(page.get_by_role("status").filter(has_text="Not universal")).to_be_visible()
    wait_until(lambda: metric(page, "Ratio") < 1e-9 < metric(page, "Orbit distance"))


@pytest.mark.slow
def test_a_verdict_says_only_just_survives_a_reload_and_goes_with_start_again(page):
    page.goto("/lipschitz?view=Laboratory&source=Fan 5&n=5")
    press(page, "Decide universality")
    expect(page.get_by_role("status")).to_contain_text("Treat it as not universal")
    rows = page.get_by_label("Its rows")
    rows.fill(rows.input_value() + " ")
    rows.blur()
    expect(page.get_by_role("status")).to_have_count(0)
    settled(page)
    press(page, "Decide universality")
    expect(page.get_by_role("status")).to_contain_text("only just")
    wait_until(lambda: "asked" in link(page))
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("only just")
    press(page, "Start again")
    expect(page.get_by_role("status")).to_have_count(0)


def test_the_link_keeps_the_chosen_direction_and_only_just_stands_beside_the_worst_pair(page):
    def drawn_direction():
        lines = page.locator('.permlab-board line[stroke-width="0.6"]')
        return lines.evaluate_all("lines => lines.map((line) => line.outerHTML)")

    page.goto("/lipschitz?view=Laboratory&key=1 0 1 1000; 0 1 1 1")
    press(page, "Decide universality")
    expect(page.get_by_role("status")).to_contain_text("a pair with the ratio 0.0012, witnessed")
    wait_until(lambda: metric(page, "Ratio") == pytest.approx(0.001225, rel=0.02))
    last = drawn_direction()
    page.locator('[data-kind="key"][data-index="1"]').click(force=True)
    wait_until(lambda: link(page).get("direction") == "2")
    second = drawn_direction()
    page.reload()
    assert wait_until(drawn_direction) == second != last
    for _ in drag(page, "key", 20, 20, index=2):
        pass
    wait_until(lambda: link(page)["direction"] == "3")


@pytest.mark.slow
def test_a_long_column_leaves_the_points_apart_and_common_points_are_explained(page):
    page.goto("/lipschitz?view=Laboratory&key=1 0 1 37; 0 1 1 101")
    expect(page.locator(".permlab-board")).to_contain_text("Not to scale: column 4")
    places = [float(point.get_attribute("cx")) for point in page.locator('[data-kind="x"]').all()]
    assert max(places) - min(places) > 30  # of 200
    for _ in drag(page, "key", -20, 0, index=3):
        pass
    wait_until(lambda: "37" not in link(page)["key"].split())
    assert float(link(page)["key"].split()[-1]) == pytest.approx(101, rel=0.05)

    page.goto("/lipschitz?view=Laboratory&source=[I 1]&n=6")
    press(page, "Decide universality")
    expect(page.locator(".permlab-board .shared")).to_have_count(3)
    expect(page.get_by_text("A ringed point belongs to both sets")).to_be_visible()


@pytest.mark.slow
def test_the_bracket_is_seen_closing_and_its_certificate_can_be_saved(page):
    page.goto("/lipschitz?source=Fan 8&n=4")
    expect(page.get_by_role("status")).to_contain_text("The bracket is closing")
    expect(page.get_by_role("status")).to_contain_text("The lower constant is at least")
    wait_until(lambda: trace(page, "closing", "proven", "x")[-1] == 1)
    proven, witnessed = trace(page, "closing", "proven", "y"), trace(page, "closing", 1, "y")
    assert proven[0] < 0.465 < proven[-1] < witnessed[-1] < witnessed[0]
    with page.expect_download() as download:
        press(page, "Save the certificate")
    assert load_certificate(download.value.path()).bound == pytest.approx(proven[-1])


@pytest.mark.slow
def test_through_training_draws_sigma_before_the_brackets(page):
    page.goto("/lipschitz?view=Through training&n=4")
    snapshots = len(trace(page, "bracket", 2, "y"))
    assert len(trace(page, "bracket", 1, "y")) < snapshots
    wait_until(lambda: 0 < len(trace(page, "bracket", 1, "y")) < snapshots)


def test_through_training_gives_every_snapshot_a_bracket_before_it_narrows_any(page):
    page.goto("/lipschitz?view=Through training&n=3")
    expect(chart(page, "bracket")).to_contain_text("A key of 3 rows and 8 columns")
    progress, seen = page.get_by_text(re.compile("snapshots have a bracket|Every snapshot")), []
    wait_until(lambda: seen.append(progress.inner_text()) or "0 of 13 are done" not in seen[-1])
    assert any("0 of 13 are done" in text for text in seen) and seen[-1].startswith("13 of 13 snapshots")
    wait_until(lambda: trace(page, "bracket", 0, "y")[-1] > 0)


def test_the_map_the_smooth_embeddings_and_a_key_through_training(page):
    page.goto("/lipschitz?view=Universality map")
    chart(page, "collision")
    cell = wait_until(chart(page, "map").locator(".point").first.bounding_box)
    page.mouse.click(cell["x"] + cell["width"] / 2, cell["y"] + cell["height"] / 2)
    expect(page.get_by_role("status").filter(has_text="Universal for n = 2")).to_be_visible()

    page.get_by_text("Smooth embeddings").click()
    assert trace(page, "repeat", "Gaussian", "y")[0] < 1e-3 < 0.5 < trace(page, "repeat", "sorting", "y")[0]
    page.goto("/lipschitz?view=Through training&n=2")
    upper = trace(page, "bracket", 2, "y")
    assert len(set(upper)) > 5
    page.goto("/lipschitz?n=500")
    expect(page.get_by_role("alert")).to_contain_text("from 1 to 12")
