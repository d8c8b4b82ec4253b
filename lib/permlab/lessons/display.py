"""Figures and controls in Jupyter.

GitHub shows neither plotly figures nor widgets. So while `make notebooks` stores the outputs, it sets
`PERMLAB_STILLS`, under which a control is left out, and turns each figure into a PNG.
"""

import json
import os
from collections.abc import Callable
from typing import Any

import plotly.graph_objects as go
from IPython.display import display
from ipywidgets import VBox, interactive, interactive_output

from permlab.errors import PermlabError
from permlab.figures.theme import CONFIG

PLOTLY = "application/vnd.plotly.v1+json"


def show(*figures: go.Figure) -> None:
    """Show figures, without plotly's button that uploads them."""
    for figure in figures:
        display({PLOTLY: json.loads(figure.to_json()) | {"config": CONFIG}}, raw=True)


def explore(draw: Callable[..., None], **controls: Any) -> None:
    """Call `draw` again whenever a control moves. Controls are written as for `ipywidgets.interact`."""

    def guarded(**values: Any) -> None:
        try:
            draw(**values)
        except PermlabError as error:
            print(error)

    widgets = {name: interactive.widget_from_abbrev(control) for name, control in controls.items()}
    if os.environ.get("PERMLAB_STILLS"):
        return draw(**{name: widget.value for name, widget in widgets.items()})
    for name, widget in widgets.items():
        widget.description, widget.continuous_update = widget.description or name, False
    return display(VBox([*widgets.values(), interactive_output(guarded, widgets)]))
