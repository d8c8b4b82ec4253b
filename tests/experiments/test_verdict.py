"""Whether order matters. The right answer follows from the formula of each target."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from permlab import Birkhoff, Run, bundled, load_run, sweep_strength
from permlab.cli import app
from permlab.experiments import StrengthSweep
from permlab.training import Settings

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(1000, 5)), RANDOM.normal(size=1000)
LONG = RANDOM.normal(size=(1000, 30))
WALKS, BY_SIZE = X.cumsum(1), np.take_along_axis(X, abs(X).argsort(1), 1)
TIES = np.stack([np.sort(X > 0, 1), X], -1)
PRICES = RANDOM.uniform(10, 200, (1000, 1)) + WALKS / 2
CATALOGUE, NUMBERS = RANDOM.permutation(300), RANDOM.integers(0, 1000, (1000, 5))
LISTED = CATALOGUE[np.sort(RANDOM.random((1000, 300)).argsort(1)[:, :5])].astype(float)
BY_LAST_DIGIT = np.take_along_axis(NUMBERS, (NUMBERS % 10 * 1000 + NUMBERS).argsort(1), 1).astype(float)
WINDOWS = np.lib.stride_tricks.sliding_window_view(RANDOM.normal(size=1004), 5).copy()
BY_DECIMALS = np.take_along_axis(X, (X * 100 % 1).argsort(1), 1)
POINTS = RANDOM.normal(size=(1000, 5, 2))
BY_WAVE = np.take_along_axis(POINTS, np.sin(POINTS @ [[11], [13]]).argsort(1), 1)
TASKS = {
    "decimals": (BY_DECIMALS, BY_DECIMALS[:, 0] > 0),
    "wave": (BY_WAVE, BY_WAVE[:, 0, 0] > 0),
    "points": (POINTS, POINTS[:, 0, 0] > 0),
    "last price": (PRICES, PRICES[:, -1]),
    "mean price": (PRICES, PRICES.mean(1)),
    "waves and the first": (X, 100 * np.sin(3 * X).sum(1) + X[:, 0]),
    "catalogue": (LISTED, LISTED[:, 0] > 150),
    "catalogue with amounts": (np.stack([LISTED, X], -1), X[:, 0] > 0),
    "last digit": (BY_LAST_DIGIT, BY_LAST_DIGIT[:, 0] > 500),
    "recurring numbers": (NUMBERS.astype(float), NUMBERS[:, 0] > 500),
    "windows": (WINDOWS, WINDOWS[:, -1] > 0),
    "repeated examples": (X[np.arange(1000) % 900], X[np.arange(1000) % 900, 0] > 0),
    "first sign": (X, X[:, 0] + NOISE / 2 > 0),
    "sum": (X, X.sum(1) + NOISE > 0),
    "product": (LONG, LONG.mean(1) + LONG[:, 14] * LONG[:, 15] > 0),
    "few": (X[:50], X[:50, 0] > 0),
    "rising walk": (WALKS, WALKS[:, -1] > WALKS[:, 0]),
    "sorted": (np.sort(X), X.sum(1) > 0),
    "sorted with ties": (TIES, X.sum(1) > 0),
    "sorted by size": (BY_SIZE, BY_SIZE[:, 2] > 0),
}


def made_up(task, given, shuffled, control, steps=600, halfway_gap=0.0, weakest=0, constant=0.5):
    """A sweep on real data, with these results at the weakest λ and in the control. At λ = 16 nothing is learned."""
    base = Settings.of(TASKS[task], "transformer", steps=steps)
    runs, useless = [], (Birkhoff(16), constant, constant)
    for penalty, *row in [(Birkhoff(weakest), given, shuffled), useless, (None, control, control)]:
        metrics = dict(zip(("validation", "validation_permuted", "validation_constant"), [*row, constant], strict=True))
        history = [{"step": steps // 2, "validation": row[0] - halfway_gap}, {"step": steps, "validation": row[0]}]
        runs.append(Run(replace(base, penalty=penalty), None, "", steps, metrics=metrics, history=history))
    return StrengthSweep.of(runs)


@pytest.mark.parametrize(
    ("task", "figures", "changes", "matters", "words"),
    [
        ("sum", (0.85, 0.85, 0.85), {}, False, "had stopped improving"),
        ("sum", (0.85, 0.7, 0.84), {}, False, "0.84 shuffled"),  # The penalty spoilt a fit that needs no order.
        ("sum", (1.0, 1.0, 1.0), {"steps": 20}, False, "almost nothing to learn"),
        ("sum", (0.85, 0.85, 0.85), {"steps": 100}, None, "Train for 600 steps"),
        ("sum", (0.85, 0.85, 0.85), {"halfway_gap": 0.1}, None, "Train for 1,200 steps"),
        ("sum", (0.85, 0.85, 0.85), {"weakest": 1}, None, "Add the strength 0"),
        ("sum", (0.55, 0.54, 0.5), {}, None, "no run clearly beats a constant"),
        (
            "first sign",
            (0.66, 0.66, 0.66),
            {},
            None,
            "helps a simpler predictor",
        ),  # It sits on a plateau.
        ("first sign", (0.85, 0.6, 0.66), {"steps": 20}, True, "0.85 in the given order"),
        ("first sign", (1.0, 0.955, 0.955), {"constant": 0.95}, True, "0.955 shuffled"),  # One class is rare.
        ("product", (0.66, 0.66, 0.66), {}, None, "helps a simpler predictor"),
        ("few", (0.95, 0.7, 0.7), {}, None, "may be chance"),
        ("rising walk", (1.0, 0.7, 0.75), {}, True, "had stopped improving"),
        ("rising walk", (1.0, 0.7, 0.75), {"steps": 100}, None, "Train for 600 steps"),
        ("sorted", (0.9, 0.7, 0.7), {}, False, "follows from the elements"),
        ("sorted with ties", (0.9, 0.7, 0.7), {}, None, "arrives sorted"),
        ("sorted by size", (1.0, 0.6, 0.7), {}, None, "may follow from the elements"),
        ("last price", (0.375, 0.452, 0.446), {"constant": 48}, None, "helps a simpler predictor"),
        ("last price", (0.05, 0.5, 0.446), {"constant": 48}, True, "0.446 shuffled"),
        ("mean price", (0.375, 0.452, 0.446), {"constant": 48}, False, "almost nothing to learn"),
        ("waves and the first", (0.1, 0.9, 0.7), {"constant": 120}, True, "0.7 shuffled"),
        ("catalogue", (1.0, 0.6, 0.7), {}, None, "may follow from the elements"),
        ("catalogue with amounts", (1.0, 0.6, 0.7), {}, None, "may follow from the elements"),
        ("last digit", (1.0, 0.6, 0.7), {}, None, "may follow from the elements"),
        ("decimals", (1.0, 0.6, 0.7), {}, None, "may follow from the elements"),
        ("wave", (1.0, 0.6, 0.7), {}, None, "may follow from the elements"),
        ("points", (1.0, 0.6, 0.7), {}, True, "No rule was found"),
        ("recurring numbers", (1.0, 0.6, 0.7), {}, True, "0.7 shuffled"),
        ("windows", (1.0, 0.6, 0.7), {}, True, "0.7 shuffled"),
        ("repeated examples", (1.0, 0.6, 0.7), {}, True, "0.7 shuffled"),
    ],
)
def test_yes_and_no_each_need_their_own_evidence(task, figures, changes, matters, words):
    sweep = made_up(task, *figures, **changes)
    assert sweep.order_matters is matters
    assert words in sweep.verdict and "your-tensors" in sweep.verdict


@pytest.mark.parametrize(("task", "steps", "seed"), [("first-large", 50, 0), ("max", 100, 1)])
def test_a_short_sweep_cannot_tell_and_says_what_to_do(task, steps, seed, monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 2)
    sweep = sweep_strength(task, "transformer", strengths=[0, 64], steps=steps, seed=seed)
    assert sweep.order_matters is None
    assert f"order matters in {task}," in sweep.verdict and "Train for 600 steps" in sweep.verdict


def test_rounding_errors_of_an_exact_invariant_prediction_are_no_dependence_on_order():
    from permlab.experiments.order_checks import order_predicts_targets

    assert not order_predicts_targets(Settings.of("max", "transformer", seed=2).load_data())


def test_inspect_does_not_deny_a_dependence_that_a_short_training_has_missed(tmp_path):
    x = np.random.default_rng(0).normal(size=(1000, 8))
    np.savez(tmp_path / "first.npz", x=x, y=x[:, 0] > 0)
    words = ["inspect", str(tmp_path / "first.npz"), "--strengths", "0 16", "--steps", "40", "--json"]
    found = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    assert found["order_matters"] is None and "first.npz" in found["verdict"]


@pytest.mark.parametrize("task", ["first-large", "half-range"])
def test_a_recorded_sweep_finds_that_order_matters(task):
    sweep = StrengthSweep.of(load_run(folder) for folder in (bundled("data") / "sweeps" / task).iterdir())
    assert (sweep.order_matters, sweep.chosen) == (True, 1)
    assert sweep.verdict.startswith(f"Order carries information in {task}:")
    manual = (Path(__file__).parents[2] / "docs" / "measured.md").read_text(encoding="utf-8").replace("**", "")
    figures = zip(sweep.strengths, sweep.figures("validation"), sweep.figures("validation_permuted"), strict=True)
    for strength, given, shuffled in figures:
        assert f"| {task} | {strength:g} | {given:.3g} | {shuffled:.3g} |" in manual
