"""Reading what a page shows."""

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


def click_vertex(page, name):
    """Click where a vertex of the permutohedron is drawn, without resting on it first. Return the vertex's index."""
    script = """(plot, name) => {
        if (!plot.listening) return null;
        const trace = plot._fullData.find((trace) => trace.name === "vertices");
        const index = trace.hovertext.findIndex((text) => text.includes(name));
        const {xaxis, yaxis, scene} = plot._fullLayout;
        let box = plot.getBoundingClientRect();
        const pixel = (axis, values) => axis._offset + axis.l2p(values[index]);
        if (!scene) return [index, box.x + pixel(xaxis, trace.x), box.y + pixel(yaxis, trace.y)];
        const times = (m, v) => v.map((_, i) => v.reduce((sum, entry, j) => sum + m[4 * j + i] * entry, 0));
        const {model, view, projection} = scene._scene.glplot.cameraParams;
        const place = ["x", "y", "z"].map((axis, i) => trace[axis][index] * scene._scene.dataScale[i]);
        const [x, y, , w] = times(projection, times(view, times(model, [...place, 1])));
        box = scene._scene.container.getBoundingClientRect();
        return [index, box.x + box.width * (1 + x / w) / 2, box.y + box.height * (1 - y / w) / 2];
    }"""
    index, x, y = wait_until(lambda: chart(page, "permutohedron").evaluate(script, name))
    page.mouse.click(x, y)
    return index


def link(page):
    """The settings in the page's address."""
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query, keep_blank_values=True))


def settled(page):
    expect(page.locator('[data-test-script-state="notRunning"]')).to_be_attached()
