"""Sensitivity: two models' outputs over the orbit of one input."""

import streamlit as st

from parts import chart, frame, inputs, link, runs
from permlab.diagnosis.sensitivity import Sensitivity, sensitivity
from permlab.figures.examples import example_figure
from permlab.figures.orbit import orbit_figure, swap_figure
from permlab.figures.theme import PALETTE
from permlab.tensors import MAX_SEED
from permlab.training.run import Run
from permlab.training.shelf import StoredRun


def show() -> None:
    frame.heading(
        "Sensitivity",
        "Find the position whose swaps matter most to the transformer. Then put **max-transformer-birkhoff** "
        "beside it, or edit the numbers so that the largest two are far apart.",
    )
    with st.sidebar:
        first = runs.choose("max-transformer", resets=["other", "example", "input"])
        chosen_runs = runs.choose_other(first, "max-deepsets")
        chosen = inputs.choose(first)
        samples = link.integer("Orders sampled, past 7 elements", "samples", 1000, 2, 20_000, step=500)
        seed = link.integer("Seed", "seed", 0, 0, MAX_SEED)
        device = runs.device_choice()

    def draw(current: list[StoredRun]) -> None:
        loaded = runs.load_all(current, device)
        results = [
            _measure((stored.folder, stored.version, device, chosen.key), run, chosen, samples, seed)
            for stored, run in zip(current, loaded, strict=False)
        ]
        for index, column in enumerate(st.columns(len(results), gap="large") if results else []):
            with column:
                _panel(index, current[index], loaded[index], results, chosen)

    runs.follow(chosen_runs, draw)


@st.cache_resource(max_entries=16, show_spinner=False)
def _measure(identity: object, _run: Run, _chosen: inputs.Chosen, samples: int, seed: int) -> Sensitivity:
    _run.read(_chosen.example)
    return sensitivity(_run.output(_chosen.label), _chosen.example, samples=samples, seed=seed)


def _panel(index: int, stored: StoredRun, run: Run, results: list[Sensitivity], chosen: inputs.Chosen) -> None:
    result = results[index]
    st.subheader(run.settings.title, anchor=False)
    runs.caption(stored)
    given, variance, worst = st.columns(3)
    given.metric("In the given order", f"{result.given[0]:.4g}")
    variance.metric(f"Orbit variance, {'exact' if result.exact else 'sampled'}", f"{result.variance:.3g}")
    worst.metric(f"Worst change, {'proven' if result.exact else 'witnessed'}", f"{result.worst_change:.3g}")
    chart.show(f"orbit-{index}", orbit_figure(result, *results, label=chosen.quantity, colour=PALETTE[index]))
    chart.show(f"swaps-{index}", swap_figure(result, *results))
    if not result.within_rounding:
        title = f"The worst order{'' if result.exact else ' found'} gives {result.worst_output[0]:.4g}"
        chart.show(f"worst-{index}", example_figure(chosen.example.permute(result.worst_order), title, 260))
    elif result.exact:
        frame.notice("No order of this input changes the output by more than rounding. All were tried.")
    else:
        frame.notice("None of the orders tried changes the output by more than rounding. A sample is not a proof.")
