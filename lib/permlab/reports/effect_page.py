"""An order effect as HTML. The template escapes every item and message, so users' text stays text."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from permlab.diagnosis.lists import OrderEffect, summary
from permlab.reports.document import document

_TEMPLATE = Path(__file__).with_name("effect.html").read_text(encoding="utf-8")
_MACROS: Any = Environment(autoescape=True).from_string(_TEMPLATE, globals={"summary": summary}).module
_INDEX_IN_COLUMN = {
    "position": r"^\d+",
    "list": r"^\d+",
    "the first": r"(?<=^list )\d+",
    "order": r"\d+(?=[,\]])",
    "ranking, by the positions as given": r"\d+(?![\d…])",
}
"""Where the tables of `summary` have a position or the number of a list."""


def page(effect: OrderEffect) -> str:
    """A whole document. It has no script, and its bars are drawn by its style sheet."""
    return document(f"Order effect of {effect.name}", whole(effect))


def whole(effect: OrderEffect, from_1: bool = False) -> Markup:
    """The report with its style, as a part of a page. It counts from 0 as Python does, unless `from_1` is True."""
    tables = [counted_from_1(each) if from_1 else each for each in summary.tables(effect, flips=200, width=400)]
    return Markup(_MACROS.part(_MACROS.whole(effect, tables, int(from_1))))


def counted_from_1(each: summary.Table) -> summary.Table:
    """A table of `summary`, with its positions and lists numbered as on the dashboard."""

    def renumbered(column: str, cell: str) -> str:
        if column not in _INDEX_IN_COLUMN or (column == "order" and "|" in cell):  # Bars separate users' items.
            return cell
        return re.sub(_INDEX_IN_COLUMN[column], lambda index: str(int(index[0]) + 1), cell)

    rows = [list(map(renumbered, each.rows[0], row)) for row in each.rows]
    return each._replace(title=each.title.replace("from 0", "from 1"), rows=rows)


def verdict(effect: OrderEffect) -> Markup:
    """The verdict in its colour, for a page that also holds the `whole` report."""
    return Markup('<div class="permlab-effect" style="max-width: none">{}</div>').format(_MACROS.verdict(effect))


def table(each: summary.Table) -> Markup:
    """One table without a style, for a page that also holds the `whole` report."""
    return Markup('<div class="permlab-effect">{}</div>').format(_MACROS.table(each))


def fragment(effect: OrderEffect) -> str:
    """The report as a notebook shows it, with only the first few lists that flip."""
    return str(_MACROS.part(_MACROS.whole(effect, summary.tables(effect, flips=3, width=80))))


def section(each: summary.Table) -> str:
    """One table, for a page that arranges the parts itself."""
    return str(_MACROS.part(_MACROS.table(each)))
