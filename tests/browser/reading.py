"""Reading what a page shows."""

import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from support import wait_until


def chart(page, name):
    found = page.locator(f'.permlab-chart[data-name="{name}"]')
    expect(found.locator(".main-svg").first).to_be_attached()
    return found


def trace(page, name, which, field):
    """An array of a drawn trace, which is chosen by its index or its name."""
    script = f"""(plot, which) => {{
        const trace = plot._fullData[which] ?? plot._fullData.find((trace) => trace.name === which);
        return Array.from(trace.{field});
    }}"""
    return chart(page, name).evaluate(script, which)


def metric(page, label, index=0):
    value = page.get_by_test_id("stMetric").filter(has_text=label).nth(index).get_by_test_id("stMetricValue")
    return float(value.inner_text().removesuffix(", to rounding"))


def changed(read):
    """Call this before an action, and call its result after, to wait for a new value."""
    before = read()
    return lambda: wait_until(lambda: (now := read()) != before and [now])[0]


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def button(page, name):
    """The button with exactly this name, whatever icon stands before it."""
    return page.get_by_role("button", name=re.compile(rf"(^|\s){name}$")).first


def select(page, label, option):
    field = page.get_by_role("combobox", name=label, exact=True)
    field.click()
    field.fill(option)
    page.get_by_role("option", name=option).first.click()


def go_to(page, title):
    """Open a page from the top bar, in whichever group it is."""
    entry = page.locator("[data-testid=stTopNavLink], [data-testid=stTopNavDropdownLink]")
    entry = entry.filter(has_text=re.compile(f"^{title}$"))
    groups = page.get_by_test_id("stTopNavSection")
    expect(groups.first).to_be_visible()
    for group in [] if entry.count() else groups.all():
        group.click()
        expect(page.get_by_test_id("stTopNavDropdownLink").first).to_be_visible()
        if entry.count():
            break
        page.keyboard.press("Escape")
        expect(page.get_by_test_id("stTopNavDropdownLink")).to_have_count(0)
    entry.click()


def saved(page, figure, button):
    """The file that one of a figure's Save buttons gives."""
    figure.hover()
    with page.expect_download() as download:
        figure.locator("..").get_by_role("button", name=button, exact=True).click()
    return download.value.path().read_bytes()


def solid(page):
    """The interactive permutohedron, once it is drawn."""
    found = page.locator(".permlab-explorer")
    expect(found.locator("circle").first).to_be_attached()
    return found


def face_colours(page, panel=0):
    script = "panel => [...panel.querySelectorAll('.face')].map((face) => face.getAttribute('fill'))"
    return solid(page).locator(".panel").nth(panel).evaluate(script)


def spread(page, panel=0):
    """The range of the output over the vertices, as a panel's title gives it."""
    return float(solid(page).locator(".spread").nth(panel).text_content().split("range ")[1].split(",")[0])


def click_vertex(page, name, rim=0.0):
    """Click a vertex without resting on it first. `rim` moves the click from its centre toward its edge."""
    script = """(solid, name) => solid.querySelector(`[data-order="${name}"]`)?.getBoundingClientRect().toJSON()"""
    box = wait_until(lambda: solid(page).evaluate(script, name))
    page.mouse.click(box["x"] + box["width"] * (1 + rim) / 2, box["y"] + box["height"] / 2)


def turn_solid(page, right, down):
    box = solid(page).bounding_box()
    x, y = box["x"] + 30, box["y"] + 100
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + right, y + down, steps=3)
    page.mouse.up()


def unreadable_text(page):
    """Each text on the first screen that is cut off or that lies on another, in words."""
    return page.evaluate(Path(__file__).with_name("unreadable_text.js").read_text(encoding="utf-8"))


def link(page):
    """The settings in the page's address."""
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query, keep_blank_values=True))


def settled(page):
    expect(page.locator('[data-test-script-state="notRunning"]')).to_be_attached()


def answered(page):
    """Wait until the server has handled all earlier input, and has drawn the page once more after that.

    The server handles events in order. It confirms one that belongs to no control, and then drops it.
    """
    for _ in range(2):
        page.evaluate("dispatchEvent(new CustomEvent('permlab-click', {detail: {target: 'none', value: null}}))")
        page.wait_for_function("permlabEvents.events.length === 0")
