"""The curve of the accuracy by the position of the relevant item, as a plotly figure and in the HTML report."""

import re

import pytest

from permlab import order_effect
from permlab.figures import curve_figure
from support import refused

LISTS = [list("abcde"), list("fghij"), list("klmno")]


def reads_only_the_ends(items):
    return next((place for place in (0, 4) if items[place] in "bgl"), None)


EFFECT = order_effect(reads_only_the_ends, LISTS, gold=[1, 1, 1])


def test_the_figure_is_low_where_the_reader_does_not_look():
    (line,) = curve_figure(EFFECT, marked=2).data
    assert (line.x, line.y) == ((1, 2, 3, 4, 5), (1, 0, 0, 0, 1))
    ends = [
        (y - below, y + above)
        for y, below, above in zip(line.y, line.error_y.arrayminus, line.error_y.array, strict=True)
    ]
    assert ends == [pytest.approx(point.interval) for point in EFFECT.curve]
    assert line.marker.size.index(max(line.marker.size)) == 2


def test_the_report_draws_the_same_curve_without_a_script():
    page = EFFECT.to_html()
    across, down = zip(*re.findall(r'<circle cx="([\d.]+)" cy="([\d.]+)"', page), strict=True)
    top, bottom = (re.search(rf'y="([\d.]+)"[^>]*>{label}<', page)[1] for label in ("100%", "0%"))
    assert list(map(float, down)) == list(map(float, (top, bottom, bottom, bottom, top)))
    assert float(top) < float(bottom)
    assert list(across) == [re.search(rf'<text x="([\d.]+)"[^>]*>{position}<', page)[1] for position in range(5)]
    assert "<script" not in page


def test_without_gold_there_is_no_curve():
    effect = order_effect(reads_only_the_ends, LISTS)
    assert "<svg" not in effect.to_html()
    with refused("gold="):
        curve_figure(effect)
