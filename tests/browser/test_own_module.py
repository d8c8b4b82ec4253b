"""A user's module, named on the command line, is trained from the Train page."""

import pytest
from playwright.sync_api import expect
from reading import changed, link, press, solid

from permlab.runs import jobs

pytestmark = pytest.mark.slow

OWN_MODEL = """
import torch
from torch import nn

def build():
    x = torch.randn(500, 5).sort(1).values
    return nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 1)), x, x[:, -1]
"""
"""The server of this file runs it with --model."""


def test_a_users_module_trains_from_the_page_and_its_permutohedron_follows(page):
    page.goto("/train?steps=200000&penalty=Birkhoff")
    expect(page.get_by_text("Not started")).to_be_visible()
    press(page, "Step")
    expect(page.get_by_text("Sequential + Birkhoff(λ=0.5) on your-tensors · seed 0")).to_be_visible()
    folder = jobs.runs_folder() / link(page)["run"]
    assert "mine.py" not in (folder / jobs.JOB).read_text()

    page.get_by_text("Its permutohedron").click()
    expect(page.get_by_role("heading", name="Permutohedron")).to_be_visible()
    outputs = changed(lambda: solid(page).locator("circle").all_text_contents())
    jobs.tell(folder, "play")
    assert len(outputs()) >= 12
