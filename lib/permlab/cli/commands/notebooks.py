"""`permlab notebooks`."""

import json
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from permlab._core import PermlabError
from permlab.cli.commands.flags import Json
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
    as_json: Json = False,
) -> None:
    """Copy the course to a folder, without changing any file that is there, and open it in JupyterLab."""
    if missing := next((name for name in ("jupyterlab", "ipywidgets") if find_spec(name) is None), None):
        raise PermlabError(f'the course needs {missing}; in permlab\'s folder, run pip install ".[notebooks]"')
    if lab and port is not None and (problem := port_problem(port)):
        raise PermlabError(f"port {port} is busy or closed ({problem}); pass another --port, or leave it out")

    from permlab.lessons.editions import copy_course

    edition, default = ("solved", "permlab-solved") if solved else ("students", "permlab-course")
    copied = copy_course(folder or Path(default), edition)
    if as_json:
        print(json.dumps(asdict(copied), default=str), flush=True)
    else:
        print(f"Copied {len(copied.written)} notebooks of the {edition} edition to {copied.folder}", flush=True)
        if copied.kept:
            print(f"Kept the {len(copied.kept)} that were there. For a fresh copy of one, rename it.", flush=True)
    if lab:
        from jupyterlab.labapp import LabApp

        first = min(copied.written + copied.kept)
        options = [f"--ServerApp.root_dir={copied.folder}", f"--LabApp.default_url=/lab/tree/{first}", *OFFLINE]
        options += [f"--ip={LOOPBACK}", "--allow-root", *([] if browser else ["--no-browser"])]
        LabApp.launch_instance(options + ([] if port is None else [f"--port={port}"]))
