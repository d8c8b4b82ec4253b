"""Every page runs without a browser. tests/browser checks what they show and how they respond."""

import pytest
import torch
from streamlit.testing.v1 import AppTest

from permlab import bundled, order_effect, train
from permlab.auditing.gallery import GALLERY
from permlab.figures.molecules import molecule_figure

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


def texts(app):
    return " ".join([*(each.proto.body for each in app.get("html")), *(each.value for each in app.caption)])


@pytest.mark.parametrize(
    "page",
    [
        "home",
        "train",
        "sweep",
        "sensitivity",
        "permutohedron",
        "lipschitz",
        "graphs",
        "rotations",
        "audit",
        "prompts",
        "results",
    ],
)
def test_a_page_draws_a_figure_and_reports_no_problem(page):
    app = opened(page, table="csl") if page == "results" else opened(page)  # Its overview has no figure.
    assert not app.exception and not [each for each in app.get("html") if "notice problem" in each.proto.body]
    assert app.get("bidi_component")


def test_expressivity_opens_on_a_suite_that_needs_no_extra(monkeypatch):
    monkeypatch.setattr("views.graphs.expressivity.find_spec", lambda name: None)
    app = opened("graphs", view="Expressivity")
    assert "45 pairs" in texts(app) and "these molecules" not in texts(app)


def test_the_runs_page_lists_the_recorded_runs_with_their_code():
    app = opened("stored_runs", run="recorded-max-mlp")
    assert not app.exception and 'permlab.load_run("recorded-max-mlp")' in app.code[0].value


def test_train_says_what_play_starts_and_shows_no_unrelated_curves():
    linked = opened("train", task="digits", model="deepsets")
    assert "Play starts a new run with the settings in the sidebar: deepsets on digits" in texts(linked)
    assert not linked.metric
    assert "sort on digits · seed" in texts(opened("train", task="digits", model="sort"))  # That one is recorded.


@pytest.mark.parametrize(
    ("page", "usual", "changed", "before", "after"),
    [
        ("home", {}, {"input": "1 2 3 4 5 6 7 8 9 500"}, "Both get this one right", "between 0 and 98"),
        ("home", {}, {"shuffles": "1"}, "Both get this one right", "DeepSets gets this one right"),
        ("graphs", {}, {"right": "2"}, "These two graphs differ", "These two graphs are isomorphic"),
        ("graphs", {"view": "Molecule"}, {"smiles": "CC(=O)[O-].[Na+]"}, "bisphenol A", "its place in this order"),
    ],
)
def test_a_hint_describes_what_is_on_the_screen(page, usual, changed, before, after):
    assert before in texts(opened(page, **usual))
    now = texts(opened(page, **usual, **changed))
    assert after in now and before not in now


@pytest.mark.parametrize("numbers", [range(1, 11), range(0, 100, 10), range(41, 51), range(89, 99), range(5, 55, 5)])
def test_the_models_of_home_are_right_on_sets_that_people_type(numbers):
    answers = [float(each.value) for each in opened("home", input=" ".join(map(str, numbers))).metric]
    assert answers == pytest.approx([max(numbers)] * 2, abs=0.6)


def test_sensitivity_gives_the_true_answer_of_a_typed_set():
    assert opened("sensitivity", input="1 2 3 4 5 6 7 77 9 10").metric[0].label.endswith("the true answer is 77")


def test_the_audit_page_counts_positions_from_one():
    fault = next(name for name, exhibit in GALLERY.items() if "swap elements 0" in repr(exhibit.audit(False)))
    assert "swap elements 1 and" in texts(opened("audit", fault=fault))


def test_the_live_screen_leaves_out_the_views_of_a_large_example(home):
    train("max", "mlp", n=65, steps=1, width=2).save(home / "runs" / "large")
    assert texts(opened("train", run="large")).count("65 elements would slow the updates") == 2


def test_an_invariant_model_shows_rounding_as_zero():
    values = [each.value for each in opened("sensitivity").metric if "variance" in each.label]
    assert float(values[0]) > 1 and values[1] == "0, to rounding"


def test_a_molecule_is_drawn_with_its_charges_and_the_numbers_of_the_atoms_that_are_read():
    *_, atoms, _, visits = molecule_figure("[Ca+2].C[O-]", torch.tensor([2, 1])).data
    assert (atoms.text, visits.text) == (("Ca<sup>2+</sup>", "C", "O<sup>−</sup>"), ("1", "2"))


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
    from parts import prompt_sources

    effect = order_effect(ask, lists, returns=returns, max_calls=20)
    monkeypatch.setattr(prompt_sources, "uploaded", lambda controls: effect)
    app = opened("prompts", source="A saved result")
    assert not app.exception and app.code


@pytest.fixture
def tables(monkeypatch):
    """What the button Data saves for each figure that a page draws, by the figure's name."""
    from parts import chart

    found = {}
    monkeypatch.setattr(chart, "mount", lambda _, name, data, table, *more, **named: found.update({name: table()}))
    return found


@pytest.mark.parametrize(
    ("page", "link"),
    [
        ("train", {"run": "recorded-max-transformer"}),
        ("sweep", {}),
        ("sensitivity", {"samples": "2"}),
        ("permutohedron", {"run": "recorded-max-mlp", "other": "none"}),
        ("lipschitz", {"view": "Universality map"}),
        ("prompts", {}),
        ("results", {"table": "csl"}),
    ],
)
def test_every_column_of_saved_data_says_what_it_holds(page, link, tables):
    assert not opened(page, **link).exception and tables
    nameless = {"value", "x", "y", "horizontal axis", "vertical axis"}
    for name, (columns, rows) in tables.items():
        assert rows and len(set(columns)) == len(columns) and not nameless & set(columns), name


def test_two_runs_with_the_same_settings_keep_their_own_names(home, tables):
    for seed in (0, 1):
        train("max", "mlp", steps=1, width=2, seed=seed).save(home / "runs" / f"run-{seed}")
    opened("permutohedron", run="run-0", other="run-1")
    assert {row[0] for row in tables["permutohedron"].rows} == {"run-0", "run-1"}


def test_lines_that_only_guide_the_eye_are_not_saved_as_measurements(tables):
    opened("sweep")
    assert min(row[1] for row in tables["strength"].rows if row[1] is not None) == 0
    opened("lipschitz", view="Universality map")
    assert all(isinstance(n, int) and isinstance(columns, int) for n, columns, _ in tables["map"].rows)
