"""The interactive permutohedron on a page. Its controls act in the browser, and then report to the link."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import streamlit as st

from parts import chart, link, session
from permlab._core import PermlabError, number, one_of, whole_number
from permlab.figures.explorer import Frame
from permlab.figures.table import Table

NAME = "permutohedron"


@dataclass(frozen=True)
class State:
    """What the controls are set to."""

    vertex: int
    camera: tuple[float, float] | None
    """Azimuth and elevation in degrees. Without one, the camera faces the vertex."""
    toward: str = "centre"
    epsilon: float = 0.0
    time: int = 100
    """The training time, in per cent."""
    moves: str = "input"
    """Whether the tangents move the `input` or the positional `encoding`."""


def listen(*settings: str, picture: str = NAME) -> None:
    """Write the user's changes of these settings to the link. Call it before any slow work."""

    def write(report: dict[str, Any]) -> None:
        link.write(**{name: value for name, value in report["changes"].items() if name in settings})
        session.current().last_edit = report["edit"]

    chart.on_click(picture, write)


def training_time() -> int:
    return link.read("time", 100, lambda text: whole_number("time", link.value_of(text), 0, 100))


def read_state(picture: dict[str, Any], time: int) -> State:
    """The state that the link asks for, checked against the `explorer_data` that is to be shown."""
    last_vertex = len(picture["vertices"]) - 1
    vertex = link.read("vertex", 0, lambda text: whole_number("vertex", link.value_of(text), 0, last_vertex))
    lengths = {direction["name"]: direction["length"] for direction in picture["directions"]}
    toward = link.read("toward", "centre", lambda text: text if text in lengths else one_of("toward", text, lengths))
    reach = int(100 * lengths[toward] + 1e-6) / 100
    epsilon = link.read("epsilon", round(reach / 3, 2), lambda text: number("epsilon", link.value_of(text), most=reach))
    moves = link.read("moves", picture["moves"], lambda text: one_of("moves", text, ("encoding", "input")))
    has_encodings = all("encoding" in frame for panel in picture["panels"] for frame in panel["frames"])
    return State(vertex, camera(), toward, epsilon, time, moves if has_encodings else "input")


def camera() -> tuple[float, float] | None:
    return link.read("camera", None, _camera)


def _camera(text: str) -> tuple[float, float]:
    try:
        azimuth, elevation = map(float, text.split("/"))
    except ValueError:
        azimuth = elevation = float("nan")
    if not (abs(azimuth) <= 360 and abs(elevation) <= 90):
        raise PermlabError(f"{text!r} is not a view; give an azimuth and an elevation in degrees, such as 120/-20")
    return azimuth, elevation


def show(picture: dict[str, Any], height: int, state: State | None = None, identity: str = "") -> None:
    """Draw `explorer_data`. Without a `state`, what the user does stays in the browser."""
    data = {"picture": picture, "height": height, "identity": identity}
    data |= {"state": state and asdict(state), "lastEdit": session.current().last_edit}
    chart.mount("explorer", NAME, data, lambda: _table(picture), "The output at each vertex")


def send_history(identity: str, frames: Sequence[Sequence[Frame]]) -> None:
    """Add earlier frames to each panel of the picture of that `identity`. Call it last, since they take time."""
    _history()(key="history", data={"identity": identity, "frames": frames})


@st.cache_resource(show_spinner=False)
def _history() -> Callable[..., Any]:
    script = Path(__file__).with_name("history.js").read_text(encoding="utf-8")
    return st.components.v2.component("permlab_history", js=script)


def _table(picture: dict[str, Any]) -> Table:
    if "answers" in (first := picture["panels"][0]["frames"][0]):
        return Table(("order", "answer"), list(zip(picture["names"], first["answers"], strict=True)))
    frames = [
        (panel["title"], frame, _slopes(picture, frame)) for panel in picture["panels"] for frame in panel["frames"]
    ]
    tangents = list(dict.fromkeys(column for _, _, slopes in frames for column in slopes))
    rows = [
        (title, frame["step"], name, output, *(slopes[each][vertex] if each in slopes else None for each in tangents))
        for title, frame, slopes in frames
        for vertex, (name, output) in enumerate(zip(picture["names"], frame["outputs"], strict=True))
    ]
    return Table(("panel", "step", "order", picture["label"], *tangents), rows)


def _slopes(picture: dict[str, Any], frame: Frame) -> dict[str, Sequence[float]]:
    """For each tangent and each thing that it can move, a column's name and the slope at every vertex."""
    return {
        f"slope toward {direction['name']}, moving the {moved}": slopes
        for moved, part in (("input", frame), ("encoding", frame.get("encoding", {})))
        for direction, slopes in zip(picture["directions"], zip(*part.get("slopes", []), strict=True), strict=False)
    }
