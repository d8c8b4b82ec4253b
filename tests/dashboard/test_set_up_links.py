"""A link that is made from a run's settings sets the sidebar to exactly those settings."""

import pytest
from streamlit.testing.v1 import AppTest

from permlab import bundled
from permlab.experiments.reproduction import load_reproduction
from permlab.runs.sweeps.store import stored_sweeps, sweep_runs
from permlab.training.settings import Settings

SIDEBAR = """
import streamlit as st
from parts import settings_form
(st.session_state["plan"],) = settings_form.new_runs(None, swept=st.session_state["swept"])
"""


@pytest.fixture(autouse=True)
def dashboard(monkeypatch):
    monkeypatch.syspath_prepend(bundled("dashboard"))


def set_up_by(link, swept=False):
    app = AppTest.from_string(SIDEBAR, default_timeout=120)
    app.query_params.update(link)
    app.session_state["swept"] = swept
    assert not app.run().exception and not app.get("html")
    return app.session_state["plan"]


@pytest.mark.slow
@pytest.mark.parametrize("table", ["arithmetic", "csl", "breg-max", "breg-variance"])
def test_a_row_of_the_results_sets_up_its_own_run(table):
    from parts import belonging, settings_form

    stored = [row["settings"] for row in load_reproduction(table).rows if row.get("settings")]
    kinds = {(each["model"], str(each["penalty"])): each for each in stored}
    for wanted in map(Settings.from_json, kinds.values()):
        planned = set_up_by(settings_form.link_to(wanted))
        assert belonging.is_same_problem(wanted, planned) and bool(planned.penalty) == bool(wanted.penalty)
        assert belonging.differences(wanted, planned, varied=[]) == ""


def test_a_recorded_sweep_has_the_default_settings_of_its_task():
    from parts import belonging

    for folder in stored_sweeps().values():
        recorded = sweep_runs(folder)[0].settings
        usual = set_up_by({"task": recorded.task}, swept=True)
        assert belonging.differences(recorded, usual, varied=["strength"]) == ""
        assert "width 32, not 8" in belonging.differences(recorded, usual.with_options({"width": 8}), varied=[])
