"""An order effect as HTML. The template escapes every item and message, so users' text stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment

from permlab.diagnosis.lists import OrderEffect, summary

_TEMPLATE = Path(__file__).with_name("effect.html").read_text(encoding="utf-8")
_MACROS: Any = Environment(autoescape=True).from_string(_TEMPLATE, globals={"summary": summary}).module


def page(effect: OrderEffect) -> str:
    """A whole document. It has no script, and its bars are drawn by its style sheet."""
    return str(_MACROS.page(effect, summary.tables(effect, flips=200, width=400)))


def fragment(effect: OrderEffect) -> str:
    """The report as a notebook shows it, with only the first few lists that flip."""
    return str(_MACROS.part(_MACROS.whole(effect, summary.tables(effect, flips=3, width=80))))


def section(table: summary.Table) -> str:
    """One table, for a page that arranges the parts itself."""
    return str(_MACROS.part(_MACROS.table(table)))
