"""The Options view of the Prompts page: a model's answer to one question in every order of its options."""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from parts import chart, explorer, frame, link, presentation, prompt_sources
from parts.prompt_sources import Answers
from permlab._core import plural
from permlab.diagnosis.lists import ListRecord, OrderEffect, summary
from permlab.diagnosis.lists.cure import merged_answer
from permlab.diagnosis.lists.designs import Order
from permlab.figures import prompts as figures
from permlab.language import position_names, prompt
from permlab.reports.effect_page import section
from views.prompts import common

SOURCES = {
    "Recorded answers": prompt_sources.recorded,
    "Your own question": prompt_sources.typed,
    "A file of questions": prompt_sources.from_file,
    "A saved result": prompt_sources.saved,
}
_HOW_IT_WORKS = {
    "cloze": "The model sees no list. The text of each option is scored as an answer to the question alone.",
    "parallel": "All options start at the same position, and a mask hides them from each other. So the model sees "
    "them all in one call, but not their order.",
}


def show(beside_the_title: DeltaGenerator) -> None:
    explorer.listen("order", "camera")
    frame.hint(
        "Each vertex is one order of the options, in the colour of the model's answer. Drag to turn the solid, and "
        "click a vertex to read its prompt. What does parallel scoring do to the colours?"
    )
    controls = st.container(horizontal=True, vertical_alignment="top")
    with controls:
        menu: dict[str, Any] = {"resets": ["question", "order"], "width": round(180 * presentation.zoom())}
        source = link.choice("Source", "source", list(SOURCES), "Recorded answers", **menu)
    answers = SOURCES[source](controls, beside_the_title)
    if answers is None:
        return
    with controls:
        record = common.question(answers.effect)
    _pinned(record)
    solid, reply, overall = st.columns([8, 7, 9], gap="small")
    with reply:
        order = _order(record)
        _reply(record, order, answers)
    with solid:
        _solid(record, order)
    with overall:
        _overall(answers.effect, answers.scoring)
    common.report(answers.effect, record, order)


def _pinned(record: ListRecord) -> None:
    names = position_names(len(record.items))
    pinned = [
        f'{names[position]}, "{summary.shortened(item, 40)}"'
        for position, item in enumerate(record.items)
        if position not in record.layout.movable
    ]
    if pinned:
        listed = summary.shortened("; ".join(pinned), 300)
        frame.notice(f"Kept in place in every order: {listed}. Only the other options move.")


def _order(record: ListRecord) -> Order:
    orders = {str(number): order for number, order in enumerate(record.answers, 1)}

    def title(number: str) -> str:
        return f"Order {figures.order_name(orders[number])}"

    menu: dict[str, Any] = {"format_func": title, "label_visibility": "collapsed", "resets": ["camera"]}
    return orders[link.choice("Order", "order", list(orders), "1", **menu)]


def _solid(record: ListRecord, order: Order) -> None:
    frame.swatches(figures.answer_legend(record))
    if figures.has_polytope(record):
        state = explorer.State(figures.vertex_orders(record).index(order), explorer.camera())
        explorer.show(figures.answers_data(record), 390, state)
    else:
        frame.notice("Only the orders of three or four items can be drawn. Choose an order in the menu.")


def _reply(record: ListRecord, order: Order, answers: Answers) -> None:
    text = prompt(record.in_order(order), record.context or "", answers.template, answers.scoring)
    st.code(text, language=None, wrap_lines=True)
    calls = [call for call in record.calls if call.order == order]
    if record.returns != "value" and not all(call.reply.problem for call in calls):
        chart.show("reply", figures.reply_figure(record, order, 160, letters=answers.scoring == "letter"))
    if failed := next((call.reply for call in calls if call.reply.problem), None):
        frame.notice(f"This call failed: {summary.shortened(failed.detail or failed.problem, 300)}.", problem=True)
    found = {
        "In this order": record.answers[order][0],
        f"From {plural(len(record.answers), 'order')} together": merged_answer(record, record.calls),
    }
    if record.right is not None:
        found["Right answer"] = record.right
    frame.small(" ".join(f"{name}: {summary.shortened(record.text_of(each))}." for name, each in found.items()))


def _overall(effect: OrderEffect, scoring: str) -> None:
    if effect.by_position:
        st.markdown(f"**Preference by position**, over {common.count_asked(effect)}")
        chart.show("positions", figures.position_figure(effect, 170))
    elif effect.curve:
        st.markdown(f"**Accuracy by position**, over {common.count_asked(effect)}")
        chart.show("curve", figures.curve_figure(effect, height=220))
    if scoring in _HOW_IT_WORKS:
        figures_of = {"flip rate": effect.flip_rate, "accuracy": effect.accuracy}
        rows = [[name, summary.share(value)] for name, value in figures_of.items() if value is not None]
        title = f"{scoring.capitalize()} scoring, over {common.count_asked(effect)}"
        st.html(section(summary.Table(title, rows, has_header=False, remark=_HOW_IT_WORKS[scoring])))
    elif effect.flip_rate is not None:
        st.html(section(summary.cure_table(effect, with_arguments=False)))
