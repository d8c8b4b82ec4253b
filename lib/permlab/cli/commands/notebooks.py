"""`permlab notebooks`."""

import json
import os
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from permlab._core import PermlabError, bundled
from permlab.cli.commands.flags import DefaultDevice, Json, set_default_device
from permlab.cli.hub import dashboard_address
from permlab.cli.launcher import LOOPBACK, port_problem

# Left alone, JupyterLab asks other sites for news, for updates and for a list of extensions.
OFFLINE = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


def notebooks(
    folder: Annotated[Path | None, typer.Argument(help="By default permlab-course, or permlab-solved.")] = None,
    solved: Annotated[bool, typer.Option("--solved", help="Copy the edition with solutions and outputs.")] = False,
    lab: Annotated[bool, typer.Option(help="Start JupyterLab in the folder.")] = True,
    browser: Annotated[bool, typer.Option(help="Open JupyterLab in a browser.")] = True,
    port: Annotated[int | None, typer.Option(help="By default, the first free port from 8888 on.")] = None,
    dashboard: Annotated[
        str | None, typer.Option(help="Where the lessons' links lead: a port, a path or an address.")
    ] = None,
    device: DefaultDevice = None,
    as_json: Json = False,
) -> None:
    """Copy the course to a folder, without changing any file that is there, and open it in JupyterLab."""
    if missing := next((name for name in ("jupyterlab", "ipywidgets") if find_spec(name) is None), None):
        raise PermlabError(f'the course needs {missing}; in permlab\'s folder, run pip install ".[notebooks]"')
    if lab and port is not None and (problem := port_problem(port)):
        raise PermlabError(f"port {port} is busy or closed ({problem}); pass another --port, or leave it out")

    from permlab.lessons.editions import copy_course

    edition, default = ("solved", "permlab-solved") if solved else ("students", "permlab-course")
    set_default_device(device)
    copied = copy_course(folder or Path(default), edition, dashboard_address(dashboard))
    if as_json:
        print(json.dumps(asdict(copied), default=str), flush=True)
    else:
        name = "solved" if solved else "students'"
        print(f"Copied {len(copied.written)} notebooks of the {name} edition to {copied.folder}", flush=True)
        if copied.of_the_other_edition:
            print(
                f"That folder already holds {len(copied.of_the_other_edition)} notebooks of the other edition, under "
                f"the same names, and no file is ever replaced. For this edition, name another folder, or none.",
                flush=True,
            )
        elif copied.kept:
            print(f"Kept the {len(copied.kept)} that were there. For a fresh copy of one, rename it.", flush=True)
    if lab:
        from jupyterlab.labapp import LabApp

        # These settings stop its question about a news feed. A user's own settings come first.
        paths = filter(None, [os.environ.get("JUPYTER_CONFIG_PATH"), str(bundled("data") / "jupyter")])
        os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(paths)
        first = min(copied.written + copied.kept)
        options = [f"--ServerApp.root_dir={copied.folder}", f"--LabApp.default_url=/lab/tree/{first}", *OFFLINE]
        options += [f"--ip={LOOPBACK}", "--allow-root", *([] if browser else ["--no-browser"])]
        LabApp.launch_instance(options + ([] if port is None else [f"--port={port}"]))
