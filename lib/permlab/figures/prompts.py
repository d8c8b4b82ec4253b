"""Pictures of an order effect: the answers on the permutohedron, one reply, and the figures by position."""

from collections import Counter
from math import ceil
from typing import Any
from unicodedata import bidirectional

import plotly.graph_objects as go
import torch
from plotly.colors import hex_to_rgb, label_rgb

from permlab._core import PermlabError, plural
from permlab.diagnosis.lists import ListRecord, OrderEffect
from permlab.diagnosis.lists.designs import Order
from permlab.diagnosis.lists.merging import merged_points
from permlab.diagnosis.lists.summary import shortened
from permlab.figures.explorer import geometry
from permlab.figures.permutohedron import LIFT, UNLIT, scene
from permlab.figures.table import Table
from permlab.figures.theme import BLUE, GREY, INK, ORANGE, PALETTE, bare_axes, coordinates, figure, literal, share_ticks
from permlab.figures.traces import Trace, curve, labelled_bars, links, scatter
from permlab.language import position_names
from permlab.symmetry.permutohedron import Permutohedron, permutohedron

_NOT_ASKED = "#FFFFFF"
_COLOURS = PALETTE[:-1]
_MOST_BARS = 12
POINTS = {"scores": "score", "choice": "share of the votes", "ranking": "items ranked below it"}
"""What the points of an item are, for each kind of reply."""


def order_name(order: Order) -> str:
    """The items' numbers as given, from 1, as in `2143`."""
    return shortened(("" if len(order) < 10 else " ").join(str(item + 1) for item in order), 40)


def has_polytope(record: ListRecord) -> bool:
    return len(record.layout.movable) in (3, 4)


def answer_colours(record: ListRecord) -> dict[Any, str]:
    """A colour for each item of a short list, or else for each of the most frequent answers. The others are grey."""
    if record.returns != "value" and len(record.items) <= len(_COLOURS):
        return {item: _COLOURS[item] for item in sorted(record.first_with_rank.values())}
    counts = Counter(answers[0] for answers in record.answers.values() if answers[0] is not None)
    return {answer: colour for (answer, _), colour in zip(counts.most_common(), _COLOURS, strict=False)}


def answer_legend(record: ListRecord) -> list[tuple[str, str]]:
    """The text and the colour of each answer, with the number of orders in which it was given first."""
    counts, colours = Counter(answers[0] for answers in record.answers.values()), answer_colours(record)
    entries = [(f"{_answer_name(record, each, 30)} ({counts[each]})", colour) for each, colour in colours.items()]
    if others := sum(count for answer, count in counts.items() if answer not in colours):
        entries.append((f"another answer, or none ({others})", GREY))
    return entries


def vertex_orders(record: ListRecord) -> list[Order]:
    """The order at each vertex. An edge swaps two neighbours, so the orders with one first item form a hexagon."""
    movable = record.layout.movable
    if not has_polytope(record):
        moved = plural(len(movable), "item")
        raise PermlabError(f"this list has {moved} that can move; choose a list with three or four for a picture")
    inverses = permutohedron(len(movable)).orders.argsort(1).tolist()
    return [record.layout.placed([movable[each] for each in inverse]) for inverse in inverses]


def answers_figure(
    record: ListRecord, marked: Order | None = None, height: int = 420, legend: bool = True
) -> go.Figure:
    """Draw each order of a list as a vertex of the permutohedron, in the colour of the answer that it got.

    Args:
        record: One of the `records` of an `OrderEffect`. It must have three or four items that are not pinned.
        marked: An order, as a tuple of item indices, whose vertex is drawn larger.
        height: The figure's height in pixels.
        legend: Whether the figure has a legend of the colours.

    Returns:
        A plotly figure of a hexagon or a solid. A vertex's `customdata` is the index of its order in `record.answers`.

    >>> from permlab import order_effect
    >>> effect = order_effect(lambda items: 0, [["tea", "milk", "jam"]], progress=False)  # It always picks the first.
    >>> len(answers_figure(effect.records[0]).data[2].x)  # one vertex for each order
    6
    """
    orders, of_answer = vertex_orders(record), answer_colours(record)
    polytope = permutohedron(len(record.layout.movable))
    answers = {order: answers[0] for order, answers in record.answers.items()}
    colours = [of_answer.get(answers[order], GREY) if order in answers else _NOT_ASKED for order in orders]
    corners, asked = LIFT * polytope.vertices, [vertex for vertex, order in enumerate(orders) if order in answers]
    marker = {
        "color": [colours[vertex] for vertex in asked],
        "size": [32 if orders[vertex] == marked else 19 for vertex in asked],
        "opacity": 1,
        "line": {"color": INK, "width": 2},
    }
    hover = [f"order {order_name(orders[v])}<br>{literal(_answer_name(record, answers[orders[v]], 40))}" for v in asked]
    places = [list(answers).index(orders[vertex]) for vertex in asked]
    labels = scatter("text", text=list(map(order_name, orders)), textposition="middle center", hoverinfo="skip")
    vertices = scatter("markers", name="vertices", marker=marker, hovertext=hover, hoverinfo="text", customdata=places)
    drawn = [
        links(*corners[polytope.edges.T], color=INK, width=2),
        labels | coordinates((1.27 if polytope.n == 3 else 1.19) * corners),
        vertices | coordinates(corners[asked]),
    ]
    traces = [trace | {"showlegend": False} for trace in drawn]
    nowhere = coordinates(torch.full_like(corners[:1], torch.nan))
    for text, colour in answer_legend(record) if legend else ():
        traces.append(scatter("markers", name=literal(text), marker={"color": colour, "size": 12}, **nowhere))
    layout: dict[str, Any] = {"showlegend": legend, "margin": {"l": 0, "r": 0, "t": 0, "b": 0}}
    if polytope.n == 3:
        return figure(traces, height, **layout, **bare_axes())
    in_space = [_tinted_faces(polytope, colours), *(trace | {"type": "scatter3d"} for trace in traces)]
    return figure([trace | {"scene": "scene"} for trace in in_space], height, scene=scene(), **layout)


def answers_data(record: ListRecord) -> dict[str, Any]:
    """The same picture as `answers_figure`, for the interactive permutohedron.

    `settings` has, for each vertex, the number of its order among `record.answers`, or None if it was not asked.
    """
    orders, of_answer, asked = vertex_orders(record), answer_colours(record), list(record.answers)
    colours = [of_answer.get(record.answers[order][0], GREY) if order in asked else _NOT_ASKED for order in orders]
    answers = [
        _answer_name(record, record.answers[order][0], 40) if order in asked else "not asked" for order in orders
    ]
    frame = {"step": None, "colours": colours, "faceColours": list(map(_pale, colours)), "answers": answers}
    return geometry(permutohedron(len(record.layout.movable))) | {
        "names": list(map(order_name, orders)),
        "settings": [{"order": asked.index(order) + 1} if order in asked else None for order in orders],
        "panels": [{"title": "", "frames": [frame]}],
    }


def _tinted_faces(polytope: Permutohedron, colours: list[str]) -> Trace:
    """Each part of a face has a pale form of the colour of its nearest vertex."""
    corners, points, tints = polytope.vertices, [], []
    for face in polytope.faces:
        centre = corners[list(face)].mean(0)
        for one, other in zip(face, (*face[1:], face[0]), strict=True):
            middle = (corners[one] + corners[other]) / 2
            for vertex in (one, other):
                points += [corners[vertex], middle, centre]
                tints.append(_pale(colours[vertex]))
    triangles = dict(zip("ijk", torch.arange(len(points), dtype=torch.int32).view(-1, 3).T, strict=True))
    mesh = {"type": "mesh3d", "facecolor": tints, "lighting": UNLIT, "hoverinfo": "skip"}
    return mesh | coordinates(torch.stack(points)) | triangles


def _pale(colour: str) -> str:
    """A mixture of the colour with white."""
    return label_rgb([round(0.4 * part + 0.6 * 255) for part in hex_to_rgb(colour)])


def reply_figure(record: ListRecord, order: Order, height: int = 190, letters: bool = True) -> go.Figure:
    """Draw the score that each item of a list received in one order, as the mean over the repeats.

    Of a long list, only the 12 best items are shown.

    Args:
        record: One of the `records` of an `OrderEffect`. Its replies must be choices, scores or rankings.
        order: One of the orders that were asked, as a tuple of item indices.
        height: The figure's least height in pixels. It grows with the number of items.
        letters: Whether each item is labelled with the letter of its position.

    Returns:
        A plotly figure.

    >>> from permlab import order_effect
    >>> effect = order_effect(lambda items: 0, [["tea", "milk", "jam"]], progress=False)  # It always picks the first.
    >>> list(reply_figure(effect.records[0], (0, 1, 2)).data[0].x)
    [1.0, 0.0, 0.0]
    """
    calls = [call for call in record.usable if call.order == order]
    if not calls or record.returns == "value":
        raise PermlabError("this order has no reply that gives points to the items; choose another")
    points = merged_points(calls, record.returns, record.layout.given)
    shown = sorted(sorted(range(len(order)), key=lambda position: -points[order[position]])[:_MOST_BARS])
    names, colours = position_names(len(order)), answer_colours(record)
    items = [order[position] for position in shown]
    words = [literal(shortened(record.items[item], 16)) for item in items]
    texts = [f"{names[position]}. {word}" for position, word in zip(shown, words, strict=True)]
    trace = labelled_bars([points[item] for item in items], texts, orientation="h", texttemplate="%{x:.3~f}")
    trace["marker_color"] = [colours.get(record.first_with_rank[record.layout.ranks[item]], GREY) for item in items]
    xaxis: dict[str, Any] = {"title": POINTS[record.returns], "fixedrange": True}
    if all(0 <= value <= 1 for value in trace["x"]):  # Plotly would make room for the labels beyond a probability of 1.
        xaxis["range"] = [0, min(1.0, 1.1 * max(trace["x"])) or 1.0]
    yaxis = {"autorange": "reversed", "type": "category", "fixedrange": True}
    # Plotly would leave out some labels of a small figure, unless each is listed.
    yaxis |= {"tickvals": texts, "ticktext": [f"{label} " for label in (texts if letters else words)]}
    rows = [(names[position], literal(record.items[item]), points[item]) for position, item in enumerate(order)]
    table, height = Table(("position", "item", POINTS[record.returns]), rows), max(height, 22 * len(shown) + 60)
    return figure([trace], height, table=table, xaxis=xaxis, yaxis=yaxis, margin={"t": 5, "r": 45})


def position_figure(effect: OrderEffect, height: int = 300) -> go.Figure:
    """Draw the fraction of the answers at each position, and the fraction expected if position did not matter.

    Args:
        effect: A result of `order_effect`, for choices, scores or rankings.
        height: The figure's height in pixels.

    Returns:
        A plotly figure.

    >>> from permlab import order_effect
    >>> effect = order_effect(lambda items: 0, [["tea", "milk", "jam"]], progress=False)  # It always picks the first.
    >>> list(position_figure(effect).data[0].y)
    [1.0, 0.0, 0.0]
    """
    if effect.by_position is None:
        raise PermlabError("these answers have no position; use a result of choices, scores or rankings")
    names = position_names(len(effect.by_position))
    found = labelled_bars(names, effect.by_position, name="answers", marker_color=BLUE)
    if len(names) <= _MOST_BARS:
        found |= {"texttemplate": "%{y:.0%}", "textposition": "auto", "insidetextanchor": "start"}
    dash = {"symbol": "line-ew", "size": min(40, 200 / len(names)), "line": {"color": INK, "width": 2}}
    expected = scatter("markers", name="with no preference", x=names, y=effect.expected_by_position, marker=dash)
    xaxis = {"title": "position", "type": "category", "fixedrange": True}
    yaxis = {"title": "share of answers", "rangemode": "tozero", "fixedrange": True}
    yaxis |= share_ticks(2 * max(effect.by_position))  # The figure is low, so it has half as many ticks.
    return figure([found, expected], height, xaxis=xaxis, yaxis=yaxis, showlegend=False, margin={"t": 15})


def curve_figure(effect: OrderEffect, marked: int | None = None, height: int = 340) -> go.Figure:
    """Draw the accuracy against the position of the relevant item, with a 95% interval at each position.

    A reader that is "lost in the middle" gives a curve that is low in the middle and high at both ends.

    Args:
        effect: A result of `order_effect` that was given `gold`.
        marked: A position, counted from 0, whose point is drawn larger.
        height: The figure's height in pixels.

    Returns:
        A plotly figure. Its axis counts the positions from 1, and so does each point's `customdata`.

    >>> from permlab import order_effect
    >>> effect = order_effect(lambda items: 0, [["tea", "milk", "jam"]], gold=[1], progress=False)  # always the first
    >>> list(curve_figure(effect).data[0].y)
    [1.0, 0.0, 0.0]
    """
    if not effect.curve:
        raise PermlabError("this result has no curve; give order_effect the relevant positions, as in gold=[2, 0]")
    places = [point.position + 1 for point in effect.curve]
    line = curve("accuracy", places, [point.accuracy for point in effect.curve], color=BLUE)
    line["marker"] = {
        "size": [18 if point.position == marked else 10 for point in effect.curve],
        "color": [ORANGE if point.position == marked else BLUE for point in effect.curve],
        "opacity": 1,
    }
    line["error_y"] = {
        "array": [point.interval[1] - point.accuracy for point in effect.curve],
        "arrayminus": [point.accuracy - point.interval[0] for point in effect.curve],
        "color": GREY,
    }
    line |= {"customdata": places, "hovertemplate": "position %{x}: %{y:.1%}<extra></extra>", "cliponaxis": False}
    xaxis = {"title": "position of the relevant item", "dtick": ceil(places[-1] / _MOST_BARS), "fixedrange": True}
    yaxis = {"title": "accuracy", "tickformat": ".0%", "range": [0, 1], "fixedrange": True}
    return figure([line], height, xaxis=xaxis, yaxis=yaxis, showlegend=False, margin={"t": 15})


def _answer_name(record: ListRecord, answer: Any, width: int) -> str:
    text = shortened(record.text_of(answer), width)
    if any(bidirectional(character) in ("R", "AL") for character in text):
        text = f"\u2068{text}\u2069"  # These marks keep the numbers beside a right-to-left text on their sides.
    return f"{answer + 1}: {text}" if isinstance(answer, int) and record.returns != "value" else text
