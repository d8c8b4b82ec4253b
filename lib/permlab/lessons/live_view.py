"""The figures of a watched run below a notebook's cell. They are replaced as the training goes on."""

import os
import time
from contextlib import suppress
from typing import Any

from IPython.display import DisplayHandle
from plotly.io.base_renderers import PlotlyRenderer

from permlab.figures import CONFIG, beside
from permlab.figures.rotations import orientations_figure
from permlab.figures.theme import literal
from permlab.figures.watched import curve_names, watched_curves, watched_layers, watched_orbit, watched_permutohedron
from permlab.runs.watched import Watched
from permlab.watching.sphere import as_orientations

_HEIGHT, _MOST_CURVES = 280, 3
_LEAST_SECONDS, _PAUSES = 1.0, 50
"""Between two updates lie a second, and 50 times as long as the last one took, at least."""


class LiveView:
    """Where outputs are stored as still pictures, under `PERMLAB_STILLS`, it shows only the end, and no widget."""

    def __init__(self, name: str) -> None:
        self._name, self._next = name, 0.0
        self._is_still = bool(os.environ.get("PERMLAB_STILLS"))
        self._handles: dict[str, DisplayHandle] = {}
        self._widget: Any = None

    @property
    def is_due(self) -> bool:
        return not self._is_still and time.monotonic() >= self._next

    def show(self, run: Watched) -> None:
        started, runs, is_first = time.monotonic(), {self._name: run}, not self._handles
        self._put("state", {"text/plain": f"Watched as {self._name}: {run.state}, step {run.steps:,}"})
        curves = (
            watched_curves(runs, name, _HEIGHT).update_yaxes(title=literal(name.replace("_", " ")))
            for name in curve_names(runs)[:_MOST_CURVES]
        )
        figures = {"curves": beside(*curves).update_layout(margin_t=70), "layers": watched_layers(run, _HEIGHT)}
        if run.sphere:
            figures["sphere"] = orientations_figure({"Each orientation": as_orientations(run.sphere)[0]})
        elif not self._is_still:
            figures["orbit"] = watched_orbit(run, _HEIGHT)
        for place, figure in figures.items():
            if figure is not None:
                self._put(place, PlotlyRenderer(CONFIG).to_mimebundle(figure.to_dict()))
        if not self._is_still and (picture := watched_permutohedron(run)):
            with suppress(ImportError):  # The widget needs the extra `notebooks`.
                self._explore(picture)
        cost = 0.0 if is_first else time.monotonic() - started  # The first time, plotly loads its modules.
        self._next = time.monotonic() + max(_LEAST_SECONDS, _PAUSES * cost)

    def _put(self, place: str, bundle: dict[str, Any]) -> None:
        if place in self._handles:
            self._handles[place].update(bundle, raw=True)
        else:
            self._handles[place] = DisplayHandle()
            self._handles[place].display(bundle, raw=True)

    def _explore(self, picture: dict[str, Any]) -> None:
        from permlab.lessons.explorer import ExplorerWidget

        if self._widget is None:
            self._widget = ExplorerWidget(picture=picture)
            DisplayHandle().display(self._widget)
        self._widget.picture = picture
