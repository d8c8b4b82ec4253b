"""Whatever an added model does, a stack or a CUDA graph trains it as the plain step does, which is the oracle."""

import pytest
import torch
from torch.testing import assert_close

import added_models as added
from cuda_stand_in import imitate_cuda_graphs
from permlab import train, train_many
from permlab.training import Settings, Trainer
from permlab.training.cuda_graphs import GraphedCalls
from permlab.training.device_step import DeviceStep, step_side_by_side
from permlab.training.many import TrainerGroup

OPTIONS = {"steps": 10, "batch_size": 8, "learning_rate": 0.02, "weight_decay": 0.1}
STACKABLE = [added.Plain, added.TiedWeights, added.SharedLayer, added.Frozen, added.UnusedWeights]
CHANGING = [added.NumpyNoise, added.RarePythonNoise, added.OwnGenerator, added.Dropout, added.LateSwitch]
CHANGING += [added.ReplacedBuffer]
UNSTACKABLE = [added.SharedMemory, added.BatchNorm, added.BatchStatistics, added.Branching, added.RandomConstant]
UNSTACKABLE += [added.WeightsInAList, added.GradientHook]
WITHOUT_EARLY_EFFECT = [added.GlobalGenerator, added.GlobalCounter, added.TensorCounter, added.RandomLimit]


@pytest.fixture(autouse=True)
def little_scoring(monkeypatch):
    monkeypatch.setattr("permlab.training.evaluation.FINAL_EXAMPLES", 16)
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)


def weights(run):
    return run.model.state_dict()


@pytest.mark.parametrize("build", STACKABLE + CHANGING + UNSTACKABLE)
def test_each_seed_of_train_many_is_its_single_run(build, monkeypatch):
    model, options = added.add(build, monkeypatch), OPTIONS | {"device": "cpu"}
    added.seed_global_generators()
    together = train_many("max", model, seeds=3, **options)
    added.seed_global_generators()
    for seed, run in enumerate(together):
        alone = train("max", model, seed=seed, **options)
        assert_close(weights(run), weights(alone), rtol=1e-3, atol=1e-4)
        assert run.history[-1] == pytest.approx(alone.history[-1], rel=1e-2, abs=1e-6)


@pytest.mark.parametrize("build", [added.NumpyNoise, added.Dropout])
def test_the_seed_fixes_what_an_added_model_draws(build, monkeypatch):
    model, options = added.add(build, monkeypatch), OPTIONS | {"device": "cpu"}
    before = torch.get_rng_state()
    assert train_many("max", model, seeds=3, **options)[1].weights() == train("max", model, seed=1, **options).weights()
    assert torch.equal(torch.get_rng_state(), before)


def is_stacked(task, model):
    return bool(TrainerGroup([Settings.of(task, model, seed=seed) for seed in range(3)], "cpu")._stacked)


@pytest.mark.parametrize("build", STACKABLE + WITHOUT_EARLY_EFFECT)
def test_a_model_is_stacked_unless_it_has_state_that_could_matter_later(build, monkeypatch):
    assert is_stacked("max", added.add(build, monkeypatch)) == (build in STACKABLE)


@pytest.mark.parametrize("model", ["mlp", "deepsets", "k-ary", "cnn", "set-transformer", "transformer", "sort"])
def test_the_models_of_the_catalogue_pass_the_check(model):
    assert is_stacked("max", model)


def test_a_model_that_sees_its_padding_is_stacked_only_where_there_is_none(monkeypatch):
    model = added.add(added.IgnoresMask, monkeypatch)
    assert is_stacked("max", model) and not is_stacked("digits", model)


@pytest.fixture
def graphs_on_the_cpu(monkeypatch):
    imitate_cuda_graphs(monkeypatch)
    monkeypatch.setattr("permlab.training.device_step.uses_cuda_graphs", lambda device: True)


def with_graphs(step):
    step.calls = GraphedCalls(torch.device("cpu"))
    return step


@pytest.mark.parametrize("build", [added.TiedWeights, added.Frozen, added.BatchNorm, *CHANGING])
def test_a_run_that_is_offered_a_graph_is_the_plain_run(build, monkeypatch, graphs_on_the_cpu):
    settings = Settings.of("max", added.add(build, monkeypatch), **OPTIONS)
    fast, plain = Trainer(settings, "cpu"), Trainer(settings, "cpu")
    plain.device_step = None
    if fast.device_step:
        with_graphs(fast.device_step)
    for trainer in (fast, plain):
        added.seed_global_generators()
        trainer.step(10)
    assert_close(weights(fast.run), weights(plain.run), rtol=1e-3, atol=1e-4)
    assert bool(fast.device_step and fast.device_step.calls.graphs) == (build not in CHANGING)


@pytest.mark.parametrize(("build", "seeds"), [(added.BatchNorm, 1), (added.TiedWeights, 3)])
def test_checking_a_graph_changes_no_bit_of_the_training(build, seeds, monkeypatch, graphs_on_the_cpu):
    plan = [Settings.of("max", added.add(build, monkeypatch), seed=seed, **OPTIONS) for seed in range(seeds)]
    graphed, plain = (DeviceStep([Trainer(settings, "cpu") for settings in plan]) for _ in range(2))
    step_side_by_side([with_graphs(graphed), plain], 10)
    assert graphed.calls.graphs and torch.equal(graphed.loss_sums, plain.loss_sums)
    assert [each.run.weights() for each in graphed.trainers] == [each.run.weights() for each in plain.trainers]


def test_a_graph_that_differs_from_the_plain_step_is_dropped(monkeypatch, graphs_on_the_cpu):
    """The step is made directly, as if the model's noise had escaped the earlier check."""
    trainer = Trainer(Settings.of("max", added.add(added.NumpyNoise, monkeypatch), **OPTIONS), "cpu")
    step = with_graphs(DeviceStep([trainer]))
    added.seed_global_generators()
    step_side_by_side([step], 10)
    assert not step.calls.graphs
    assert {int(state["step"]) for state in step.optimizer.state.values()} == {10}
