"""Random pairs beside the worst pair that a search finds."""

from contextlib import nullcontext

import streamlit as st
from torch import Tensor

from parts import chart, frame, keys, link, runs
from permlab._core import MAX_SEED
from permlab.figures.lipschitz import distances_figure, pair_figure
from permlab.runs.store import StoredRun
from permlab.sorting.ratios import SampledRatios, sample_ratios


def show() -> None:
    frame.hint(
        "Choose the key **[I 1]** with 3 points. No random pair comes near the floor, yet the search finds two "
        "different sets with the same embedding. Then drag the points yourself in the **Laboratory**."
    )
    with st.sidebar:
        key = keys.choose(keys.LEARNED)
        followed = [keys.choose_run()] if key is None else []
        n, seed, device = keys.points(), link.integer("Seed", "seed", 0, 0, MAX_SEED), runs.device_choice()

    def draw(current: list[StoredRun]) -> None:
        for run in runs.load_all(current, device):
            runs.caption(current[0])
            if run.key is not None:
                _draw(run.key.double(), n, seed, device)

    if key is None:
        runs.follow(followed, draw)
    else:
        _draw(key, n, seed, device)


@st.cache_resource(max_entries=32, show_spinner=False)
def _sample(key: list[list[float]], n: int, seed: int, device: str) -> SampledRatios:
    return sample_ratios(key, n, seed=seed, device=device)


def _draw(key: Tensor, n: int, seed: int, device: str) -> None:
    with st.spinner("Searching") if n > 3 else nullcontext():  # smaller searches are quick
        result, sampled = keys.bracket(key.tolist(), n, seed, device), _sample(key.tolist(), n, seed, device)
    upper, least, witnessed, proven = st.columns(4)
    upper.metric("Upper constant σ₁, proven", f"{result.upper:.4g}")
    least.metric(f"Least of {len(sampled.ratios):,} pairs, sampled", f"{sampled.least:.4g}")
    witnessed.metric("Worst pair found, witnessed", f"{result.lower_witnessed:.4g}")
    proven.metric("Lower bound, proven", f"{result.lower_proven:.4g}")
    left, right = st.columns([3, 2], gap="large")
    with left:
        chart.show("distances", distances_figure(sampled, result))
    with right:
        chart.show("pair", pair_figure(*result.witness, key))
    reading = (
        f"The lower constant lies between {result.lower_proven:.4g} ({result.proof}) and {result.lower_witnessed:.4g}."
    )
    if result.collides:
        reading = "These two sets differ, yet their embeddings agree up to rounding, so the lower constant is 0."
    frame.notice(f"{reading} Random pairs can only overstate it.")
