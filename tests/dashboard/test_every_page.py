"""Every page runs without a browser. tests/browser checks what they show and how they respond."""

import pytest
from streamlit.testing.v1 import AppTest

from permlab import bundled, order_effect

PAGE = """
import streamlit as st
from parts import frame
from views import {page}
st.cache_resource.clear()
frame.page_link = lambda *arguments, **settings: None  # a link needs the navigation of the whole app
{page}.show()
"""


@pytest.fixture(autouse=True)
def dashboard(monkeypatch):
    monkeypatch.syspath_prepend(bundled("dashboard"))
    from parts import frame

    monkeypatch.setattr(frame, "page_link", frame.page_link)  # so that it is put back


def opened(page, **link):
    app = AppTest.from_string(PAGE.format(page=page), default_timeout=120)
    app.query_params.update(link)
    return app.run()


@pytest.mark.parametrize(
    "page",
    ["home", "train", "sweep", "sensitivity", "permutohedron", "lipschitz", "graphs", "audit", "prompts", "results"],
)
def test_a_page_draws_a_figure_and_reports_no_problem(page):
    app = opened(page, table="csl") if page == "results" else opened(page)  # Its overview has no figure.
    assert not app.exception and not [each for each in app.get("html") if "notice problem" in each.proto.body]
    assert app.get("bidi_component")


def test_a_link_may_give_an_option_under_its_earlier_name():
    app = opened("train", task="csl", model="gin", memory="0.9", norm_floor="0.2")
    assert {"beta2": 0.9, "eps": 0.2}.items() <= {each.label: each.value for each in app.number_input}.items()


@pytest.mark.parametrize(
    ("ask", "returns", "lists"),
    [
        (lambda items: None if items[0] == "a" else 0, "choice", [list("abca"), ["alone"]]),
        (lambda items: [1, 0], "ranking", [list(range(30))]),
        (lambda items: "".join(items), "value", [list("abcd")]),
        (lambda items: 1 / 0, "scores", [list("abc")]),
    ],
)
def test_the_prompts_page_shows_any_kind_of_saved_result(ask, returns, lists, monkeypatch):
    from views import prompts

    effect = order_effect(ask, lists, returns=returns, max_calls=20)
    monkeypatch.setitem(prompts.SOURCES, "A saved result", lambda controls: effect)
    app = opened("prompts", source="A saved result")
    assert not app.exception and app.code
