"""Tables, JSON, progress and an audit's report in a terminal. Cells are printed as they are, never read as markup."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from permlab import auditing


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share of the work that is done."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        yield lambda done: bar.update(task, completed=done)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2))


def print_table(title: str, rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=None, show_header=False)
    for row in rows:
        table.add_row(*(Text(str(cell), overflow="fold") for cell in row))
    Console().print(Text(title, style="bold"), table, sep="\n")


def print_report(report: "auditing.Report") -> None:
    console, colour = Console(), "green" if report.passed else "red"
    verdict = (report.verdict, f"bold {colour}")
    console.print(
        Text.assemble(f"Audit of {report.model}: ", verdict, report.scope and f". {report.scope}"), soft_wrap=True
    )
    console.print(Text(f"Read as: {report.reading}"), soft_wrap=True)
    console.print(Text(report.setting, style="dim"))
    for title, rows in [*((f"{each.kind}: {each.title}", each.rows) for each in report.findings), *report.sections]:
        console.print()
        print_table(title, rows)
