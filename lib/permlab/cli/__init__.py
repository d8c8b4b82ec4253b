"""The `permlab` command, put together from the subcommands in `commands`."""

import io
import sys
from typing import Annotated

import typer

from permlab import __version__
from permlab._core import PermlabError
from permlab.cli.commands.audit import audit
from permlab.cli.commands.dashboard import dashboard
from permlab.cli.commands.doctor import doctor
from permlab.cli.commands.expressivity import expressivity
from permlab.cli.commands.inspect import inspect
from permlab.cli.commands.lipschitz import lipschitz
from permlab.cli.commands.notebooks import notebooks
from permlab.cli.commands.order_effect import order_effect
from permlab.cli.commands.reproduce import reproduce
from permlab.cli.commands.runs import runs
from permlab.cli.commands.share import share
from permlab.cli.commands.strength import strength
from permlab.cli.commands.sweep import sweep
from permlab.cli.commands.train import train

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(dashboard)
app.command()(train)
app.add_typer(runs, name="runs")
app.command(context_settings={"ignore_unknown_options": True})(share)  # a key may begin with a minus sign
app.command()(audit)
app.command()(expressivity)
app.command()(order_effect)
app.command()(inspect)
app.command()(strength)
app.command(context_settings={"ignore_unknown_options": True})(lipschitz)  # a key may begin with a minus sign
app.command()(reproduce)
app.command()(sweep)
app.command()(notebooks)
app.command()(doctor)


@app.callback(invoke_without_command=True)
def permlab(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """See how neural networks depend on the order of their input. With no command, open the dashboard."""
    if version:
        print(f"permlab {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        dashboard()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # On Windows a pipe would use cp1252, which has no λ and no σ.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="permlab")
    except PermlabError as error:
        print(f"permlab: {error}", file=sys.stderr)
        sys.exit(2)
