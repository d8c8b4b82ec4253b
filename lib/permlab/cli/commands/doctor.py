"""`permlab doctor`: can this machine run a workshop?"""

import platform
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib import metadata
from typing import Literal

import typer

from permlab import __version__, _core, datasets, runs, training
from permlab._core import PermlabError, explained, home
from permlab.cli.commands.flags import Device, Json, Port
from permlab.cli.launcher import DEFAULT_PORT, choose_port
from permlab.reports.terminal import print_json, print_table

_REQUIRED = ("torch", "numpy", "scipy", "scikit-learn", "networkx", "safetensors", "streamlit", "plotly")
_EXTRAS = {
    "notebooks": ("jupyterlab", "ipywidgets", "anywidget"),
    "molecules": ("rdkit", "qm9pack"),
    "language": ("transformers",),
}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "note", "problem"]
    """A note concerns something optional. A problem stops the dashboard."""
    detail: str


def doctor(device: Device = "auto", port: Port = None, as_json: Json = False) -> None:
    """Check versions, device, data and port. Exits with 1 if the dashboard could not run."""
    checks = preflight(device, port)
    passed = all(check.status != "problem" for check in checks)
    if as_json:
        print_json({"passed": passed, "checks": [asdict(check) for check in checks]})
    else:
        print_table("Ready" if passed else "Not ready", [(c.status, c.name, c.detail) for c in checks])
    raise typer.Exit(0 if passed else 1)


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

    device = _core.choose_device(name)
    try:
        torch.ones(2, device=device).sum().item()
    except RuntimeError as error:
        raise PermlabError(f"{device} cannot compute ({error}); update its driver, or choose the cpu") from error
    return _core.describe_device(device)


def _recorded() -> str:
    folders = [folder for name, folder in runs.store.run_folders().items() if name.startswith(runs.store.RECORDED)]
    loaded = [training.load_run(folder, device="cpu") for folder in folders]
    if not loaded:
        raise PermlabError("none were found; install permlab again")
    return f"all {len(loaded)} load"


def _data() -> Iterator[Check]:
    for name, task in datasets.TASKS.items():
        if task.file:
            found = task.file.find()
            absent = f"not on this machine; the first run downloads it. To work offline: {task.file.remedy}"
            yield Check(f"{name} data", "ok" if found else "note", str(found or absent))


def _home() -> str:
    with explained(f"cannot write to {home()}", "set PERMLAB_HOME to another folder"):
        home().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home()).close()
    return str(home())


def _port(port: int | None) -> str:
    free = choose_port(port)
    return f"{free} is free" if free == (port or DEFAULT_PORT) else f"{DEFAULT_PORT} is busy, so {free} will be used"
