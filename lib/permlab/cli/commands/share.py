"""`permlab share`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

import permlab
from permlab._core.files import expanded
from permlab.cli.commands.flags import Device, Json
from permlab.reports.terminal import print_json


def share(
    name: Annotated[
        str, typer.Argument(help="A run's name or folder, a JSON file from order-effect, or a key such as fan5.")
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    view: Annotated[str | None, typer.Option(help="For a run: training (the default), rotations or lipschitz.")] = None,
    n: Annotated[int | None, typer.Option("--n", "-n", help="For a key: the points in a set; 3 by default.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the file if it exists.")] = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Write a run or a result as one interactive file, which needs no installation and no network."""
    with warnings.catch_warnings(record=True) as caught:
        statement, file = permlab.share(name, out, view=view, n=n, replace=replace, device=device), expanded(out)
    for warning in caught:
        typer.echo(f"Warning: {warning.message}.", err=True)
    if as_json:
        print_json({"file": str(file), "bytes": file.stat().st_size, "holds": statement})
    else:
        print(f"Saved {file} ({file.stat().st_size / 1e6:.2f} MB). {statement}")
