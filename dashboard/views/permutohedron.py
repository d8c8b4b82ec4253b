"""Permutohedron: every order of three or four positions as a vertex, coloured by a model's output."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import streamlit as st

from parts import chart, frame, inputs, link, own_model, runs, soft_step
from permlab._core import PermlabError, whole_number
from permlab.auditing.own_model import OwnModel
from permlab.datasets.typed import format_example
from permlab.diagnosis.landscape import Landscape, Tangent, gradient_field, landscape, tangents_at, walk
from permlab.figures.permutohedron import Panel, permutohedron_figure, tangent_name, vertex_names
from permlab.runs.store import StoredRun
from permlab.symmetry.batches import Batch, Model
from permlab.training.run import Run

ON_POSITIONS = ("vertex", "toward", "epsilon")


def show() -> None:
    chart.on_click("permutohedron", lambda vertex: link.write(vertex=vertex))
    with st.sidebar:
        own = own_model.choose(resets=("positions", *ON_POSITIONS))
    frame.heading(
        "Permutohedron",
        "Each vertex is one order, so an invariant model is one flat colour. Drag to turn the solid, and click a "
        f"vertex for its tangents. Slide **ε**, {'' if own else 'move **Training time** back, '}"
        "or remove one position for a hexagon.",
    )
    if own:
        _own(own)
    else:
        _runs()


@dataclass(frozen=True)
class Shown:
    title: str
    detail: str
    """What follows the title in the picture."""
    model: Model
    view: Landscape
    caption: Callable[[], None]


def _positions(example: Batch) -> list[int]:
    offered = [str(position + 1) for position in range(example.n)]
    label = "Positions to permute: three or four"
    return [int(each) - 1 for each in link.choices(label, "positions", offered, offered[-4:], resets=ON_POSITIONS)]


@dataclass(frozen=True)
class Layers:
    """What is drawn besides the vertices. The gradient is that of the blended inputs, so it shows them too."""

    blended: bool
    gradient: bool


def _layers() -> Layers:
    blended = link.switch("Show blended inputs", "blended", help="Colour the faces by the output between the orders.")
    gradient = link.switch(
        "Draw the gradient", "gradient", help="White arrows: the gradient, projected onto each face."
    )
    return Layers(blended or gradient, gradient)


def _own(own: OwnModel) -> None:
    if not own.mixable:
        raise PermlabError(
            "the faces blend orders, and token ids or a list of edges cannot be blended; pass the part of the model "
            "that follows the embedding, or a model on dense Graphs"
        )
    with st.sidebar:
        reading = own_model.reading(own, resets=("positions", *ON_POSITIONS), summed=True)
        positions, layers = _positions(reading.example), _layers()
    with reading.function() as model:
        view = _own_landscape(reading.key, model, reading.example, positions)
        shown = Shown(own_model.YOURS, "", model, view, lambda: frame.small(own.name))
        _draw([shown], reading.example, reading.quantity(summed=True), layers)


@st.cache_resource(max_entries=32, show_spinner="Running your model")
def _own_landscape(identity: object, _model: Model, _example: Batch, positions: list[int]) -> Landscape:
    return landscape(_model, _example, positions)


def _runs() -> None:
    with st.sidebar:
        first = runs.choose("max-transformer", resets=["other", "example", "input", "positions", *ON_POSITIONS])
        chosen_runs = runs.choose_other(first, "max-transformer-birkhoff")
        chosen = inputs.choose(first)
        positions = _positions(chosen.example)
        time = link.integer("Training time", "time", 100, 0, 100, st.slider, format="%d%%")
        layers, device = _layers(), runs.device_choice()

    def draw(current: list[StoredRun]) -> None:
        loaded = [run.at(run.steps * time // 100) for run in runs.load_all(current, device)]
        shown = [
            Shown(
                run.settings.title,
                f", step {run.steps:,}",
                run.output(chosen.label),
                _landscape((stored.folder, stored.version, run.steps, device, chosen.key), run, chosen, positions),
                partial(runs.caption, stored),
            )
            for stored, run in zip(current, loaded, strict=False)
        ]
        if shown:
            _draw(shown, chosen.example, chosen.quantity, layers)

    runs.follow(chosen_runs, draw)


@st.cache_resource(max_entries=32, show_spinner=False)
def _landscape(identity: object, _run: Run, _chosen: inputs.Chosen, positions: list[int]) -> Landscape:
    _run.read(_chosen.example)
    return landscape(_run.output(_chosen.label), _chosen.example, positions)


def _draw(shown: list[Shown], example: Batch, quantity: str, layers: Layers) -> None:
    models, views = [each.model for each in shown], [each.view for each in shown]
    names = vertex_names(views[0])
    vertex = link.read("vertex", 0, lambda text: whole_number("vertex", link.value_of(text), 0, len(names) - 1))
    tangents = [tangents_at(model, example, view, vertex) for model, view in zip(models, views, strict=True)]
    picture = st.container()
    target, distance = soft_step.choose(tangents[0])
    walks = [walk(model, example, view, vertex, target, distance) for model, view in zip(models, views, strict=True)]
    soft_step.show(walks[0].step, names[vertex])

    panels = []
    for index, column in enumerate(st.columns(len(views), gap="large")):
        view, title = views[index], shown[index].title + shown[index].detail
        field = gradient_field(models[index], example, view) if layers.gradient else None
        panels.append(Panel(title, view, tangents[index], walks[index].point, field))
        with column:
            st.subheader(shown[index].title, anchor=False)
            shown[index].caption()
            spread, here, there = st.columns(3)
            spread.metric("Range over vertices", f"{view.spread:.3g}")
            here.metric(f"At {names[vertex]}", f"{view.at_vertices[vertex]:.4g}")
            there.metric("At the ◇", f"{walks[index].output:.4g}")
            _table(tangents[index])
    with picture:
        figure = permutohedron_figure(panels, vertex, quantity, 440, layers.blended)
        chart.show("permutohedron", figure)
        frame.small(_describe(views[0], vertex, example))
        if layers.blended:
            frame.small(
                "A point on a face is a weighted mean of the input in several orders. That is another set, so even an "
                "invariant model may answer differently there."
            )


def _describe(view: Landscape, vertex: int, example: Batch) -> str:
    name, places = vertex_names(view)[vertex], ", ".join(str(place + 1) for place in view.positions.tolist())
    text = f"Vertex {name}: letters are the elements given at positions {places}."
    if example.x.shape[2:] == (1,) and len(example.values) == 1:
        text += f" The model reads {format_example(example.permute(view.order_at(vertex, example.n)))}."
    return f"{text} Orange tangents follow swaps; pink leads to the centre."


def _table(tangents: list[Tangent]) -> None:
    columns = {
        "Tangent toward": [tangent_name(tangent) for tangent in tangents],
        "Slope at the vertex": [f"{tangent.slope:+.3g}" for tangent in tangents],
        "Change at its end": [f"{tangent.change:+.3g}" for tangent in tangents],
    }
    st.table(columns, hide_index=True)
