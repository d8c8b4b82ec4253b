"""Where the Prompts page gets its answers. Each source draws its controls, and returns a result once it has one."""

import os
from typing import IO, Any, NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from parts import events, frame, kept_upload, link, presentation, question_upload
from permlab import language
from permlab._core import PermlabError
from permlab.diagnosis.lists import OrderEffect, load_order_effect, order_effect
from permlab.language.prompts import LETTERS, SCORINGS
from permlab.language.recorded import RECORDED_SCORINGS

QUESTION = "Which of these is a fruit?"
OPTIONS = "carrot\ntomato\nonion\npotato"
MAX_OPTIONS, MAX_CHARACTERS, MAX_MEGABYTES = 6, 1000, 20
MAX_CHARACTERS_FROM_A_FILE = 4000

_allowed_models: set[str] = set()
"""Loading may start a download, so it waits for a press of the button. A link alone never starts it."""


class Answers(NamedTuple):
    """A result, and what is needed to write its prompts again."""

    effect: OrderEffect
    scoring: str
    template: str = language.TEMPLATE


def _scoring(place: DeltaGenerator, is_offered: bool = True) -> str:
    """Draw the switch. If the other scorings are not offered, it stays at the letters."""
    look: dict[str, Any] = {"format_func": lambda name: f"{name.capitalize()} scoring", "label_visibility": "collapsed"}
    with place:
        if is_offered:
            return link.buttons("Scoring", "scoring", SCORINGS, SCORINGS[0], **look)
        st.caption("This model is recorded with letter scoring only.", width="content")
    return SCORINGS[0]


def recorded(controls: DeltaGenerator, switches: DeltaGenerator) -> Answers:
    with controls:
        menu: dict[str, Any] = {
            "format_func": lambda name: name.partition("/")[2],
            "width": round(230 * presentation.zoom()),
        }
        model = link.choice("Model", "model", list(RECORDED_SCORINGS), language.RECORDED_DECODER, **menu)
    scoring = _scoring(switches, is_offered=RECORDED_SCORINGS[model] == SCORINGS)
    return Answers(_recorded(model, scoring), scoring)


@st.cache_resource(show_spinner=False)
def _recorded(model: str, scoring: str) -> OrderEffect:
    return language.recorded_effect(model, scoring)


def typed(controls: DeltaGenerator, switches: DeltaGenerator) -> Answers | None:
    scoring = _scoring(switches)
    with controls:
        question = link.text("Question", "text", QUESTION, resets=["order"], height=124)
        lines = link.text("Options, one on each line", "options", OPTIONS, resets=["order"], height=124, width=380)
    options = [line.strip() for line in lines.splitlines() if line.strip()]
    if not 2 <= len(options) <= MAX_OPTIONS:
        raise PermlabError(f"the question needs 2 to {MAX_OPTIONS} options and has {len(options)}; write one a line")
    if len(question) + len(lines) > MAX_CHARACTERS:
        raise PermlabError(f"the question and its options have more than {MAX_CHARACTERS:,} characters; shorten them")
    return _asked(question.strip(), options, None, scoring)


def from_file(controls: DeltaGenerator, switches: DeltaGenerator) -> Answers | None:
    scoring = _scoring(switches)
    read = question_upload.questions(controls)
    if read is None:
        return None
    with controls:
        row = link.integer("Question number", "row", 1, 1, len(read.lists), resets=["order"], width=160) - 1
    question, options, answer = read.contexts[row], read.lists[row], read.answers[row]
    messages, answers = st.container(), None
    with messages, frame.messages():
        if len(language.prompt(options, question)) > MAX_CHARACTERS_FROM_A_FILE or len(options) > len(LETTERS):
            raise PermlabError(
                f"this page asks questions of up to {MAX_CHARACTERS_FROM_A_FILE:,} characters and {len(LETTERS)} "
                "options; choose another question, or use permlab order-effect"
            )
        answers = _asked(question, options, answer, scoring)
    if answers is None:  # The user can check the reading before any model is loaded.
        st.code(language.prompt(options, question), language=None, wrap_lines=True)
        frame.small("No right answer was read." if answer is None else f"Right answer: {options[answer]}")
    return answers


def _asked(question: str, options: list[str], answer: int | None, scoring: str) -> Answers | None:
    """The model's replies in each order, or None until the user allows the model to be loaded."""
    if (option := language.naming_letters(options)) is not None:
        raise PermlabError(
            f"the option {option!r} names other options by their letters, so another order would change its meaning; "
            "write those options out, or choose another question"
        )
    language.require_transformers()
    model = os.environ.get("PERMLAB_LANGUAGE_MODEL") or language.RECORDED_DECODER
    scorer = _loaded(model, scoring)
    return None if scorer is None else Answers(_ask(scorer, scorer.name, question, options, answer), scoring)


def _loaded(model: str, scoring: str) -> language.OptionScorer | None:
    """The model, or else a button that loads it. After a failure, only another press tries again."""
    failures = st.session_state.setdefault("failed models", {})
    if model in _allowed_models:
        try:
            return _scorer(model, scoring)
        except PermlabError as error:
            _allowed_models.discard(model)
            failures[model, scoring] = f"{error}."
    if failure := failures.get((model, scoring)):
        frame.notice(failure, problem=True)
    else:
        frame.notice(f"The model is {model}. If it is not on this machine yet, it is downloaded. Your text stays here.")
    label = "Try again" if failure else "Load the model and ask"
    events.button(label, lambda _: _allowed_models.add(model), name="load", type="primary")
    return None


@st.cache_resource(max_entries=1, show_spinner="Loading the model")
def _scorer(model: str, scoring: str) -> language.OptionScorer:
    return language.OptionScorer(model, scoring=scoring)


@st.cache_resource(max_entries=32, show_spinner="Asking the model in each order")
def _ask(
    _model: language.OptionScorer, name: str, question: str, options: list[str], answer: int | None
) -> OrderEffect:
    return order_effect(_model, [options], contexts=[question], answers=[answer], progress=False)


def saved(controls: DeltaGenerator, switches: DeltaGenerator) -> Answers | None:
    """The prompt of a saved result is not known, so only what its function received is shown."""
    effect = uploaded(controls)
    return None if effect is None else Answers(effect, "letter", "{question}\n{options}")


def uploaded(controls: DeltaGenerator) -> OrderEffect | None:
    with controls:
        file = kept_upload.file(
            "A result as JSON", "saved-effect", MAX_MEGABYTES, resets=["question", "order", "position"]
        )
    if file is None:
        frame.notice("Save a result with effect.save('result.json') or permlab order-effect --save, and open it here.")
        return None
    return _opened(file.file_id, file)


@st.cache_resource(max_entries=4, show_spinner="Reading the result")
def _opened(identity: str, _file: IO[bytes]) -> OrderEffect:
    _file.seek(0)
    return load_order_effect(_file)
