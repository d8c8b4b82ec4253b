"""Where the Prompts page gets its answers. Each source draws its controls, and returns a result once it has one."""

import os
from typing import IO

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from parts import events, frame, kept_upload, link, presentation, question_upload
from permlab import language
from permlab._core import PermlabError
from permlab.diagnosis.lists import OrderEffect, load_order_effect, order_effect
from permlab.language.prompts import LETTERS

QUESTION = "Which of these is a fruit?"
OPTIONS = "carrot\ntomato\nonion\npotato"
MAX_OPTIONS, MAX_CHARACTERS, MAX_MEGABYTES = 6, 1000, 20
MAX_CHARACTERS_FROM_A_FILE = 4000

_allowed_models: set[str] = set()
"""Loading may start a download, so it waits for a press of the button. A link alone never starts it."""


def recorded(controls: DeltaGenerator) -> OrderEffect:
    with controls:
        return _recorded(
            link.choice(
                "Model",
                "model",
                language.RECORDED_MODELS,
                language.RECORDED_MODELS[0],
                width=round(220 * presentation.zoom()),
            )
        )


@st.cache_resource(show_spinner=False)
def _recorded(model: str) -> OrderEffect:
    return language.recorded_effect(model)


def typed(controls: DeltaGenerator) -> OrderEffect | None:
    with controls:
        question = link.text("Question", "text", QUESTION, resets=["order"], height=124)
        lines = link.text("Options, one on each line", "options", OPTIONS, resets=["order"], height=124, width=380)
    options = [line.strip() for line in lines.splitlines() if line.strip()]
    if not 2 <= len(options) <= MAX_OPTIONS:
        raise PermlabError(f"the question needs 2 to {MAX_OPTIONS} options and has {len(options)}; write one a line")
    if len(question) + len(lines) > MAX_CHARACTERS:
        raise PermlabError(f"the question and its options have more than {MAX_CHARACTERS:,} characters; shorten them")
    return _asked(question.strip(), options, None)


def from_file(controls: DeltaGenerator) -> OrderEffect | None:
    read = question_upload.questions(controls)
    if read is None:
        return None
    with controls:
        row = link.integer("Question number", "row", 1, 1, len(read.lists), resets=["order"], width=160) - 1
    question, options, answer = read.contexts[row], read.lists[row], read.answers[row]
    messages, effect = st.container(), None
    with messages, frame.messages():
        if len(language.prompt(options, question)) > MAX_CHARACTERS_FROM_A_FILE or len(options) > len(LETTERS):
            raise PermlabError(
                f"this page asks questions of up to {MAX_CHARACTERS_FROM_A_FILE:,} characters and {len(LETTERS)} "
                "options; choose another question, or use permlab order-effect"
            )
        effect = _asked(question, options, answer)
    if effect is None:  # The user can check the reading before any model is loaded.
        st.code(language.prompt(options, question), language=None, wrap_lines=True)
        frame.small("No right answer was read." if answer is None else f"Right answer: {options[answer]}")
    return effect


def _asked(question: str, options: list[str], answer: int | None) -> OrderEffect | None:
    """The model's replies in each order, or None until the user allows the model to be loaded."""
    language.require_transformers()
    model = os.environ.get("PERMLAB_LANGUAGE_MODEL") or language.RECORDED_MODELS[0]
    scorer = _loaded(model)
    return None if scorer is None else _ask(scorer, model, question, options, answer)


def _loaded(model: str) -> language.OptionScorer | None:
    """The model, or else a button that loads it. After a failure, only another press tries again."""
    failures = st.session_state.setdefault("failed models", {})
    if model in _allowed_models:
        try:
            return _scorer(model)
        except PermlabError as error:
            _allowed_models.discard(model)
            failures[model] = f"{error}."
    if model in failures:
        frame.notice(failures[model], problem=True)
    else:
        frame.notice(f"The model is {model}. If it is not on this machine yet, it is downloaded. Your text stays here.")
    label = "Try again" if model in failures else "Load the model and ask"
    events.button(label, lambda _: _allowed_models.add(model), name="load", type="primary")
    return None


@st.cache_resource(max_entries=1, show_spinner="Loading the model")
def _scorer(model: str) -> language.OptionScorer:
    return language.OptionScorer(model)


@st.cache_resource(max_entries=32, show_spinner="Asking the model in each order")
def _ask(
    _model: language.OptionScorer, name: str, question: str, options: list[str], answer: int | None
) -> OrderEffect:
    settings = {"returns": "scores", "pinned": language.refers_to_others, "batch_size": 24, "progress": False}
    settings |= {} if answer is None else {"answers": [answer]}
    return order_effect(_model.batch, [options], contexts=[question], **settings)  # type: ignore[call-overload]


def uploaded(controls: DeltaGenerator) -> OrderEffect | None:
    with controls:
        file = kept_upload.file("A result as JSON", "saved-effect", MAX_MEGABYTES, resets=["question", "order"])
    if file is None:
        frame.notice("Save a result with effect.save('result.json') or permlab order-effect --save, and open it here.")
        return None
    return _opened(file.file_id, file)


@st.cache_resource(max_entries=4, show_spinner="Reading the result")
def _opened(identity: str, _file: IO[bytes]) -> OrderEffect:
    _file.seek(0)
    return load_order_effect(_file)
