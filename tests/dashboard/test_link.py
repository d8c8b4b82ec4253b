"""A page's link, when a refresh crosses a change to it."""

import pytest
from streamlit.testing.v1 import AppTest

from permlab._core import bundled

PAGE = """
import streamlit as st
from parts import link

link.catch_up("Train")
link.integer("Seed", "seed", 0, 0, 99)
st.session_state["refreshing"] = {refreshing}
"""


@pytest.mark.parametrize("refreshing", [True, False])
def test_an_outdated_link_undoes_an_entry_only_on_a_page_that_does_not_refresh_itself(refreshing, monkeypatch):
    """There it can only be the browser's Back button."""
    monkeypatch.syspath_prepend(bundled("dashboard"))
    app = AppTest.from_string(PAGE.format(refreshing=refreshing), default_timeout=120)
    app.query_params["seed"] = "3"
    app.run().number_input[0].set_value(7).run()
    app.query_params["seed"] = "3"
    assert app.run().number_input[0].value == (7 if refreshing else 3)
    app.query_params["seed"] = "5"
    assert app.run().number_input[0].value == 5
