from dataclasses import replace

import pytest

from permlab import Birkhoff, Run, sweep_strength, train
from permlab.experiments.cycles import VARIANTS, cycle_detection
from permlab.experiments.strength import StrengthSweep
from permlab.training.settings import Settings
from support import refused


def sweep_of(task, constant, rows, model="transformer"):
    """Runs with the given (λ, validation, shuffled) figures. They have no test figures to peek at."""
    return StrengthSweep.of(
        Run(
            replace(Settings.of(task, model), penalty=Birkhoff(strength)),
            None,
            "none",
            metrics={"validation": given, "validation_permuted": shuffled, "validation_constant": constant},
            history=[{}],
        )
        for strength, given, shuffled in rows
    )


@pytest.mark.parametrize(
    ("task", "constant", "rows", "chosen", "matters"),
    [
        ("first-large", 0.5, [(4, 0.949, 0.6), (0, 1.0, 0.55), (1, 0.95, 0.55)], 1, True),
        ("first-large", 0.5, [(0, 0.52, 0.5), (1, 0.51, 0.5)], 1, None),
        ("max", 10.1, [(0, 0.1, 9), (1, 0.6, 0.6), (4, 0.61, 0.61)], 1, False),
        ("max", 10.1, [(0, 0.1, 9), (1, 0.1, 8)], 1, None),
    ],
)
def test_the_rule_for_the_maximum_acceptable_strength(task, constant, rows, chosen, matters):
    sweep = sweep_of(task, constant, rows)
    assert (sweep.chosen, sweep.order_matters) == (chosen, matters)
    assert sweep.verdict.startswith(
        {True: "Order carries information", False: "Order carries no", None: "This sweep cannot"}[matters]
    )


def test_a_model_that_never_sees_the_order_cannot_speak_for_the_task():
    assert sweep_of("first-large", 0.5, [(0, 0.62, 0.62), (1, 0.62, 0.62)], "set-transformer").order_matters is None


@pytest.mark.slow
def test_the_data_says_that_order_matters_in_first_large_and_not_in_max(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    sensitive = sweep_strength("first-large", "transformer", strengths=[0, 1, 64], steps=300)
    invariant = sweep_strength("max", "transformer", strengths=[0, 1, 64], steps=600)
    assert (sensitive.chosen, sensitive.order_matters) == (1, True)
    assert sensitive.run.metrics["test"] >= 0.95
    assert train("first-large", "set-transformer", steps=300).metrics["test"] == pytest.approx(0.62, abs=0.04)
    assert (invariant.chosen, invariant.order_matters) == (64, False)


@pytest.mark.slow
def test_the_five_cycle_models_run_and_differ(monkeypatch):
    monkeypatch.setattr("permlab.training.evaluation.FINAL_EXAMPLES", 100)
    results = [cycle_detection(variant, measure="latent", steps=3, width=8, layers=2) for variant in VARIANTS]
    assert len({result.max_prediction_variance for result in results}) == 5
    assert all(0.4 < result.run.metrics["test"] < 0.6 for result in results)


def test_a_sweep_needs_two_strengths():
    with refused("pass from 2"):
        sweep_strength("max", "transformer", strengths=[1, 1.0])
