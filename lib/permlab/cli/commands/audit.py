"""`permlab audit`."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from permlab import auditing
from permlab._core import PermlabError
from permlab.cli.commands.flags import Json, Seed
from permlab.reports.terminal import print_report


def audit(
    target: Annotated[str, typer.Argument(metavar="FILE.py:FUNCTION", help="It returns a model and its inputs.")],
    equivariant: Annotated[bool, typer.Option("--equivariant", help="The output has a row for each element.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also save the report, with pictures, to this file.")] = None,
    tolerance: Annotated[float, typer.Option(help="Smaller relative changes are let pass.")] = 1e-7,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Find where your model depends on order. Exits with 0 for a pass, 1 for findings, and 2 if it could not run."""
    if html and html.suffix.lower() != ".html":
        raise PermlabError(f"--html names the file {html.name!r}; end it in .html")
    own = auditing.load_model(target)
    output = "equivariant" if equivariant else own.output
    try:
        with redirect_stdout(sys.stderr):
            report = auditing.audit(own.model, own.inputs, output=output, tolerance=tolerance, seed=seed)
    except PermlabError:
        raise
    except Exception as error:  # Python would exit with 1, which means findings
        raise PermlabError(f"the audit could not run ({type(error).__name__}: {error})") from error
    report = replace(report, model=own.name)
    if as_json:
        print(report.to_json())
    else:
        print_report(report)
    if html:
        print(f"Saved {report.save(html)}", file=sys.stderr)
    raise typer.Exit(0 if report.passed else 1 if report.findings else 2)
