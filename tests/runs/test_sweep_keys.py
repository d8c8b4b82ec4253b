"""A sweep uses a stored run only if it would train the same again."""

import copy
import functools
import logging
import os
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from first_sweeps import sweep_on
from permlab import Birkhoff, Sets, run_sweep, sweep_grid
from permlab.datasets import MAE, TASKS, Dataset, Task
from permlab.datasets.objectives import Regression
from permlab.models import MODELS, Architecture
from permlab.models.flat import MLP
from permlab.runs.sweeps import local, running
from permlab.runs.sweeps.keys import Keys
from permlab.runs.sweeps.planned import PlannedRun
from permlab.training import Settings, executors, loop
from sweeping import stamps, trained_here

RELEASED = Path(__file__).parents[1] / "released"


def pooled(pool):
    """The declaration of a model that pools with the method of this name."""

    class Pooled(nn.Module):
        latent_layer = "lift"

        def __init__(self, shape):
            super().__init__()
            self.lift, self.readout = nn.Linear(shape.features, 4), nn.Linear(4, shape.outputs)

        def forward(self, x, mask=None):
            return self.readout(getattr(self.lift(x).tanh(), pool)(1))

    return Architecture("A small model.", Pooled, {})


def small_task(file):
    def load(seed):
        x = torch.rand(60, 3, 1, generator=torch.Generator().manual_seed(seed))
        return Dataset.generated(Sets(x), float(file.read_text()) * x.sum((1, 2)), held_out=10)

    return Task("A multiple of the sum.", load, MAE, largest=3, recipe={"steps": 3})


@pytest.fixture(autouse=True)
def declared(monkeypatch, tmp_path):
    (tmp_path / "factor").write_text("1")
    monkeypatch.setitem(TASKS, "small", small_task(tmp_path / "factor"))
    monkeypatch.setitem(MODELS, "pooled", pooled("mean"))


@pytest.fixture
def no_workers(monkeypatch):
    """A worker takes seconds to start, so this process does its work."""

    def here(stacks, devices, threads):
        for stack in stacks:
            yield from zip(stack, local.carry_out(stack, "cpu", torch.get_num_threads()), strict=True)

    monkeypatch.setattr("permlab.runs.sweeps.running.on_processes", here)


def swept(runs=None, **where):
    result = run_sweep(runs or sweep_grid("small", "pooled", penalties=Birkhoff(1, 0.5)), workers=1, **where)
    assert not result.failures
    return result


def assert_as_train(result):
    for outcome in result.outcomes:
        assert outcome.metrics == pytest.approx(trained_here(outcome.settings), rel=1e-5)


CHANGES = {
    "model": lambda patch, folder: patch.setitem(MODELS, "pooled", pooled("amax")),
    "data": lambda patch, folder: (folder / "factor").write_text("2"),
    "metric": lambda patch, folder: patch.setitem(
        TASKS, "small", replace(TASKS["small"], metric=TASKS["variance"].metric)
    ),
    "loss": lambda patch, folder: patch.setattr(Regression, "loss", lambda self, outputs, *_: outputs.square().mean()),
    "schedule": lambda patch, folder: patch.setattr(executors, "one_cycle", lambda fraction: 1.0),
    "penalty": lambda patch, folder: patch.setattr(Birkhoff, "strength_at", lambda self, progress: 0.0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_trained_anew_and_the_earlier_run_is_kept(no_workers, home, tmp_path, change):
    first, kept = swept(), stamps(home / "sweeps" / "runs")
    with pytest.MonkeyPatch.context() as patch:
        CHANGES[change](patch, tmp_path)
        second = swept()
        assert_as_train(second)
    assert second.outcomes[0].metrics != first.outcomes[0].metrics
    (tmp_path / "factor").write_text("1")
    assert swept().outcomes == first.outcomes and kept.items() < stamps(home / "sweeps" / "runs").items()


def test_a_docstring_the_version_and_unrelated_code_keep_the_runs(no_workers, monkeypatch, tmp_path):
    grid = sweep_grid("small", "pooled", seeds=3, penalties=[None, Birkhoff()])
    swept(grid)
    for module in ("permlab", "permlab.training.run", "permlab.runs.sweeps.planned"):
        monkeypatch.setattr(f"{module}.__version__", "9.9.9", raising=False)
    monkeypatch.setenv("PERMLAB_DEVICE", "cpu")
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))
    documented = pooled("mean")
    documented.build.__doc__ = documented.build.forward.__doc__ = "Other words."
    monkeypatch.setitem(MODELS, "pooled", replace(documented, summary="Other words."))
    monkeypatch.setitem(MODELS, "mlp", pooled("amax"))
    monkeypatch.setitem(TASKS, "max", small_task(tmp_path / "factor"))
    monkeypatch.setattr("permlab.training.storage.write_run", None)
    assert swept(grid).reused == 6


def test_what_training_keeps_for_speed_does_not_change_a_key(no_workers):
    x = torch.rand(40, 3)
    grid = [Settings.of((x, x.mean(1)), nn.Linear(3, 1), steps=2)]
    swept(grid)
    other = loop.Trainer(Settings.of((x, x.mean(1)), nn.Linear(3, 1)), "cpu")
    other.step()  # The parameters of its module's forward are now kept.
    assert swept(grid).reused == 1


def test_a_users_module_is_known_by_its_code_and_its_initial_weights(no_workers):
    def module(seed, layer=nn.Tanh):
        torch.manual_seed(seed)
        return nn.Sequential(nn.Flatten(), nn.Linear(3, 1), layer())

    x = torch.rand(40, 3)
    modules = [module(0), module(1), module(0, nn.Softsign), module(0)]
    result = swept([Settings.of((x, x.mean(1)), each, steps=3) for each in modules])
    assert len({outcome.metrics["test"] for outcome in result.outcomes}) == len(result.outcomes) == 3
    assert_as_train(result)
    assert result.summary()["seeds"].tolist() == [1, 1, 1]
    assert isinstance(result.outcomes[2].load().module[2], nn.Softsign)


def test_a_function_that_builds_a_module_is_known_by_the_weights_that_it_gives(no_workers, tmp_path):
    def build():
        layer = nn.Linear(3, 1)
        nn.init.constant_(layer.bias, float((tmp_path / "factor").read_text()))
        return layer

    x = torch.rand(40, 3)
    grid = [Settings.of((x, x.mean(1)), build, steps=3, seed=seed) for seed in range(2)]
    assert (swept(grid).summary()["seeds"].tolist(), swept(grid).reused) == ([2], 2)
    (tmp_path / "factor").write_text("2")
    assert swept(grid).reused == 0


def test_a_module_with_a_frozen_layer_is_another_module(no_workers):
    torch.manual_seed(0)
    x, whole = torch.rand(40, 3), nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    frozen = copy.deepcopy(whole)
    frozen[0].requires_grad_(False)
    result = swept(sweep_grid([(x, x.mean(1))], [whole, frozen], options={"steps": 3}))
    assert result.summary()["seeds"].tolist() == [1, 1]
    assert_as_train(result)


READINGS = {
    "weights": lambda network, number: nn.init.constant_(network.lift.bias, number),
    "attribute": lambda network, number: setattr(network, "factor", number),
    "buffer": lambda network, number: network.register_buffer("factor", torch.tensor(number), persistent=False),
    "frozen part": lambda network, number: network.lift.requires_grad_(number == 1),
}


@pytest.mark.parametrize("reading", READINGS)
def test_an_added_model_is_known_by_what_it_reads_from_a_file(no_workers, monkeypatch, tmp_path, reading):
    class Reading(pooled("mean").build):
        def __init__(self, shape):
            super().__init__(shape)
            READINGS[reading](self, float((tmp_path / "setting").read_text()))

        def forward(self, x, mask=None):
            return super().forward(x * getattr(self, "factor", 1))

    monkeypatch.setitem(MODELS, "reading", Architecture("It reads a file.", Reading, {}))
    for text, reused in [("1", 0), ("2", 0), ("1", 1)]:
        (tmp_path / "setting").write_text(text)
        result = swept(sweep_grid("small", "reading"))
        assert result.reused == reused
        assert_as_train(result)


@pytest.mark.parametrize("keeps", [False, True])
def test_a_model_is_known_by_a_file_that_its_forward_reads(no_workers, monkeypatch, tmp_path, keeps):
    def declared():
        def read(number):
            return float((tmp_path / f"scale{number}").read_text())

        scale = functools.cache(read) if keeps else read

        class Reading(pooled("mean").build):
            def forward(self, x, mask=None):
                with (tmp_path / "log").open("a") as log:
                    print(len(x), file=log)
                return super().forward(x * scale(x.shape[-1]))

        return Architecture("It reads a file in each pass.", Reading, {})

    for text, reused in [("1", 0), ("2", 0), ("1", 1)]:
        (tmp_path / "scale1").write_text(text)
        monkeypatch.setitem(MODELS, "reading", declared())
        result = swept(sweep_grid("small", "reading"))
        assert result.reused == reused
        assert_as_train(result)


def test_a_module_is_known_by_the_seed_of_a_generator_that_it_holds():
    x, layer, keys = torch.rand(40, 3), nn.Linear(3, 1), []
    for seed in (1, 2, 1):
        layer.noise = np.random.default_rng(seed)
        keys += [keyed.key for keyed in running.with_keys([Settings.of((x, x.mean(1)), layer, steps=3)])]
    assert keys[0] == keys[2] != keys[1]


@pytest.mark.parametrize("library", [torch, np])
def test_another_version_of_a_library_gives_another_key_and_another_build_does_not(monkeypatch, library):
    keys = []
    for version in ("90.0+cpu", "90.0+cu200", "90.1+cpu"):
        monkeypatch.setattr(library, "__version__", version)
        keys += [keyed.key for keyed in running.with_keys(sweep_grid("small", "mlp"))]
    assert keys[0] == keys[1] != keys[2]


def test_the_key_of_a_built_in_model_does_not_depend_on_the_processors_random_numbers(monkeypatch):
    grid = sweep_grid("small", "mlp")
    (usual,) = running.with_keys(grid)
    monkeypatch.setattr(nn.init, "kaiming_uniform_", lambda weights, a: nn.init.zeros_(weights))
    assert running.with_keys(grid)[0].key == usual.key


def test_a_summary_names_the_functions_that_build_two_modules_of_one_class(no_workers):
    def with_bias():
        return nn.Linear(3, 1)

    def without_bias():
        return nn.Linear(3, 1, bias=False)

    x = torch.rand(40, 3)
    summary = swept(sweep_grid([(x, x.mean(1))], [with_bias, without_bias], options={"steps": 3})).summary()
    assert [label.split()[0] for label in summary["module"]] == ["with_bias", "without_bias"]


def test_a_sweep_without_stacks_is_never_given_stacked_results(no_workers):
    grid = sweep_grid("small", "pooled", seeds=3)
    assert (swept(grid).reused, swept(grid).reused) == (0, 3)
    exact = swept(grid, stack=False)
    assert exact.reused == 0
    assert_as_train(exact)
    assert swept(grid).outcomes == exact.outcomes
    more = sweep_grid("small", "pooled", seeds=[3])  # One run is no stack.
    assert (swept(more).reused, swept(more, stack=False).reused) == (0, 1)


def test_workers_train_the_code_of_the_script_and_leave_its_process_as_it_was(monkeypatch, home):
    def state():
        return list(warnings.filters), dict(os.environ), torch.get_num_threads(), logging.root.level

    monkeypatch.setitem(MODELS, "deepsets", pooled("amax"))
    monkeypatch.setattr(MLP, "forward", lambda self, x, mask=None: self.readout(self.hidden(self.pool(x, mask))) / 2)
    grid = sweep_grid("small", ["deepsets", "mlp", "pooled"])
    here, usual = [], getattr(local, "train_checked", None)
    monkeypatch.setattr(local, "train_checked", lambda stack, *rest: here.append(stack) or usual(stack, *rest), False)
    expected = [trained_here(settings) for settings in grid]
    before = state()
    result = run_sweep(grid, workers=1, device="cpu")
    assert [outcome.metrics for outcome in result.outcomes] == expected
    assert state() == before
    assert [keyed.settings.model for (keyed,) in here] == ["mlp"]  # A worker imports the class without the change.


def test_a_sweep_leaves_no_warnings_filter():
    before = list(warnings.filters)
    assert list(local.on_processes([], ["cpu"], 1)) == []
    assert warnings.filters == before


@pytest.mark.parametrize("change", ["loss", "schedule", "scoring"])
def test_a_run_of_the_first_version_is_not_used_if_its_replay_differs(no_workers, home, tmp_path, monkeypatch, change):
    shutil.copytree(RELEASED / "a9bc82d" / "sweeps", home / "sweeps")
    kept, grid = stamps(home / "sweeps" / "runs"), sweep_grid("max", "mlp", options={"steps": 6, "width": 4})
    if change == "scoring":
        monkeypatch.setattr("permlab.training.evaluation.FINAL_EXAMPLES", 10)
    else:
        CHANGES[change](monkeypatch, tmp_path)
    result = swept(grid)
    assert result.reused == 0 and kept.items() < stamps(home / "sweeps" / "runs").items()
    assert_as_train(result)


def test_a_run_of_the_first_version_serves_only_the_code_that_first_replayed_it(no_workers, home, monkeypatch):
    shutil.copytree(RELEASED / "a9bc82d" / "sweeps", home / "sweeps")
    grid, usual = sweep_grid("max", "mlp", options={"steps": 6, "width": 4}), executors.one_cycle
    assert swept(grid).reused == 1
    monkeypatch.setattr(executors, "one_cycle", lambda fraction: usual(fraction) if fraction < 0.9 else 0.0)
    assert swept(grid).reused == 0


@pytest.mark.parametrize(("name", "reused"), [("clouds.zip", 1), ("sets.npz", 1), ("numbers.xyz", 0)])
def test_a_run_of_the_first_version_is_found_if_its_file_is_read_alike(no_workers, home, tmp_path, name, reused):
    shutil.copytree(RELEASED.with_name("userdata") / "a9bc82d-sweeps", home / "sweeps")
    assert sweep_on(tmp_path / name).reused == reused


def test_a_penalty_on_another_module_changes_no_key():
    def key():
        return Keys().of(PlannedRun(Settings.of("max", "mlp", penalty=Birkhoff(1, 0.5)))).key

    before, other = key(), nn.Sequential(nn.Flatten(), nn.Linear(4, 1))
    Birkhoff(1, 0.5)(other, torch.rand(8, 4, 1))  # The penalty remembers what it has learned about this module.
    assert key() == before
