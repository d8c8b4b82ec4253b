"""Whatever an added model does, a stack or a CUDA graph trains it as the plain step does, which is the oracle."""

import pytest
import torch
from torch.testing import assert_close

import added_models as added
from cuda_stand_in import imitated_card
from permlab import train, train_many
from permlab.training import Settings, Trainer
from permlab.training.executors import CudaExecutor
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
    return len(TrainerGroup([Settings.of(task, model, seed=seed) for seed in range(3)], "cpu").executors) == 1


@pytest.mark.parametrize("build", STACKABLE + WITHOUT_EARLY_EFFECT)
def test_a_model_is_stacked_unless_it_has_state_that_could_matter_later(build, monkeypatch):
    assert is_stacked("max", added.add(build, monkeypatch)) == (build in STACKABLE)


@pytest.mark.parametrize("model", ["mlp", "deepsets", "k-ary", "cnn", "set-transformer", "transformer", "sort"])
def test_the_models_of_the_catalogue_pass_the_check(model):
    assert is_stacked("max", model)


def test_a_model_that_sees_its_padding_is_stacked_only_where_there_is_none(monkeypatch):
    model = added.add(added.IgnoresMask, monkeypatch)
    assert is_stacked("max", model) and not is_stacked("digits", model)


@pytest.mark.parametrize("build", CHANGING)
def test_a_model_whose_state_changes_is_offered_no_graph(build, monkeypatch):
    settings = Settings.of("max", added.add(build, monkeypatch), **OPTIONS)
    with imitated_card(monkeypatch) as device:
        assert not isinstance(Trainer(settings, device).executor, CudaExecutor)


@pytest.mark.parametrize(("build", "seeds"), [(added.Frozen, 1), (added.BatchNorm, 1), (added.UnusedWeights, 3)])
def test_a_run_with_a_graph_is_the_plain_run(build, seeds, monkeypatch):
    plan = [Settings.of("max", added.add(build, monkeypatch), seed=seed, **OPTIONS) for seed in range(seeds)]
    plain = Trainer(plan[-1], "cpu")
    plain.step(10)
    with imitated_card(monkeypatch) as device:
        group = TrainerGroup(plan, device)
        group.step(10)
        graphed = torch.stack(group.trainers[-1].losses).cpu()
    assert_close(graphed, torch.stack(plain.losses), rtol=1e-4, atol=0)
    assert all(each.calls.graphs for each in group.executors)


class Merging(torch.nn.Linear):
    """It changes its weights whenever its mode is set, as a layer does that merges an adapter."""

    def train(self, mode=True):
        self.weight.data *= 1.5 if mode else 0.5
        return super().train(mode)


class LeavesTraining(torch.nn.BatchNorm1d):
    def forward(self, x):
        outputs, self.training = super().forward(x), False
        return outputs


@pytest.mark.parametrize("layer", [lambda: Merging(4, 4), lambda: LeavesTraining(4)], ids=["merging", "leaving"])
def test_steps_in_one_call_are_steps_in_many_calls_also_if_modes_matter(layer):
    x = torch.randn(40, 4, generator=torch.Generator().manual_seed(0))
    settings = Settings.of((x, x.sum(1)), lambda: torch.nn.Sequential(layer(), torch.nn.Linear(4, 1)), **OPTIONS)
    at_once, singly = Trainer(settings, "cpu"), Trainer(settings, "cpu")
    at_once.step(3)
    for _ in range(3):
        assert singly.run.weights() != at_once.run.weights()
        singly.step()
    assert singly.run.weights() == at_once.run.weights()
