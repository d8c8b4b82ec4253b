"""A task subtracts a large offset from its targets. A picture names it, and compares only numbers that lack it."""

import re

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from permlab import bundled, read_data, train
from permlab.sharing import page_of
from permlab.training.examples import first_without_ties, held_out_examples


@pytest.fixture
def run(home):
    """Sets of timestamps, whose targets are near five million."""
    x = np.random.default_rng(0).normal(size=(40, 4))
    columns = {"set": np.arange(40).repeat(4), "time": 1.7e9 + 100 * x.ravel(), "target": 5e6 + x.max(1).repeat(4)}
    run = train(read_data(pd.DataFrame(columns)), "mlp", steps=2)
    run.save(home / "runs" / "mine")
    return run


def offset_in(text):
    return float(re.search(r"prediction − ([\d,]+(\.\d+)?)", text)[1].replace(",", ""))


def test_sensitivity_shows_the_output_and_the_true_answer_on_one_scale(run, monkeypatch):
    monkeypatch.syspath_prepend(bundled("dashboard"))
    app = AppTest.from_string("from views import sensitivity\nsensitivity.show()", default_timeout=120)
    app.query_params.update(run="mine")
    assert not app.run().exception
    offset = offset_in(" ".join(each.proto.body for each in app.get("html")))
    offered = held_out_examples(run.settings)
    in_the_file = offered[first_without_ties(offered)].inputs.x.double() + run.task.offsets[0]
    given = app.metric[0]
    assert float(given.value) + offset == pytest.approx(float(run.predict(in_the_file)), abs=0.01)
    truth = 5e6 + (float(in_the_file.max()) - 1.7e9) / 100
    assert float(given.label.split()[-1]) + offset == pytest.approx(truth, abs=0.01)


def test_a_shared_run_names_the_offset_and_says_that_it_holds_it(run):
    page = page_of(run)
    assert offset_in(page.body.replace(r"\u2212", "−")) == run.task.target_offset != 0
    assert "offset of the targets" in page.statement
    assert "offset" not in page_of("max-mlp").statement


def test_the_sphere_shows_the_output_and_the_true_answer_on_one_scale():
    points = np.random.default_rng(0).normal(size=(160, 3))
    table = pd.DataFrame(points, columns=["x", "y", "z"]).assign(set=np.arange(40).repeat(4))
    table["target"] = 5e6 + points[::4, 0].repeat(4)
    run = train(read_data(table), "deepsets", steps=2, coordinates=3)
    body = page_of(run, "rotations").body.replace(r"\u2212", "−")
    truth = float(re.search(r'"truth":\s*([^,}]+)', body)[1]) + offset_in(body)
    offered = held_out_examples(run.settings)
    assert truth == pytest.approx(5e6 + float(offered[first_without_ties(offered)].inputs.x[0, 0, 0]), abs=0.01)
