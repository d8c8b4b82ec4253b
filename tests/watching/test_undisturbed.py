"""A watched training ends exactly as an unwatched one does, and no failure of the watcher stops it."""

import gc
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import permlab
from permlab.figures.theme import DEPENDS_ON_ORDER
from permlab.figures.watched import watched_orbit
from permlab.runs.store import find_run
from support import wait_until
from watched_loops import batch, network, train

HELPERS = str(Path(__file__).parents[1] / "helpers")


def watched(model, place="after_step", **options):
    x, y = batch()
    with permlab.watch(model, x, targets=y, every=3, budget=None) as watcher:
        result = train(model, **{place: lambda loss: watcher.step(loss=loss)}, **options)
    assert watcher.problems == {}
    assert [picture.step for picture in watcher.run.pictures] == [0, 3, 6, 9, 12]
    return result


@pytest.mark.parametrize("place", ["after_step", "before_backward"])
def test_weights_gradients_modes_and_generators_end_the_same_bit_for_bit(place):
    assert watched(network(), place) == train(network())


def test_a_plain_call_of_the_model_would_be_noticed():
    model = network()
    assert train(model, lambda loss: model(batch()[0])) != train(network())


def test_a_layer_that_is_frozen_midway_keeps_its_mode():
    def run(is_watched):
        model, count = network(), iter(range(100))
        watcher = permlab.watch(model, batch()[0], every=1, budget=1e-9) if is_watched else None

        def after_step(loss):
            model[3].train(not 3 < next(count) < 8)
            return watcher and watcher.step()

        result = train(model, after_step)
        return watcher and watcher.close(), result

    assert run(True)[1] == run(False)[1]


class Restless(nn.Module):
    """Even in evaluation mode it draws, counts its calls, and writes to a buffer and to its input."""

    def __init__(self):
        super().__init__()
        self.inner, self.calls = network(), 0
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        self.seen += 1 + torch.rand(())
        x.mul_(1)
        return self.inner(x) * (self.calls + float(self.seen) if self.training else 1)


class Merging(nn.Linear):
    """Switching its mode changes its weights, as in LoRA, and switching back does not restore the last bits."""

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += -0.1 if mode else 0.1
        return super().train(mode)


def merging():
    model = network()
    model[5] = Merging(8, 1)
    return model


@pytest.mark.parametrize("build", [Restless, merging])
def test_what_a_model_does_to_itself_is_undone(build):
    assert watched(build()) == train(build())


class Constrained(nn.Module):
    """Its forward pass limits its weights, in three usual ways."""

    def __init__(self):
        super().__init__()
        self.inner, self.bins = network(), nn.Embedding(400, 2, max_norm=0.5)
        self.scale = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        self.inner[2].weight.data = self.inner[2].weight.data.renorm(2, 0, 0.3)
        with torch.no_grad():
            self.scale.clamp_(1, 1.001)
        return self.scale * self.inner(x + self.bins((x[..., 0] * 50).long() % 400))


@pytest.mark.parametrize("place", ["after_step", "before_backward"])
def test_weights_to_which_the_forward_pass_writes_are_restored(place):
    assert watched(Constrained(), place) == train(Constrained())


def test_a_generator_and_a_list_outside_the_model_are_restored():
    def run(how):
        generator, penalties = np.random.default_rng(0), []

        def noise():
            return generator.normal()

        class Noisy(nn.Sequential):
            def forward(self, x):
                penalties.append((output := super().forward(x) + noise() * self.training).square().mean())
                return output

        return how(Noisy(*network()), extra=lambda: penalties.pop(0))

    assert run(watched) == run(train)


def test_a_hook_that_collects_values_for_the_loss_keeps_none_of_a_measurement():
    def run(how):
        model, collected = network(), []
        model[2].register_forward_hook(lambda layer, inputs, output: collected.append(output.square().mean()))

        def extra():
            total = sum(collected)
            collected.clear()
            return total

        return how(model, extra=extra)

    assert run(watched) == run(train)


@pytest.mark.parametrize("form", ["hook", "method", "function", "attribute"])
def test_restoring_a_trainer_that_holds_the_watcher_loses_no_measurement(form):
    class Trainer:
        model = None

        def predict(self, x):
            return self.model(x)

        def hook(self, *call):
            self.last = call

    trainer = Trainer()
    trainer.model = model = network()
    if form == "hook":
        model[2].register_forward_hook(trainer.hook)
    given = {"method": trainer.predict, "function": lambda x: trainer.model(x)}.get(form, model)
    holder = model if form == "attribute" else trainer
    with (
        permlab.watch(given, batch()[0], every=3, budget=None) as holder.watcher,
        permlab.watch(reference := network(), batch()[0], every=3, budget=None) as plain,
    ):
        train(model, lambda loss: holder.watcher.step())
        train(reference, lambda loss: plain.step())
    run = holder.watcher.run
    assert (run.history, run.orbit, run.problems) == (plain.run.history, plain.run.orbit, {})
    assert [picture.outputs for picture in run.pictures] == [picture.outputs for picture in plain.run.pictures]


def test_under_autocast_the_weights_still_get_their_gradients():
    def run(is_watched):
        model, (x, y) = network(), batch()
        with torch.autocast("cpu", torch.bfloat16):
            if is_watched:
                permlab.watch(model, x).close()
            loss = (model(x) - y).square().mean()
            assert torch.is_autocast_enabled("cpu")
        loss.backward()
        return [weight.grad.tolist() for weight in model.parameters()]

    assert run(True) == run(False)


@pytest.mark.slow
@pytest.mark.parametrize("training", [True, False])
def test_a_compiled_model_is_not_compiled_again(training):
    def run(how):
        graphs = []
        torch.compiler.reset()
        compiled = torch.compile(network(), backend=lambda graph, _: graphs.append(graph) or graph)
        return how(nn.Sequential(compiled).eval() if not training else compiled), len(graphs)

    assert run(watched) == run(train)


def test_a_model_that_cannot_be_measured_trains_on_and_is_logged_once(caplog):
    model, figures = network(), []
    with permlab.watch(model, torch.ones(2, 3, 7), every=4, name="wrong") as watcher:
        assert train(model, lambda loss: figures.append(watcher.step(loss=loss, note="text"))) == train(network())
    assert [math.isnan(each["orbit_variance"]) for each in figures if each] == [True] * 3
    assert ["orbit variance" in line for line in caplog.messages] == [True, False]
    assert "cannot be multiplied" in caplog.messages[0]
    run = find_run("wrong").watched
    assert run.history[-1]["loss"] > 0
    assert run.problems["orbit variance"] == "RuntimeError, which the loop's log describes"


def test_a_lazy_model_is_measured_once_it_has_its_weights():
    model, (x, _) = nn.Sequential(nn.Flatten(), nn.LazyLinear(1)), batch()
    with permlab.watch(model, x, every=1) as watcher:
        assert model[1].has_uninitialized_params()
        model(x)
        assert watcher.step()["orbit_variance"] > 0
    assert watcher.problems == {}


def test_a_model_that_changes_its_type_after_the_start_is_still_measured_and_drawn():
    model = network()
    with permlab.watch(model, batch()[0], every=1, budget=None) as watcher:
        model.bfloat16()
        assert watcher.step()["orbit_variance"] > 0
    assert (watcher.problems, watcher.run.precision) == ({}, "bfloat16")
    assert watched_orbit(watcher.run).data[0].marker.color == DEPENDS_ON_ORDER


def test_a_watcher_that_is_dropped_ends_its_run():
    permlab.watch(network(), batch()[0], name="dropped")
    gc.collect()
    wait_until(lambda: not find_run("dropped").live)
    assert find_run("dropped").state == "finished"


def test_a_folder_that_cannot_be_written_costs_only_the_stored_run(tmp_path, caplog):
    (tmp_path / "file").touch()
    with permlab.watch(network(), batch()[0], every=1, folder=tmp_path / "file") as watcher:
        assert watcher.step()["orbit_variance"] > 0
    with permlab.watch(network(), batch()[0], every=1) as other:
        shutil.rmtree(other.folder)
        assert other.step()["orbit_variance"] > 0
    assert (watcher.folder, other.folder.exists(), len(caplog.messages)) == (None, False, 2)


def test_an_error_of_the_loop_passes_through_and_marks_the_run():
    with pytest.raises(ZeroDivisionError), permlab.watch(network(), batch()[0], name="broken"):
        raise ZeroDivisionError("a secret")
    assert (find_run("broken").state, find_run("broken").message) == ("failed", "the loop ended with ZeroDivisionError")


def program(code):
    start = f"import sys; sys.path.append({HELPERS!r})\nimport torch, permlab\nfrom watched_loops import *\n"
    return [sys.executable, "-c", start + code]


@pytest.mark.slow
def test_a_killed_loop_leaves_a_readable_run_and_has_needed_no_plotly(home):
    code = """
sys.modules["plotly"] = sys.modules["streamlit"] = None
model = network()
watcher = permlab.watch(model, batch()[0], name="killed", every=5, budget=None)
train(model, lambda loss: watcher.step(loss=loss), steps=10**9)
"""
    with subprocess.Popen(program(code)) as loop:
        try:
            wait_until(lambda: (home / "runs/killed/watch.json").exists() and find_run("killed").steps > 20)
        finally:
            loop.kill()
    run = find_run("killed").watched
    assert run.problems == {}
    assert run.pictures[0].outputs != run.pictures[-1].outputs


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "state"), [("", "finished"), ("1 / 0", "failed")])
def test_a_script_that_never_closes_its_watcher_still_ends_its_run(ending, state):
    code = f"watcher = permlab.watch(network(), batch()[0])\nwatcher.step()\n{ending}"
    subprocess.run(program(code), check=False, capture_output=True)
    assert (find_run("watched").state, find_run("watched").steps) == (state, 1)


@pytest.mark.slow
def test_with_two_processes_only_the_first_writes_and_neither_waits(home, tmp_path):
    code = f"""
import json, os
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
torch.distributed.init_process_group("gloo", {(tmp_path / "meeting").as_uri()!r}, rank=int(sys.argv[1]), world_size=2)
wrap, figures = torch.nn.parallel.DistributedDataParallel, []
plain, model = train(wrap(network())), wrap(network())
with permlab.watch(model, batch()[0], every=4) as watcher:
    same = train(model, lambda loss: figures.append(watcher.step())) == plain
with permlab.watch(lambda x: model(x), batch()[0], name="function") as refused:
    print(json.dumps([same, sum(each.get("orbit_variance", 0) > 0 for each in figures), refused.problems]))
torch.distributed.destroy_process_group()
"""
    loops = [subprocess.Popen([*program(code), rank], stdout=subprocess.PIPE) for rank in "01"]
    try:
        results = [json.loads(loop.communicate(timeout=300)[0]) for loop in loops]
    finally:
        for loop in loops:
            loop.kill()
    assert [result[:2] for result in results] == [[True, 3]] * 2
    assert all("call its .module" in result[2]["orbit variance"] for result in results)
    assert sorted(folder.name for folder in (home / "runs").iterdir()) == ["function", "watched"]
    assert list(find_run("watched").watched.pictures[-1].layers) == list("012345")
