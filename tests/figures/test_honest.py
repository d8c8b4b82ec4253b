"""Scales, arrows and tables that say no more than the numbers do."""

import pytest
import torch

from permlab import landscape, orientations, sensitivity
from permlab.diagnosis.landscape import tangents_at
from permlab.experiments.reproduction import load_reproduction
from permlab.figures import Panel, figure, histogram, orbit_figure, pair_figure, permutohedron_figure
from permlab.figures.explorer import frame_data
from permlab.figures.results import plot_figure
from permlab.figures.rotations import Shading
from permlab.figures.table import table_of
from permlab.figures.theme import span
from permlab.figures.traces import band
from permlab.symmetry import orbit_distance

X = torch.tensor([[1.0, 2.0, 4.0]])


@pytest.mark.parametrize("probability", [0.0, 1e-6, 0.5, 0.99999, 1.0])
def test_a_scale_of_probabilities_stays_between_0_and_1(probability):
    def model(x):
        return 0 * x.flatten(1).sum(1) + probability

    view, turned = landscape(model, X), orientations(model, torch.eye(3)[None], step=90)
    colours = permutohedron_figure([Panel("", view)]).layout.coloraxis
    centres = orbit_figure(sensitivity(model, X)).data[0].x
    scales = [frame_data(model, X, view, blended=True)["range"], (colours.cmin, colours.cmax), centres[[0, -1]]]
    for low, high in [*scales, Shading.of(turned).limits([turned])]:
        assert 0 <= low <= probability + 1e-7 and probability - 1e-7 <= high <= 1 and low < high


def test_any_other_scale_is_widened_on_both_sides():
    low, high = span(torch.tensor([5.0]))
    assert 5 - low == pytest.approx(high - 5) and high > 5


@pytest.mark.parametrize("n", [2, 4, 7])
def test_the_ticks_of_a_histogram_are_whole_percentages_from_0_to_100(n):
    result = sensitivity(lambda x: x @ torch.arange(n).float().sqrt(), torch.arange(n).float()[None] ** 2)
    for drawn in (orbit_figure(result), histogram({"": result.outputs}, "output", "share")):
        ticks, tallest = drawn.layout.yaxis.tickvals, drawn.data[0].y.max()
        assert (min(ticks), max(ticks)) == (0, 1) and all(
            100 * tick == pytest.approx(round(100 * tick)) for tick in ticks
        )
        assert 2 <= sum(tick <= tallest for tick in ticks) <= 6


def test_on_a_still_hexagon_a_steeper_slope_has_a_longer_arrow():
    view = landscape(model := lambda x: x @ torch.tensor([1.0, 5.0, -2.0]), X)
    tangents = tangents_at(model, X, view, 0)
    arrows = [trace for trace in permutohedron_figure([Panel("", view, tangents)], 0).data if trace.hoverinfo == "text"]
    lengths = [abs(complex(each.x[1] - each.x[0], each.y[1] - each.y[0])) for each in reversed(arrows[:4])]
    slopes = [abs(tangent.slope) for tangent in tangents]
    assert torch.tensor(lengths).argsort().tolist() == torch.tensor(slopes).argsort().tolist()


def test_a_saved_pair_has_every_point_and_every_coordinate():
    x, y = torch.randn(2, 4, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    y[0] = x[2]  # The picture leaves out a point that both sets share.
    columns, rows = table_of(pair_figure(x, y, torch.eye(3)))
    saved = torch.tensor([row[2:] for row in rows], dtype=torch.float64).view(2, 4, 3)
    assert list(columns[2:]) == ["coordinate 1", "coordinate 2", "coordinate 3"]
    assert [sorted(each.tolist()) for each in saved] == [sorted(x.tolist()), sorted(y.tolist())]
    assert float((saved[0] - saved[1]).norm()) == pytest.approx(float(orbit_distance(x, y)))


def test_a_saved_band_names_its_two_edges():
    rows = table_of(figure([band("mlp", [0, 1], [2, 3], [4, 5], "red")])).rows
    assert sorted(row[2] for row in rows if row[0] == "mlp, least over seeds") == [2, 3]
    assert sorted(row[2] for row in rows if row[0] == "mlp, greatest over seeds") == [4, 5]


@pytest.mark.parametrize("table", ["csl", "breg-max", "breg-variance"])
def test_a_line_has_its_own_colour_in_every_plot_of_a_table(table):
    plots, colours = load_reproduction(table).plots, {}
    for plot in plots:
        lines = [trace for trace in plot_figure(plot, plots).data if trace.line.dash == "solid"]
        assert len({line.line.color for line in lines}) == len(lines) > 0
        assert all(colours.setdefault(line.name, line.line.color) == line.line.color for line in lines)
