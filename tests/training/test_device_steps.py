"""The CUDA executor takes the steps of the plain one on a CPU, which is the oracle throughout.

On the fake device a graph is imitated, with the rules of a real capture. On a card it is a real one.
"""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import _disable_current_modes

import added_models as added
from cuda_stand_in import imitated_card
from permlab import Birkhoff
from permlab.datasets.examples import shuffled, take
from permlab.models import Predictor
from permlab.models.catalogue import MODELS
from permlab.training import Settings, Trainer
from permlab.training.executors import CudaExecutor
from permlab.training.many import TrainerGroup, groups_of
from permlab.training.optimizer import one_cycle
from support import NO_CARD, require_data

SMALL = {"steps": 200, "batch_size": 8, "width": 8, "learning_rate": 0.002}
TASK_OF_KIND = {"sets": "variance", "graphs": "cycles"}
CASES = [
    ("ethanol" if model.needs_coordinates else TASK_OF_KIND[model.kind], name, {})
    for name, model in MODELS.items()
    if model.kind != "nodes" and name not in ("kernels", "set2set")
]
CASES += [
    # At the usual rate, these two magnify the rounding of float32. A test below takes that rate in float64.
    ("cycles", "kernels", {"learning_rate": 0.0002}),
    ("cycles", "set2set", {"learning_rate": 0.0002}),
    ("digits", "sort", {}),
    ("range", "k-ary", {"embedding": "table"}),
    ("ethanol", "offsets", {"rotations": True}),
    ("digits", "mlp", {"penalty": Birkhoff(100, tangents=2)}),
    ("digits", "deepsets", {"penalty": Birkhoff(1, 0.3, scheme="sinkhorn", style="tangent-prop")}),
    ("max", "mlp", {"penalty": Birkhoff(1, 0.3, style="projected-gradient")}),
    ("max", "mlp", {"penalty": Birkhoff(1, 2.0)}),
    ("cycles", "rp-gin", {"penalty": Birkhoff()}),
    ("proteins", "ordering", {"penalty": Birkhoff(), "batch_size": 16, "width": 4, "learning_rate": 0.0002}),
]
CASES += [("tox21", name, {"molecules": 300}) for name in ("duvenaud", "rp-duvenaud", "cnn-dfs", "rnn-dfs")]


@pytest.fixture(params=["fake", pytest.param("cuda", marks=NO_CARD)])
def device(request, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    if request.param == "cuda":
        yield torch.device("cuda")
    else:
        with imitated_card(monkeypatch) as fake:
            yield fake


def losses(trainer, count=8):
    """The loss of each run in each step. A loss shows the batch, and through the weights all earlier steps."""
    trainer.step(count)
    return torch.stack([torch.stack(each.losses).cpu() for each in getattr(trainer, "trainers", [trainer])])


def plain_losses(settings, count):
    with _disable_current_modes():  # The fake device would only slow the CPU down.
        return losses(Trainer(settings, "cpu"), count)


def has_replayed(executor):
    """Whether a graph has passed its check, and has then taken a step alone."""
    return any(executor.calls._calls[form] > 3 for form in executor.calls.graphs)


def assert_follows_the_plain_steps(plan, device, count=8, rtol=1e-3):
    group = TrainerGroup(plan, device)
    together = losses(group, count)
    assert_close(together, torch.cat([plain_losses(settings, count) for settings in plan]), rtol=rtol, atol=0)
    assert all(map(has_replayed, group.executors))
    return together


@pytest.mark.parametrize(("task", "model", "more"), CASES)
@pytest.mark.sampled(every=26)
def test_graphs_follow_the_plain_steps(task, model, more, device):
    if task in ("tox21", "proteins"):
        require_data(task)
        pytest.importorskip("rdkit")
    plan = [Settings.of(task, model, seed=seed, **SMALL | more) for seed in (3, 4, 4)]
    together = assert_follows_the_plain_steps(plan, device, 16 if task == "proteins" else 8)
    assert not torch.allclose(together[0], together[1], rtol=1e-3)  # The check notices another seed.


@pytest.mark.parametrize(("model", "rtol"), [("set2set", 1e-8), ("kernels", 1e-6)])
def test_where_float32_drifts_by_a_thousandth_float64_does_not(model, rtol, device, monkeypatch):
    """Other padding rounds differently, and these models magnify that. A fault would not shrink with the rounding."""
    build, standardize = Settings.build_model, Predictor.standardize
    monkeypatch.setattr(Settings, "build_model", lambda self: build(self).double())
    monkeypatch.setattr(Predictor, "standardize", lambda *args: standardize(*args).to(args[1].x.device, torch.float64))
    plan = [Settings.of("cycles", model, seed=seed, **SMALL) for seed in (3, 4)]
    together = assert_follows_the_plain_steps(plan, device, rtol=rtol)
    other = plain_losses(plan[0].with_options({"learning_rate": 1.001 * SMALL["learning_rate"]}), 8)
    assert not torch.allclose(together[0], other[0], rtol=rtol, atol=0)  # The check notices a slightly other rate.


@pytest.mark.parametrize("strengths", [[16], [0, 16, 4]], ids=["alone", "stacked"])
def test_graphs_follow_a_rising_penalty_on_padded_and_shuffled_sets(strengths, device):
    options = SMALL | {"pi_sgd": True, "latent_norm": 0.1, "learning_rate": 0.05}
    plan = [Settings.of("digits", "transformer", penalty=Birkhoff(each, warmup=0.04), **options) for each in strengths]
    together = assert_follows_the_plain_steps(plan, device, rtol=1e-4)
    without = plain_losses(Settings.of("digits", "transformer", penalty=Birkhoff(1e-9), **options), 8)
    assert not torch.allclose(together[-1], without[0], rtol=3e-4)  # The check notices another strength.


def test_only_the_steps_that_look_for_a_jump_have_no_graph(device):
    settings = Settings.of("max", "mlp", penalty=Birkhoff(1, 0.01), **SMALL | {"batch_size": 256})
    trainer = Trainer(settings, device)
    assert_close(losses(trainer, 20), plain_losses(settings, 20), rtol=1e-3, atol=0)
    calls = trainer.executor.calls
    assert {form in calls.graphs: count for form, count in calls._calls.items()} == {False: 2, True: 18}


@pytest.mark.parametrize("penalty", [Birkhoff(), Birkhoff.shuffling(tangents=2)], ids=["small step", "shuffle"])
def test_the_plain_executor_has_the_bits_of_a_loop_with_the_public_penalty(penalty):
    settings = Settings.of("digits", "transformer", penalty=penalty, pi_sgd=True, jitter=0, **SMALL)
    trainer, by_hand = Trainer(settings, "cpu"), Trainer(settings, "cpu")
    model, data, options = by_hand.run.model, by_hand.data, settings.training
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, options.beta2), fused=True)
    for step in range(3):
        optimizer.param_groups[0].update(lr=0.002 * one_cycle(step / 200), weight_decay=options.weight_decay)
        rows = next(by_hand.batches)
        batch = shuffled(model.standardize(take(data.inputs, rows)), by_hand.generator)
        outputs, term = penalty.with_outputs(model.network.train(), batch, output="invariant", seed=by_hand.generator)
        optimizer.zero_grad()
        (torch.nn.functional.cross_entropy(outputs, data.targets[rows]) + term).backward()
        optimizer.step()
        assert trainer.run.weights() != by_hand.run.weights()
        trainer.step()
        assert trainer.run.weights() == by_hand.run.weights()


class NoiseInTheGradient(added.Plain):
    """Its losses do not show the number that the host has drawn."""

    def change(self, h):
        return h.detach() + (h - h.detach()) * torch.rand(())


class NoiseFromTheHost(added.Plain):
    def change(self, h):
        return h + torch.randn(h.shape).to(h.device)


class SizeFromValues(added.Plain):
    def change(self, h):
        return h + h[h > 0].mean()


class FailsInACapture(added.BatchNorm):
    """It fails only in the backward pass, after its statistics have changed."""

    def change(self, h):
        if h.requires_grad and torch.cuda.is_current_stream_capturing():
            h.register_hook(lambda gradient: gradient * gradient.sum().item())
        return self.norm(h)


WITHOUT_A_GRAPH = [NoiseInTheGradient, NoiseFromTheHost, SizeFromValues, added.Branching]


@pytest.mark.parametrize("build", [*WITHOUT_A_GRAPH, FailsInACapture, added.BatchNorm])
def test_whatever_becomes_of_a_graph_the_run_has_the_bits_of_plain_steps(build, device, monkeypatch):
    """The executors are made directly, as if each model had escaped the earlier check."""
    settings = Settings.of("max", added.add(build, monkeypatch), **SMALL)
    offered, plain = Trainer(settings, device), Trainer(settings, device)
    for trainer in (offered, plain):
        trainer.executor = CudaExecutor([trainer])
    plain.executor.calls._has_failed = True
    assert torch.equal(losses(offered, 6), losses(plain, 6)) and offered.run.weights() == plain.run.weights()
    assert {int(count) for *_, count in offered.executor.optimizer.states} == {6}
    assert bool(offered.executor.calls.graphs) == (build is added.BatchNorm)


def test_a_graph_that_has_frozen_a_number_of_python_is_dropped(device, monkeypatch):
    trainer = Trainer(Settings.of("max", added.add(added.OwnGenerator, monkeypatch), **SMALL), device)
    trainer.executor = CudaExecutor([trainer])
    trainer.step(2)
    assert trainer.executor.calls.graphs
    trainer.step()
    assert not trainer.executor.calls.graphs


REFUSED = {
    "a number read back": lambda x: x.sum().item(),
    "a list read back": lambda x: x.tolist(),
    "a branch": lambda x: bool((x > 0).all()),
    "a mask as an index": lambda x: x[x > 0],
    "a shape from values": lambda x: x.nonzero(),
    "numbers from the host": lambda x: x + torch.rand(3).to(x.device),
    "an index from the host": lambda x: x[torch.tensor([0, 1])],
    "the state of the generator": lambda x: torch.cuda.default_generators[0].get_state(),
}


@pytest.mark.parametrize("work", REFUSED)
def test_the_fake_refuses_what_a_capture_refuses(work, monkeypatch):
    with imitated_card(monkeypatch) as device:
        x = torch.ones(3).to(device)
        REFUSED[work](x)
        with pytest.raises(RuntimeError, match="captur"), torch.cuda.graph(torch.cuda.CUDAGraph()):
            REFUSED[work](x)


def test_the_fake_replays_with_new_tensors_and_with_the_old_numbers_of_the_host(monkeypatch):
    with imitated_card(monkeypatch) as device:
        x, factor, graph = torch.ones(2).to(device), torch.tensor(2.0), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x.mul_(factor)
        assert x.tolist() == [1, 1]
        x.fill_(5), factor.fill_(3)
        graph.replay()
        assert x.tolist() == [10, 10]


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
