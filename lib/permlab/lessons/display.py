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

EXPLORER = "application/vnd.permlab.explorer+json"
PLOTLY = "application/vnd.plotly.v1+json"
TURNTABLE = "application/vnd.permlab.turntable+json"
"""The type of an output that holds `turntable_data`."""


def recorded(name: str) -> Run:
    """Load a trained run that is installed with permlab.

    Args:
        name: The name of a folder in `bundled("data") / "runs"`, such as `"max-deepsets"`.

    Returns:
        The `Run`, with its model on the CPU.

    >>> recorded("max-deepsets").settings.title
    'deepsets on max'
    """
    return load_run(find_run(RECORDED + name).folder, device="cpu")


def show(*figures: go.Figure) -> None:
    """Show figures in a notebook, without plotly's button that uploads them.

    Args:
        *figures: Plotly figures, which are shown one below the other.

    >>> from unittest.mock import patch
    >>> from permlab.figures import heat
    >>> with patch("plotly.io.show") as drawn:  # In a notebook, the next line is all that you need.
    ...     show(heat([[1, 0], [0, 1]], "column", "row"))
    >>> drawn.call_count
    1
    """
    for figure in figures:
        figure.show("plotly_mimetype" if os.environ.get("PERMLAB_STILLS") else None, config=CONFIG)


def explore(draw: Callable[..., None], **controls: object) -> None:
    """Show sliders and menus in a notebook, and call a function again whenever one of them changes.

    Args:
        draw: A function that shows or prints something. It gets each control's value as a keyword argument.
        **controls: The controls, written as for `ipywidgets.interact`. A tuple `(least, most)` gives a slider, a list
            gives a menu, and a bool gives a check box.

    This example needs a notebook. Its slider starts in the middle, at n = 3.

    >>> explore(lambda n: print(n * n), n=(1, 5))  # doctest: +SKIP
    9
    """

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
