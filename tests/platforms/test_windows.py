"""The rules of Windows, enforced by stand-ins."""

import itertools
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch

import permlab
from permlab.runs import jobs
from permlab.training.settings import Settings

TICK = 0.0156


def test_a_clock_that_ticks_coarsely_changes_no_audit(monkeypatch):
    def first_256(x):
        return x[:, :256].sum(1)

    x = torch.randn(2, 5, 2)
    exact = permlab.audit(first_256, x, checks="order")
    readings = itertools.count()
    for clock in ("thread_time", "process_time", "perf_counter", "monotonic"):
        monkeypatch.setattr(time, clock, lambda: TICK * (next(readings) // 7))
    coarse = permlab.audit(first_256, x, checks="order")
    assert [finding.witness.n for finding in coarse.findings] == [257]
    assert coarse.to_dict() == exact.to_dict()


@pytest.fixture
def open_files(monkeypatch):
    """The paths in this set can be neither replaced nor removed."""
    held = set()

    def refusing(action, place):
        def guarded(*paths, **options):
            if Path(paths[place]) in held:
                raise PermissionError(13, "The process cannot access the file because it is being used")
            return action(*paths, **options)

        return guarded

    monkeypatch.setattr(os, "replace", refusing(os.replace, 1))
    monkeypatch.setattr(os, "unlink", refusing(os.unlink, 0))
    return held


def test_a_checkpoint_waits_for_a_page_that_has_the_run_open(open_files, tmp_path):
    earlier, later = (permlab.train("max", "mlp", steps=steps, width=2) for steps in (1, 2))
    earlier.save(tmp_path)
    open_files.update(tmp_path.iterdir())
    threading.Timer(0.2, open_files.discard, [tmp_path / "run.json"]).start()
    later.save(tmp_path, replace=True)
    assert permlab.load_run(tmp_path).steps == 2


def test_a_page_waits_for_a_file_that_is_being_replaced(tmp_path, monkeypatch):
    permlab.train("max", "mlp", steps=1, width=2).save(tmp_path)
    attempts, read = itertools.count(), Path.read_bytes

    def every_third_time(path):
        if next(attempts) % 3 < 2:
            raise PermissionError(13, "Access is denied")
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", every_third_time)
    assert permlab.load_run(tmp_path).steps == 1


def test_a_cp1252_pipe_gets_utf8():
    command = [sys.executable, "-m", "permlab", "strength", "--help"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=False)
    assert done.returncode == 0 and "λ" in done.stdout.decode()


def test_a_job_leaves_the_servers_console(monkeypatch):
    class Started(Exception):
        pass

    def start(arguments, **options):
        raise Started(options)

    monkeypatch.setattr("platform.system", lambda: "Windows")
    monkeypatch.setattr(jobs.subprocess, "Popen", start)
    with pytest.raises(Started) as started:
        jobs.start(Settings.of("max", "mlp"), "cpu")
    new_process_group, no_window = 0x00000200, 0x08000000
    assert started.value.args[0].get("creationflags") == new_process_group | no_window
