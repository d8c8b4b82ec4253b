"""Two sets and a key to drag about."""

import time
from typing import Any

import streamlit as st
import torch
from torch import Tensor

from parts import chart, events, frame, keys, link, live, runs
from parts.session import Event
from permlab._core import PermlabError, as_generator
from permlab._core.parsing import format_matrix, parse_matrix
from permlab.figures.board import board_data, columns_figure, fitted, search_film
from permlab.sorting.lipschitz import lipschitz
from permlab.sorting.ratios import checked_key, pair_distances
from permlab.sorting.search.worst_pair import SearchStep

MAX_COLUMNS = 12


def show() -> None:
    frame.hint(
        "Drag the blue and orange points until the sorted columns agree while the sets do not. Drag a green square to "
        "turn the key, or click it to see its projections. Then let the search try."
    )
    with st.sidebar:
        key, n, device = keys.choose("[I 1]"), keys.points(), runs.device_choice()
    assert key is not None
    if len(checked_key(key, n)) != 2 or key.shape[1] > MAX_COLUMNS:
        raise PermlabError(
            f"the laboratory draws keys of 2 rows and at most {MAX_COLUMNS} columns; see others in Constants"
        )
    _buttons(key, n, device)
    live.fragment(lambda: _bench(key, n))


def _sets(n: int) -> Tensor:
    """The pair in the link, or a random one."""

    def parse(text: str) -> Tensor:
        points = torch.tensor(parse_matrix(text, "a set"), dtype=torch.float64)
        if points.shape != (n, 2):
            raise PermlabError(f"a set must have {n} rows of 2 numbers")
        return points

    drawn = fitted(torch.randn(2, n, 2, generator=as_generator(3), dtype=torch.float64)).round(decimals=2)
    return torch.stack([link.read(name, default, parse) for name, default in zip("xy", drawn, strict=True)])


def _store(pair: Tensor) -> None:
    link.write(**{name: str(points.tolist()).replace(" ", "") for name, points in zip("xy", pair, strict=True)})


def _moved(event: dict[str, Any]) -> None:
    """In mid-drag the state stays in the session, so that the browser's history gets one entry for each drag."""
    st.session_state["dragged"] = None if event["done"] else event
    st.session_state["verdict"] = None
    if event["done"] and event["held"] == "key":
        link.write(key=format_matrix([list(row) for row in zip(*event["key"], strict=True)]), source=None)
        st.session_state["key moved"] = True
    elif event["done"]:
        _store(torch.tensor([event["x"], event["y"]], dtype=torch.float64))


def _bench(key: Tensor, n: int) -> None:
    if st.session_state.pop("key moved", False):
        st.rerun()  # the sidebar shows the key too
    with st.container():
        if (said := st.session_state.get("verdict")) and said[0] == (key.tolist(), n):
            frame.notice(said[1])
    pair = _sets(n)
    if (dragged := st.session_state.get("dragged")) and len(dragged["x"]) == n:
        pair = torch.tensor([dragged["x"], dragged["y"]], dtype=torch.float64)
        key = torch.tensor(dragged["key"], dtype=torch.float64).T

    left, right = st.columns(2, gap="large")
    with left:
        chart.board(board_data(pair, key) | {"film": st.session_state.pop("film", None)}, _moved)
    with right:
        before, after = (float(distance) for distance in pair_distances(pair[0], pair[1], key))
        distance, output, ratio = st.columns(3)
        distance.metric("Orbit distance", f"{before:.3g}")
        output.metric("Output distance", f"{after:.3g}")
        ratio.metric("Ratio, witnessed", f"{after / before:.3g}" if before else "none")
        chart.show("columns", columns_figure(pair, key))
    frame.small("Circles are X, diamonds are Y, and dotted lines are their best matching.")


def _buttons(key: Tensor, n: int, device: str) -> None:
    asked = key.tolist(), n

    def search(_: Event) -> None:
        steps: list[SearchStep] = []
        with st.spinner("Searching"):
            result = lipschitz(key, n, device=device, progress=steps.append)
        st.session_state["film"] = {"id": time.time(), "frames": search_film(_sets(n), steps, key)}
        _store(fitted(torch.stack(result.witness)))
        proven, witnessed = f"{result.lower_proven:.4g}, proven", f"{result.lower_witnessed:.4g}, witnessed"
        st.session_state["verdict"] = asked, f"The lower constant is at least {proven}, and at most {witnessed}."

    def decide(_: Event) -> None:
        verdict = keys.decide(*asked)
        if shown := verdict.collision or verdict.near_collision:
            _store(fitted(torch.stack(shown)))
        st.session_state["verdict"] = asked, verdict.verdict

    with st.container(horizontal=True):
        with frame.messages():
            events.button("Search for the worst pair", search, type="primary")
        with frame.messages():
            events.button("Decide universality", decide)
        events.button("Start again", lambda _: link.write(x=None, y=None))
