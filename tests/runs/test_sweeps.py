import json
import math
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import psutil
import pytest
import torch
from scipy import stats

from permlab import Birkhoff
from permlab.reports.results import csv_text
from permlab.runs.sweeps import estimate, local
from permlab.runs.sweeps.grid import sweep_grid
from permlab.runs.sweeps.planned import PlannedRun
from permlab.runs.sweeps.running import run_sweep
from permlab.training import Settings
from support import refused, wait_until
from sweeping import permlab_command, stamps, trained_here


def test_a_grid_gives_each_model_its_own_tasks_and_options():
    runs = sweep_grid(["max", "csl"], ["k-ary", "gin"], seeds=[4, 7], options={"k": [1, 3], "Learning-Rate": 0.5})
    found = [(run.task, run.model, run.options.get("k"), run.seed) for run in runs]
    assert found == [("max", "k-ary", k, seed) for k in (1, 3) for seed in (4, 7)] + [
        ("csl", "gin", None, seed) for seed in (4, 7)
    ]
    assert {run.options["learning_rate"] for run in runs} == {0.5}
    assert [run.penalty for run in sweep_grid("max", "mlp", penalties=[None, Birkhoff(2)])] == [None, Birkhoff(2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": ["mlp", "gin"]}, "gin reads graphs but max"),
        ({"options": {"k": [2]}}, "none of these tasks and models has the option k"),
        ({"options": {"widht": [2]}}, "did you mean 'width'"),
        ({"options": {"width": []}}, "list of width is empty"),
        ({"options": {"width": [8, 0]}}, "width is 0"),
        ({"seeds": 0}, "seeds is 0"),
        ({"seeds": 1000, "options": {"width": range(1, 1001)}}, "1,000,000 runs"),
    ],
)
def test_a_grid_refuses(arguments, message):
    with refused(message):
        sweep_grid(**{"tasks": "max", "models": "mlp"} | arguments)


def test_a_sweep_refuses_before_it_trains(tmp_path):
    runs = sweep_grid("max", "mlp")
    (tmp_path / "file").touch()
    with refused("cannot store runs"):
        run_sweep(runs, folder=tmp_path / "file" / "runs")
    with refused("workers is 0"):
        run_sweep(runs, workers=0)
    with refused("make the list with sweep_grid"):
        run_sweep([("max", "mlp")])


def test_there_is_a_worker_for_each_gpu_or_share_of_the_cores(monkeypatch):
    monkeypatch.setattr(local, "cpu_count", lambda: 7)
    assert local.worker_devices("cpu", None, 2) == ["cpu"] * 3
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("permlab._core.devices.computing_problem", lambda name: "")
    assert local.worker_devices("auto", None, 1) == ["cuda:0", "cuda:1"]
    assert local.worker_devices("cuda", 3, 1) == ["cuda:0", "cuda:1", "cuda:0"]
    assert local.worker_devices("cuda:1", None, 1) == ["cuda:1"]


@pytest.mark.slow
def test_a_run_that_always_kills_its_worker_is_given_up_and_the_others_go_on(monkeypatch, tmp_path):
    def dies_at_seed_0(stack, device, threads):
        (planned,) = stack
        with (tmp_path / "attempts").open("a") as attempts:
            attempts.write(str(planned.settings.seed))
        return ["another failure"] if planned.settings.seed else os._exit(1)

    monkeypatch.setattr(local, "carry_out", dies_at_seed_0)
    result = run_sweep(sweep_grid("max", "mlp", seeds=2), workers=1)
    assert [why for _, why in result.failures] == [local.DIED, "another failure"]
    assert (tmp_path / "attempts").read_text() == "0" * local.ATTEMPTS + "1"


def workers_of(command):
    """loky also starts processes that only track its semaphores."""
    found = []
    for child in psutil.Process(command.pid).children():
        with suppress(psutil.Error):
            found += [child] if "LokyProcess" in " ".join(child.cmdline()) else []
    return found


@pytest.mark.slow
def test_ctrl_c_ends_the_workers_and_says_how_to_go_on(home):
    words = [
        "sweep",
        "-t",
        "max",
        "-m",
        "mlp",
        "-o",
        "steps=2",
        "-o",
        "steps=999999",
        "--seeds",
        "1",
        "--workers",
        "1",
    ]
    pipes = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    # A shell starts a background job with Ctrl-C ignored, and the command would inherit that from the tests.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([sys.executable, "-m", "permlab", *words, "--device", "cpu"], **pipes) as command:
        try:
            wait_until(lambda: stamps(home / "sweeps" / "runs"))
            (worker,) = workers_of(command)
            os.killpg(command.pid, signal.SIGINT)
            errors = command.communicate(timeout=120)[1]
        finally:
            command.kill()
    assert "the same command goes on" in errors and "Traceback" not in errors
    assert not worker.is_running() and len(stamps(home / "sweeps" / "runs")) == 1


@pytest.mark.slow
def test_killing_a_worker_and_then_the_command_loses_no_finished_run(home, tmp_path, capsys):
    words = ["sweep", "-t", "max", "-m", "mlp", "-o", "steps=6", "-o", "width=8", "--seeds", 8, "--workers", 1]
    words.append("--no-stack")
    store = home / "sweeps" / "runs"
    with subprocess.Popen([sys.executable, "-m", "permlab", *map(str, words), "--device", "cpu"]) as command:
        try:
            wait_until(lambda: stamps(store))
            (first,) = workers_of(command)
            first.kill()
            (second,) = wait_until(lambda: [each for each in workers_of(command) if each != first])
            early = stamps(store)
            wait_until(lambda: len(stamps(store)) > len(early) + 1)
        finally:
            command.kill()
    wait_until(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)
    kept = stamps(store)
    assert early.items() < kept.items() and len(kept) < 8
    damaged = store / kept.popitem()[0]
    next(damaged.glob("*.safetensors")).write_bytes(b"cut short")

    diverging = ["-o", "learning_rate=0.005", "-o", "learning_rate=1e30", "--device", "cpu"]
    code, out, _ = permlab_command(capsys, *words, *diverging, "--json", "--out", tmp_path / "tables")
    report, runs = json.loads(out), sweep_grid("max", "mlp", seeds=8, options={"steps": 6, "width": 8})
    assert (code, report["reused"], len(report["failures"])) == (1, len(kept), 8)
    assert "diverged" in report["failures"][0]
    assert kept.items() < stamps(store).items() and len(stamps(store)) == 8

    plain = [trained_here(settings) for settings in runs]
    assert [{name: row[name] for name in plain[0]} for row in report["runs"]] == plain
    tests = [metrics["test"] for metrics in plain]
    low, high = stats.ttest_1samp(tests, 0).confidence_interval()
    (summary,) = pd.read_csv(tmp_path / "tables" / "summary.csv").to_dict("records")
    assert (summary["test"], summary["test ±"]) == pytest.approx(((low + high) / 2, (high - low) / 2))
    assert len(set(tests)) == 8

    again = run_sweep(runs + runs)
    assert (again.reused, again.outcomes[3].load().metrics) == (8, plain[3])
    assert f"{summary['test']:.4g} ±" in permlab_command(capsys, *words)[1]


def test_the_estimate_scales_a_timed_step_to_every_run_and_to_the_whole_batch(monkeypatch):
    clock, step = [0.0], estimate.Trainer.step

    def timed_step(trainer):
        clock[0] += 0.01 * trainer.settings.options["batch_size"]
        step(trainer)

    monkeypatch.setattr(estimate.Trainer, "step", timed_step)
    monkeypatch.setattr(estimate, "time", type("Clock", (), {"perf_counter": lambda: clock[0]}))
    runs = sweep_grid("max", "mlp", seeds=3, options={"steps": [1000, 9000], "batch_size": 32_000})
    assert math.isclose(estimate.training_seconds([PlannedRun(run) for run in runs], "cpu"), 3 * 10_000 * 320)
    assert clock[0] < 320


def test_a_users_file_name_is_no_formula():
    assert (
        csv_text(pd.DataFrame({"task": ["=A1.csv", "max"], "test": [-1.5, 2]})) == "task,test\n'=A1.csv,-1.5\nmax,2.0\n"
    )


def test_a_grid_tells_inputs_and_targets_from_two_tasks():
    x = torch.rand(40, 3, generator=torch.Generator().manual_seed(0))
    one, other = (x, x.amax(1)), (x.tolist(), x.sum(1).tolist())
    for task in (one, other):
        assert sweep_grid(task, "mlp") == [Settings.of(task, "mlp")]
    for tasks in [(one, other), ("max", "variance"), ("max", one)]:
        assert sweep_grid(tasks, "mlp") == [Settings.of(task, "mlp") for task in tasks]
