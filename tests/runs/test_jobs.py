import shutil

import psutil
import pytest

from permlab import Birkhoff, load_run, train
from permlab.runs import jobs
from permlab.runs.store import find_run
from permlab.training.settings import Settings
from support import refused, wait_until

LONG = Settings.of("max", "mlp", steps=500_000, width=4)


def reaches(folder, state=None, steps=None):
    def check():
        run = find_run(folder.name)
        return run if state in (None, run.state) and (steps is None or run.steps >= steps) else None

    return wait_until(check)


@pytest.mark.slow
def test_a_job_steps_pauses_and_ends_as_the_same_run_in_one_process_would():
    folder = jobs.start(Settings.of("max", "mlp", steps=40, width=4), "cpu", "step")
    assert reaches(folder, "paused", 1).steps == 1
    jobs.tell(folder, "step")
    assert reaches(folder, "paused", 2).steps == 2
    jobs.tell(folder, "play")
    reaches(folder, "finished")
    expected = train("max", "mlp", steps=40, width=4, device="cpu").metrics
    assert all(abs(value - expected[name]) < 1e-3 for name, value in load_run(folder).metrics.items())


@pytest.mark.slow
def test_jobs_wait_their_turn_and_a_killed_one_is_failed_with_its_checkpoint_intact():
    first, second, third = (jobs.start(LONG, "cpu") for _ in range(3))
    reaches(first, "running", 1)
    assert [find_run(folder.name).state for folder in (second, third)] == ["queued", "queued"]

    psutil.Process(jobs.read_job(first)["pid"]).kill()
    failed = reaches(first, "failed")
    assert "killed" in failed.message
    assert load_run(first).steps == failed.steps >= 1

    reaches(second, "running", 1)
    assert find_run(third.name).state == "queued"
    jobs.tell(third, "stop")
    assert reaches(third, "stopped").steps == 0
    jobs.tell(second, "stop")
    reaches(second, "stopped")
    assert "test" in load_run(second).metrics


@pytest.mark.slow
def test_deleting_a_live_run_ends_it():
    folder = jobs.start(LONG, "cpu", "step")
    reaches(folder, "paused", 1)
    wait_until(lambda: jobs.read_job(folder)["state"] == "paused")  # Until then, the worker may still write there.
    pid = jobs.read_job(folder)["pid"]
    shutil.rmtree(folder)
    wait_until(lambda: not psutil.pid_exists(pid))
    assert not folder.exists()


@pytest.mark.slow
def test_an_error_in_training_reaches_the_reader():
    folder = jobs.start(Settings.of("max", "mlp", steps=50, learning_rate=1e30), "cpu")
    assert "lower the learning_rate" in reaches(folder, "failed").message


def test_impossible_settings_leave_no_run_behind(home):
    with refused("multiple of 4"):
        jobs.start(Settings.of("max", "transformer", width=5))
    assert not home.exists()


def test_a_command_that_is_delivered_twice_counts_once_and_nothing_undoes_a_stop(tmp_path):
    folder = tmp_path / "run"
    folder.mkdir()
    for identity in ("first", "first", "second", "first"):
        jobs.tell(folder, "step", identity)
    assert jobs.read_control(folder) == ("pause", 2)
    jobs.tell(folder, "stop")
    jobs.tell(folder, "play")
    assert jobs.read_control(folder) == ("stop", 2)


@pytest.mark.slow
def test_runs_that_start_together_obey_a_command_to_any_and_outlive_one_that_fails():
    plan = [Settings.of("max", "mlp", steps=20, width=4, penalty=Birkhoff(strength)) for strength in (1e300, 0, 1)]
    folders = jobs.start_together(plan, "cpu", "pause")
    assert jobs.together(folders[2]) == folders and len(jobs.one_run_of_each_process()) == 1
    jobs.tell(folders[2], "step")
    assert reaches(folders[1], "paused", 1).steps == 1
    assert "diverged" in reaches(folders[0], "failed").message
    jobs.tell(folders[1], "play")
    assert [reaches(folder, "finished").steps for folder in folders[1:]] == [20, 20]
