"""The flags that several commands share."""

import os
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from permlab import _core, training, userdata
from permlab._core import PermlabError

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(help="Fixes everything that is random.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
DefaultDevice = Annotated[str | None, typer.Option("--device", help="What auto stands for, as PERMLAB_DEVICE does.")]
Options = Annotated[list[str] | None, typer.Option("--option", "-o", help="An option of training, as width=64.")]
Port = Annotated[int | None, typer.Option(help="By default, the first free port from 8501 on.")]

_FOR_FILE = {
    "set_column": Annotated[
        str | None, typer.Option(help="For a file: the column that names each row's set or graph.")
    ],
    "target": Annotated[str | None, typer.Option(help="For a file: the column to predict.")],
    "problem": Annotated[str | None, typer.Option(help="For a file: classification or regression.")],
    "features": Annotated[list[str] | None, typer.Option("--feature", help="For a file: a column to read. Repeat it.")],
    "targets": Annotated[Path | None, typer.Option(help="For a file without targets: another that lists them.")],
    "kind": Annotated[
        str | None,
        typer.Option(
            help="For a table: whether it holds sets, graphs, molecules, baskets, or rows (a set in each row)."
        ),
    ],
    "decimal": Annotated[str | None, typer.Option(help="For a table: its decimal mark, point or comma.")],
    "sheet": Annotated[str | None, typer.Option(help="For a workbook: the sheet to read.")],
}
"""These correct how a user's file is read, in every command that takes one."""


def set_default_device(device: str | None) -> None:
    """Check `--device` or `PERMLAB_DEVICE`. Background jobs and notebooks inherit the choice."""
    if device is not None:
        _core.choose_device(device)
        os.environ[_core.DEVICE_VARIABLE] = device
    elif os.environ.get("PERMLAB_DEVICE"):  # torch is imported only if there is something to check.
        _core.choose_device()


def with_data_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add those flags to a command. Its first parameter receives the given ones, as arguments of `read_data`."""

    @wraps(command)
    def with_flags(**given: Any) -> None:
        command({name: value for name in _FOR_FILE if (value := given.pop(name))}, **given)

    _, *own = signature(command).parameters.values()
    flags = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag) for name, flag in _FOR_FILE.items()]
    with_flags.__signature__ = signature(command).replace(parameters=[*own, *flags])  # type: ignore[attr-defined]
    return with_flags


def task_or_file(task: str, choices: dict[str, Any]) -> "str | userdata.OwnData":
    if training.names_a_file(task):
        return userdata.read_data(task, **choices)
    if choices:
        raise PermlabError(
            f"the choice of {next(iter(choices))} is for a file, and {task!r} is not a file; leave it out"
        )
    return task
