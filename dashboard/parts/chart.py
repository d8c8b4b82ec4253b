"""Showing the library's figures, through `chart.js` and the copy of plotly.js that ships with plotly."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
import streamlit as st
from plotly.offline import get_plotlyjs

from permlab.figures.theme import CONFIG


@st.cache_resource(show_spinner=False)
def _component(name: str) -> Callable[..., Any]:
    if name == "loader":
        script = f"if (!window.Plotly) {{\n{get_plotlyjs()}\n}}\nexport default function () {{}}"
        return st.components.v2.component("permlab_loader", js=script)
    script = Path(__file__).with_name(f"{name}.js").read_text(encoding="utf-8")
    html = f'<div class="permlab-{name}"></div>'
    return st.components.v2.component(f"permlab_{name}", html=html, js=script, isolate_styles=False)


def load_plotly() -> None:
    """Call once for each run of the script, outside any fragment. The browser keeps the file."""
    _component("loader")(key="plotly-loader")


def show(name: str, figure: go.Figure, on_click: Callable[[Any], None] | None = None) -> None:
    """Draw a figure in place of the last one of that name. `on_click` gets the clicked point's `customdata`."""
    data = {"name": name, "figure": figure.to_json(), "height": figure.layout.height, "config": CONFIG}
    _mount("chart", f"chart-{name}", data, lambda event: on_click and on_click(event["value"]))


def board(data: dict[str, Any], on_move: Callable[[dict[str, Any]], None]) -> None:
    """The plane of `board.js`, on which points are dragged."""
    _mount("board", "board", data, on_move)


def _mount(component: str, key: str, data: dict[str, Any], listener: Callable[[Any], object]) -> None:
    def heard() -> None:
        if event := st.session_state[key].get("event"):
            listener(event)

    _component(component)(key=key, data=data, on_event_change=heard)
