"""An order effect as HTML. The template escapes every item and message, so users' text stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from permlab.diagnosis.lists import OrderEffect, summary
from permlab.reports.document import document

_TEMPLATE = Path(__file__).with_name("effect.html").read_text(encoding="utf-8")
_MACROS: Any = Environment(autoescape=True).from_string(_TEMPLATE, globals={"summary": summary}).module


def page(effect: OrderEffect) -> str:
    """A whole document. It has no script, and its bars are drawn by its style sheet."""
    return document(f"Order effect of {effect.name}", whole(effect))


def whole(effect: OrderEffect) -> Markup:
    """The report with its style, as a part of a page."""
    return Markup(_MACROS.part(_MACROS.whole(effect, summary.tables(effect, flips=200, width=400))))


def table(each: summary.Table) -> Markup:
    """One table without a style, for a page that also holds the `whole` report."""
    return Markup('<div class="permlab-effect">{}</div>').format(_MACROS.table(each))


def fragment(effect: OrderEffect) -> str:
    """The report as a notebook shows it, with only the first few lists that flip."""
    return str(_MACROS.part(_MACROS.whole(effect, summary.tables(effect, flips=3, width=80))))


def section(each: summary.Table) -> str:
    """One table, for a page that arranges the parts itself."""
    return str(_MACROS.part(_MACROS.table(each)))
