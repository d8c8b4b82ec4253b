"""Pictures of an audit's finding: its witness, and the deviation layer by layer."""

from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor
from torch.nn.functional import pad

from permlab.auditing import Finding, Witness
from permlab.calling import Example, Examples, positions
from permlab.figures.examples import graph_layout
from permlab.figures.motion_witness import moved_panels
from permlab.figures.table import Table
from permlab.figures.theme import BLUE, DIVERGING, GREY, INK, ORANGE, figure, literal, panel_title
from permlab.figures.traces import discs_with_room, heatmap, labelled_bars, scatter

MAX_ROWS, MAX_FEATURES, MAX_NODES, MAX_ENTRIES, MAX_LAYERS = 12, 8, 24, 8, 16
_PANELS = {"": (0.0, 0.28), "2": (0.38, 0.66), "3": (0.76, 1.0)}
_LEAST = 1e-17
_MOST_LABELLED_EDGES, _PIXELS_FOR_A_ROW, _CROWDED = 3, 20, 0.28


def witness_figure(witness: Witness, height: int = 280) -> go.Figure:
    """The two inputs side by side, and the entries of the output that differ most."""
    trial, layout = witness.effect.trial, dict[str, Any]()
    titles = ("First call", "Second call") if trial.symmetry.by_chance else ("Before", "After")
    for axis, domain in _PANELS.items():
        layout[f"xaxis{axis}"] = {"domain": domain, "anchor": f"y{axis}", "fixedrange": True, "showgrid": False}
        layout[f"yaxis{axis}"] = {"anchor": f"x{axis}", "fixedrange": True}
    panels = zip((*titles, "Output"), _PANELS.values(), strict=True)
    notes = [panel_title(f"<b>{title}</b>", domain, yshift=6) for title, domain in panels]

    traces, first, elements = [], witness.examples[0], witness.element_axis
    is_graph, moves_types = first.links(elements) is not None, not first.schema.axes[witness.axis].resizable
    small_change_of_order = trial.symmetry.reorders and not moves_types and first.width(elements) <= MAX_NODES
    drawn = is_graph and (small_change_of_order or not first.schema.features(elements))
    heights: list[int] = []
    sides = zip(("", "2"), witness.examples, (trial.before, trial.after), strict=True)
    if moved := moved_panels(witness):
        traces, notes = moved[0], notes + moved[2]
        layout |= {name: layout[name] | settings for name, settings in moved[1].items()}
    for axis, example, batch in () if moved else sides:
        if drawn:
            trace, arrows = _graph(witness, example, axis)
            notes += arrows
            layout[f"xaxis{axis}"] |= {"visible": False, "range": [-1.2, 1.2]}
            layout[f"yaxis{axis}"] |= {"visible": False, "range": [-1.2, 1.2]}
            height = max(height, 340) if first.width(elements) > 4 else height
        else:
            trace, labels = _rows(witness, example, batch)
            ticks = {"tickvals": list(range(len(labels))), "ticktext": labels}
            heights.append(len(labels))
            layout[f"xaxis{axis}"] |= {"title": "feature", "dtick": 1}
            layout[f"yaxis{axis}"] |= ticks | {"showgrid": False}
        traces.append(trace | {"xaxis": f"x{axis}", "yaxis": f"y{axis}"})
    for axis in ("", "2") if heights else ():
        layout[f"yaxis{axis}"]["range"] = [max(heights) - 0.5, -0.5]
    height = max(height, 140 + _PIXELS_FOR_A_ROW * max(heights, default=0))
    titles = ("Expected", "Found") if witness.motion else titles
    layout["xaxis3"] |= {"title": "entry", "type": "category"}
    legend = {"x": 1, "xanchor": "right"}
    outputs = _outputs(witness, titles)
    rows = zip(outputs[0]["x"].tolist(), *(trace["y"].tolist() for trace in outputs), strict=True)
    table = Table(("entry of the output", *(title.lower() for title in titles)), list(rows))
    return figure([*traces, *outputs], height, table=table, annotations=notes, legend=legend, **layout)


def _rows(witness: Witness, example: Example, batch: Examples) -> tuple[dict[str, Any], list[str]]:
    """A heat map with a row for each element. Rows are named by where they stand before the change."""
    axis, first = witness.element_axis, witness.examples[0]
    moved = witness.swap or () if witness.axis == axis else ()
    real, places = example.real[axis].tolist(), _places_before(example, first, axis)
    names = [
        ("<b>{}</b>" if place in moved else "{}").format(place + witness.counted_from) for place in places.tolist()
    ]
    labels = [name if is_real else "padding" for name, is_real in zip(names, real, strict=True)]
    rows = [_features(example.placed(), axis)]
    for other in [each for each in batch if each.name != example.name][:2]:
        rows.append(_features(other.trimmed(axis), axis))
        labels += ["other"] * len(rows[-1])
    width = max(each.shape[1] for each in rows)
    wanted = [*moved, *[place for place, is_real in enumerate(real) if not is_real][:2], *range(len(labels))]
    shown = sorted(list(dict.fromkeys(wanted))[:MAX_ROWS])
    values = torch.cat([pad(each, (0, width - each.shape[1])) for each in rows])[shown]
    reach = 1.5 * max(float(_features(each, axis).abs().max()) for each in witness.examples) or 1.0
    cells = heatmap(values, -reach, reach, DIVERGING, 2, showscale=False, hoverinfo="skip", x0=witness.counted_from)
    text = "%{z:.5~g}" if values.shape[1] == 1 else "%{z:.2~g}" if values.shape[1] <= 4 else ""
    # Without a size, plotly shrinks the type until each number fits its cell.
    return cells | {"texttemplate": text, "textfont": {"color": INK}}, [labels[row] for row in shown]


def _features(example: Example, axis: str) -> Tensor:
    """The first few features of each element. Inputs without elements, such as images, count as one row."""
    if keys := example.schema.features(axis):
        rows = example.rows(keys[0], axis)
    else:
        without_axes = not example.schema.axes[axis].resizable and example.tensors
        rows = next(iter(example.tensors.values()))[None] if without_axes else example.slots[axis]
    return rows.reshape(example.width(axis), -1)[:, :MAX_FEATURES].real.double().nan_to_num(0, 0, 0)


def _places_before(example: Example, first: Example, axis: str) -> Tensor:
    """Where each element stands in `first`. Padding that `first` lacks gets the place of some element."""
    return positions(example.slots[axis].clamp_max(first.slots[axis].max()), first.slots[axis])


def _links(example: Example, axis: str) -> Tensor:
    links = example.links(axis)
    assert links is not None
    return links


def _graph(witness: Witness, example: Example, axis: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Each node keeps its place on the page, and shows its position in this input. So does each edge, if they move."""
    first, by_edges = (
        witness.examples[0],
        witness.examples[0].schema.axes[witness.axis].of_edges and witness.order is not None,
    )
    nodes_axis = witness.element_axis
    n = first.width(nodes_axis)
    joined = torch.zeros(n, n).index_put(tuple(_links(first, nodes_axis)), torch.tensor(1.0))
    connected = n > 3 and bool((joined + joined.T + torch.eye(n)).double().matrix_power(32).all())
    angles = torch.pi / 2 + torch.arange(n) * 2 * torch.pi / n
    places = graph_layout(joined + joined.T) if connected else torch.stack([angles.cos(), angles.sin()], 1)
    places = places[_places_before(example, first, nodes_axis)].float()
    places = (places - places.mean(0)) / (places - places.mean(0)).abs().max().clamp_min(1e-9)
    swapped, on = witness.swap or (), {"xref": f"x{axis}", "yref": f"y{axis}"}

    arrows, edges = [], _links(example, nodes_axis).T
    for index, ((ax, ay), (x, y)) in enumerate(places[edges].tolist()):
        colour = ORANGE if by_edges and index in swapped else GREY
        ends = {"x": x, "y": y, "ax": ax, "ay": ay, "axref": f"x{axis}", "ayref": f"y{axis}", "text": ""}
        style = {"arrowcolor": colour, "arrowhead": 2, "standoff": 13, "startstandoff": 13}
        arrows.append(on | ends | style | ({"arrowwidth": 3} if colour == ORANGE else {"opacity": 0.7}))
        if by_edges and len(edges) <= _MOST_LABELLED_EDGES:
            middle = {"x": (2 * ax + x) / 3, "y": (2 * ay + y) / 3, "showarrow": False, "bgcolor": "white"}
            arrows.append(on | middle | {"text": f"edge {index + witness.counted_from}", "font": {"color": colour}})
    if by_edges and len(edges) > _MOST_LABELLED_EDGES:  # The labels would cover each other, so a list stands below.
        joins = {index: (edges[index] + witness.counted_from).tolist() for index in swapped}
        text = "<br>".join(f"edge {index + witness.counted_from}: {a} → {b}" for index, (a, b) in joins.items())
        below = {"x": 0, "y": 0, "yref": "paper", "yanchor": "top", "showarrow": False}
        arrows.append(on | below | {"text": text, "font": {"color": ORANGE}})
    colours = [ORANGE if node in swapped and not by_edges else BLUE for node in range(len(places))]
    wanted = [node for node in swapped if node < len(places) and not by_edges]
    return discs_with_room(places, witness.counted_from, _CROWDED, colours, wanted), arrows


def _outputs(witness: Witness, titles: tuple[str, str]) -> list[dict[str, Any]]:
    """A faint fault would not show beside the whole output, so then only its most changed entry is drawn."""
    first, second = witness.outputs
    change = (second[: len(first)] - first[: len(second)]).abs().nan_to_num(0)
    entries = change.topk(min(len(change), MAX_ENTRIES if witness.size > 0.02 else 1)).indices.sort().values
    return [
        scatter(
            "markers", name=title.lower(), x=entries + witness.counted_from, y=values[entries], xaxis="x3", yaxis="y3"
        )
        | {"marker": {"size": 12, "color": colour, "symbol": symbol}}
        for title, values, colour, symbol in zip(titles, (first, second), (BLUE, ORANGE), ("circle", "x"), strict=True)
    ]


def deviation_figure(finding: Finding) -> go.Figure:
    """How far each layer's output differs between the two runs. Of a deep model, a part near the first."""
    rows = finding.deviations
    faulty = [deviation > min(1e-6, rows[-1][1] / 1000) for _, deviation in rows]
    start = max(0, min(faulty.index(True) - MAX_LAYERS // 3, len(rows) - MAX_LAYERS))
    shown = sorted({*range(start, min(start + MAX_LAYERS, len(rows))), len(rows) - 1})
    names = [rows[row][0] for row in shown]
    labels = [f"<b>{literal(name)}</b>" if finding.where.startswith(f"{name} (") else literal(name) for name in names]
    values = [rows[row][1] for row in shown]
    lengths = [max(value, 2 * _LEAST) for value in values]
    texts = [f"{value:.1e}" if value else "0" for value in values]
    colours = [ORANGE if faulty[row] else GREY for row in shown]
    bars = labelled_bars(lengths, list(range(len(shown))), orientation="h", text=texts, marker_color=colours)
    part = f", {len(shown)} of {len(rows)}" if len(shown) < len(rows) else ""
    title = {"text": f"Deviation, layer by layer{part}", "xref": "container", "x": 0.01}
    xaxis = {"type": "log", "range": [-17, 2.5], "dtick": 4, "title": "relative difference, witnessed"}
    yaxis = {"tickvals": bars["y"], "ticktext": labels, "autorange": "reversed", "ticklabelstandoff": 6}
    table = Table(("layer", "relative difference"), [list(row) for row in rows])
    return figure(
        [bars | {"hoverinfo": "skip"}], 120 + 22 * len(shown), table=table, title=title, xaxis=xaxis, yaxis=yaxis
    )
