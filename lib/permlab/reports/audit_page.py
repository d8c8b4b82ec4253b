"""An audit's report as HTML. The template escapes every name and message, so users' text stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from permlab.auditing import Finding, Report
from permlab.figures import CONFIG
from permlab.figures.audit import deviation_figure, witness_figure

_TEMPLATE = Path(__file__).with_name("audit.html").read_text(encoding="utf-8")
_MACROS: Any = Environment(autoescape=True).from_string(_TEMPLATE).module


def page(report: Report) -> str:
    """A whole document, which carries plotly.js and so works offline."""
    pictures = [_pictures(finding, index) for index, finding in enumerate(report.findings)]
    return str(_MACROS.page(report, pictures, Markup(get_plotlyjs())))


def fragment(report: Report) -> str:
    """The report without pictures or scripts, as a notebook shows it."""
    return str(_MACROS.part(_MACROS.whole(report, [])))


def section(name: str, subject: Report | Finding) -> str:
    """A report's `verdict` or `coverage`, or one `finding`, for a page that puts its own pictures between them."""
    return str(_MACROS.part(getattr(_MACROS, name)(subject)))


def _pictures(finding: Finding, index: int) -> Markup:
    figures = {"witness": witness_figure(finding.witness), "deviation": deviation_figure(finding)}
    options = {"full_html": False, "include_plotlyjs": False, "config": CONFIG}
    return Markup("").join(Markup(each.to_html(div_id=f"{name}-{index}", **options)) for name, each in figures.items())
