"""Reading what a page shows."""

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
    return float(value.inner_text())


def changed(read):
    """Call this before an action, and call its result after, to wait for a new value."""
    before = read()
    return lambda: wait_until(lambda: (now := read()) != before and [now])[0]


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def settled(page):
    expect(page.locator('[data-test-script-state="notRunning"]')).to_be_attached()
