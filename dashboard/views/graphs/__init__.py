"""Graphs: what message passing cannot tell apart, and what relational pooling can. One module for each view."""

import streamlit as st

from parts import link
from views.graphs import expressivity, molecule, networks, refinement

VIEWS = {
    "Colour refinement": refinement,
    "GIN and RP-GIN": networks,
    "Molecule": molecule,
    "Expressivity": expressivity,
}


def show() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", horizontal_alignment="distribute"):
        st.title("Graphs", anchor=False, width="content")
        view = link.buttons("View", "view", list(VIEWS), "Colour refinement", label_visibility="collapsed")
    VIEWS[view].show()
