"""A molecule with the order in which a model reads it, and the spread of predictions over orders."""

from collections.abc import Mapping

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab._core import as_generator
from permlab.datasets.smiles import parse_smiles
from permlab.figures.table import Table
from permlab.figures.theme import GREY, INK, bare_axes, colour_of_orbit, coordinates, figure, literal
from permlab.figures.traces import links, scatter

_LINES = {1: [0.0], 1.5: [1.4], 2: [-0.6, 0.6], 3: [-1.1, 0.0, 1.1]}
"""For each order of bond, how far its lines lie to the side. An aromatic bond adds a dotted line to a single one."""
_BESIDE = 0.72
"""How far from its atom the number of a visit stands. A bond is 1.5 long."""


def molecule_figure(smiles: str, visits: Tensor, title: str = "", height: int = 420) -> go.Figure:
    """The atoms in `visits` are numbered and shaded in that order. Any others stay grey."""
    from rdkit.Chem.rdDepictor import Compute2DCoords

    molecule = parse_smiles(smiles)
    places = torch.from_numpy(molecule.GetConformer(Compute2DCoords(molecule)).GetPositions()[:, :2])
    bonds = [(b.GetBeginAtomIdx(), b.GetEndAtomIdx(), b.GetBondTypeAsDouble()) for b in molecule.GetBonds()]
    traces = []
    for order, shifts in _LINES.items():
        ends = torch.tensor([bond[:2] for bond in bonds if bond[2] == order or (order == 1 and bond[2] <= 1.5)])
        starts, stops = places[ends.long().view(-1, 2).T]
        aside = 0.13 * torch.nn.functional.normalize((stops - starts).flip(1) * torch.tensor([1, -1]))
        shifted = (torch.cat([end + shift * aside for shift in shifts]) for end in (starts, stops))
        traces.append(links(*shifted, color=INK, width=1.8, dash="dot" if order == 1.5 else "solid"))

    symbols = [atom.GetSymbol() + _charge(atom.GetFormalCharge()) for atom in molecule.GetAtoms()]
    wide, tall = (places.amax(0) - places.amin(0) + 1).tolist()
    size = max(14.0, min(40.0, 470 / wide, 0.8 * height / tall))  # pixels; about two thirds of a bond
    font = {"color": "white", "size": max(8, size * 0.45)}
    atoms = scatter("markers+text", hoverinfo="text", textfont=font, marker_size=size, marker_opacity=1)
    traces.append(atoms | coordinates(places) | {"text": symbols, "marker_color": GREY})
    shades = {"marker_color": list(range(len(visits))), "marker_colorscale": [[0, "#1B1F5E"], [1, "#1E9E8A"]]}
    read = [symbols[atom] for atom in visits.tolist()]
    traces.append(atoms | coordinates(places[visits]) | shades | {"name": "atoms that are read", "text": read})
    beside = places + _BESIDE * _free_directions(places)
    numbers = scatter(
        "text", name="visits", hoverinfo="skip", textfont={"color": "#1B1F5E", "size": max(8, size * 0.38)}
    )
    traces.append(numbers | coordinates(beside[visits]) | {"text": [str(step + 1) for step in range(len(visits))]})
    rows = [(step + 1, atom + 1, symbols[atom]) for step, atom in enumerate(visits.tolist())]
    table = Table(("visit", "atom in the SMILES string", "element"), rows)
    return figure(traces, height, table=table, title=title, showlegend=False, **bare_axes())


def _charge(charge: int) -> str:
    """A formal charge as chemists write it, such as a raised 2−."""
    if charge == 0:
        return ""
    return f"<sup>{abs(charge) if abs(charge) > 1 else ''}{'+' if charge > 0 else '−'}</sup>"


def _free_directions(places: Tensor) -> Tensor:
    """For each atom, the unit vector along which a label stands farthest from all other atoms."""
    angles = torch.linspace(0, 2 * torch.pi, 25, dtype=places.dtype)
    directions = torch.stack([angles.cos(), angles.sin()], 1)
    distances = torch.cdist(places[:, None] + _BESIDE * directions, places)  # (atom, direction, other atom)
    is_itself = torch.eye(len(places), dtype=torch.bool)[:, None]
    return directions[distances.masked_fill(is_itself, torch.inf).amin(2).argmax(1)]


def spread_figure(predictions: Mapping[str, Tensor], quantity: str, height: int = 420) -> go.Figure:
    """A row of dots for each model, one for each order. The first order is ringed, and a bar marks the mean."""
    traces = []
    for row, values in enumerate(predictions.values()):
        colour = colour_of_orbit(values)
        heights = row + 0.5 * (torch.rand(len(values), generator=as_generator(0)) - 0.5)
        dots = scatter("markers", showlegend=row == 0)
        mean = scatter("lines", name="mean", line_color=INK, showlegend=row == 0)
        ring = {"color": INK, "size": 18, "symbol": "circle-open", "line": {"width": 3}}
        traces += [
            dots | {"name": "one order", "x": values, "y": heights, "marker": {"color": colour, "opacity": 0.45}},
            mean | {"x": values.mean().expand(2), "y": [row - 0.36, row + 0.36]},
            dots | {"name": "the order drawn", "x": values[:1], "y": heights[:1], "marker": ring},
        ]
    label = {"x": 0, "xref": "paper", "xanchor": "left", "showarrow": False, "bgcolor": "white"}
    top = min(1.0, 1.15 * max(0.05, *(float(values.max()) for values in predictions.values())))
    names = [label | {"y": row - 0.45, "text": literal(name)} for row, name in enumerate(predictions)]
    title = f"Predictions in {len(next(iter(predictions.values())))} sampled orders"
    xaxis = {"title": literal(quantity), "range": [-0.02 * top, 1.02 * top]}
    yaxis = {"range": [len(predictions) - 0.5, -0.6], "visible": False}
    rows = [
        (name, order + 1, float(value)) for name, values in predictions.items() for order, value in enumerate(values)
    ]
    table = Table(("model", "sampled order", quantity), rows)
    return figure(traces, height, table=table, title=title, xaxis=xaxis, yaxis=yaxis, annotations=names)
