"""An audit's report and a reproduced table, as pages to share."""

from markupsafe import Markup

from permlab.auditing import Report
from permlab.experiments import Reproduction
from permlab.reports import audit_page as audit_report, elements, results
from permlab.sharing.page import Page


def audit_page(report: Report, code: str = "") -> Page:
    """`code` is the source of a model from the gallery."""
    source = elements.small("The model has these lines:") + Markup("<pre>{}</pre>").format(code) if code else ""
    holds = (
        "the names of the model and its layers. For each finding, it holds the smallest input that fails, the outputs "
        "for it, and the line of code at fault with the path of its file"
    )
    return Page("Audit", elements.joined([source, audit_report.whole(report)]), holds)


def results_page(result: Reproduction) -> Page:
    return Page(result.title, results.page_body(result), "a table of results, and the hardware that measured them")
