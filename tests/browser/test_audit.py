import pytest
import torch
from playwright.sync_api import expect
from reading import trace
from torch import nn

from audited import Net
from permlab import audit

pytestmark = pytest.mark.slow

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


def test_a_saved_report_draws_offline_and_markup_stays_text(page, tmp_path):
    model = Net(lambda s, x: getattr(s, MARKUP)(x)[1][0], **{MARKUP: nn.GRU(2, 2, batch_first=True)})
    page.goto(audit(model, torch.randn(1, 3, 2)).save(tmp_path / "report.html").as_uri())
    expect(page.locator("dd.layer")).to_have_text(f"{MARKUP} (GRU)")
    expect(page.locator("permlab-figure").nth(1).locator(".ytick").first).to_have_text(MARKUP)
    expect(page.locator("permlab-figure").first.locator(".hm")).to_have_count(2)
    assert page.locator("img").count() == 0
