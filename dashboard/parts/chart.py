"""Showing the library's figures, through `chart.js` and the copy of plotly.js that ships with plotly."""

from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
import streamlit as st
from plotly.offline import get_plotlyjs

from parts import events, presentation, session, share
from parts.session import Event
from permlab.figures import chart, explorer, turntable
from permlab.figures.plots import dots
from permlab.figures.table import Table, table_of
from permlab.figures.theme import CONFIG

_CONFIG = CONFIG | {"modeBarButtonsToRemove": ["select2d", "lasso2d", "toImage"]}
_SOURCES = {"chart": chart.source, "explorer": explorer.source, "turntable": turntable.source}
"""The pictures that the library draws, each with its script and its style sheet."""
_SAVE = """<div class="permlab-save" role="group" aria-label="Save this figure">Save
<button data-format="png">PNG</button><button data-format="svg">SVG</button><button data-format="xlsx">Data</button>
</div>"""


@st.cache_resource(show_spinner=False)
def _loader() -> Callable[..., Any]:
    script = f"if (!window.Plotly) {{\n{get_plotlyjs()}\n}}\nexport default function () {{}}"
    return st.components.v2.component("permlab_loader", js=script)


@st.cache_resource(show_spinner=False)
def _component(name: str) -> Callable[..., Any]:
    library, style = _SOURCES[name]() if name in _SOURCES else ("", "")
    parts = ("save", "fit", "linked", name) if name in ("explorer", "turntable") else ("save", "fit", name)
    files = (Path(__file__).with_name(f"{part}.js") for part in parts)
    script = library + "".join(file.read_text(encoding="utf-8") for file in files)
    html = f'<div class="permlab-figure"><div class="permlab-{name}"></div>{_SAVE}</div>'
    return st.components.v2.component(f"permlab_{name}", html=html, css=style or None, js=script, isolate_styles=False)


def load_plotly() -> None:
    """Call once for each run of the script, outside any fragment. The browser keeps the file."""
    _loader()(key="plotly-loader")


def show(name: str, figure: go.Figure, least_height: int = 0) -> None:
    """Draw a figure in place of the last one of that name. To fit the screen, it may shrink down to `least_height`."""
    data = {"figure": figure.to_json(), "height": figure.layout.height, "leastHeight": least_height, "config": _CONFIG}
    share.add_figure(name, figure)
    mount("chart", name, data, lambda: table_of(figure), figure.layout.title.text)


def on_click(name: str, handler: Callable[[Any], object]) -> None:
    """Pass the `customdata` of each point that is clicked in that figure to `handler`. Call it before any slow work."""
    events.handle(f"click-{name}", lambda click: handler(click.value))


def board(data: dict[str, Any], on_move: Callable[[dict[str, Any]], None]) -> None:
    """The plane of `board.js`, on which points are dragged."""
    points = {"X": data["state"]["x"], "Y": data["state"]["y"], "key": data["state"]["key"]}
    mount("board", "board", data, lambda: table_of(dots(points, "feature 1", "feature 2")), listener=on_move)


def mount(
    component: str,
    name: str,
    data: dict[str, Any],
    table: Callable[[], Table],
    title: str | None = None,
    listener: Callable[[Any], object] = lambda event: None,
) -> None:
    """Draw `data` with the script of a `component`. The Save button asks for its `table`."""
    key, data = f"{component}-{name}", data | {"name": name, "zoom": presentation.zoom()}

    def heard() -> None:
        if event := st.session_state[key].get("event"):
            listener(event)

    workbooks = session.current().workbooks.setdefault(key, {})

    def make_workbook(request: Event) -> None:
        from permlab.figures.export import workbook  # Importing openpyxl would delay every first page.

        workbooks[request.value] = b64encode(workbook(table(), title)).decode()

    events.handle(f"save-{name}", make_workbook)
    events.handle(f"saved-{name}", lambda receipt: workbooks.pop(receipt.value, None))
    _component(component)(key=key, data=data | {"workbooks": workbooks}, on_event_change=heard)
