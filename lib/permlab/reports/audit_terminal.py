"""An audit's report in a terminal."""

from rich.console import Console
from rich.text import Text

from permlab.auditing.report import Report
from permlab.reports.terminal import print_table


def print_report(report: Report) -> None:
    console, colour = Console(), "green" if report.passed else "red"
    console.print(Text.assemble(f"Audit of {report.model}: ", (report.verdict, f"bold {colour}")))
    console.print(Text(report.setting, style="dim"))
    for title, rows in [*((f"{each.kind}: {each.title}", each.rows) for each in report.findings), *report.sections]:
        console.print()
        print_table(title, rows)
