"""The only import from a higher layer of the library. It lets a result display and save itself as HTML."""

from types import ModuleType


def reports() -> ModuleType:
    """The package `permlab.reports`. It is loaded only when a page is asked for, so computing needs no plotly."""
    import permlab.reports

    return permlab.reports
