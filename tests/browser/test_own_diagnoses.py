"""The pages measure a user's model that takes several arguments and returns a row for each element."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

OWN_MODEL = """
import torch
from torch import nn

class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout(0.5)

    def forward(self, x, mask):
        return self.dropout(x * mask[..., None]).cumsum(1)

def build():
    x = torch.tensor([[1.0, 2.0, 4.0, 9.0], [3.0, 5.0, 6.0, 7.0]])[..., None]
    return Running(), {"x": x, "mask": torch.arange(4) < torch.tensor([[3], [4]])}
"""
"""The server of this file runs it with --model."""


def shown(page, label):
    return page.get_by_test_id("stMetric").filter(has_text=label).get_by_test_id("stMetricValue")


def test_the_pages_show_the_figures_of_the_first_example_without_dropout_or_padding(page):
    page.goto("/sensitivity")  # The row of the element 1 is 1, 1, 3, 5, 7 or 7.
    expect(shown(page, "Orbit variance, exact")).to_have_text("6.33")
    page.goto("/permutohedron?gradient=true")  # The sum of the rows runs from 3·1 + 2·2 + 4 to 3·4 + 2·2 + 1.
    expect(shown(page, "Range over vertices")).to_have_text("6")
    expect(page.get_by_text("Slope at the vertex")).to_be_visible()
    page.goto("/lipschitz")
    expect(shown(page, "Largest ratio")).to_be_visible()
