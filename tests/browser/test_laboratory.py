import pytest
from playwright.sync_api import expect
from reading import changed, chart, metric, press, settled, trace

from support import wait_until

pytestmark = pytest.mark.slow


def drag(page, kind, dx, dy):
    """Yields in mid-drag, before the button is released."""
    settled(page)
    box = wait_until(page.locator(f'[data-kind="{kind}"][data-index="0"]').bounding_box)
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


def test_the_map_the_smooth_embeddings_and_a_key_through_training(page):
    page.goto("/lipschitz?view=Universality map")
    chart(page, "collision")
    cell = chart(page, "map").locator(".point").first.bounding_box()
    page.mouse.click(cell["x"] + cell["width"] / 2, cell["y"] + cell["height"] / 2)
    expect(page.get_by_role("status").filter(has_text="Universal for n = 2")).to_be_visible()

    page.get_by_text("Smooth embeddings").click()
    assert trace(page, "repeat", "Gaussian", "y")[0] < 1e-3 < 0.5 < trace(page, "repeat", "sorting", "y")[0]
    page.goto("/lipschitz?view=Through training&n=2")
    upper = trace(page, "bracket", 2, "y")
    assert len(set(upper)) > 5
    page.goto("/lipschitz?n=500")
    expect(page.get_by_role("alert")).to_contain_text("from 1 to 12")
