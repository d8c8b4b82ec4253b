"""A preflight check: can this machine run a workshop?"""

import platform
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import Literal

from permlab import __version__
from permlab._core import PermlabError, home
from permlab.cli.launcher import DEFAULT_PORT, choose_port

_REQUIRED = ("torch", "numpy", "scipy", "scikit-learn", "networkx", "safetensors", "streamlit", "plotly")
_EXTRAS = {"notebooks": ("jupyterlab", "ipywidgets", "anywidget"), "molecules": ("rdkit", "qm9pack")}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "note", "problem"]
    """A note concerns something optional. A problem stops the dashboard."""
    detail: str


def preflight(device: str = "auto", port: int | None = None) -> list[Check]:
    """Check versions, the device, the data and the port. Nothing is downloaded."""
    checks = [Check("permlab", "ok", f"{__version__} on Python {platform.python_version()}"), _packages(_REQUIRED)]
    checks += [_packages(names, extra) for extra, names in _EXTRAS.items()]
    if checks[1].status == "ok":
        checks += [_attempt("device", lambda: _device(device)), _attempt("recorded runs", _recorded), *_data()]
    return [*checks, _attempt("stored runs", _home), _attempt("port", lambda: _port(port))]


def _attempt(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", check())
    except PermlabError as error:
        return Check(name, "problem", str(error))


def _packages(names: tuple[str, ...], extra: str | None = None) -> Check:
    title = f"{extra} extra" if extra else "packages"
    try:
        return Check(title, "ok", ", ".join(f"{name} {metadata.version(name)}" for name in names))
    except metadata.PackageNotFoundError as error:
        target = f".[{extra}]" if extra else "."
        detail = f'{error.name} is missing; in permlab\'s folder, run pip install "{target}"'
        return Check(title, "note" if extra else "problem", detail)


def _device(name: str) -> str:
    import torch

    from permlab._core import choose_device, describe_device

    device = choose_device(name)
    try:
        torch.ones(2, device=device).sum().item()
    except RuntimeError as error:
        raise PermlabError(f"{device} cannot compute ({error}); update its driver, or choose the cpu") from error
    return describe_device(device)


def _recorded() -> str:
    from permlab.runs.store import RECORDED, run_folders
    from permlab.training.run import load_run

    runs = [load_run(folder, device="cpu") for name, folder in run_folders().items() if name.startswith(RECORDED)]
    if not runs:
        raise PermlabError("none were found; install permlab again")
    return f"all {len(runs)} load"


def _data() -> Iterator[Check]:
    from permlab.datasets.tasks import TASKS

    for name, task in TASKS.items():
        if task.file:
            found = task.file.find()
            absent = f"not on this machine; the first run downloads it. To work offline: {task.file.remedy}"
            yield Check(f"{name} data", "ok" if found else "note", str(found or absent))


def _home() -> str:
    try:
        home().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home()).close()
    except OSError as error:
        raise PermlabError(
            f"cannot write to {home()} ({error.strerror}); set PERMLAB_HOME to another folder"
        ) from error
    return str(home())


def _port(port: int | None) -> str:
    free = choose_port(port)
    return f"{free} is free" if free == (port or DEFAULT_PORT) else f"{DEFAULT_PORT} is busy, so {free} will be used"
