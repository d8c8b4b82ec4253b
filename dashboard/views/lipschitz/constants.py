"""The bracket around the lower constant as it closes, beside random pairs and the worst pair."""

import streamlit as st
import torch
from torch import Tensor

from parts import brackets, chart, frame, keys, link, runs, share
from permlab import sharing
from permlab._core import MAX_SEED
from permlab.figures.lipschitz import closing_figure, distances_figure, pair_figure
from permlab.runs.store import StoredRun
from permlab.sorting.lipschitz import Lipschitz
from permlab.sorting.proof.prover import PROOF_NODES
from permlab.sorting.ratios import SampledRatios, sample_ratios

_MOST_NODES = 50_000
_PATIENCE = 1.0
"""Seconds. A bracket that closes within this time is drawn only once."""
_HEIGHT = 380


def show() -> None:
    frame.hint(
        "Choose **Fan 8** with 4 points, and watch a search and a proof close in on the lower constant. Then choose "
        "**[I 1]** with 3. No random pair comes near 0, yet the search finds a collision."
    )
    with st.sidebar:
        typed = keys.choose(keys.LEARNED)
        followed = [keys.choose_run()] if typed is None else []
        n = keys.points()
        nodes = link.integer("Budget of the proof, in nodes", "proof_nodes", PROOF_NODES, 0, _MOST_NODES, step=1000)
        seed, device = link.integer("Seed", "seed", 0, 0, MAX_SEED), runs.device_choice()

    def key_of(current: list[StoredRun]) -> Tensor | None:
        run = runs.load(current[0], device) if current else None
        return run.key if run else typed

    def is_closing(current: list[StoredRun]) -> bool:
        key = key_of(current)
        return key is not None and brackets.want([brackets.of(key, n, device, seed, nodes)])

    def draw(current: list[StoredRun]) -> None:
        if current and runs.load_all(current, device):
            runs.caption(current[0])
        if (key := key_of(current)) is None:
            return
        is_learning = any(run.live for run in current)
        bracket = brackets.of(key, n, device, seed, 0 if is_learning else nodes)
        if is_learning:  # the key changes again before a proof could end
            bracket.finish()
        elif not bracket.steps:
            bracket.ended.wait(_PATIENCE)
        _draw(bracket, _sample(key.tolist(), n, seed, device))
        if is_learning:
            frame.small("Only formulas bound the constant from below while the key is learned. The proof follows.")

    runs.follow(followed, draw, is_closing)


@st.cache_resource(max_entries=32, show_spinner=False)
def _sample(key: list[list[float]], n: int, seed: int, device: str) -> SampledRatios:
    return sample_ratios(key, n, seed=seed, device=device)


def _draw(bracket: brackets.Bracket, sampled: SampledRatios) -> None:
    result, steps = bracket.result, list(bracket.steps)
    sigma = float(torch.linalg.matrix_norm(bracket.key, 2))
    upper, least, witnessed, proven = st.columns(4)
    upper.metric("Upper constant σ₁, proven", f"{sigma:.4g}")
    least.metric(f"Least of {len(sampled.ratios):,} pairs, sampled", f"{sampled.least:.4g}")
    if not steps:
        frame.notice("The search for the worst pair is starting.")
        return
    best = min(steps, key=lambda step: step.ratio)
    shown = result or Lipschitz(sigma, steps[-1].proven, best.ratio, (best.pair[0], best.pair[1]), "")
    is_collision = shown.lower_witnessed < keys.COLLISION * sigma
    frame.metric(witnessed, "Worst pair found, witnessed", f"{shown.lower_witnessed:.4g}", is_collision)
    proven.metric("Lower bound, proven", f"{shown.lower_proven:.4g}")
    if result is None:
        frame.notice(f"The bracket is closing: {steps[-1].done:.0%} of the work is done.")
    else:
        frame.notice(result.summary)
        share.offer(lambda: sharing.bracket_page(bracket.key, result, steps, sampled))

    left, right = st.columns(2, gap="large")
    with left:
        chart.show("closing", closing_figure(steps, _HEIGHT))
    with right:
        chart.show("distances", distances_figure(sampled, shown, _HEIGHT))
    left, right = st.columns(2, gap="large", vertical_alignment="center")
    with left:
        chart.show("pair", pair_figure(*shown.witness, bracket.key, height=_HEIGHT))
    if result is not None:
        with right:
            _evidence(result)


def _evidence(result: Lipschitz) -> None:
    frame.small("The witnessed bound is this pair's ratio. Random pairs can only overestimate the constant.")
    frame.small(f"The proven end: {result.proof}.")
    if result.certificate:
        text = result.certificate.to_json
        st.download_button("Save the certificate", text, "certificate.json", "application/json", on_click="ignore")
        st.caption("Check it with `permlab lipschitz --check-certificate certificate.json`.")
