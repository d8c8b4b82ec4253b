"""Training in the background.

A job consists of a run's folder and a worker process that trains the run. Only the worker writes the run's own files.
The folder also holds two files for the job:

- `job.json` holds the job's settings and state. The worker keeps it up to date.
- `control.json` holds the commands that other processes give to the worker.

One worker may train several runs together. Each run has its own folder, and the worker reads its commands from the
`control.json` of the first run.
"""

import json
import os
import platform
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import psutil
from filelock import FileLock

from permlab._core import PermlabError, explained, one_of
from permlab._core.files import read_shared, write_json
from permlab.runs.staging import clear_staging
from permlab.training.storage import damaged, runs_folder
from permlab.userdata.store import locked

if TYPE_CHECKING:
    from permlab.training.settings import Settings

JOB, CONTROL, LOG = "job.json", "control.json", "log.txt"
LIVE = ("queued", "starting", "running", "paused")
MAX_LIVE = 32
_CREATE_NEW_PROCESS_GROUP, _CREATE_NO_WINDOW = 0x200, 0x8000000
"""Process creation flags of Windows. `_CREATE_NO_WINDOW` gives a process a hidden console of its own."""
MODULE_VARIABLE = "PERMLAB_JOB_MODULE"
_COMMAND = "wish"  # The key of the command in control.json. It is part of format 1, so it must not change.

Command = Literal["play", "pause", "step", "stop"]


def new_folder(settings: "Settings") -> Path:
    """Create an empty folder for a run, with a name such as `max-transformer-3`."""
    stem = f"{settings.task}-{settings.model}{'-birkhoff' if settings.penalty else ''}"
    remedy = "set PERMLAB_HOME to a folder you can write to"
    with locked(), explained(f"cannot store runs in {runs_folder()}", remedy):
        clear_staging()
        settings.definition.keep_copy()
        folders = (runs_folder() / f"{stem}-{number}" for number in count(1))
        folder = next(folder for folder in folders if not os.path.lexists(folder))
        folder.mkdir()
    return folder


def start(settings: "Settings", device: str = "auto", command: Command = "play") -> Path:
    """Queue a run in a new process, and return the run's folder. That process goes on after this one has ended."""
    return start_together([settings], device, command)[0]


def start_together(plan: Sequence["Settings"], device: str = "auto", command: Command = "play") -> list[Path]:
    """Queue runs with equal numbers of steps in one process, and return their folders. A command affects them all."""
    from permlab._core import choose_device

    choose_device(device)
    plan[0].build_model()  # Invalid settings raise an error here, before any folder is created.
    with locked():  # Until `job.json` is written, nothing else says that the jobs need their data.
        require_room(len(plan))
        return _queued(plan, device, command)


def _queued(plan: Sequence["Settings"], device: str, command: Command) -> list[Path]:
    environment = _environment(plan[0])
    folders = [new_folder(settings) for settings in plan]
    first = folders[0]
    tell(first, command)
    with (first / LOG).open("wb") as log:
        arguments = [sys.executable, "-P", "-m", "permlab.runs.worker", *map(str, folders)]
        process = subprocess.Popen(
            arguments, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log, **_detached()
        )
    # A new process shows no command line at first. Wait until it does, or `read_job` would report the job as failed.
    while process.poll() is None and not _is_working_on(process.pid, first):
        time.sleep(0.01)
    job = {"device": device, "created": time.time(), "pid": process.pid, "state": "queued", "message": ""}
    for folder, settings in zip(folders, plan, strict=True):
        (folder / LOG).touch()
        write_json(folder / JOB, job | {"settings": settings.to_json(), "together": [each.name for each in folders]})
    # `communicate` closes the worker's standard input, which tells the worker to begin. It then waits for the worker
    # to end, so that no zombie process is left.
    threading.Thread(target=process.communicate, daemon=True).start()
    return folders


def _detached() -> dict[str, Any]:
    """The options of `Popen` that keep a process alive when the terminal of its parent closes, or gets Ctrl-C."""
    if platform.system() == "Windows":
        return {"creationflags": _CREATE_NEW_PROCESS_GROUP | _CREATE_NO_WINDOW}
    return {"start_new_session": True}


def _environment(settings: "Settings") -> dict[str, str]:
    """The environment variables of a worker.

    The name of a user's module is passed in a variable, and never in a file. So no stored file can make a worker run
    code.
    """
    if settings.module and not settings.module.target:
        raise PermlabError("a background job cannot build your module; call train, or name it with --model")
    return {
        **os.environ,
        "PYTHONIOENCODING": "utf-8",
        MODULE_VARIABLE: settings.module.target or "" if settings.module else "",
    }


def together(folder: Path) -> list[Path]:
    """The folders of all runs that were started together with this one, unless they have been deleted since."""
    if not (folder / JOB).exists():
        return [folder]
    job, found = read_job(folder), []
    for name in job.get("together", [folder.name]):
        with suppress(PermlabError):
            other = folder.with_name(Path(name).name)
            if read_job(other)["created"] == job["created"]:  # A newer run may have reused a deleted run's name.
                found.append(other)
    return found or [folder]


def require_room(wanted: int) -> None:
    if (live := len(live_jobs())) + wanted > MAX_LIVE:
        raise PermlabError(
            f"the queue holds {MAX_LIVE} runs, and {live} are live, so {wanted} more do not fit; "
            "start fewer, stop some, or let them finish"
        )


def tell(folder: Path, command: Command, identity: str | None = None) -> None:
    """Ask a job to play, pause, stop, or take one optimiser step and pause. A stop is final.

    A command is ignored if an earlier command had the same `identity`, so it is safe to send one command twice.
    """
    one_of("command", command, get_args(Command))
    folder = together(folder)[0]
    with FileLock(folder.parent / ".control.lock"):  # Two windows may send commands to the same job.
        control = _control(folder, absent="pause")
        delivered = control.get("delivered", [])
        if control[_COMMAND] != "stop" and identity not in delivered:
            control[_COMMAND] = "pause" if command == "step" else command
            control["steps"] += 1 if command == "step" else 0
            write_json(folder / CONTROL, control | {"delivered": [*delivered, identity] if identity else delivered})


def read_control(folder: Path) -> tuple[str, int]:
    """The present command, and how many single steps have been asked for in all."""
    control = _control(folder, absent="stop")
    return control[_COMMAND], control["steps"]


def _control(folder: Path, absent: Command) -> dict[str, Any]:
    try:
        return json.loads(read_shared(folder / CONTROL))
    except FileNotFoundError:
        return {_COMMAND: absent, "steps": 0}


def read_job(folder: Path) -> dict[str, Any]:
    """The contents of `job.json`. A job whose process has vanished is reported as failed."""
    try:
        job = json.loads(read_shared(folder / JOB))
        if job["state"] in LIVE and not _is_working_on(job["pid"], folder):
            job = json.loads(read_shared(folder / JOB))  # The job may have finished since the first read.
            if job["state"] in LIVE:
                job |= {"state": "failed", "message": "its training process was killed, or ended unexpectedly"}
        return job | {"created": float(job["created"]), "message": str(job["message"])}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(folder, f"{JOB} cannot be read ({error})") from error


def live_jobs() -> dict[Path, dict[str, Any]]:
    """Every job that has a process, oldest first."""
    jobs = {}
    for file in runs_folder().glob(f"*/{JOB}"):
        try:
            job = read_job(file.parent)
        except PermlabError:
            continue
        if job["state"] in LIVE:
            jobs[file.parent] = job
    return dict(sorted(jobs.items(), key=lambda item: item[1]["created"]))


def one_run_of_each_process() -> list[Path]:
    """The folder of one run for each worker process, oldest first."""
    return list({job["pid"]: folder for folder, job in live_jobs().items()}.values())


def _is_working_on(pid: int, folder: Path) -> bool:
    """Whether the process `pid` is the worker of this folder.

    The system reuses process ids, so the command line of the process must also name the folder.
    """
    try:
        return any(Path(word).name == folder.name for word in psutil.Process(pid).cmdline())
    except psutil.Error:
        return False
