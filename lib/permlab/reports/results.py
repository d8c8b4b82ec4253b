"""A reproduced table as text, Markdown, CSV, JSON and a page with its figures."""

import json
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from permlab._core.files import expanded, explained, write_atomically
from permlab.experiments import Reproduction
from permlab.experiments.matching import RULE, count_matches, is_matched
from permlab.figures.results import plot_figure
from permlab.reports import elements
from permlab.reports.document import PLOTLY_FILE, document, plotly_script
from permlab.reports.terminal import print_table

INTERVALS = (
    "Ours is the mean over the seeds, which count from 0. Its interval is Student's at 95%, cut to the values that "
    "are possible; with two or three seeds it is wide. A published standard deviation is in brackets. " + RULE
)
_HEADINGS = {"the talk": "Balan (2022)"}
"""Columns whose stored name is not the one to print."""
_MARKS = {True: "yes", False: "no", None: ""}
_STYLE = (
    "td,th{padding:.15rem .8rem;text-align:left}"
    "main{display:grid;grid-template-columns:repeat(auto-fill,minmax(30rem,1fr));gap:2rem;margin-top:2rem}"
)


def duration(seconds: float) -> str:
    """
    >>> duration(45), duration(600), duration(1e6)
    ('45 seconds', '10 minutes', '12 days')
    """
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("seconds", 1))
    return f"{seconds / size:,.{int(seconds < 10 * size)}f} {name}"


def shown_rows(result: Reproduction) -> list[dict[str, str]]:
    """The rows as they are printed. The task and the figure are left out where all rows share them."""
    if result.budget is None:
        return [{_HEADINGS.get(name, name): str(value) for name, value in row.items()} for row in result.rows]
    labels = [name for name in ("task", "model", "figure") if len({row[name] for row in result.rows}) > 1]
    _, counted = count_matches(result.rows)
    # A paper gives one number of decimals throughout a table.
    given = (row[name] or 0 for row in result.rows for name in ("published", "published_sd"))
    decimals = max(len(f"{value:g}".partition(".")[2]) for value in given)
    return [
        {name: row[name] for name in labels}
        | {
            "ours": "unmeasured" if row["mean"] is None else _number(row["mean"]),
            "95% interval": "" if row["low"] is None else f"{_number(row['low'])} to {_number(row['high'])}",
            "published": ("" if row["published"] is None else f"{row['published']:.{decimals}f}")
            + ("" if row["published_sd"] is None else f" ({row['published_sd']:.{decimals}f})"),
            "seeds": str(len(row["seeds"])),
        }
        | ({"matched": _MARKS[is_matched(row)]} if counted else {})
        for row in result.rows
    ]


def _number(value: float) -> str:
    return f"{value:.3f}" if 0.005 <= value < 10 else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def matches(results: Sequence[Reproduction]) -> str:
    """How many figures of these tables are matched, as a sentence. It is empty if none counts."""
    matched, counted = count_matches(row for result in results for row in result.rows)
    return f"{matched} of {counted} published figures are matched." if counted else ""


def method(result: Reproduction) -> str:
    """What stands above a table: how many of its figures are matched, and what they measure."""
    return f"{matches([result])} {result.notes}".strip()


def overview_row(result: Reproduction) -> dict[str, str]:
    """One table's line in a list of tables."""
    matched, counted = count_matches(result.rows)
    no_figures = "plots only" if result.budget else "proved"
    return {"matched": f"{matched} of {counted}" if counted else no_figures, "budget": result.budget or ""}


def provenance(result: Reproduction) -> list[str]:
    """The budget, the hardware and the time, and whatever is missing."""
    cost = f"{duration(result.cpu_seconds)} of processor time, in {duration(result.seconds)} on the clock"
    if result.budget is None:
        return [f"{result.hardware}: {cost}."]
    made = [f"{result.runs} runs on {result.hardware}: {cost}."] if result.runs else []
    return [f"Budget {result.budget}. {result.cuts}", *made, *result.unmeasured, *result.failures]


def print_result(result: Reproduction, folder: Path) -> None:
    """The table and its notes in a terminal, and where `save` has put them."""
    rows = shown_rows(result)
    print_table(result.title, [rows[0], *(row.values() for row in rows)])
    footnotes = [INTERVALS] if result.budget else []
    for text in (method(result), *footnotes, *provenance(result), *result.differences):
        print(textwrap.fill(text, break_long_words=False, break_on_hyphens=False), end="\n\n")
    figures = ", and the figures as .html" if result.plots else ""
    print(f"Saved as {folder / result.name}.csv, .json and .md{figures}.\n")


def markdown(result: Reproduction) -> str:
    """The table and its notes in Markdown, without the title."""
    rows = shown_rows(result)
    table = [f"| {' | '.join(cells)} |" for cells in (rows[0], *(row.values() for row in rows))]
    table.insert(1, "|---" * len(rows[0]) + "|")
    parts = [method(result), "\n".join(table), *provenance(result)]
    if result.differences:
        parts += ["**Against the paper**", "\n".join(f"- {text}" for text in result.differences)]
    return "\n\n".join(parts) + "\n"


def csv_text(table: Any) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    return str(table.map(as_text).to_csv(index=False, lineterminator="\n"))


def result_csv(result: Reproduction) -> str:
    table = pd.DataFrame(result.rows)
    if result.budget:
        table["steps"] = pd.array([run and run["options"]["steps"] for run in table.pop("settings")], "Int64")
        table[["seeds", "values"]] = table[["seeds", "values"]].map(lambda values: " ".join(map(str, values)))
        table["budget"], table["hardware"] = result.budget, result.hardware
    return csv_text(table)


def files_of(result: Reproduction) -> dict[str, str]:
    """The content for each of three suffixes."""
    footnote = f"\n{INTERVALS}\n" if result.budget else ""
    return {
        "csv": result_csv(result),
        "json": json.dumps(result.to_json(), ensure_ascii=False) + "\n",
        "md": f"# {result.title}\n\n{markdown(result)}{footnote}",
    }


def page_body(result: Reproduction) -> Markup:
    """The table with its method and its figures, as a part of a page."""

    def paragraphs(texts: Sequence[str]) -> Markup:
        return elements.joined(Markup("<p>{}</p>").format(text) for text in texts)

    figures = elements.joined(elements.chart(plot_figure(plot, result.plots)) for plot in result.plots)
    table = Markup(pd.DataFrame(shown_rows(result)).to_html(index=False, border=0))
    notes = paragraphs([*provenance(result), *result.differences])
    return Markup("<style>{}</style>{}{}{}<main>{}</main>").format(
        Markup(_STYLE), paragraphs([method(result)]), table, notes, figures
    )


def _page(result: Reproduction) -> str:
    body = Markup("<h1>{}</h1>{}").format(result.title, page_body(result))
    return document(result.title, body, wide=True, plotly=PLOTLY_FILE)


def save(result: Reproduction, folder: Path) -> None:
    """Write NAME.csv, NAME.json and NAME.md, and the figures as NAME.html, which works offline."""
    files = {f"{result.name}.{suffix}": text for suffix, text in files_of(result).items()}
    if result.plots:
        files |= {f"{result.name}.html": _page(result), PLOTLY_FILE: plotly_script()}
    write_files(folder, files)


def write_files(folder: Path, files: dict[str, str]) -> None:
    with explained(f"cannot write to {folder}", "choose another with --out. Finished runs are kept"):
        expanded(folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            write_atomically(folder / name, text.encode())
