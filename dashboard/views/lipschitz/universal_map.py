"""Where keys become universal, beside the bounds that hold for all keys."""

import json

import streamlit as st
import torch

from parts import chart, frame, keys, link
from permlab._core import bundled, whole_number
from permlab.experiments.universal_keys import COLUMNS, key_of
from permlab.figures.lipschitz import pair_figure
from permlab.figures.universality import universality_figure

_RECORDED = "Universal, proven in exact arithmetic by a longer search. Its result is recorded, and not repeated here."


def show() -> None:
    frame.hint(
        "Click a cell to decide it again, and to see its collision. Between the two lines, only a search can tell. "
        "The least D is known wherever a square lies just above the orange line: for six points in the plane it is 6."
    )
    with st.sidebar:
        d = int(link.buttons("Dimension d", "d", [str(d) for d in COLUMNS], "2", resets=["cell"]))
    chart.on_click("map", lambda cell: link.write(cell=cell))
    cells = json.loads((bundled("data") / "universality.json").read_bytes())[str(d)]
    opening = (5, 4) if d == 2 else (3, 2 * d)
    first = next(index for index, cell in enumerate(cells) if (cell["n"], cell["columns"]) == opening)
    index = link.read("cell", first, lambda text: whole_number("cell", link.value_of(text), 0, len(cells) - 1))

    left, right = st.columns([3, 2], gap="large")
    with left:
        chart.show("map", universality_figure(cells, d, index))
    with right:
        key = key_of(d, cells[index]["columns"])
        result, verdict = (None, _RECORDED) if "recorded" in cells[index] else keys.decide(key, cells[index]["n"])
        frame.notice(verdict)
        frame.small("The key's columns: " + " ".join(str(column) for column in zip(*key, strict=True)))
        if result and result.collision:
            pair = torch.stack(result.collision)[:, : result.collision_size]
            x, y = pair - pair.mean((0, 1))
            chart.show("collision", pair_figure(x, y, torch.tensor(key), "The collision", 380))
