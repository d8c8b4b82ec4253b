"""The Retrieval view of the Prompts page: a reader's accuracy by the position of the passage that holds the answer."""

from html import escape
from typing import Any

import streamlit as st

from parts import chart, frame, link, presentation, prompt_sources
from permlab import language
from permlab._core import PermlabError
from permlab.diagnosis.lists import ListRecord, OrderEffect, summary
from permlab.diagnosis.lists.designs import Order
from permlab.figures import prompts as figures
from views.prompts import common

_RECORDED, _SAVED = "Recorded answers", "A saved result"


def show() -> None:
    chart.on_click("curve", lambda position: link.write(position=position))
    frame.hint(
        "The model reads several passages, and one of them holds the answer. Move that passage with the slider, or "
        "click a point of the curve. Where in the prompt does the model overlook it?"
    )
    controls = st.container(horizontal=True, vertical_alignment="top")
    with controls:
        menu: dict[str, Any] = {"resets": ["question", "position"], "width": round(180 * presentation.zoom())}
        source = link.choice("Source", "source", [_RECORDED, _SAVED], _RECORDED, **menu)
    effect = _recorded() if source == _RECORDED else prompt_sources.uploaded(controls)
    if effect is None:
        return
    if not effect.curve:
        raise PermlabError("this result has no curve; give order_effect the relevant positions, as in gold=[2, 0]")
    with controls:
        record = common.question(effect)
    curve, passages = st.columns([9, 13], gap="medium")
    with passages:
        position, order = _one_question(record)
    with curve:
        st.markdown(f"**Accuracy over {common.count_asked(effect)}**, with 95% intervals")
        frame.small(summary.shortened(effect.name, 50))
        chart.show("curve", figures.curve_figure(effect, position, height=360))
    common.report(effect, record, order)


@st.cache_resource(show_spinner=False)
def _recorded() -> OrderEffect:
    return language.recorded_retrieval()


def _one_question(record: ListRecord) -> tuple[int | None, Order | None]:
    """Show the passages and the reply. Return the relevant passage's position, from 0, and the order that is shown."""
    orders: dict[str, Order] = {}
    for order in record.answers:
        for item in record.gold:
            orders.setdefault(str(order.index(item) + 1), order)
    if not orders:
        frame.notice("No passage of this question is marked as relevant.")
        return None, None
    offered = sorted(orders, key=int)
    wanted = link.get("position") or ""
    chosen = wanted if wanted in orders else offered[0]  # The position may be that of a longer list.
    if len(offered) > 1:
        label = "Position of the relevant passage"
        link.bind(st.select_slider, label, "position", chosen, options=offered, value=chosen)
    _reply(record, orders[chosen])
    rows = (
        f'<li class="{"relevant" if item in record.gold else ""}">{escape(summary.shortened(record.items[item], 300))}'
        for item in orders[chosen]
    )
    st.html(f'<ol class="passages">{"".join(rows)}</ol>')
    return int(chosen) - 1, orders[chosen]


def _reply(record: ListRecord, order: Order) -> None:
    answer = record.answers[order][0]
    call = next(call for call in record.calls if call.order == order)
    reply = call.reply.value if record.returns == "value" else answer  # A metric may have joined it with other replies.
    text = f"The model answers: {summary.shortened(record.text_of(reply)).removesuffix('.')}."
    if record.right is not None:
        text += f" The right answer is {summary.shortened(record.text_of(record.right))}."
    frame.notice(text, problem=record.is_labelled and record.credit(answer) == 0)
