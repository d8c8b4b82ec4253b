"""Prompts: a language model's answer to one question in every order of its options."""

import streamlit as st

from parts import chart, explorer, frame, link, presentation, prompt_sources
from permlab._core import plural
from permlab.diagnosis.lists import ListRecord, OrderEffect, summary
from permlab.diagnosis.lists.cure import merged_answer
from permlab.diagnosis.lists.designs import Order
from permlab.figures import prompts as figures
from permlab.language import TEMPLATE, position_names, prompt
from permlab.reports.effect_page import section

FLIPS = "⇄"
SOURCES = {
    "Recorded answers": prompt_sources.recorded,
    "Your own question": prompt_sources.typed,
    "A file of questions": prompt_sources.from_file,
    "A saved result": prompt_sources.uploaded,
}


def show() -> None:
    explorer.listen("order", "camera")
    frame.heading(
        "Prompts",
        "Each vertex is one order of the options, in the colour of the model's answer. Drag to turn the solid, and "
        "click a vertex to read its prompt. Which face has one colour?",
    )
    controls = st.container(horizontal=True, vertical_alignment="top")
    with controls:
        source = link.choice(
            "Source",
            "source",
            list(SOURCES),
            "Recorded answers",
            resets=["question", "order"],
            width=round(190 * presentation.zoom()),
        )
    effect = SOURCES[source](controls)
    if effect is None:
        return
    with controls:
        record = _question(effect)
    _pinned(record)
    solid, reply, overall = st.columns([8, 7, 9], gap="small")
    with reply:
        order = _order(record)
        # The prompt of a saved result is not known, so only what its function received is shown.
        _reply(record, order, "{question}\n{options}" if source == "A saved result" else TEMPLATE)
    with solid:
        _solid(record, order)
    with overall:
        _overall(effect)
    _report(effect, record)


def _question(effect: OrderEffect) -> ListRecord:
    asked = {str(number): record for number, record in enumerate(effect.records, 1) if record.calls}

    def title(number: str) -> str:
        mark = f"{FLIPS} " if effect.flip_rates[int(number) - 1] else ""
        return f"{mark}{number}. {summary.shortened(asked[number].context or ', '.join(asked[number].items), 90)}"

    first = next(iter(asked))
    if len(asked) == 1:
        return asked[first]
    label = f"Question ({FLIPS} marks those whose answer changes)"
    return asked[link.choice(label, "question", list(asked), first, format_func=title, resets=["order"])]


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

    menu = {"format_func": title, "label_visibility": "collapsed", "resets": ["camera"]}
    return orders[link.choice("Order", "order", list(orders), "1", **menu)]


def _solid(record: ListRecord, order: Order) -> None:
    frame.swatches(figures.answer_legend(record))
    if figures.has_polytope(record):
        state = explorer.State(figures.vertex_orders(record).index(order), explorer.camera())
        explorer.show(figures.answers_data(record), 390, state)
    else:
        frame.notice("Only the orders of three or four items can be drawn. Choose an order in the menu.")


def _reply(record: ListRecord, order: Order, template: str) -> None:
    st.code(prompt(record.in_order(order), record.context or "", template), language=None, wrap_lines=True)
    calls = [call for call in record.calls if call.order == order]
    if record.returns != "value" and not all(call.reply.problem for call in calls):
        chart.show("reply", figures.reply_figure(record, order, 160))
    if failed := next((call.reply for call in calls if call.reply.problem), None):
        frame.notice(f"This call failed: {summary.shortened(failed.detail, 300)}.", problem=True)
    answers = {
        "In this order": record.answers[order][0],
        f"From {plural(len(record.answers), 'order')} together": merged_answer(record, record.calls),
    }
    if record.right is not None:
        answers["Right answer"] = record.right
    frame.small(" ".join(f"{name}: {summary.shortened(record.text_of(each))}." for name, each in answers.items()))


def _overall(effect: OrderEffect) -> None:
    if effect.by_position:
        st.markdown(
            f"**Preference by position**, over {plural(sum(bool(r.calls) for r in effect.records), 'question')}"
        )
        chart.show("positions", figures.position_figure(effect, 170))
    if effect.flip_rate is not None:
        st.html(section(summary.cure_table(effect, with_arguments=False)))


def _report(effect: OrderEffect, record: ListRecord) -> None:
    if len(effect.records) > 1:
        st.subheader("The question shown", anchor=False)
        frame.notice(_about_one(record))
        st.subheader(f"All {len(effect.records):,} questions together", anchor=False)
    frame.notice(summary.verdict(effect))
    frame.small(f"{summary.shortened(effect.name)}, on {summary.setting(effect)}")
    if effect.failures:
        st.html(section(summary.failure_table(effect)))
    st.html(section(summary.figure_table(effect)))
    frame.downloads(effect, "order-effect")


def _about_one(record: ListRecord) -> str:
    answers = {record.answer_of(call) for call in record.usable}
    orders = plural(len({call.order for call in record.usable}), "order")
    if len(answers) > 1:
        return f"This question got {len(answers)} different answers in {orders}."
    if answers:
        return f"This question got the same answer in {orders}."
    return "This question got no usable answer."
