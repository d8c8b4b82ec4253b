"""`permlab audit`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from permlab import auditing
from permlab._core import PermlabError
from permlab.cli.commands.flags import Json, Seed
from permlab.reports.terminal import print_report

_TARGET = "It returns a model, its inputs and, if needed, a dictionary of arguments for audit, such as axes."


def audit(
    target: Annotated[str, typer.Argument(metavar="FILE.py:FUNCTION", help=_TARGET)],
    equivariant: Annotated[bool, typer.Option("--equivariant", help="The output has a row for each element.")] = False,
    ordered: Annotated[str | None, typer.Option(help="The axes whose order is meant to matter, or all.")] = None,
    assume: Annotated[str | None, typer.Option(help="Where the audit cannot tell: data, padding or documents.")] = None,
    group: Annotated[str | None, typer.Option(help="Also test a group, such as E3, SO2 or D4.")] = None,
    checks: Annotated[str | None, typer.Option(help="The kinds to look for, as in padding,batch.")] = None,
    training: Annotated[bool, typer.Option("--training", help="Judge training, losses and gradients too.")] = False,
    max_calls: Annotated[int | None, typer.Option(help="Call the model at most so often.")] = None,
    max_size: Annotated[int | None, typer.Option(help="Give it at most so many elements along an axis.")] = None,
    html: Annotated[Path | None, typer.Option(help="Also save the report, with pictures, to this file.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="Smaller relative changes pass.", show_default="1e-7")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Find where your model depends on order. Exits with 0 for a pass, 1 for findings, and 2 if it could not run."""
    if html and html.suffix.lower() != ".html":
        raise PermlabError(f"--html names the file {html.name!r}; end it in .html")
    own = auditing.load_model(target)
    flags = {
        "output": "equivariant" if equivariant else None,
        "ordered": True if ordered == "all" else ordered,
        "assume": assume,
        "group": group,
        "checks": checks,
        "training": training or None,
        "max_calls": max_calls,
        "max_size": max_size,
        "tolerance": tolerance,
    }
    try:
        with redirect_stdout(sys.stderr):
            report = own.audit(seed=seed, **{name: value for name, value in flags.items() if value is not None})
    except PermlabError:
        raise
    except Exception as error:  # Python would exit with 1, which means findings
        raise PermlabError(f"the audit could not run ({type(error).__name__}: {error})") from error
    if as_json:
        print(report.to_json())
    else:
        print_report(report)
    if html:
        print(f"Saved {report.save(html)}", file=sys.stderr)
    raise typer.Exit(0 if report.passed else 1 if report.findings else 2)
