"""GIN and RP-GIN learn to tell the two graphs apart, while their embeddings are drawn."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st
import torch

from parts import chart, events, frame, link, live, runs
from parts.session import Event
from permlab._core import MAX_SEED, whole_number
from permlab.experiments.graph_pair import MAX_STEPS, PairTraining
from permlab.figures.graphs import embedding_figure, graph_figure, relabelling_figure
from permlab.figures.theme import NEUTRAL
from permlab.symmetry.orders import random_orders
from views.graphs.pair import Pair, choose

MAX_RELABELLINGS = 100
_SECONDS_OF_TRAINING_IN_A_FRAME = 0.3


@dataclass
class Progress:
    """The two networks of this browser window. They train in the server, a little before each update of the page."""

    identity: object
    training: PairTraining
    running: bool = False


def show() -> None:
    pair = choose()
    advice = (
        "These two graphs are isomorphic, so neither network can do better than chance."
        if pair.isomorphic
        else "Where colour refinement fails, GIN puts them all in one place. RP-GIN gives each node an id, and can "
        "pull two different graphs apart."
    )
    frame.hint(f"Press **Train**. Every dot is one relabelling of one graph. {advice} Then press **Relabel**.")
    with st.sidebar:
        steps = link.integer("Steps", "steps", 300, 1, MAX_STEPS, step=100)
        seed, device = link.integer("Seed", "seed", 0, 0, MAX_SEED - 1), runs.device_choice()
        st.caption("The strongly regular pair is far harder, and needs thousands of steps.")
        frame.page_link("Train", "Train on all ten CSL classes", task="csl", model="rp-gin")

    identity = pair.key, steps, seed, device

    def untrained() -> PairTraining:
        return PairTraining(*pair.graphs, steps, seed=seed, device=device)

    progress: Progress | None = st.session_state.get("pair training")
    if progress is None or progress.identity != identity:
        progress = st.session_state["pair training"] = Progress(identity, untrained())
    _buttons(progress, untrained)
    _follow(pair, progress)


def _buttons(progress: Progress, untrained: Callable[[], PairTraining]) -> None:
    def train(_: Event) -> None:
        if progress.training.steps == progress.training.total:
            progress.training = untrained()
        progress.running = True

    def start_again(_: Event) -> None:
        progress.training, progress.running = untrained(), False

    with st.container(horizontal=True):
        events.button("Train", train, type="primary", width=160)
        events.button("Start again", start_again)


def _follow(pair: Pair, progress: Progress) -> None:
    training, is_first_drawing = progress.training, True

    def update() -> None:
        nonlocal is_first_drawing
        if progress.running and not is_first_drawing:  # the first answers the user, who should not wait for training
            until = time.monotonic() + _SECONDS_OF_TRAINING_IN_A_FRAME
            while training.steps < training.total and time.monotonic() < until:
                training.advance(1)
            if training.steps == training.total:
                progress.running = False
                st.rerun()  # the whole page, which ends the updates
        is_first_drawing = False
        _embeddings(pair, training)
        _relabelling(pair, training)

    live.fragment(update, repeat=progress.running)


def _embeddings(pair: Pair, training: PairTraining) -> None:
    st.progress(training.steps / training.total, f"Step {training.steps:,} of {training.total:,}")
    for column, name in zip(st.columns(2, gap="large"), training.models, strict=True):
        view = training.embeddings(name)
        with column:
            st.metric(f"{name}: accuracy on fresh relabellings, sampled", f"{view.accuracy:.2f}")
            chart.show(f"embedding-{name}", embedding_figure(view, pair.names, f"What {name} sees"))


def _relabelling(pair: Pair, training: PairTraining) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"), frame.messages():
        count = link.read(
            "relabellings", 0, lambda text: whole_number("relabellings", link.value_of(text), 0, MAX_RELABELLINGS)
        )
        events.button(
            "Relabel", lambda _: link.write(relabellings=count % MAX_RELABELLINGS + 1), repeats=True, width=160
        )
        side = ["left", "right"].index(link.buttons("Graph", "side", ["left", "right"], "left"))
    n = len(pair.graphs[side])
    orders = torch.cat([torch.arange(n)[None], random_orders(n, MAX_RELABELLINGS)[:count]])
    answers = {name: training.probabilities(name, side, orders) for name in training.models}
    left, right = st.columns(2, gap="large")
    with left:
        labels = (orders[-1].argsort() + 1).tolist()
        title = f"The labels of {pair.names[side]}, which are RP-GIN's ids"
        chart.show("relabelled", graph_figure(pair.graphs[side], labels, {"color": NEUTRAL[side]}, title, 360))
    with right:
        chart.show("relabellings", relabelling_figure(answers, side, f"probability of {pair.names[1]}"))
