"""What both views of the Prompts page show: the menu of questions, and the report on all of them."""

import streamlit as st

from parts import frame, link, share
from permlab import sharing
from permlab._core import plural
from permlab.diagnosis.lists import ListRecord, OrderEffect, summary
from permlab.diagnosis.lists.designs import Order
from permlab.reports.effect_page import counted_from_1, section

FLIPS = "⇄"


def question(effect: OrderEffect) -> ListRecord:
    """Draw a menu of the questions that were asked, and return the chosen one."""
    asked = {str(number): record for number, record in enumerate(effect.records, 1) if record.calls}

    def title(number: str) -> str:
        mark = f"{FLIPS} " if effect.flip_rates[int(number) - 1] else ""
        return f"{mark}{number}. {summary.shortened(asked[number].context or ', '.join(asked[number].items), 90)}"

    first = next(iter(asked))
    if len(asked) == 1:
        return asked[first]
    label = f"Question ({FLIPS} marks those whose answer changes)"
    return asked[link.choice(label, "question", list(asked), first, format_func=title, resets=["order"])]


def count_asked(effect: OrderEffect) -> str:
    return plural(sum(bool(record.calls) for record in effect.records), "question")


def report(effect: OrderEffect, shown: ListRecord, order: Order | None) -> None:
    if len(effect.records) > 1:
        st.subheader("The question shown", anchor=False)
        frame.notice(_about_one(shown))
        st.subheader(f"All {len(effect.records):,} questions together", anchor=False)
    frame.notice(summary.verdict(effect))
    frame.small(f"{summary.shortened(effect.name)}, on {summary.setting(effect)}")
    if effect.failures:
        st.html(section(counted_from_1(summary.failure_table(effect))))
    st.html(section(summary.figure_table(effect)))
    share.offer(lambda: sharing.effect_page(effect, shown, order))
    frame.downloads(effect, "order-effect")


def _about_one(record: ListRecord) -> str:
    answers = {record.answer_of(call) for call in record.usable}
    orders = plural(len({call.order for call in record.usable}), "order")
    if len(answers) > 1:
        return f"This question got {len(answers)} different answers in {orders}."
    if answers:
        return f"This question got the same answer in {orders}."
    return "This question got no usable answer."
