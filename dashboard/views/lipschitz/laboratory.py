"""The laboratory, in which the user drags the points of two sets and the columns of a key."""

import time
from typing import Any

import streamlit as st
import torch
from torch import Tensor

from parts import brackets, chart, events, frame, keys, link, live, runs
from parts.session import Event
from permlab._core import PermlabError, as_generator, one_of
from permlab._core.parsing import format_matrix, parse_matrix
from permlab.figures.board import arranged, board_data, columns_figure, fitted, search_film
from permlab.sorting.keys import checked_key
from permlab.sorting.ratios import pair_distances

MAX_COLUMNS = 12
BRACKET, UNIVERSALITY = "bracket", "universality"


def show() -> None:
    frame.hint(
        "Drag the blue and orange points until the sorted columns agree while the sets do not. Drag a green square to "
        "turn the key, or click it to see its projections. Then let the search try."
    )
    with st.sidebar:
        key, n, device = keys.choose("[I 1]"), keys.points(), runs.device_choice()
    assert key is not None
    if len(checked_key(key)) != 2 or key.shape[1] > MAX_COLUMNS:
        raise PermlabError(
            f"the laboratory draws keys of 2 rows and at most {MAX_COLUMNS} columns; see others in Constants"
        )
    _buttons(key, n, device)
    with st.container():
        if answer := _answer(key, n, device):
            frame.notice(answer)
    live.fragment(lambda: _bench(key, n))


def _answer(key: Tensor, n: int, device: str) -> str | None:
    """The link holds only the question, so that an answer is always computed for the key that is on show."""
    asked = link.read(keys.ASKED, None, lambda text: one_of("question", text, (BRACKET, UNIVERSALITY)))
    if asked == BRACKET:
        with st.spinner("Searching and proving"):
            return brackets.of(key, n, device).finish().summary
    return keys.decide(key.tolist(), n)[1] if asked else None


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
    if event["done"] and event["held"] == "key":
        link.write(key=format_matrix([list(row) for row in zip(*event["key"], strict=True)]), source=None, asked=None)
        st.session_state["key moved"] = True
    elif event["done"]:
        _store(torch.tensor([event["x"], event["y"]], dtype=torch.float64))


def _bench(key: Tensor, n: int) -> None:
    if st.session_state.pop("key moved", False):
        st.rerun()  # the sidebar shows the key too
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
        is_collision = 0 < after < keys.COLLISION * before
        frame.metric(output, "Output distance", f"{after:.3g}", is_collision)
        frame.metric(ratio, "Ratio, witnessed", f"{after / before:.3g}" if before else "none", is_collision)
        chart.show("columns", columns_figure(pair, key))
    legend = "Circles are X, diamonds are Y, and dotted lines are their best matching."
    if (pair[0][:, None] == pair[1]).all(2).any():
        legend += " A ringed point belongs to both sets. It only fills them up to n points: the others make the ratio."
    frame.small(legend)


def _buttons(key: Tensor, n: int, device: str) -> None:
    def search(_: Event) -> None:
        bracket = brackets.of(key, n, device)
        with st.spinner("Searching and proving"):
            found = arranged(torch.stack(bracket.finish().witness), key)
        film = {"id": time.time(), "frames": search_film(_sets(n), bracket.steps, found, key)}
        _store(found)
        link.write(asked=BRACKET)
        st.session_state["film"] = film

    def decide(_: Event) -> None:
        result = keys.decide(key.tolist(), n)[0]
        if shown := result.collision or result.near_collision or (result.weak_pair and result.weak_pair.witness):
            _store(arranged(torch.stack(shown), key))
        link.write(asked=UNIVERSALITY)

    with st.container(horizontal=True):
        with frame.messages():
            events.button("Search for the worst pair", search, type="primary")
        with frame.messages():
            events.button("Decide universality", decide)
        events.button("Start again", lambda _: link.write(x=None, y=None, asked=None))
