"""Further views of the Sensitivity page: what the approximations of Janossy pooling cost, and what they gain."""

from collections.abc import Callable, Sequence

import streamlit as st

from parts import belonging, chart, events, frame, link, runs
from permlab._core import MAX_SEED, PermlabError
from permlab._core.parsing import parse_numbers
from permlab.datasets.tasks import TASKS
from permlab.experiments.tradeoffs import Tradeoff, arity_settings, arity_tradeoff, order_tradeoff
from permlab.figures.curves import curve_figure, metric_figure
from permlab.figures.tradeoffs import cost_figure, error_figure
from permlab.models.catalogue import MODELS
from permlab.runs import jobs
from permlab.runs.store import RECORDED, StoredRun, find_run
from permlab.training.run import Run
from permlab.training.settings import Settings, live_options, models_for


def _orders() -> None:
    frame.heading(
        "How many orders?",
        "A model trained by π-SGD still depends a little on order, and averaging over sampled orders reduces that. "
        "See what each doubling of the cost gains. Then choose **max-deepsets**, which gains nothing.",
    )
    with st.sidebar:
        stored = runs.choose("csl-rp-gin-early")
        most = int(link.choice("Orders, at most", "most", ["8", "16", "32", "64", "128"], "16"))
        seed, device = link.integer("Seed", "seed", 0, 0, MAX_SEED), runs.device_choice()

    def draw(current: list[StoredRun]) -> None:
        for run in runs.load_all(current, device):
            result = _measured((current[0].folder, current[0].version, device), run, most, seed)
            _both(result, run, "sampled orders")
            runs.caption(current[0])
            frame.small(f"Sampled on {result.examples} validation examples. A bar spans the independent repeats.")

    runs.follow([stored], draw)


@st.cache_resource(max_entries=16, show_spinner="Scoring the validation data in many orders")
def _measured(identity: object, _run: Run, most: int, seed: int) -> Tradeoff:
    return order_tradeoff(_run, most, examples=100, seed=seed)


def _arity() -> None:
    frame.heading(
        "How large a k?",
        "With an affine readout, the pooling alone must find the range of five numbers, and pairs or triples do not "
        "suffice. Now choose **variance**, which involves only pairs, and press **Train these**.",
    )
    base: Settings | None = None
    with st.sidebar, frame.messages():
        start = st.container()
        base = _base("range", lambda model: "k" in MODELS[model].options, resets=["arities"])
        if "readout" in base.options:
            readout = link.buttons("Readout", "readout", ["affine", "mlp"], "affine")
            base = base.with_options({"readout": readout})
        usual = {"k-ary": "1 2 3 4 5" if base.shape.largest <= 5 else "1 2", "graphsage": "1 3 10"}
        arities = link.text("Values of k", "arities", usual.get(base.model, "4 8 16"), st.text_input)
        device = runs.device_choice()

        def plan() -> Sequence[Settings]:
            assert base is not None
            return arity_settings(base, parse_numbers(arities, "the list of k"))

        with start:
            events.button(
                "Train these", lambda _: _start("arity-runs", plan(), device), type="primary", width="stretch"
            )

    def draw(current: list[StoredRun]) -> None:
        loaded = (runs.load(stored, "auto") for stored in current if stored.state in ("finished", "recorded"))
        done = [run for run in loaded if run and "k" in run.settings.options]
        _progress(current)
        if len({run.settings.task for run in done}) > 1:
            raise PermlabError("the link names runs of different tasks; press Train these for runs that differ in k")
        if done:
            _both(_timed([stored.version for stored in current if not stored.live], done), done[0], "k")
            if done[0].settings.options.get("tuples") == "sorted":
                frame.small(
                    "The cost need not rise with k. A small set has few subsets, C(n, k), and a larger k gets a "
                    "narrower embedding."
                )
            _about(done[0], base, varied=["k", "k2"])

    runs.follow(_shown("arity-runs", [f"range-k-ary-{k}" for k in range(1, 6)], base, "Train these"), draw)


@st.cache_resource(max_entries=16, show_spinner=False)
def _timed(identity: object, _runs: list[Run]) -> Tradeoff:
    return arity_tradeoff(_runs)


def _pi_sgd() -> None:
    frame.heading(
        "Does π-SGD learn invariance?",
        "Two copies of one network: one sees its examples in a new order at every step, and the other always as "
        "given. Watch the variance over orders, as in Figure 4.6 of Murphy (2021). "
        "Press **Train both** to see it live.",
    )
    base: Settings | None = None
    with st.sidebar, frame.messages():
        start = st.container()
        base = _base("csl", lambda model: not MODELS[model].invariant, preferred="rp-gin")
        device = runs.device_choice()
        plan = [base.with_options({"pi_sgd": flag}) for flag in (True, False)]
        with start:
            events.button("Train both", lambda _: _start("paired-runs", plan, device), type="primary", width="stretch")

    def draw(current: list[StoredRun]) -> None:
        found = (runs.load(stored, "auto") for stored in current)
        loaded = {"π-SGD" if run.settings.options["pi_sgd"] else "ordinary training": run for run in found if run}
        _progress(current)
        if loaded:
            frame.legend(loaded)
            titles = {"latent": "Orbit variance of the latent layer", "output": "Orbit variance of the prediction"}
            *columns, last = st.columns(3, gap="medium")
            for column, (name, title) in zip(columns, titles.items(), strict=True):
                with column:
                    chart.show(f"unit-{name}", curve_figure(loaded, f"unit_{name}_variance", title, 400))
            with last:
                chart.show("paired-metric", metric_figure(loaded, 400))
            frame.small(
                "Sampled: the largest over 24 validation examples, in 6 orders, of vectors scaled to unit norm."
            )
            _about(next(iter(loaded.values())), base, varied=["pi_sgd"])

    runs.follow(_shown("paired-runs", ["csl-rp-gin", "csl-rp-gin-ordinary"], base, "Train both"), draw)


def _base(task: str, suits: Callable[[str], bool], preferred: str = "", resets: Sequence[str] = ()) -> Settings:
    """The settings that a group of runs shares, at a length fit for a live demonstration."""
    task = link.choice("Task", "task", list(TASKS), task, resets=["model", "steps", *resets])
    offered = [model for model in models_for(task) if suits(model)]
    default = preferred if preferred in offered else offered[0]
    model = link.choice("Model", "model", offered, default, resets=["steps", *resets])
    live = live_options(task, model)
    steps = link.integer("Steps", "steps", Settings.of(task, model, **live).options["steps"], 1, 10**6, step=100)
    return Settings.checked(task, model, link.integer("Seed", "seed", 0, 0, MAX_SEED), None, live | {"steps": steps})


def _start(name: str, plan: Sequence[Settings], device: str) -> None:
    link.write(**{name: [jobs.start(settings, device, "play").name for settings in plan]})


def _shown(name: str, recorded: Sequence[str], chosen: Settings | None, button: str) -> list[StoredRun]:
    """The runs that the link names, or else recorded ones. They must be of the task and the model that are `chosen`."""
    default = [find_run(RECORDED + run) for run in recorded]
    linked = link.read(name, default, lambda text: [find_run(run) for run in text.split("/")])
    if chosen is None or not link.has("task", "model"):
        return linked
    for group in (linked, default):
        if all(belonging.is_same_problem(run.settings, chosen) for run in group if run.settings):
            return group
    frame.notice(f"Press {button}, and the results of {chosen.model} on {chosen.task} appear here.")
    return []


def _progress(current: list[StoredRun]) -> None:
    with st.container():
        if live := [stored for stored in current if stored.live]:
            with st.container(horizontal=True, vertical_alignment="center"):
                runs.stop_button("Stop", live, icon=":material/stop:")
                total = sum(stored.settings.options["steps"] for stored in current if stored.settings)
                done = f"{len(current) - len(live)} of {len(current)} runs are done"
                st.progress(sum(stored.steps for stored in current) / total, done)
        for stored in current:
            if stored.state in ("failed", "stopped"):
                frame.notice(f"{stored.name} is {runs.status(stored)}.", problem=stored.state == "failed")


def _both(result: Tradeoff, run: Run, setting: str) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        chart.show("quality", error_figure(result, run.task.metric, setting))
    with right:
        chart.show("cost", cost_figure(result, setting))


def _about(run: Run, chosen: Settings | None, varied: Sequence[str]) -> None:
    steps = run.settings.options["steps"]
    frame.small(f"{run.settings.title} · seed {run.settings.seed} · {steps:,} steps a run on {run.hardware}")
    if chosen and (remark := belonging.differences(run.settings, chosen, varied)):
        frame.small(remark)


VIEWS: dict[str, Callable[[], None]] = {"Sampled orders": _orders, "The choice of k": _arity, "π-SGD": _pi_sgd}
