"""Permutohedron: every order of three or four positions as a vertex, coloured by a model's output."""

import streamlit as st

from parts import chart, frame, inputs, link, runs, soft_step
from permlab.datasets.typed import format_example
from permlab.diagnosis.landscape import Landscape, Tangent, gradient_field, landscape, tangents_at, walk
from permlab.errors import whole_number
from permlab.figures.permutohedron import Panel, permutohedron_figure, tangent_name, vertex_names
from permlab.training.run import Run
from permlab.training.shelf import StoredRun

ON_POSITIONS = ("vertex", "toward", "epsilon")


def show() -> None:
    frame.heading(
        "Permutohedron",
        "Each vertex is one order, and the faces blend them. Drag to turn the solid, and click a vertex for its "
        "tangents. Slide **ε**, move **Training time** back, or remove one position for a hexagon.",
    )
    with st.sidebar:
        first = runs.choose("max-transformer", resets=["other", "example", "input", "positions", *ON_POSITIONS])
        chosen_runs = runs.choose_other(first, "max-transformer-birkhoff")
        chosen = inputs.choose(first)
        offered = [str(position + 1) for position in range(chosen.example.n)]
        picked = link.choices(
            "Positions to permute: three or four", "positions", offered, offered[-4:], resets=ON_POSITIONS
        )
        time = link.integer("Training time", "time", 100, 0, 100, st.slider, format="%d%%")
        gradient = link.switch(
            "Draw the gradient", "gradient", help="White arrows: the gradient, projected onto each face."
        )
        device = runs.device_choice()
    positions = [int(position) - 1 for position in picked]

    def draw(current: list[StoredRun]) -> None:
        loaded = [run.at(run.steps * time // 100) for run in runs.load_all(current, device)]
        views = [
            _landscape((stored.folder, stored.version, run.steps, device, chosen.key), run, chosen, positions)
            for stored, run in zip(current, loaded, strict=False)
        ]
        if views:
            _draw(current, loaded, views, chosen, gradient)

    runs.follow(chosen_runs, draw)


@st.cache_resource(max_entries=32, show_spinner=False)
def _landscape(identity: object, _run: Run, _chosen: inputs.Chosen, positions: list[int]) -> Landscape:
    _run.read(_chosen.example)
    return landscape(_run.output(_chosen.label), _chosen.example, positions)


def _draw(
    current: list[StoredRun], loaded: list[Run], views: list[Landscape], chosen: inputs.Chosen, gradient: bool
) -> None:
    names = vertex_names(views[0])
    vertex = link.read("vertex", 0, lambda text: whole_number("vertex", link.value_of(text), 0, len(names) - 1))
    models, example = [run.output(chosen.label) for run in loaded], chosen.example
    tangents = [tangents_at(model, example, view, vertex) for model, view in zip(models, views, strict=True)]
    picture = st.container()
    target, distance = soft_step.choose(tangents[0])
    walks = [walk(model, example, view, vertex, target, distance) for model, view in zip(models, views, strict=True)]
    soft_step.show(walks[0].step, names[vertex])

    panels = []
    for index, column in enumerate(st.columns(len(views), gap="large")):
        run, view = loaded[index], views[index]
        title = f"{run.settings.title}, step {run.steps:,}"
        field = gradient_field(models[index], example, view) if gradient else None
        panels.append(Panel(title, view, tangents[index], walks[index].point, field))
        with column:
            st.subheader(run.settings.title, anchor=False)
            runs.caption(current[index])
            spread, here, there = st.columns(3)
            spread.metric("Range over vertices", f"{view.spread:.3g}")
            here.metric(f"At {names[vertex]}", f"{view.at_vertices[vertex]:.4g}")
            there.metric("At the ◇", f"{walks[index].output:.4g}")
            _table(tangents[index])
    with picture:
        figure = permutohedron_figure(panels, vertex, chosen.quantity, 440)
        chart.show("permutohedron", figure, on_click=lambda clicked: link.write(vertex=clicked))
        frame.small(_describe(views[0], vertex, chosen))


def _describe(view: Landscape, vertex: int, chosen: inputs.Chosen) -> str:
    name, places = vertex_names(view)[vertex], ", ".join(str(place + 1) for place in view.positions.tolist())
    text = f"Vertex {name}: letters are the elements given at positions {places}."
    if chosen.example.x.shape[-1] == 1 and len(chosen.example.values) == 1:
        text += f" The model reads {format_example(chosen.example.permute(view.order_at(vertex, chosen.example.n)))}."
    return f"{text} Orange tangents follow swaps; pink leads to the centre."


def _table(tangents: list[Tangent]) -> None:
    columns = {
        "Tangent toward": [tangent_name(tangent) for tangent in tangents],
        "Slope at the vertex": [f"{tangent.slope:+.3g}" for tangent in tangents],
        "Change at its end": [f"{tangent.change:+.3g}" for tangent in tangents],
    }
    st.table(columns, hide_index=True)
