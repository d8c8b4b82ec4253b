"""GIN and RP-GIN learn to tell the two graphs apart, while their embeddings are drawn."""

import time

import streamlit as st
import torch

from parts import chart, frame, link, runs
from permlab._core import MAX_SEED, whole_number
from permlab.experiments.graph_pair import MAX_STEPS, PairTraining
from permlab.figures.graphs import embedding_figure, graph_figure, relabelling_figure
from permlab.figures.theme import PALETTE
from permlab.symmetry.orders import random_orders
from views.graphs.pair import Pair, choose

MAX_RELABELLINGS = 100
_SECONDS_OF_TRAINING_IN_A_FRAME = 0.3


def show() -> None:
    frame.hint(
        "Press **Train**. Every dot is one relabelling of one graph. GIN puts them all in one place, whatever it "
        "learns. RP-GIN gives each node an id, and pulls the two graphs apart. Then press **Relabel**."
    )
    pair = choose()
    with st.sidebar:
        steps = link.integer("Steps", "steps", 300, 1, MAX_STEPS, step=100)
        seed, device = link.integer("Seed", "seed", 0, 0, MAX_SEED - 1), runs.device_choice()
        st.caption("The strongly regular pair is far harder, and needs thousands of steps.")
        frame.page_link("Train", "Train on all ten CSL classes", task="csl", model="rp-gin")

    identity, kept = (pair.key, steps, seed, device), st.session_state.get("pair training")
    with st.container(horizontal=True):
        train, stop = st.button("Train", type="primary", width=160), st.button("Start again")
    if kept is None or kept["identity"] != identity or stop or (train and kept["training"].steps == steps):
        training = PairTraining(*pair.graphs, steps, seed=seed, device=device)
        kept = st.session_state["pair training"] = {"identity": identity, "training": training, "live": False}
    kept["live"] |= train
    live, training = kept["live"], kept["training"]

    @st.fragment(run_every=runs.SECONDS_BETWEEN_UPDATES if live else None)
    def update() -> None:
        until = time.monotonic() + _SECONDS_OF_TRAINING_IN_A_FRAME
        while live and training.steps < steps and time.monotonic() < until:
            training.advance(1)
        if live and training.steps == steps:
            kept["live"] = False
            st.rerun()  # the whole page, which ends the updates
        _embeddings(pair, training)
        _relabelling(pair, training)

    update()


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
        st.button("Relabel", width=160, on_click=lambda: link.write(relabellings=count % MAX_RELABELLINGS + 1))
        side = ["left", "right"].index(link.buttons("Graph", "side", ["left", "right"], "left"))
    n = len(pair.graphs[side])
    orders = torch.cat([torch.arange(n)[None], random_orders(n, MAX_RELABELLINGS)[:count]])
    answers = {name: training.probabilities(name, side, orders) for name in training.models}
    left, right = st.columns(2, gap="large")
    with left:
        labels = (orders[-1].argsort() + 1).tolist()
        title = f"The labels of {pair.names[side]}, which are RP-GIN's ids"
        chart.show("relabelled", graph_figure(pair.graphs[side], labels, {"color": PALETTE[side]}, title, 360))
    with right:
        chart.show("relabellings", relabelling_figure(answers, side, f"probability of {pair.names[1]}"))
