"""The scales that a reader sees hold only values that can occur."""

import pytest
import torch
from playwright.sync_api import expect
from reading import solid

from permlab import landscape, order_effect, sensitivity
from permlab.figures import Panel, orbit_figure, permutohedron_figure
from permlab.figures.explorer import explorer_data, frame_data
from permlab.figures.prompts import position_figure, reply_figure
from permlab.reports import elements
from permlab.reports.document import document
from permlab.symmetry.batches import as_batch

pytestmark = pytest.mark.slow

X = torch.tensor([[1.0, 2.0, 4.0, 8.0]])


def numbers(texts):
    """The values of those labels that are numbers or percentages."""
    labels = [text.replace("−", "-").replace("µ", "e-6").replace("μ", "e-6") for text in texts.all_text_contents()]
    labels = [label for label in labels if label.lstrip("-")[:1].isdigit()]
    return [float(label.removesuffix("%")) / (100 if label.endswith("%") else 1) for label in labels]


@pytest.mark.parametrize("probability", [0.0, 0.99999, 1.0])
def test_no_scale_of_probabilities_or_shares_has_a_label_below_0_or_above_1(page, probability):
    def model(x):
        return 0 * x.sum(1) + probability

    view = landscape(model, X)
    effect = order_effect(lambda items: [probability, 0.0, 0.0], [["a", "b", "c"]], returns="scores", progress=False)
    figures = [
        orbit_figure(sensitivity(model, X)),
        orbit_figure(sensitivity(lambda x: (x @ X[0].sqrt()) / 50, X)),
        permutohedron_figure([Panel("", landscape(model, X[:, :3]))], blended=False),
        reply_figure(effect.records[0], (0, 1, 2)),
        position_figure(effect),
    ]
    picture = explorer_data(view, as_batch(X), [("", [frame_data(model, X, view, blended=True)])])
    parts = [*map(elements.chart, figures), elements.picture("explorer", picture, 400)]
    page.set_viewport_size({"width": 1280, "height": 2600})
    page.set_content(document("Scales", elements.joined(parts), wide=True))
    expect(page.locator(".js-plotly-plot .infolayer")).to_have_count(len(figures))
    ticks = [plot.locator(".xtick, .ytick, .cbaxis text") for plot in page.locator(".js-plotly-plot").all()]
    for labels in [*ticks, solid(page).locator("svg > text")]:
        expect(labels.first).to_be_attached()
        assert len(found := numbers(labels)) >= 2 and 0 <= min(found) <= max(found) <= 1
