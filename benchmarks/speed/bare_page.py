"""The least that Streamlit needs to show the Permutohedron page's models as a plotly figure."""

from typing import Any

import streamlit as st

from permlab import load_run
from permlab.diagnosis.landscape import landscape, tangents_at, walk
from permlab.figures.permutohedron import Panel, permutohedron_figure
from permlab.figures.theme import CONFIG
from permlab.runs.store import find_run
from permlab.training.examples import held_out_examples


@st.cache_resource
def fixed(name: str) -> tuple[Any, ...]:
    run = load_run(find_run(name).folder)
    example = held_out_examples(run.settings)[0].inputs
    view = landscape(run.model, example)
    return run, example, view, tangents_at(run.model, example, view, 0)


st.set_page_config(layout="wide")
distance, panels = 0.58, []
for run, example, view, tangents in map(fixed, ("recorded-max-transformer", "recorded-max-transformer-birkhoff")):
    point = walk(run.model, example, view, 0, tangents[0].matrix, distance).point
    panels.append(Panel(f"{run.settings.title}, step {run.steps:,}", view, tangents, point))
with st.container(width=840):
    st.plotly_chart(
        permutohedron_figure(panels, 0, "prediction", 440, blended=False), key="figure", theme=None, config=CONFIG
    )
