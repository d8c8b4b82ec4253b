"""The session owns a page's settings, and an outdated address does not change them."""

from streamlit.testing.v1 import AppTest

from permlab._core import bundled

PAGE = """
from parts import link

link.receive()
link.open_page("Train")
link.integer("Seed", "seed", 0, 0, 99)
link.publish()
"""


def test_an_outdated_address_does_not_undo_an_entry(monkeypatch):
    monkeypatch.syspath_prepend(bundled("dashboard"))
    app = AppTest.from_string(PAGE, default_timeout=120)
    app.query_params["seed"] = "3"
    assert app.run().number_input[0].value == 3
    app.number_input[0].set_value(7).run()
    app.query_params["seed"] = "3"
    assert app.run().number_input[0].value == 7
    assert app.query_params["seed"] in ("7", ["7"])
