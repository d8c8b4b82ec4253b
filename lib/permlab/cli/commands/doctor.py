"""`permlab doctor`: can this machine run a workshop?"""

import platform
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib import metadata
from typing import Annotated, Literal

import typer
from packaging.requirements import Requirement

from permlab import __version__, _core, datasets, runs, training
from permlab._core import PermlabError, explained, home
from permlab.cli.commands.flags import Device, Json, Port
from permlab.cli.hub import how_to_open_on_the_hub, is_on_a_hub
from permlab.cli.launcher import DEFAULT_PORT, choose_port
from permlab.reports.terminal import print_json, print_table

_REQUIRED = ("torch", "numpy", "scipy", "scikit-learn", "networkx", "safetensors", "streamlit", "plotly")
_EXTRAS = {
    "notebooks": ("jupyterlab", "ipywidgets", "anywidget", "jupyter-server-proxy"),
    "molecules": ("rdkit", "qm9pack", "ase"),
    "meshes": ("trimesh",),
    "chat": ("openai",),
    "language": ("transformers",),
}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "note", "problem"]
    """A note concerns something optional. A problem stops the dashboard."""
    detail: str


def doctor(
    device: Device = "auto",
    port: Port = None,
    full: Annotated[bool, typer.Option("--full", help="Also train, and run each page's work against the CPU.")] = False,
    as_json: Json = False,
) -> None:
    """Check versions, device, data and port. Exits with 1 if the dashboard could not run."""
    checks = preflight(device, port)
    if full and any(check.name == "device" and check.status == "ok" for check in checks):
        checks += _self_test(device)
    passed = all(check.status != "problem" for check in checks)
    if as_json:
        print_json({"passed": passed, "checks": [asdict(check) for check in checks]})
    else:
        print_table("Ready" if passed else "Not ready", [(c.status, c.name, c.detail) for c in checks])
    raise typer.Exit(0 if passed else 1)


def preflight(device: str = "auto", port: int | None = None) -> list[Check]:
    """Check versions, the device, the data and the port. Nothing is downloaded."""
    checks = [
        Check("permlab", "ok", f"{__version__} on Python {platform.python_version()}, {platform.platform()}"),
        _packages(_REQUIRED),
    ]
    checks += [_packages(names, extra) for extra, names in _EXTRAS.items()]
    if checks[1].status == "ok":
        checks += [_attempt("device", lambda: _device(device)), _attempt("recorded runs", _recorded), *_data()]
    server = _attempt("hub", how_to_open_on_the_hub) if is_on_a_hub() else _attempt("port", lambda: _port(port))
    return [*checks, _attempt("stored runs", _home), server]


def _attempt(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", check())
    except PermlabError as error:
        return Check(name, "problem", str(error))


def _packages(names: tuple[str, ...], extra: str | None = None) -> Check:
    title, target = (f"{extra} extra", f".[{extra}]") if extra else ("packages", ".")

    def failed(cause: str) -> Check:
        return Check(
            title, "note" if extra else "problem", f'{cause}; in permlab\'s folder, run pip install "{target}"'
        )

    try:
        versions = {name: metadata.version(name) for name in names}
    except metadata.PackageNotFoundError as error:
        return failed(f"{error.name} is missing")
    for needed in _requirements():
        if needed.name in versions and not needed.specifier.contains(versions[needed.name], prereleases=True):
            return failed(f"{needed.name} is {versions[needed.name]}, and permlab needs {needed.specifier}")
    return Check(title, "ok", ", ".join(f"{name} {version}" for name, version in versions.items()))


def _requirements() -> list[Requirement]:
    """The versions that permlab's package asks for. A copy of the source that was never installed names none."""
    try:
        return [Requirement(text) for text in metadata.requires("permlab") or ()]
    except metadata.PackageNotFoundError:
        return []


def _device(name: str) -> str:
    from permlab._core.devices import why_auto_chose

    with warnings.catch_warnings(action="ignore"):  # The reason is part of this report.
        described = _core.describe_device(_core.choose_device(name))
    return f"{described}. {why_auto_chose()}" if name == "auto" else described


def _self_test(name: str) -> Iterator[Check]:
    from permlab.cli import self_test

    with warnings.catch_warnings(action="ignore"):
        device = _core.choose_device(name)
    for title, compute in self_test.COMPUTATIONS.items():
        started = time.perf_counter()
        try:
            difference = self_test.difference_from_the_cpu(compute, device)
        except Exception as error:  # Whatever goes wrong belongs in the report.
            yield Check(title, "problem", f"{type(error).__name__}: {error}")
            continue
        other = "a second run" if device.type == "cpu" else "the CPU"
        detail = f"differs from {other} by {difference:.1g}, in {time.perf_counter() - started:.1f} s"
        if difference <= self_test.TOLERANCE:
            yield Check(title, "ok", detail)
        else:
            yield Check(title, "problem", f"{detail}; set PERMLAB_DEVICE=cpu")


def _recorded() -> str:
    folders = [folder for name, folder in runs.store.run_folders().items() if name.startswith(runs.store.RECORDED)]
    loaded = [training.load_run(folder, device="cpu") for folder in folders]
    if not loaded:
        raise PermlabError("none were found; install permlab again")
    return f"all {len(loaded)} load"


def _data() -> Iterator[Check]:
    files = {name: task.file for name, task in datasets.TASKS.items()}
    files |= {name: suite.file for name, suite in datasets.SUITES.items() if suite.file and "/" not in name}
    for name, file in files.items():
        if file:
            found = file.find()
            absent = f"not on this machine; the first run downloads it. To work offline: {file.remedy}"
            yield Check(f"{name} data", "ok" if found else "note", str(found or absent))


def _home() -> str:
    with explained(f"cannot write to {home()}", "set PERMLAB_HOME to another folder"):
        home().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home()).close()
    return str(home())


def _port(port: int | None) -> str:
    free = choose_port(port)
    return f"{free} is free" if free == (port or DEFAULT_PORT) else f"{DEFAULT_PORT} is busy, so {free} will be used"
