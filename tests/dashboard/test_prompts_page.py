"""The Prompts page without a browser. tests/browser/test_prompts.py has what only a browser can show."""

import pytest
from streamlit.testing.v1 import AppTest

from permlab import PermlabError, bundled, order_effect
from permlab.language import recorded_effect

PAGE = """
import streamlit as st
from parts import events, frame, link, session
from views import prompts

link.receive()
link.open_page(st.session_state.get("page", "Prompts"))
if target := st.session_state.pop("pressed", None):  # In a browser, a script reports the press.
    session.current().waiting.append(session.Event("press", target, None))
if session.current().page == "Prompts":
    with frame.messages():
        prompts.show()
"""


@pytest.fixture(autouse=True)
def dashboard(monkeypatch):
    import streamlit as st

    monkeypatch.syspath_prepend(bundled("dashboard"))
    st.cache_resource.clear()


@pytest.fixture
def model(monkeypatch):
    """A stand-in for the live model. It always prefers the first position, and loads unless it has `problems`."""
    from parts import prompt_sources

    class Model:
        problems, loads = [], 0

        def __init__(self, name):
            Model.loads += 1
            if Model.problems:
                raise PermlabError(Model.problems.pop())

        def batch(self, lists, questions):
            return [[1.0] + [0.0] * (len(options) - 1) for options in lists]

    monkeypatch.setattr(prompt_sources, "_allowed_models", set())
    monkeypatch.setattr(prompt_sources.language, "OptionScorer", Model)
    monkeypatch.setattr(prompt_sources.language, "require_transformers", lambda: None)
    return Model


def opened(**link):
    app = AppTest.from_string(PAGE, default_timeout=120)
    app.query_params.update(link)
    return shown(app)


def shown(app):
    assert not app.run().exception
    return app


def pressed(app, label):
    (button,) = (each for each in app.button if each.label == label)
    app.session_state["pressed"] = button.key
    return shown(app)


def menu(app, label):
    (found,) = (each for each in app.selectbox if each.label.startswith(label))
    return found


def texts(app):
    return " ".join(each.proto.body for each in app.get("html"))


def test_the_menu_marks_exactly_the_questions_whose_answer_changes():
    changes = [len({answers[0] for answers in record.answers.values()}) > 1 for record in recorded_effect().records]
    titles = menu(opened(model="google/flan-t5-small"), "Question").options
    assert [title.startswith("⇄") for title in titles] == changes and any(changes) and not all(changes)


def test_a_question_that_never_flips_has_its_own_verdict_beside_that_of_all_questions():
    steady = recorded_effect().flip_rates.index(0) + 1
    app = opened(model="google/flan-t5-small", question=str(steady))
    assert [each.value for each in app.subheader] == ["The question shown", "All 40 questions together"]
    assert texts(app).index("the same answer in 24 orders") < texts(app).index("Order matters")
    assert "4 different answers in 24 orders" in texts(opened(model="google/flan-t5-small", question="37"))


def test_a_failed_download_is_tried_again_on_request_and_only_then(model):
    model.problems = ["the network is down"]
    app = pressed(opened(source="Your own question"), "Load the model and ask")
    assert "The network is down" in texts(shown(app)) and model.loads == 1
    assert pressed(app, "Try again").code and model.loads == 2 and "network" not in texts(app)


def test_the_page_names_an_option_that_it_keeps_in_place(model):
    app = pressed(
        opened(source="Your own question", options="red\ngreen\nblue\nNone of these"), "Load the model and ask"
    )
    assert "Kept in place in every order: D, &quot;None of these&quot;" in texts(app)
    assert len(menu(app, "Order").options) == 6
    assert "Kept in place" not in texts(opened(source="Your own question", options="red\ngreen\nblue"))


@pytest.mark.parametrize(
    ("source", "name", "content"),
    [
        ("A saved result", "mine.json", order_effect(lambda items: 0, [["tea", "jam"]]).to_json()),
        ("A file of questions", "mine.csv", "question,A,B,answer\nWhich?,tea,jam,A\n"),
    ],
    ids=["result", "questions"],
)
def test_an_upload_is_still_there_after_a_visit_to_another_page_until_it_is_removed(source, name, content, model):
    app = opened(source=source)
    app.file_uploader[0].upload(name, content.encode())
    assert "A. tea" in shown(app).code[0].value
    for page in ("Home", "Prompts"):
        app.session_state["page"] = page
        app.query_params.clear()
        shown(app)
    assert "A. tea" in app.code[0].value and name in app.file_uploader[0].label
    app.file_uploader[0].upload(name, content.replace("tea", "milk").encode())
    assert "A. milk" in shown(app).code[0].value
    app.file_uploader[0].clear()
    assert not shown(app).code
