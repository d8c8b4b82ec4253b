import pytest
import torch
from playwright.sync_api import expect
from reading import press, trace, unreadable_text
from torch import nn

from audited import Net
from permlab import audit
from permlab.figures.audit import witness_figure
from permlab.reports import elements
from permlab.reports.document import document
from support import wait_until

pytestmark = pytest.mark.slow

ZOOM = 1.35
MARKUP = "<b>bold</b><img src=x onerror=alert(1)>"


def test_the_gallery_shows_a_fault_beside_its_repair(page):
    page.goto("/audit")
    expect(page.locator(".verdict")).to_have_text(
        ["Audit of the faulty model: 1 finding (padding)", "Audit of its repair: passed"]
    )
    page.get_by_text("The order of messages").click()
    expect(page.locator("dd.layer")).to_have_text("conv.aggr_module.lstm (LSTM)")
    expect(page.locator('[data-name="witness-0"]')).to_contain_text("edge 1")
    deviations = trace(page, "deviation-0", 0, "x")
    assert deviations[0] < 1e-12 < 1e-3 < deviations[-1]
    with page.expect_download() as download:
        page.get_by_role("button", name="Save it as JSON").click()
    assert '"edge-order"' in download.value.path().read_text(encoding="utf-8")


def test_the_quiz_shows_no_answer_until_it_is_asked_for(page):
    page.goto("/audit")
    page.get_by_test_id("stSidebar").get_by_text("Quiz").click()
    for fault in ("Ties in a selection", "Dropout left on"):
        page.get_by_test_id("stSidebar").get_by_text(fault).click()
        expect(page.get_by_role("heading", name=fault)).to_be_visible()
        expect(page.locator(".verdict, dd.layer, .permlab-figure")).to_have_count(0)
        expect(page.get_by_test_id("stCode")).to_have_count(1)
        press(page, "Show the answer")
        expect(page.locator(".verdict")).to_have_count(2)


def large_witnesses():
    """Each model takes only one size, so its witness cannot be shrunk."""
    generator, weights = torch.Generator().manual_seed(0), torch.linspace(1, 2, 14)
    ring = torch.tensor([[(node, (node + step) % 7) for node in range(7)] for step in (1, 6)]).flatten(0, 1).T
    yield audit(lambda x: x.view(-1, 14, 4).mT @ weights, -torch.rand(2, 14, 4, generator=generator) / 900)
    yield audit(
        lambda x, edge_index: (x[edge_index[0], 0].view(14) @ weights).view(1, 1),
        (torch.randn(7, 1, generator=generator), ring),
    )
    points = torch.randn(1, 14, 3, generator=generator)
    yield audit(lambda pos: pos.view(-1, 14, 3).relu().sum((1, 2)), points, group="SO3")


@pytest.mark.parametrize("zoom", [1, ZOOM])
def test_the_labels_of_a_large_witness_do_not_overprint(page, zoom):
    page.set_viewport_size({"width": 940, "height": 2000})
    figures = [witness_figure(report.findings[0].witness) for report in large_witnesses()]
    page.set_content(document("Witnesses", elements.joined(map(elements.chart, figures)), wide=True))
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    enlarge = """(plots, zoom) => plots.forEach((plot) => {
        plot.closest("permlab-figure").style.height = `${plot.offsetHeight * (1 + zoom) / 2}px`;
        plot.newest.zoom = zoom;
    })"""  # as Present does
    page.locator(".js-plotly-plot").evaluate_all(enlarge, zoom)
    drawn = "(plots, zoom) => plots.every((plot) => JSON.parse(plot.look)[0] === zoom && !plot.drawing)"
    wait_until(lambda: page.locator(".js-plotly-plot").evaluate_all(drawn, zoom))
    assert unreadable_text(page) == []


def test_a_saved_report_draws_offline_and_markup_stays_text(page, tmp_path):
    model = Net(lambda s, x: getattr(s, MARKUP)(x)[1][0], **{MARKUP: nn.GRU(2, 2, batch_first=True)})
    page.goto(audit(model, torch.randn(1, 3, 2)).save(tmp_path / "report.html").as_uri())
    expect(page.locator("dd.layer")).to_have_text(f"{MARKUP} (GRU)")
    expect(page.locator("permlab-figure").nth(1).locator(".ytick").first).to_have_text(MARKUP)
    expect(page.locator("permlab-figure").first.locator(".hm")).to_have_count(2)
    assert page.locator("img").count() == 0
