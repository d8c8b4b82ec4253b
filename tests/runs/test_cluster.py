"""Sweeps on Ray. Each instance is the test's own, on loopback, and Ray runs in other processes than pytest's."""

import ipaddress
import json
import os
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec

import psutil
import pytest

from permlab.runs.sweeps.cluster import LOOPBACK_ONLY, NO_REPORTS, _knock
from permlab.runs.sweeps.grid import sweep_grid
from support import wait_until
from sweeping import stamps, stand_in_proteins, trained_here

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the extra cluster")
HEAD = """
import sys
from permlab.runs.sweeps.cluster import local_instance
with local_instance(1) as address:
    print(address, flush=True)
    sys.stdin.read()
"""
UNCHANGED = """
import logging, os, signal, warnings
import ray
from permlab.runs.sweeps.cluster import local_instance
def state():
    return logging.getLogger("ray").level, signal.getsignal(signal.SIGTERM), list(warnings.filters), dict(os.environ)
before = state()
with local_instance(1):
    pass
assert state() == before
"""


@pytest.fixture
def environment():
    """Ray's sockets need a short path."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        outer = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "PERMLAB_DATA"))}
        yield outer | {"HOME": folder, "RAY_TMPDIR": folder}


def sweep(environment, *words):
    command = [sys.executable, "-m", "permlab", "sweep", "--device", "cpu", "--json", "--no-stack", *map(str, words)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)


def assert_same_figures(output, runs):
    """test_sweeps.py holds local processes to the same figures."""
    plain = [trained_here(settings) for settings in runs]
    assert [{name: row[name] for name in plain[0]} for row in json.loads(output)["runs"]] == plain


@pytest.mark.slow
def test_a_local_instance_stays_on_loopback_and_survives_the_death_of_its_worker(environment, home):
    words = ["-t", "max", "-m", "mlp", "-o", "steps=6", "--seeds", 8, "--ray", "--workers", 1]
    with sweep(environment, *words) as command:
        try:
            early = wait_until(lambda: stamps(home / "sweeps" / "runs"))
            family = psutil.Process(command.pid).children(recursive=True)
            titles = {each: " ".join(each.cmdline()) for each in family}
            (worker,) = (each for each, title in titles.items() if title.startswith("ray::") and "Agent" not in title)
            worker.suspend()
            links = [link for each in family for link in each.net_connections()]
            worker.kill()
            assert len(stamps(home / "sweeps" / "runs")) < 7
            output = command.communicate()[0]
        finally:
            command.kill()
    ends = [end for link in links for end in (link.laddr, link.raddr) if end]
    assert ends and all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
    assert not [title for title in titles.values() if "dashboard/dashboard.py" in title]
    assert command.returncode == 0 and early.items() < stamps(home / "sweeps" / "runs").items()
    assert_same_figures(output, sweep_grid("max", "mlp", seeds=8, options={"steps": 6}))


@pytest.mark.slow
def test_a_cluster_is_sent_the_data_and_sends_back_the_runs(environment, home, tmp_path, monkeypatch):
    stand_in_proteins(tmp_path / "data")
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path / "data"))
    far = tmp_path / "far"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HEAD], env=environment | {"PERMLAB_HOME": str(far)}, **pipes) as head:
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        near = environment | LOOPBACK_ONLY | NO_REPORTS | {"PERMLAB_DATA": str(tmp_path / "data")}
        words = ["-t", "proteins", "-m", "sum-pooling", "-o", "steps=3", "--seeds", 2, "--address", address]
        with sweep(near, *words) as command:
            output = command.communicate()[0]
    assert [file.name for file in far.rglob("*.*")] == ["PROTEINS_full.zip"]
    assert len(stamps(home / "sweeps" / "runs")) == 2
    assert_same_figures(output, sweep_grid("proteins", "sum-pooling", seeds=2, options={"steps": 3}))


@pytest.mark.slow
def test_a_local_instance_leaves_the_process_as_it_was(environment):
    subprocess.run([sys.executable, "-c", UNCHANGED], env=environment | LOOPBACK_ONLY | NO_REPORTS, check=True)


def test_a_wrong_address_is_noticed_at_once():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError):
            _knock(f"ray://127.0.0.1:{unheard.getsockname()[1]}")
    with pytest.raises(ValueError, match="a host and a port"):
        _knock("127.0.0.1")
