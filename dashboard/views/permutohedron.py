"""Permutohedron: every order of three or four positions as a vertex, coloured by a model's output."""

from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Any

import streamlit as st
import torch
from torch import Tensor

from parts import chart, explorer, frame, inputs, link, own_model, runs, share
from permlab import sharing
from permlab._core import PermlabError
from permlab.auditing.own_model import OwnModel
from permlab.birkhoff.schemes import SCHEMES, soft_permutations
from permlab.datasets.typed import format_example
from permlab.diagnosis.encoding import on_encoding, penalises_encoding
from permlab.diagnosis.landscape import Landscape, Tangent, landscape, tangents_at, walk
from permlab.figures.explorer import Frame, explorer_data, frame_data
from permlab.figures.permutohedron import direction_name
from permlab.figures.soft import matrix_figure, soft_graph_figure
from permlab.runs.store import RECORDED, StoredRun
from permlab.symmetry.batches import Batch, Graphs, Model
from permlab.training.run import Run

ON_POSITIONS = ("vertex", "toward", "epsilon", "camera")
_HEIGHT = 540
_BETWEEN = {
    "input": "A point between the vertices is a weighted mean of the input in several orders. That is another set, so "
    "even an invariant model may answer differently there, and may have steep slopes.",
    "encoding": "A point between the vertices keeps the set, and takes a weighted mean of the positional encoding in "
    "several orders. A penalty on the encoding makes these slopes small.",
}


def show() -> None:
    explorer.listen("time", "moves", *ON_POSITIONS)
    with st.sidebar:
        own = own_model.choose(resets=("positions", *ON_POSITIONS))
    frame.heading(
        "Permutohedron",
        "Each vertex is one order, so an invariant model is one flat colour. Drag to turn the solid, click a vertex "
        f"for its tangents, and slide **ε**.{'' if own else ' Press **Play** to watch the training.'}",
    )
    if own:
        _own(own)
    else:
        _runs()


@dataclass(frozen=True, eq=False)
class Measured:
    """One model, at one step of its training, on the permutohedron."""

    model: Model
    inputs: object
    view: Landscape
    frame: Frame

    @cached_property
    def encoded(self) -> Landscape:
        """The view whose tangents and walks move the positional encoding."""
        return on_encoding(self.model, self.inputs, self.view)


@dataclass(frozen=True, eq=False)
class Shown:
    title: str
    measured: Measured
    caption: str
    moves: str = "encoding"
    """What the model's penalty moves, or would move."""


def _positions(example: Batch) -> list[int]:
    offered = [str(position + 1) for position in range(example.n)]
    label = "Positions to permute: three or four"
    return [int(each) - 1 for each in link.choices(label, "positions", offered, offered[-4:], resets=ON_POSITIONS)]


@dataclass(frozen=True)
class Layers:
    """What is drawn besides the vertices. The gradient is that of the blends, so it shows them too."""

    blended: bool
    gradient: bool


def _layers() -> Layers:
    blended = link.switch("Show blended orders", "blended", help="Colour the faces by the output between the orders.")
    gradient = link.switch(
        "Draw the gradient", "gradient", help="White arrows: the gradient, projected onto each face."
    )
    return Layers(blended or gradient, gradient)


def _own(own: OwnModel) -> None:
    if own.example(0) is None:
        raise PermlabError(
            "the faces blend orders, and token ids or a list of edges cannot be blended; pass the part of the model "
            "that follows the embedding, or a model on dense Graphs"
        )
    with st.sidebar:
        reading = own_model.reading(own, resets=("positions", *ON_POSITIONS), summed=True)
        example = reading.example
        assert example is not None
        positions, layers = _positions(example), _layers()
    measured = _measure_own(reading.key, reading, positions, layers)
    shown = Shown(own_model.YOURS, measured, own.name)
    picture, state = _draw([shown], example, reading.quantity(summed=True))
    share.offer(lambda: sharing.permutohedron_page(picture, asdict(state)))


@st.cache_resource(max_entries=32, show_spinner="Running your model")
def _measure_own(identity: object, _reading: own_model.Reading, positions: list[int], layers: Layers) -> Measured:
    model, given = _reading.own.model, _reading.arguments["inputs"]
    view = landscape(model, positions=positions, faces=layers.blended, **_reading.arguments)
    return Measured(
        model, given, view, frame_data(model, given, view, blended=layers.blended, gradient=layers.gradient)
    )


def _runs() -> None:
    with st.sidebar:
        of_a_run = ["other", "example", "input", "moves", "positions", *ON_POSITIONS]
        first = runs.choose("max-transformer", resets=of_a_run)
        chosen_runs = runs.choose_other(first, "max-transformer-birkhoff")
        chosen = inputs.choose(first, resets=("positions", *ON_POSITIONS))
        positions = _positions(chosen.example)
        layers, device = _layers(), runs.device_choice()
    time, settings = explorer.training_time(), repr((device, chosen.key, positions, layers))

    def measured(stored: StoredRun, run: Run, step: int) -> Measured:
        """A snapshot never changes, so its cached numbers stay valid when a live run writes a new checkpoint."""
        kept = run.snapshot_at(step)
        version = stored.version if kept == run.steps else hash(run.snapshots[kept])
        return _measure((stored.folder, version, settings), run, kept, chosen, positions, layers)

    def draw(current: list[StoredRun]) -> None:
        loaded = runs.load_all(current, device)
        pairs, shown = list(zip(current, loaded, strict=False)), []
        for (stored, run), title in zip(pairs, runs.titles(current, loaded), strict=True):
            step = run.snapshot_at(run.steps * time // 100)
            moves = "encoding" if penalises_encoding(run.model.network, run.settings.penalty) else "input"
            shown.append(Shown(title, measured(stored, run, step), _caption(stored, run, step), moves))
        if shown:
            identity = repr(([stored.name for stored in current], settings))
            picture, state = _draw(shown, chosen.example, chosen.quantity, time, identity)
            history = [
                [measured(stored, run, step).frame for step in (*run.snapshots, run.steps)] for stored, run in pairs
            ]
            explorer.send_history(identity, history)
            panels = [panel | {"frames": frames} for panel, frames in zip(picture["panels"], history, strict=True)]
            share.offer(lambda: sharing.permutohedron_page(picture | {"panels": panels}, asdict(state)))

    runs.follow(chosen_runs, draw)


def _caption(stored: StoredRun, run: Run, step: int) -> str:
    """It names the step whose numbers are shown, which Training time may have set back."""
    place = runs.status(stored) if step == run.steps else f"as it was at step {step:,}"
    return f"{stored.name.removeprefix(RECORDED)}: {place}"


@st.cache_resource(max_entries=128, show_spinner=False)
def _measure(
    identity: object, _run: Run, step: int, _chosen: inputs.Chosen, positions: list[int], layers: Layers
) -> Measured:
    _run.read(_chosen.example)
    model, example = _run.at(step).output(_chosen.label), _chosen.example
    view = landscape(model, example, positions, faces=layers.blended)
    return Measured(
        model, example, view, frame_data(model, example, view, step, blended=layers.blended, gradient=layers.gradient)
    )


@cache
def _sampled_targets(size: int) -> dict[str, Tensor]:
    mask, tempered = torch.ones(1, size, dtype=torch.bool), (name for name in SCHEMES if SCHEMES[name].tempered)
    return {f"a {name} sample": soft_permutations(mask, None, name, seed=0)[0] for name in tempered}


def _draw(
    shown: list[Shown], example: Batch, quantity: str, time: int = 100, identity: str = ""
) -> tuple[dict[str, Any], explorer.State]:
    """Draw the picture and its tables. Returns the picture's data, and what its controls are set to."""
    view, panels = shown[0].measured.view, [(each.title, [each.measured.frame]) for each in shown]
    moves = "encoding" if all(each.moves == "encoding" for each in shown) else "input"
    picture = explorer_data(view, example, panels, quantity, _sampled_targets(view.polytope.n), moves)
    with st.container():  # A message about the link goes here, so that the picture keeps its place.
        state = explorer.read_state(picture, time)
    explorer.show(picture, _HEIGHT, state, identity)

    name = picture["names"][state.vertex]
    frame.small(_describe(view, state.vertex, name, example))
    frame.small(_BETWEEN[state.moves])
    target = next(each["matrix"] for each in picture["directions"] if each["name"] == state.toward)
    for index, (column, each) in enumerate(zip(st.columns(len(shown), gap="large"), shown, strict=True)):
        model, given = each.measured.model, each.measured.inputs
        view = each.measured.encoded if state.moves == "encoding" else each.measured.view
        walked = walk(model, given, view, state.vertex, torch.tensor(target, dtype=torch.float64), state.epsilon)
        with column:
            st.subheader(each.title, anchor=False)
            frame.small(each.caption)
            spread, here, there = st.columns(3)
            frame.metric(spread, "Range over vertices", f"{view.spread:.3g}", view.within_rounding, str(index))
            here.metric(f"At {name}", f"{view.at_vertices[state.vertex]:.4g}")
            there.metric(f"At the ◆, ε = {state.epsilon:g}", f"{walked.output:.4g}")
            _table(tangents_at(model, given, view, state.vertex))
    _soft_graph(walked.step)
    return picture, state


def _describe(view: Landscape, vertex: int, name: str, example: Batch) -> str:
    places = ", ".join(str(place + 1) for place in view.positions.tolist())
    text = f"Vertex {name}: this is the order of the elements that were given at positions {places}."
    if example.x.shape[2:] == (1,) and len(example.values) == 1:
        text += f" The model reads {format_example(example.permute(view.order_at(vertex, example.n)))}."
    return (
        f"{text} Each arrow leads toward a swap of two positions, or toward the centre. Its label gives the model's "
        "slope. Dashed arrows run through the inside."
    )


def _table(tangents: list[Tangent]) -> None:
    columns = {
        "Tangent toward": [direction_name(tangent.swap) for tangent in tangents],
        "Slope at the vertex": [f"{tangent.slope:+.3g}" for tangent in tangents],
        "Change at its end": [f"{tangent.change:+.3g}" for tangent in tangents],
    }
    st.table(columns, hide_index=True)


def _soft_graph(step: Tensor) -> None:
    """What the soft permutation does to a path with as many nodes."""
    path = torch.ones(len(step) - 1).diag(1) + torch.ones(len(step) - 1).diag(-1)
    mixed = Graphs(torch.ones(1, len(step), 1), path[None]).mix(step).adj[0]
    left, right = st.columns(2, gap="large")
    with left:
        chart.show("soft-graph", soft_graph_figure(mixed))
    with right:
        chart.show("soft-adjacency", matrix_figure(mixed, "Its adjacency, D A Dᵀ"))
