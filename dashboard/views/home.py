"""Home: one set, two models, and a Shuffle button."""

import streamlit as st
import torch

from parts import chart, events, frame, link, runs, share
from permlab import sharing
from permlab._core import describe_device, whole_number
from permlab.datasets.typed import parse_example
from permlab.experiments.shuffles import MAX_SHUFFLES, MODELS, NUMBERS, STORY, shuffle_orders
from permlab.figures.examples import example_figure
from permlab.figures.orbit import shuffles_figure
from permlab.runs.store import RECORDED, find_run
from permlab.symmetry.batches import Sets


def show() -> None:
    st.title("Does the order matter?", anchor=False)
    st.caption(f"{STORY} Press **Shuffle**.")
    count = link.read("shuffles", 0, lambda text: whole_number("shuffles", link.value_of(text), 0, MAX_SHUFFLES))
    with (controls := st.container(horizontal=True, vertical_alignment="bottom")):
        events.button(
            "Shuffle", lambda _: link.write(shuffles=count % MAX_SHUFFLES + 1), repeats=True, type="primary", width=160
        )
        events.button("Start again", lambda _: link.write(shuffles=None, input=None))
        text = link.text("The set", "input", NUMBERS, st.text_input, width=420)

    example = parse_example(text, Sets(torch.zeros(1, 1, 1)))
    orders = shuffle_orders(example.n, count)
    loaded = runs.load_all([find_run(RECORDED + name) for name in MODELS.values()], "auto")
    answers = {name: run.scores(example.permute(orders)) for name, run in zip(MODELS, loaded, strict=True)}
    share.offer(lambda: sharing.shuffle_page(dict(zip(MODELS, loaded, strict=True)), example, count))
    truth = float(example.x.max())
    controls.caption(_verdict({name: float(values[-1]) for name, values in answers.items()}, truth))
    most = loaded[0].task.integers - 1
    if example.x.min() < 0 or example.x.max() > most:
        frame.notice(f"The networks learned from numbers between 0 and {most}, so both may be wrong on this set.")

    reasons = (
        "It has weights for each position, and learned to rely on the last.",
        "It sums over the elements, so no order can change its answer.",
    )
    for column, (name, values), reason in zip(st.columns(2, gap="large"), answers.items(), reasons, strict=True):
        with column.container(border=True):
            st.metric(f"{name} answers", f"{values[-1]:.1f}")
            st.caption(reason)
    left, right = st.columns(2, gap="large")  # The figures come last, since they can shrink to fit the screen.
    with left:
        chart.show("set", example_figure(example.permute(orders[-1]), "What the networks are given"))
    with right:
        chart.show("answers", shuffles_figure(answers, truth))

    with st.container(horizontal=True, gap="medium"):
        frame.page_link("Train", "Train a network and watch")
        frame.page_link("Sensitivity", "See every order at once")
        frame.page_link("Permutohedron", "Walk between the orders")
        frame.page_link("Lipschitz", "Make it invariant by sorting")
    st.caption(f"Both are recorded runs that ship with permlab. In use: {describe_device(loaded[0].device)}")


def _verdict(answers: dict[str, float], truth: float) -> str:
    """An answer is right if it rounds to the true one."""
    right = [name for name, answer in answers.items() if abs(answer - truth) <= 0.5]
    if len(right) == 1:
        return f"{right[0]} gets this one right, and the other does not."
    return "Both get this one right." if right else "Neither gets this one right."
