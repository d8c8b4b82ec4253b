"""A model that has trained on more than the true share of active molecules gives scores, and the pages say so."""

import pytest
from streamlit.testing.v1 import AppTest

from permlab import bundled, train
from support import require_data


@pytest.fixture
def figures(monkeypatch):
    """From a page and its link to the data of all its figures, as text."""
    monkeypatch.syspath_prepend(bundled("dashboard"))
    monkeypatch.setattr("parts.frame.page_link", lambda *_, **__: None)  # A link needs the whole app.

    def figures(page, **link):
        app = AppTest.from_string(f"from views import {page}\n{page}.show()", default_timeout=120)
        app.query_params.update(link)
        assert not app.run().exception
        return " ".join(str(each.proto) for each in app.get("bidi_component"))

    return figures


def test_a_model_of_the_whole_table_gives_probabilities(figures):
    assert "probability of being active" in figures("graphs", view="Molecule")


@pytest.mark.parametrize(("page", "link"), [("graphs", {"view": "Molecule"}), ("sensitivity", {})])
def test_a_model_of_a_subset_with_the_actives_first_gives_scores(figures, page, link, home, monkeypatch):
    require_data("tox21")
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    train("tox21", "duvenaud", molecules=100, steps=1, width=4).save(home / "runs" / "subset")
    drawn = figures(page, run="subset", **link)
    assert "probability of" not in drawn and "score for" in drawn
