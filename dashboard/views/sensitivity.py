"""Sensitivity: two models' outputs over the orbit of one input."""

import streamlit as st

from parts import chart, frame, inputs, link, own_model, runs, share
from permlab import sharing
from permlab._core import MAX_SEED
from permlab.auditing.own_model import OwnModel
from permlab.diagnosis.sensitivity import Sensitivity, sensitivity
from permlab.figures.examples import example_figure
from permlab.figures.orbit import orbit_figure, swap_figure
from permlab.runs.store import StoredRun
from permlab.symmetry.batches import Batch
from permlab.training.run import Run
from views import tradeoffs

ONE_INPUT = "One input"


def show() -> None:
    with st.sidebar:
        view = link.separate_views("View", [ONE_INPUT, *tradeoffs.VIEWS])
        own = own_model.choose() if view == ONE_INPUT else None
    if own:
        _own(own)
    else:
        tradeoffs.VIEWS.get(view, _runs)()


def _sampling() -> tuple[int, int]:
    samples = link.integer("Orders sampled, past 7 elements", "samples", 1000, 2, 20_000, step=500)
    return samples, link.integer("Seed", "seed", 0, 0, MAX_SEED)


def _own(own: OwnModel) -> None:
    frame.heading("Sensitivity", "Find the positions whose swaps matter most to your model, in each of its examples.")
    with st.sidebar:
        reading, (samples, seed) = own_model.reading(own), _sampling()
    result = _measure_own(reading.key, reading, samples, seed)
    quantity = reading.quantity()
    share.offer(lambda: sharing.sensitivity_page([(own_model.YOURS, result)], quantity))
    _panel(0, [result], reading.example, quantity)


@st.cache_resource(max_entries=16, show_spinner="Running your model")
def _measure_own(identity: object, _reading: own_model.Reading, samples: int, seed: int) -> Sensitivity:
    return sensitivity(_reading.own.model, samples=samples, seed=seed, **_reading.arguments)


def _runs() -> None:
    frame.heading(
        "Sensitivity",
        "Find the position whose swaps matter most to the transformer. Then put **max-transformer-birkhoff** "
        "beside it, or edit the numbers so that the largest two are far apart."
        if link.get("run") in (None, "recorded-max-transformer")
        else "Find the position whose swaps matter most. Then put another run beside this one, or edit the input.",
    )
    with st.sidebar:
        first = runs.choose("max-transformer", resets=["other", "example", "input"])
        chosen_runs = runs.choose_other(first, "max-deepsets")
        chosen = inputs.choose(first)
        samples, seed = _sampling()
        device = runs.device_choice()

    def draw(current: list[StoredRun]) -> None:
        loaded = runs.load_all(current, device)
        results = [
            _measure((stored.folder, stored.version, device, chosen.key), run, chosen, samples, seed)
            for stored, run in zip(current, loaded, strict=False)
        ]
        titles = runs.titles(current, loaded)
        if titled := list(zip(titles, results, strict=False)):
            share.offer(lambda: sharing.sensitivity_page(titled, chosen.quantity))
        if loaded and loaded[0].task.target_offset:
            frame.small(f"Each output is the {chosen.quantity}. The true answer is shifted by the same amount.")
        for index, column in enumerate(st.columns(len(results), gap="large") if results else []):
            with column:
                st.subheader(titles[index], anchor=False)
                runs.caption(current[index])
                _panel(index, results, chosen.example, chosen.quantity, chosen.truth)

    runs.follow(chosen_runs, draw)


@st.cache_resource(max_entries=16, show_spinner=False)
def _measure(identity: object, _run: Run, _chosen: inputs.Chosen, samples: int, seed: int) -> Sensitivity:
    _run.read(_chosen.example)
    return sensitivity(_run.output(_chosen.label), _chosen.example, samples=samples, seed=seed)


def _panel(
    index: int, results: list[Sensitivity], example: Batch | None, quantity: str, truth: float | None = None
) -> None:
    """Without an `example` to draw, the worst order is written out."""
    result = results[index]
    given, variance, worst = st.columns(3)
    known = "" if truth is None else f"; the true answer is {truth:.6g}"
    given.metric(f"In the given order{known}", f"{result.given[0]:.4g}")
    for column, label, value in [
        (variance, f"Orbit variance, {'exact' if result.exact else 'sampled'}", result.variance),
        (worst, f"Worst change, {'proven' if result.exact else 'witnessed'}", result.worst_change),
    ]:
        frame.metric(column, label, f"{value:.3g}", result.within_rounding, str(index))
    left, right = st.columns(2, gap="large") if len(results) == 1 else (st.container(), st.container())
    with left:
        chart.show(f"orbit-{index}", orbit_figure(result, *results, label=quantity))
    with right:
        chart.show(f"swaps-{index}", swap_figure(result, *results))
    if not result.within_rounding:
        title = f"The worst order{'' if result.exact else ' found'} gives {result.worst_output[0]:.4g}"
        if example is None:
            frame.small(f"{title}: positions {', '.join(map(str, (result.worst_order + 1).tolist()))}.")
        else:
            chart.show(f"worst-{index}", example_figure(example.permute(result.worst_order), title, 260))
    elif result.exact:
        frame.notice("No order of this input changes the output by more than rounding. All were tried.")
    else:
        frame.notice("None of the orders tried changes the output by more than rounding. A sample is not a proof.")
