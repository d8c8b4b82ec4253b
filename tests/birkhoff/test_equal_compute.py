"""The comparison of π-SGD and the penalty in docs/measured.md gives each the same compute, and tunes on validation."""

from dataclasses import replace

import pytest
import remedies
from own_architectures import CASES, trained_model
from remedies import REMEDIES, Result


def backward_passes(case, remedy, budget):
    """How many examples are differentiated, as a hook counts them."""
    counted = []

    def watch(_, __, outputs):
        outputs = outputs["scores"] if isinstance(outputs, dict) else outputs
        if outputs.requires_grad:
            outputs.register_hook(lambda gradient: counted.append(len(gradient)))

    def build():
        model = case.build()
        model.register_forward_hook(watch)
        return model

    steps = remedy.steps(budget, case.penalised_passes)
    trained_model(replace(case, build=build), steps, remedy.penalty(0.5), remedy.shuffles)
    return sum(counted)


@pytest.mark.parametrize("name", CASES)
def test_a_penalised_run_takes_as_many_passes_as_one_of_pi_sgd(name):
    passes = {label: backward_passes(CASES[name], REMEDIES[label], 6) for label in ("π-SGD", "penalty", "both")}
    assert set(passes.values()) == {6 * 64}
    assert backward_passes(CASES[name], REMEDIES["π-SGD, half the passes"], 6) == 3 * 64


def test_the_strength_is_chosen_by_the_validation_error(monkeypatch):
    monkeypatch.setattr(remedies, "result", lambda _, __, strength, seed: Result(abs(strength - 1 / 8), strength, 0))
    assert remedies.chosen_strength("any model", REMEDIES["penalty"]) == 1 / 8
