"""Figures and controls in Jupyter.

GitHub shows neither plotly figures nor widgets, and a widget keeps its callback's errors to itself. So under
`PERMLAB_STILLS` a control is left out, and its drawing function is called directly. `make notebooks` stores what that
shows. The tests set it to `sweep`, under which each control is also tried, unseen, at its other settings.
"""

import os
from collections.abc import Callable
from typing import Any

import plotly.graph_objects as go
from IPython.display import display
from IPython.utils.capture import capture_output
from ipywidgets import VBox, interactive, interactive_output

from permlab._core import PermlabError
from permlab.figures import CONFIG
from permlab.runs.store import RECORDED, find_run
from permlab.training import Run, load_run

PLOTLY = "application/vnd.plotly.v1+json"


def recorded(name: str) -> Run:
    """A run that ships with permlab, such as `max-deepsets`, on the CPU."""
    return load_run(find_run(RECORDED + name).folder, device="cpu")


def show(*figures: go.Figure) -> None:
    """Show figures, without plotly's button that uploads them. Plotly picks the renderer for JupyterLab or Colab."""
    for figure in figures:
        figure.show("plotly_mimetype" if os.environ.get("PERMLAB_STILLS") else None, config=CONFIG)


def explore(draw: Callable[..., None], **controls: Any) -> None:
    """Call `draw` again whenever a control moves. Controls are written as for `ipywidgets.interact`."""

    def guarded(**values: Any) -> None:
        try:
            draw(**values)
        except PermlabError as error:
            print(error)

    widgets = {name: interactive.widget_from_abbrev(control) for name, control in controls.items()}
    for name, widget in widgets.items():
        widget.description, widget.continuous_update = widget.description or name.replace("_", " "), False
        widget.style.description_width, widget.layout.width = "9em", "32em"
    if os.environ.get("PERMLAB_STILLS"):
        return _draw_still(draw, widgets)
    return display(VBox([*widgets.values(), interactive_output(guarded, widgets)]))


def _draw_still(draw: Callable[..., None], widgets: dict[str, Any]) -> None:
    start = {name: widget.value for name, widget in widgets.items()}
    settings = ", ".join(f"{each.description} = {getattr(each, 'label', each.value)}" for each in widgets.values())
    print(f"[Run this cell to get its controls. Shown at {settings}.]")
    draw(**start)
    if os.environ["PERMLAB_STILLS"] == "sweep":
        with capture_output():
            for name, widget in widgets.items():
                for value in _other_settings(widget):
                    draw(**start | {name: value})


def _other_settings(widget: Any) -> list[Any]:
    """Every choice of a menu, both ends of a slider, or a switch's other position."""
    if hasattr(widget, "options"):
        values = [option[1] if isinstance(option, tuple) else option for option in widget.options]
    elif hasattr(widget, "max"):
        values = [widget.min, widget.max]
    else:
        values = [False, True] if isinstance(widget.value, bool) else []
    return [value for value in values if value != widget.value]
