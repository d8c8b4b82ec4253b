"""Lipschitz: what a key's sorting embedding does to the distance between sets. One module for each of its views."""

import streamlit as st

from parts import link
from views.lipschitz import constants, laboratory, learning, smooth, universal_map

VIEWS = {
    "Constants": constants,
    "Laboratory": laboratory,
    "Universality map": universal_map,
    "Smooth embeddings": smooth,
    "Through training": learning,
}


def show() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", horizontal_alignment="distribute"):
        st.title("Lipschitz", anchor=False, width="content")
        view = link.buttons("View", "view", list(VIEWS), "Constants", label_visibility="collapsed")
    VIEWS[view].show()
