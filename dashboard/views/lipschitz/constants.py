"""Lipschitz: how far a key's sorting embedding stretches and squeezes the distance between sets."""

import streamlit as st
import torch

from parts import chart, frame, link, runs
from permlab.figures.lipschitz import distances_figure, pair_figure
from permlab.parsing import format_matrix
from permlab.sorting.keys import parse_key
from permlab.sorting.lipschitz import Lipschitz, lipschitz
from permlab.sorting.ratios import SampledRatios, sample_ratios
from permlab.tensors import MAX_SEED
from permlab.training.shelf import StoredRun

LEARNED, OWN = "A run's key", "My own"
PRESETS = ("[I 1]", "Fan 4", "Fan 5", "Fan 8")


def show() -> None:
    frame.heading(
        "Lipschitz constants",
        "Choose the key **[I 1]** with 3 points. No random pair comes near the floor, yet the search finds two "
        "different sets with the same embedding. Then try **Fan 5**.",
    )
    with st.sidebar:
        default = OWN if "key" in st.query_params else LEARNED
        source = link.choice("Key", "source", [LEARNED, *PRESETS, OWN], default, st.radio, resets=["key"])
        if source == LEARNED:
            stored = runs.choose("digits-sort", lambda run: bool(run.settings and "learn_key" in run.settings.options))
        else:
            named = "1 0 1 1; 0 1 1 -1" if source == OWN else source
            entries = format_matrix(parse_key(named).tolist())
            link.text("Its rows: one column for each direction", "key", entries, resets=["source"])
        n = link.integer("Points in a set, n", "n", 3, 1, 12)
        seed = link.integer("Seed", "seed", 0, 0, MAX_SEED)
        device = runs.device_choice()

    def draw_learned(current: list[StoredRun]) -> None:
        for run in runs.load_all(current, device):
            runs.caption(current[0])
            assert run.key is not None
            _draw(run.key.double(), n, seed, device)

    if source == LEARNED:
        runs.follow([stored], draw_learned)
    else:
        _draw(parse_key(st.query_params.get("key", named)), n, seed, device)


@st.cache_resource(max_entries=32, show_spinner=False)
def _analyse(key: list[list[float]], n: int, seed: int, device: str) -> tuple[Lipschitz, SampledRatios]:
    return lipschitz(key, n, seed=seed, device=device), sample_ratios(key, n, seed=seed, device=device)


def _draw(key: torch.Tensor, n: int, seed: int, device: str) -> None:
    result, sampled = _analyse(key.tolist(), n, seed, device)
    upper, least, witnessed, proven = st.columns(4)
    upper.metric("Upper constant σ₁, proven", f"{result.upper:.4g}")
    least.metric("Least of 10,000 pairs, sampled", f"{sampled.least:.4g}")
    witnessed.metric("Worst pair found, witnessed", f"{result.lower_witnessed:.4g}")
    proven.metric("Lower bound, proven", f"{result.lower_proven:.4g}", help=f"From {result.proof}.")
    left, right = st.columns([3, 2], gap="large")
    with left:
        chart.show("distances", distances_figure(sampled, result))
    with right:
        chart.show("pair", pair_figure(*result.witness, key))
