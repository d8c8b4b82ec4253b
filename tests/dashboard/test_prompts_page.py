"""The Prompts page without a browser. tests/browser/test_prompts.py has what only a browser can show."""

import json

import pytest
from streamlit.testing.v1 import AppTest

from permlab import PermlabError, bundled, order_effect
from permlab.language import RECORDED_DECODER, recorded_effect, recorded_retrieval
from permlab.language.recorded import RECORDED_SCORINGS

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
        returns, deterministic, batch_size = "scores", True, 24

        def __init__(self, name, scoring):
            self.name = f"{name} {scoring}"
            Model.loads += 1
            if Model.problems:
                raise PermlabError(Model.problems.pop())

        def __call__(self, options, question):
            raise AssertionError("the page must ask for all orders at once")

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


def drawn(app, name):
    """The data that the page sends to the figure of that name."""
    (data,) = (json.loads(each.proto.json) for each in app.get("bidi_component") if each.proto.id.endswith(f"-{name}"))
    return data


def colours(app):
    return set(drawn(app, "permutohedron")["picture"]["panels"][0]["frames"][0]["colours"])


def test_parallel_scoring_turns_the_permutohedron_one_colour():
    app = opened(question="37")
    assert len(colours(app)) > 1 and "A. ampere" in app.code[0].value
    app.segmented_control[0].set_value("parallel")
    assert len(colours(shown(app))) == 1 and "- ampere" in app.code[0].value
    assert not any(title.startswith("⇄") for title in menu(app, "Question").options)
    assert menu(app, "Question").value == "37"


def test_a_model_that_is_recorded_with_letters_only_says_so():
    app = opened(model="google/flan-t5-base", scoring="parallel")
    assert "A. Mars" in app.code[0].value and any("letter scoring only" in each.value for each in app.caption)


def test_the_page_never_blames_noise_for_a_flip_of_its_own_model(model):
    app = pressed(opened(source="Your own question", options="yes\nno"), "Load the model and ask")
    assert "Order matters" in texts(app) and "noise" not in texts(app)
    recorded = [recorded_effect(name, scoring) for name, scorings in RECORDED_SCORINGS.items() for scoring in scorings]
    assert all(effect.deterministic for effect in [*recorded, recorded_retrieval()])


def test_options_that_name_letters_are_refused_before_any_download(model):
    app = opened(source="Your own question", options="red\ngreen\nBoth A and B")
    assert "names other options by their letters" in texts(app) and not app.button


def test_the_recorded_parallel_scores_come_from_separate_passes_that_agree_to_rounding():
    """Copies of one order's scores would agree in every bit."""
    assert 0 < recorded_effect(RECORDED_DECODER, "parallel").spread < 1e-5
    assert recorded_effect(RECORDED_DECODER, "letter").spread > 0.01


def test_the_retrieval_view_draws_the_share_of_right_replies_and_moves_the_relevant_passage():
    records = recorded_retrieval().records
    right = [0] * 10
    for record in records:
        (relevant,) = (item for item, text in enumerate(record.items) if record.right in text)
        for order, reply in record.calls:
            right[order.index(relevant)] += reply.value == record.right
    app = opened(view="Retrieval", question="2")
    curve = json.loads(drawn(app, "curve")["figure"])["data"][0]
    assert curve["x"] == list(range(1, 11)) and curve["y"] == pytest.approx([count / len(records) for count in right])

    app.select_slider[0].set_value("7")
    passages = texts(shown(app)).split("<li")[1:]
    assert [place for place, text in enumerate(passages, 1) if text.startswith(' class="relevant"')] == [7]
    assert records[1].right in passages[6]


@pytest.mark.parametrize(
    ("ask", "settings", "expected"),
    [
        (lambda items: 0, {"gold": [[1, 2], [0]]}, "&lt;b&gt;tea"),
        (lambda items: None, {"gold": [0, 0]}, "no usable answer"),
        (lambda items: [1, 0], {"gold": [None, 0], "returns": "ranking"}, "No passage of this question"),
        (lambda items: 0, {}, "has no curve"),
    ],
)
def test_the_retrieval_view_shows_any_saved_result(ask, settings, expected):
    app = opened(view="Retrieval", source="A saved result")
    effect = order_effect(ask, [["<b>tea", "milk", "jam"], ["salt", "oil"]], **settings)
    app.file_uploader[0].upload("mine.json", effect.to_json().encode())
    assert expected in texts(shown(app)) and "<b>tea" not in texts(app)
