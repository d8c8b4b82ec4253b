"""Permutohedron: every order of three or four positions as a vertex, coloured by a model's output."""

import streamlit as st

from parts import chart, frame, inputs, link, runs
from permlab.diagnosis.landscape import Landscape, landscape, tangents_at
from permlab.errors import whole_number
from permlab.figures.permutohedron import Panel, permutohedron_figure, tangent_name, vertex_names
from permlab.training.run import Run
from permlab.training.shelf import StoredRun


def show() -> None:
    frame.heading(
        "Permutohedron",
        "Each vertex is one order, and the faces blend them. Drag to turn the solid, and click a vertex for its "
        "tangents. Move **Training time** back to the start, or remove one position for a hexagon.",
    )
    with st.sidebar:
        first = runs.choose("max-transformer", resets=["other", "example", "input", "positions", "vertex"])
        chosen_runs = runs.choose_other(first, "max-transformer-birkhoff")
        chosen = inputs.choose(first)
        offered = [str(position + 1) for position in range(chosen.example.n)]
        picked = link.choices(
            "Positions to permute: three or four", "positions", offered, offered[-4:], resets=["vertex"]
        )
        time = link.integer("Training time", "time", 100, 0, 100, st.slider, format="%d%%")
        device = runs.device_choice()
    positions = [int(position) - 1 for position in picked]

    def draw(current: list[StoredRun]) -> None:
        loaded = [run.at(run.steps * time // 100) for run in runs.load_all(current, device)]
        views = [
            _landscape((stored.folder, stored.version, run.steps, device, chosen.key), run, chosen, positions)
            for stored, run in zip(current, loaded, strict=False)
        ]
        if views:
            _draw(current, loaded, views, chosen)

    runs.follow(chosen_runs, draw)


@st.cache_resource(max_entries=32, show_spinner=False)
def _landscape(identity: object, _run: Run, _chosen: inputs.Chosen, positions: list[int]) -> Landscape:
    _run.read(_chosen.example)
    return landscape(_run.output(_chosen.label), _chosen.example, positions)


def _draw(current: list[StoredRun], loaded: list[Run], views: list[Landscape], chosen: inputs.Chosen) -> None:
    names = vertex_names(views[0])
    vertex = link.read("vertex", 0, lambda text: whole_number("vertex", link.value_of(text), 0, len(names) - 1))
    panels = [
        Panel(
            f"{run.settings.title}, step {run.steps:,}",
            view,
            tangents_at(run.output(chosen.label), chosen.example, view, vertex),
        )
        for run, view in zip(loaded, views, strict=True)
    ]
    figure = permutohedron_figure(panels, vertex, chosen.quantity, 440)
    chart.show("permutohedron", figure, on_click=lambda clicked: link.write(vertex=clicked))

    for column, stored, panel in zip(st.columns(len(panels), gap="large"), current, panels, strict=True):
        with column:
            spread, here = st.columns(2)
            spread.metric("Range over the vertices", f"{panel.view.spread:.3g}")
            here.metric(f"Output in the order {names[vertex]}", f"{panel.view.at_vertices[vertex]:.4g}")
            st.table(
                {
                    "Tangent toward": [tangent_name(tangent) for tangent in panel.tangents],
                    "Slope at the vertex": [f"{tangent.slope:+.3g}" for tangent in panel.tangents],
                    "Change at its end": [f"{tangent.change:+.3g}" for tangent in panel.tangents],
                },
                hide_index=True,
            )
            st.text(f"{stored.name}: {runs.status(stored)}")
