"""The only imports from a higher layer of the library. They let a result display itself, and save itself as HTML."""

from types import ModuleType
from typing import Any


def reports() -> ModuleType:
    """The package `permlab.reports`. It is loaded only when a page is asked for, so computing needs no plotly."""
    import permlab.reports

    return permlab.reports


def live_view(name: str) -> Any:
    """The figures of a watched run below a notebook's cell. Only in a notebook is it loaded, and plotly with it."""
    from permlab.lessons.live_view import LiveView

    return LiveView(name)
