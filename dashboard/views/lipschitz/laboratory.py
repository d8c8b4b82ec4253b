"""The laboratory, in which the user drags the points of two sets and the columns of a key."""

import time
from fractions import Fraction
from typing import Any

import streamlit as st
import torch
from torch import Tensor

from parts import brackets, chart, events, frame, keys, link, live, runs, share
from parts.session import Event
from permlab._core import PermlabError, as_generator, one_of, whole_number
from permlab._core.parsing import format_matrix, parse_matrix
from permlab.figures.board import arranged, board_data, columns_figure, fitted, search_film
from permlab.figures.lipschitz import pair_figure
from permlab.sorting.collisions import with_common_points
from permlab.sorting.keys import checked_key
from permlab.sorting.products import colliding_size, never_universal_up_to, product_collision
from permlab.sorting.ratios import pair_distances
from permlab.sorting.search.starts import as_pair
from permlab.symmetry import orbit_distance

MAX_COLUMNS = 12
BRACKET, UNIVERSALITY, FORMULA = "bracket", "universality", "formula"


def show() -> None:
    frame.hint(
        "Drag the blue and orange points until the sorted columns agree while the sets do not. Drag a green square to "
        "turn the key, or click it to see its projections. Then let the search try, or the formula."
    )
    with st.sidebar:
        key, n, device = keys.choose("[I 1]"), keys.points(), runs.device_choice()
    assert key is not None
    if len(checked_key(key)) != 2 or key.shape[1] > MAX_COLUMNS:
        raise PermlabError(
            f"the laboratory draws keys of 2 rows and at most {MAX_COLUMNS} columns; see others in Constants"
        )
    chart.on_click("board", lambda column: link.write(direction=column + 1))
    _buttons(key, n, device)
    with st.container():
        if answer := _answer(key, n, device):
            frame.notice(answer)
    live.fragment(lambda: _bench(key, n))


def _answer(key: Tensor, n: int, device: str) -> str | None:
    """The link holds only the question, so that an answer is always computed for the key that is on show."""
    asked = link.read(keys.ASKED, None, lambda text: one_of("question", text, (BRACKET, UNIVERSALITY, FORMULA)))
    if asked == FORMULA:
        if not _follows_key(key, n):
            return f"The formulas have no collision of {n} points for {key.shape[1]} directions."
        return (
            f"Drag a green square, and the sets follow: any {key.shape[1]} directions collide on {n} points. "
            "This is proven. The points are computed exactly, and rounded for the drawing."
        )
    if asked == BRACKET:
        with st.spinner("Searching and proving"):
            return brackets.of(key, n, device).finish().summary
    return keys.decide(key.tolist(), n)[1] if asked else None


def _follows_key(key: Tensor, n: int) -> bool:
    """Whether the board shows the formula's collision, wherever the key's columns are dragged."""
    return link.get(keys.ASKED) == FORMULA and key.shape[1] <= never_universal_up_to(n, 2)


def _formula(key: Tensor, near: Tensor) -> Tensor:
    """The key's collision, of the size of the pair `near`. Its half turn collides too, and the nearer one is taken."""
    n = near.shape[1]
    collision = product_collision([[Fraction(entry) for entry in column] for column in key.T.tolist()], n)
    assert collision is not None
    pair = arranged(as_pair(with_common_points(collision, n)), key)
    return min(pair, -pair, key=lambda turned: float(orbit_distance(turned, near).sum()))


def _sets(n: int) -> Tensor:
    """The pair in the link, or a random one."""

    def parse(text: str) -> Tensor:
        points = torch.tensor(parse_matrix(text, "a set"), dtype=torch.float64)
        if points.shape != (n, 2):
            raise PermlabError(f"a set must have {n} rows of 2 numbers")
        return points

    drawn = fitted(torch.randn(2, n, 2, generator=as_generator(3), dtype=torch.float64)).round(decimals=2)
    return torch.stack([link.read(name, default, parse) for name, default in zip("xy", drawn, strict=True)])


def _direction(count: int) -> int:
    """The column of the key whose projections are drawn, counted from 1. If the key has lost it, that is the last."""
    chosen = link.read("direction", count, lambda text: whole_number("direction", link.value_of(text), 1, MAX_COLUMNS))
    return min(chosen, count)


def _store(pair: Tensor) -> None:
    link.write(**{name: str(points.tolist()).replace(" ", "") for name, points in zip("xy", pair, strict=True)})


def _moved(event: dict[str, Any]) -> None:
    """In mid-drag the state stays in the session, so that the browser's history gets one entry for each drag."""
    st.session_state["dragged"] = None if event["done"] else event
    if not event["done"]:
        return
    _store(torch.tensor([event["x"], event["y"]], dtype=torch.float64))
    is_formula = link.get(keys.ASKED) == FORMULA
    if event["held"] == "key":
        rows = [list(row) for row in zip(*event["key"], strict=True)]
        link.write(key=format_matrix(rows), source=None, asked=FORMULA if is_formula else None)
        link.write(direction=event["column"] + 1)
    elif is_formula:
        link.write(asked=None)
    st.session_state["page changed"] = event["held"] == "key" or is_formula


def _bench(key: Tensor, n: int) -> None:
    if st.session_state.pop("page changed", False):
        st.rerun()  # the key in the sidebar and the answer are outside this fragment
    pair, is_point_held = _sets(n), False
    if (dragged := st.session_state.get("dragged")) and len(dragged["x"]) == n:
        pair = torch.tensor([dragged["x"], dragged["y"]], dtype=torch.float64)
        key = torch.tensor(dragged["key"], dtype=torch.float64).T
        is_point_held = dragged["held"] != "key"
    if _follows_key(key, n) and not is_point_held:
        pair = _formula(key, pair)

    left, right = st.columns(2, gap="large")
    with left:
        more = {"film": st.session_state.pop("film", None), "column": _direction(key.shape[1]) - 1}
        chart.board(board_data(pair, key) | more, _moved)
    with right:
        before, after = (float(distance) for distance in pair_distances(pair[0], pair[1], key))
        distance, output, ratio = st.columns(3)
        distance.metric("Orbit distance", f"{before:.3g}")
        is_collision = 0 < after < keys.COLLISION * before
        frame.metric(output, "Output distance", f"{after:.3g}", is_collision)
        frame.metric(ratio, "Ratio of this pair", f"{after / before:.3g}" if before else "none", is_collision)
        title = f"Orbit distance {before:.3g}, output {after:.3g}"
        share.add_figure("pair", pair_figure(pair[0], pair[1], key, title, column=more["column"]))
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

    def collide(_: Event) -> None:
        size = colliding_size(key.shape[1], 2, keys.MAX_POINTS)
        if size is None:
            raise PermlabError(
                f"the formulas need more than {keys.MAX_POINTS} points for {key.shape[1]} directions; "
                f"choose a key of at most {never_universal_up_to(keys.MAX_POINTS, 2)} columns"
            )
        link.write(n=size, x=None, y=None, asked=FORMULA)

    with st.container(horizontal=True):
        with frame.messages():
            events.button("Search for the worst pair", search, type="primary")
        with frame.messages():
            events.button("Decide universality", decide)
        with frame.messages():
            events.button("Collide by formula", collide)
        events.button("Start again", lambda _: link.write(x=None, y=None, asked=None))
