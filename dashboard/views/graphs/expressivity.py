"""How many pairs of a suite a network tells apart, beside colour refinement, and the smallest pair that it confuses."""

from importlib.util import find_spec
from typing import Any

import streamlit as st

from parts import chart, frame, link, own_model
from permlab._core import MAX_SEED, borrowed_generators
from permlab.auditing.own_model import OwnModel
from permlab.datasets.suites import SUITES
from permlab.figures.graphs import confused_figure, expressivity_figure
from permlab.separation import Expressivity, expressivity, expressivity_of
from permlab.separation.networks import RandomGIN

NETWORKS: dict[str, Any] = {"GIN": "none", "RP-GIN, 1 id": "one", "RP-GIN, sampled": "modulo"}
_KEPT_RESULTS = 8


def show() -> None:
    usual = "molecules" if find_spec("rdkit") else "csl"
    frame.hint(
        "No message passing tells these molecules apart. Choose **RP-GIN, 1 id**, and then a harder suite."
        if (link.get("suite") or usual) == "molecules"
        else "Compare the networks. The grey bars are exact, and show how far ids can take message passing."
    )
    with st.sidebar:
        own = own_model.choose("Untrained")
        name = own_model.YOURS if own else link.choice("Network", "network", list(NETWORKS), "GIN", st.radio)
        suite = link.choice("Suite", "suite", list(SUITES), usual)
        st.caption(f"{SUITES[suite].description}.")
        seed = link.integer("Seed", "seed", 0, 0, MAX_SEED - 1)
        if own_model.served() is None:
            st.caption("To test your own model here, start the dashboard with `--model FILE.py:FUNCTION`.")
    result = _result(own, name, suite, seed)
    frame.notice(result.verdict + " The smallest pair that is left is drawn." * bool(result.smallest_confused))
    bars, *sides = st.columns([4, 3, 3], gap="medium")
    with bars:
        chart.show("expressivity", expressivity_figure(result, name))
    for side, column in enumerate(sides if result.smallest_confused else ()):
        with column:
            chart.show(f"confused-{side}", confused_figure(result, side))
    frame.small(result.method)
    if len(result.parts) > 1:
        st.table(result.table, hide_index=True, border="horizontal")


def _result(own: OwnModel | None, name: str, suite: str, seed: int) -> Expressivity:
    """Streamlit's own cache cannot hold a function that updates a progress bar, so this window keeps its results."""
    kept, key = st.session_state.setdefault("expressivity results", {}), (name, suite, seed)
    place = st.empty()
    if key not in kept:
        shown = None

        def report(stage: str, share: float) -> None:
            nonlocal shown
            if shown != (shown := (stage, round(share, 2))):
                place.progress(share, stage)

        try:
            if own:
                kept[key] = expressivity_of(own, suite, seed=seed, progress=report)
            else:
                with borrowed_generators(seed):
                    network = RandomGIN(NETWORKS[name])
                kept[key] = expressivity(network, suite, seed=seed, progress=report)
        finally:
            place.empty()
        if len(kept) > _KEPT_RESULTS:
            del kept[next(iter(kept))]
    return kept[key]
