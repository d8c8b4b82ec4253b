"""Runs that train as one stack are the runs that `train` gives, up to rounding. `train` is the oracle throughout."""

import pytest
import torch
from torch.testing import assert_close

import permlab
from permlab import Birkhoff, train_many
from permlab.runs import PlannedRun, run_sweep, sweep_grid
from permlab.runs.sweeps.planned import stacked
from permlab.training import Settings, Trainer
from permlab.training.evaluation import score, variances
from permlab.training.many import TrainerGroup, stacks_of
from support import refused

SMALL = {"steps": 200, "batch_size": 8, "width": 8}
CASES = [
    ("max", "transformer", {"penalty": Birkhoff(epsilon=0.5)}),
    ("max", "mlp", {}),
    ("max", "deepsets", {"latent_norm": 0.1}),
    ("unique-sum", "deepsets", {"pi_sgd": True}),
    ("unique-sum", "deepsets", {"jitter": 0.1}),
    ("unique-sum", "deepsets", {"penalty": Birkhoff(epsilon=0.5)}),
    ("max", "transformer", {}),
    ("max", "transformer", {"penalty": Birkhoff()}),
    ("digits", "sort", {"pi_sgd": True}),
    ("digits", "set-transformer", {}),
    ("range", "k-ary", {"embedding": "table"}),
    ("first-large", "cnn", {}),
    ("max", "transformer", {"penalty": Birkhoff(style="tangent-prop", scheme="center")}),
    ("digits", "mlp", {"penalty": Birkhoff(epsilon=0.5, measure="latent", tangents=2, warmup=0.01)}),
    ("max", "mlp", {"penalty": Birkhoff(style="projected-gradient"), "jitter": 0.1}),
]


@pytest.fixture(autouse=True)
def few_final_examples(monkeypatch):
    monkeypatch.setattr("permlab.training.evaluation.FINAL_EXAMPLES", 16)


def outputs(trainer):
    """On validation data. Weights would not do: Adam amplifies the rounding in gradients that are zero in theory."""
    return trainer.run.batch_scores(trainer.data.inputs[trainer.data.validation[:16]], 1, 0)


def after_steps(trainer, count=5):
    for _ in range(count):
        trainer.step()
    return trainer


@pytest.mark.parametrize(("task", "model", "more"), CASES)
@pytest.mark.sampled(every=4)
def test_a_stacked_run_follows_the_single_run_of_its_seed(task, model, more):
    plan = [Settings.of(task, model, seed=seed, **SMALL, **more) for seed in (3, 4, 5)]
    assert stacks_of(plan) == [[0, 1, 2]]
    group = after_steps(TrainerGroup(plan, "cpu"))
    assert len(group.executors) == 1
    together = [outputs(trainer) for trainer in group.trainers]
    alone = [outputs(after_steps(Trainer(settings, "cpu"))) for settings in plan]
    assert_close(together, alone, rtol=1e-4, atol=1e-3)
    with pytest.raises(AssertionError):  # The check notices a single step too few.
        assert_close(together[0], outputs(after_steps(Trainer(plan[0], "cpu"), 4)), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(("task", "model", "more"), CASES)
@pytest.mark.sampled(every=4)
def test_a_stack_draws_the_curves_that_each_run_would_draw_alone(task, model, more):
    plan = [Settings.of(task, model, seed=seed, **SMALL, **more) for seed in range(3)]
    group, singles = after_steps(TrainerGroup(plan, "cpu")), [after_steps(Trainer(each, "cpu")) for each in plan]
    for each in (group, *singles):
        each.record()
    together, alone = ([trainer.run.history[0] for trainer in way] for way in (group.trainers, singles))
    assert_close(together, alone, rtol=1e-3, atol=1e-7)
    run, data = group.trainers[0].run, group.trainers[0].data
    assert together[0]["validation_permuted"] == score(run, data, data.validation[:200], "permuted")
    assert together[0].items() >= variances(run, data, data.validation[:24], 6).items()
    if task == "max":  # The check notices another run. Untrained classifiers may all score alike.
        assert together[0] != pytest.approx(alone[1], rel=1e-3, abs=1e-7)


def test_each_strength_of_each_seed_is_an_ordinary_run(tmp_path):
    options = SMALL | {"steps": 3, "device": "cpu"}
    runs = train_many("max", "mlp", seeds=[7, 2], strengths=[0, 4], penalty=Birkhoff(epsilon=0.5), **options)
    assert [(run.settings.penalty.strength, run.settings.seed) for run in runs] == [(0, 7), (0, 2), (4, 7), (4, 2)]
    for run in runs[1:3]:
        alone = permlab.train("max", "mlp", seed=run.settings.seed, penalty=run.settings.penalty, **options)
        assert run.metrics == pytest.approx(alone.metrics, rel=1e-4)
        assert [row["loss"] for row in run.history] == pytest.approx([row["loss"] for row in alone.history], rel=1e-4)
    runs[2].save(tmp_path)
    x = torch.arange(10.0)[None]
    assert permlab.load_run(tmp_path, device="cpu").predict(x) == runs[2].predict(x) != runs[0].predict(x)


def test_a_seed_that_diverges_changes_no_bit_of_the_others():
    plan = [Settings.of("max", "transformer", seed=seed, **SMALL | {"steps": 2}) for seed in range(3)]
    healthy, spoiled = TrainerGroup(plan, "cpu"), TrainerGroup(plan, "cpu")
    for parameter in spoiled.trainers[0].run.model.network.parameters():
        parameter.data.fill_(torch.nan)
    for group in (healthy, spoiled):
        group.train()
    runs, others = healthy.finish(), spoiled.finish()
    assert list(spoiled.failures) == [0] and "diverged" in spoiled.failures[0] and not others[0].metrics
    assert [run.weights() for run in runs[1:]] == [run.weights() for run in others[1:]]
    assert others[1].metrics == runs[1].metrics != {}


def test_a_failure_is_a_warning_unless_every_run_fails():
    options = SMALL | {"steps": 3, "device": "cpu"}
    with pytest.warns(UserWarning, match="seed 0: training diverged"):
        runs = train_many("max", "mlp", seeds=1, strengths=[0, 1, 1e300], **options)
    assert [bool(run.metrics) for run in runs] == [True, True, False] and "diverged" in runs[2].note
    with refused("diverged"):
        train_many("max", "mlp", seeds=3, learning_rate=1e30, **options)
    with refused("number of runs"):
        train_many("max", "mlp", seeds=[])


@pytest.mark.parametrize(
    ("task", "model", "more"),
    [
        ("max", "mlp", {"penalty": Birkhoff()}),  # Without a positional encoding, this penalty shuffles.
        ("max", "gru", {}),
        ("csl", "gin", {}),
        ("max", "mlp", {"latent_noise": 0.1}),
        ("digits", "k-ary", {}),
    ],
)
@pytest.mark.sampled(every=4)
def test_what_cannot_be_stacked_is_trained_in_a_loop_and_gives_the_same_bits(task, model, more):
    options = SMALL | {"steps": 1, "device": "cpu", **more}
    runs = train_many(task, model, seeds=3, **options)
    assert stacks_of([run.settings for run in runs]) == [[0], [1], [2]]
    assert runs[2].weights() == permlab.train(task, model, seed=2, **options).weights()


def test_a_sweep_stacks_the_runs_that_differ_in_seed_and_leaves_no_worker_idle():
    plan = [PlannedRun(settings) for settings in sweep_grid("max", "mlp", seeds=6, options={"width": [4, 8]})]
    assert [len(stack) for stack in stacked(plan, workers=2)] == [6, 6]
    assert [len(stack) for stack in stacked(plan, workers=4)] == [3, 3, 3, 3]
    assert [len(stack) for stack in stacked(plan, workers=2, stack=False)] == [1] * 12


@pytest.mark.slow
def test_a_stacked_sweep_stores_the_figures_of_an_unstacked_one(tmp_path):
    grid = sweep_grid("max", "mlp", seeds=3, options={"steps": 5})
    together, alone = (run_sweep(grid, workers=1, stack=stack, folder=tmp_path / str(stack)) for stack in (True, False))
    for first, second in zip(together.outcomes, alone.outcomes, strict=True):
        assert first.metrics == pytest.approx(second.metrics, rel=1e-4) and first.load().steps == 5
