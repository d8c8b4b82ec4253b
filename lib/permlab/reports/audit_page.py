"""An audit's report as HTML. The template escapes every name and message, so users' text stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from permlab.auditing import Finding, Report
from permlab.figures.audit import deviation_figure, witness_figure
from permlab.reports import elements
from permlab.reports.document import document

_TEMPLATE = Path(__file__).with_name("audit.html").read_text(encoding="utf-8")
_MACROS: Any = Environment(autoescape=True).from_string(_TEMPLATE).module


def page(report: Report) -> str:
    """A whole document, which carries plotly.js and so works offline."""
    return document(f"Audit of {report.model}", whole(report))


def whole(report: Report) -> Markup:
    """The report with its pictures, as a part of a page."""
    return Markup(_MACROS.part(_MACROS.whole(report, [_pictures(finding) for finding in report.findings])))


def fragment(report: Report) -> str:
    """The report without pictures or scripts, as a notebook shows it."""
    return str(_MACROS.part(_MACROS.whole(report, [])))


def section(name: str, subject: Report | Finding) -> str:
    """A report's `verdict` or `coverage`, or one `finding`, for a page that puts its own pictures between them."""
    return str(_MACROS.part(getattr(_MACROS, name)(subject)))


def _pictures(finding: Finding) -> Markup:
    return elements.chart(witness_figure(finding.witness)) + elements.chart(deviation_figure(finding))
