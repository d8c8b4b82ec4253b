"""Steps that stay on the device are the steps that the host drives, which are the oracle throughout.

On the CPU these tests check the batches, the schedule and the losses. On a card they also check the CUDA graphs.
"""

import pytest
import torch
from torch.testing import assert_close

from permlab import Birkhoff
from permlab.models.catalogue import MODELS
from permlab.training import Settings, Trainer
from permlab.training.device_step import can_step_on_device
from permlab.training.many import TrainerGroup, groups_of
from support import NO_CARD, require_data

SMALL = {"steps": 200, "batch_size": 8, "width": 8, "learning_rate": 0.002, "jitter": 0}
TASK_OF_KIND = {"sets": "variance", "graphs": "cycles"}
CASES = [
    ("ethanol" if model.needs_coordinates else TASK_OF_KIND[model.kind], name, {})
    for name, model in MODELS.items()
    if model.kind != "nodes" and "copies" not in model.options and name != "kernels"
]
CASES += [
    # At the usual rate, a change of 1e-7 in this model's weights changes its eighth loss by 5%, also on a CPU.
    ("cycles", "kernels", {"learning_rate": 0.0002}),
    ("digits", "transformer", {"pi_sgd": True}),
    ("digits", "gru", {}),
    ("range", "k-ary", {"embedding": "table"}),
]
CASES += [("tox21", name, {"molecules": 300}) for name in ("duvenaud", "rp-duvenaud", "cnn-dfs", "rnn-dfs")]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_CARD)])
def device(request, monkeypatch):
    monkeypatch.setattr("permlab.training.device_step.STEPS_AHEAD", 5)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    if request.param == "cpu":
        monkeypatch.setattr("permlab.training.many.can_step_on_device", lambda trainer: True)
    return request.param


def losses(trainer, counts=(1, 7)):
    """The mean loss of each run over each count of steps. A loss shows both the batch and the weights."""
    for count in counts:
        trainer.step(count)
        trainer.record()
    return [[row["loss"] for row in each.run.history] for each in getattr(trainer, "trainers", [trainer])]


@pytest.mark.parametrize(("task", "model", "more"), CASES)
@pytest.mark.sampled(every=26)
def test_steps_on_the_device_follow_those_from_the_host(task, model, more, device):
    if task == "tox21":
        require_data(task)
        pytest.importorskip("rdkit")
    plan = [Settings.of(task, model, seed=seed, **SMALL | more) for seed in (3, 4, 4)]
    group = TrainerGroup(plan, device)
    together = losses(group)
    assert_close(together[:2], [losses(Trainer(settings, "cpu"))[0] for settings in plan[:2]], rtol=1e-3, atol=0)
    assert together[0] != pytest.approx(together[1], rel=1e-3)  # The check notices another seed.
    assert group._on_device and all(step.calls.graphs for step in group._on_device if device == "cuda")


@NO_CARD
def test_on_cuda_a_model_that_reads_a_value_back_trains_without_a_graph():
    settings = Settings.of("digits", "k-ary", **SMALL)
    trainer = Trainer(settings, "cuda")
    assert_close(losses(trainer), losses(Trainer(settings, "cpu")), rtol=5e-3, atol=0)
    assert not trainer.device_step.calls.graphs
    assert not can_step_on_device(Trainer(Settings.of("max", "mlp", penalty=Birkhoff()), "cuda"))


@NO_CARD
def test_on_cuda_runs_side_by_side_have_the_bits_of_runs_alone():
    plan = [Settings.of("variance", "gru", seed=seed, steps=300) for seed in range(8)]
    group, alone = TrainerGroup(plan, "cuda"), Trainer(plan[5], "cuda")
    group.step(300)
    alone.step(300)
    assert group.trainers[5].run.weights() == alone.run.weights() != group.trainers[4].run.weights()


def test_a_gpu_gets_runs_of_equal_length_together():
    plan = [Settings.of("max", "gru", seed=seed, steps=steps) for steps in (10, 20) for seed in range(3)]
    assert groups_of(plan, side_by_side=True) == [[0, 1, 2], [3, 4, 5]]
    assert groups_of(plan, side_by_side=True, most=2) == [[0, 1], [2], [3, 4], [5]]
    assert groups_of(plan, side_by_side=False) == [[place] for place in range(6)]
    large = [Settings.of("max", "transformer", seed=seed, n=1000) for seed in range(2)]
    assert groups_of(large, side_by_side=True) == [[0], [1]]
