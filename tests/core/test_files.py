"""Every file is written whole or not at all, and `~` means the user's home."""

import os
import signal
import stat
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import permlab
from permlab._core.files import write_atomically
from permlab.cli import app
from permlab.reports.results import write_files
from support import refused

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs the permissions and the limits of POSIX")


@contextmanager
def full_disk():
    """No file can grow beyond 10 bytes."""
    import resource

    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture(scope="module")
def report():
    return permlab.audit(lambda x: x.sum(1), torch.arange(6.0).view(1, 3, 2), checks="order")


def export(file):
    return CliRunner().invoke(app, ["runs", "export", "recorded-max-mlp", str(file)], catch_exceptions=False)


def test_a_failed_export_leaves_nothing_and_can_be_tried_again(tmp_path):
    with refused("cannot write"), full_disk():
        export(tmp_path / "run.zip")
    assert list(tmp_path.iterdir()) == []
    assert export(tmp_path / "run.zip").exit_code == 0


def test_a_failed_save_leaves_the_earlier_report(report, tmp_path):
    file = report.save(tmp_path / "report.json")
    with refused("cannot write"), full_disk():
        report.save(file)
    assert file.read_text() == report.to_json()
    assert list(tmp_path.iterdir()) == [file]


def test_a_tilde_is_the_users_home(report, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert report.save("~/report.json") == tmp_path / "report.json"
    certificate = permlab.prove_lower_bound(permlab.fan(3), 2).certificate
    certificate.save("~/proof.json")
    assert permlab.load_certificate("~/proof.json").to_json() == certificate.to_json()
    export("~/run.zip")
    write_files(Path("~/tables"), {"a.csv": "1"})
    assert {each.name for each in tmp_path.iterdir()} == {"report.json", "proof.json", "run.zip", "tables"}


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    file, link = tmp_path / ("long" * 62), tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    write_atomically(link, b"new")
    assert link.is_symlink() and file.read_bytes() == b"new"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_what_a_killed_writer_left_goes_and_what_another_is_writing_stays(tmp_path):
    left, in_use, own = (tmp_path / name for name in (".permlab-1.partial", ".permlab-2.partial", "mine.partial"))
    for file in (left, in_use, own):
        file.touch()
    os.utime(left, (0, 0))
    os.utime(own, (0, 0))
    written = write_atomically(tmp_path / "new", b"")
    assert set(tmp_path.iterdir()) == {in_use, own, written}
