"""Each kind of shared file, opened from the disk with no network. Its numbers must be those of Python."""

import re
from pathlib import Path

import pandas as pd
import pytest
import torch
from playwright.sync_api import expect
from torch import nn

import permlab
from permlab import landscape, load_run, share
from permlab.diagnosis.landscape import tangents_at
from permlab.figures import lines
from permlab.language import recorded_effect
from permlab.runs.store import find_run
from permlab.sharing import figures_page
from permlab.sharing.trained import opening_example

pytestmark = pytest.mark.slow
MARKUP = '</script></template><img src=x onerror="document.title=1"><b>&amp;'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """These tests have no server. The other fixtures need only its folder."""
    home = tmp_path_factory.mktemp("home")
    (home / "log").touch()
    return "file:///", home


@pytest.fixture
def opened(page, tmp_path):
    """Shares something and opens its file, which may ask for no other file."""
    file, asked = tmp_path / "shared.html", []
    page.context.set_offline(True)
    page.on("request", lambda request: request.url.startswith("data:") or asked.append(request.url))

    def open_shared(subject, **options):
        statement = share(subject, file, **options)
        page.goto(file.as_uri())
        expect(page.locator("footer")).to_contain_text(statement)
        return file

    yield open_shared
    assert asked == [file.as_uri()]
    assert page.locator("img").count() == 0


def number(text):
    return float(re.findall(r"[−+-]?\d[\d.]*(?:e[−+-]?\d+)?", text)[-1].replace("−", "-"))


def outputs_at_vertices(page):
    discs = page.locator("circle[data-vertex]").evaluate_all(
        "(all) => all.map((d) => [d.dataset.vertex, d.textContent])"
    )
    return {int(vertex): number(text) for vertex, text in discs}


def chart(page, title):
    """The plot with this title, once it has drawn its newest figure."""
    plot = page.locator(".js-plotly-plot", has_text=title)
    page.wait_for_function("(plot) => !plot.waiting && !plot.drawing", arg=plot.element_handle())
    return plot


def trace(plot, name, axis):
    return plot.evaluate("(plot, [name, axis]) => [...plot._fullData.find((t) => t.name === name)[axis]]", [name, axis])


def test_a_run_is_replayed_with_its_tangents(page, opened):
    assert opened("max-mlp").stat().st_size < 6e6
    run = load_run("max-mlp")
    example, steps = opening_example(run).inputs, sorted({*run.snapshots, run.steps})
    page.get_by_label("Vertex").select_option("5")
    for place in (len(steps) - 1, 2):
        page.get_by_role("slider", name="Training time").fill(str(place))
        expect(page.locator(".spread")).to_contain_text(f"step {steps[place]:,} ")
        model = run.at(steps[place]).model
        view, shown = landscape(model, example), outputs_at_vertices(page)
        assert list(shown.values()) == pytest.approx(view.at_vertices[list(shown)].tolist(), rel=1e-4)
        given = trace(chart(page, "sampled orders"), "given order", "x")
        assert given == pytest.approx([float(view.at_vertices[0])], rel=1e-5)
        assert chart(page, "Mean absolute error").evaluate("(plot) => plot.layout.shapes[1].x0") == steps[place]
        centre = page.locator(".tangent", has_text="centre")
        assert number(centre.text_content()) == pytest.approx(tangents_at(model, example, view, 5)[0].slope, rel=0.06)
    curve = trace(chart(page, "Mean absolute error"), "max-mlp, shuffled", "y")
    assert curve == pytest.approx([row["validation_permuted"] for row in run.history])

    page.get_by_role("slider", name="Distance ε").fill("1.2")
    entries = [float(text) for text in page.locator(".entry").all_text_contents()]
    assert entries == pytest.approx(permlab.center_step(4, 1.2).flatten().tolist(), abs=0.006)
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".spread")).to_contain_text(f"step {run.steps:,} ")


def test_the_name_of_a_class_stays_text(page, opened, tmp_path):
    link = '<a href="x">link</a>'
    rows = [(row // 4, row % 7, f"{link}{MARKUP}{row // 4 % 2}") for row in range(160)]
    pd.DataFrame(rows, columns=["set", "x", "label"]).to_csv(table := tmp_path / "mine.csv", index=False)
    opened(permlab.train(permlab.read_data(table), "mlp", steps=2))
    expect(page.locator(".xtitle", has_text=link)).to_have_count(1)
    expect(page.locator(".permlab-explorer svg")).to_contain_text("<a href")
    assert page.locator("a[href=x], svg a").count() == 0


def test_a_watched_run_is_replayed_and_its_names_stay_text(page, opened):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Flatten()), torch.randn(8, 4, 2)
    model.add_module("</script><b>", nn.Linear(8, 1))
    optimiser = torch.optim.SGD(model.parameters(), 0.05)
    with permlab.watch(model, x, name="mine", every=1) as watcher:
        for _ in range(3):
            optimiser.zero_grad()
            model(x).square().mean().backward()
            optimiser.step()
            watcher.step(**{MARKUP: 1.0})
    opened("mine")
    pictures = find_run("mine").watched.pictures
    for place in (len(pictures) - 1, 0):
        page.get_by_role("slider", name="Training time").fill(str(place))
        shown = outputs_at_vertices(page)
        assert list(shown.values()) == pytest.approx([pictures[place].outputs[each] for each in shown], rel=1e-4)
    assert pictures[0].outputs != pictures[-1].outputs
    expect(page.locator(".ytick", has_text="</script><b>")).to_have_count(1)
    expect(page.locator(".gtitle", has_text="</script></template><img")).to_have_count(1)


def test_a_saved_order_effect_shows_the_reply_in_each_order(page, opened, tmp_path):
    effect = recorded_effect()
    opened(effect.save(tmp_path / "effect.json"))
    page.get_by_label("List").select_option("36")
    record = effect.records[36]
    vertex = page.locator("circle[data-vertex]").nth(3)
    name = vertex.get_attribute("data-order")
    vertex.click()
    expect(page.get_by_label("Order").locator(":checked")).to_have_text(name)
    items = record.in_order(tuple(int(digit) - 1 for digit in name))
    reply = page.locator("permlab-switch table")
    expect(reply.locator("td:nth-child(2)")).to_have_text(list(items))
    scores = [float(text) for text in reply.locator("td:nth-child(3)").all_text_contents()]
    assert scores == pytest.approx(list(effect.replay(items, record.context)), rel=0.006)
    page.get_by_label("Order").select_option(label="4321")
    expect(page.locator('circle[stroke="white"]')).to_have_attribute("data-order", "4321")


def test_the_text_of_a_list_stays_text(page, opened):
    lists = [[MARKUP, "<!--", "{0}"]]
    opened(permlab.order_effect(lambda items, question: 0, lists, contexts=[MARKUP], progress=False))
    expect(page.locator("permlab-switch td:nth-child(2)")).to_have_text(lists[0])
    expect(page.locator("circle[data-vertex]")).to_have_count(6)
    expect(page.locator(".swatches")).to_contain_text("</script></template>")


def test_a_count_stays_behind_an_answer_that_is_written_from_right_to_left(page, opened):
    opened(permlab.order_effect(lambda items: 0, [["שלום 12", "b", "c"]], progress=False))
    lefts = """entry => [...entry.lastChild.data].map((character, place) => {
        const range = new Range();
        range.setStart(entry.lastChild, place);
        range.setEnd(entry.lastChild, place + 1);
        return [character, range.getBoundingClientRect().left];
    })"""
    left = dict(page.locator(".swatches span").first.evaluate(lefts))
    assert left[":"] < left["ם"] < left["ש"] < left["("]


def test_a_bracket_goes_through_the_search_up_to_its_worst_pair(page, opened):
    key = permlab.fan(4)
    opened(key, n=3)
    result = permlab.lipschitz(key, 3)
    constants = [float(text) for text in page.locator(".number b").all_text_contents()]
    expected = [result.upper, permlab.sample_ratios(key, 3).least, result.lower_witnessed, result.lower_proven]
    assert constants == pytest.approx(expected, rel=1e-3)

    def ratio_of_the_drawn_pair(title):
        plot = chart(page, title)
        x, y = (torch.tensor([trace(plot, name, axis) for axis in "xy"]).T for name in "XY")
        apart = permlab.sort_embedding(x, key.float()) - permlab.sort_embedding(y, key.float())
        return float(apart.norm() / permlab.orbit_distance(x, y))

    assert ratio_of_the_drawn_pair("The worst pair found") == pytest.approx(result.lower_witnessed, rel=1e-3)
    page.get_by_role("slider", name="The search").fill("0")
    first = number(page.locator("output").text_content())
    assert ratio_of_the_drawn_pair("A pair on the way") == pytest.approx(first, rel=1e-3)
    assert first > 1.01 * result.lower_witnessed


def test_the_sphere_of_rotations_reads_the_model_at_each_turn(page, opened):
    points = torch.randn(1, 5, 3, generator=torch.Generator().manual_seed(0))
    view = permlab.orientations(lambda x: {MARKUP: x[..., 2].amax(1), "left": x[..., 0].amin(1)}, points, step=30)
    opened(view)
    expect(page.locator("svg")).to_contain_text("</script></template>")
    for turn, tilt in ((60, -30), (-120, 60)):
        page.get_by_role("slider", name="Turn").fill(str(turn))
        page.get_by_role("slider", name="Tilt").fill(str(tilt))
        expected = float(view.outputs[MARKUP].returned[view.grid.index(turn, tilt)])
        assert number(page.locator(".reading").text_content()) == pytest.approx(expected, rel=1e-3)
    page.get_by_label("Output that colours the sphere").select_option(label="left")
    expected = float(view.outputs["left"].returned[view.grid.index(turn, tilt)])
    assert number(page.locator(".reading").text_content()) == pytest.approx(expected, rel=1e-3)


def test_the_ticks_of_a_short_logarithmic_axis_do_not_touch(page, tmp_path):
    spans = [[low, low * 10**decades] for low in (0.011, 7.5) for decades in (0.02, 0.3, 0.69, 1.9, 5.9)]
    drawn = [lines([1, 2], {"a": span}, "x", "y", "A", log="y").update_layout(height=190) for span in spans]
    (file := tmp_path / "axes.html").write_bytes(figures_page("Axes", drawn).to_bytes())
    page.set_viewport_size({"width": 1280, "height": 1200})
    page.goto(file.as_uri())
    expect(page.locator(".yaxislayer-above:has(.ytick + .ytick)")).to_have_count(len(spans))
    assert page.evaluate(Path(__file__).with_name("unreadable_text.js").read_text()) == []
