"""Lipschitz: what a key's sorting embedding does to the distance between sets. One module for each of its views."""

import streamlit as st

from parts import link, own_model
from views.lipschitz import constants, laboratory, learning, own, smooth, universal_map

VIEWS = {
    "Constants": constants,
    "Laboratory": laboratory,
    "Universality map": universal_map,
    "Smooth embeddings": smooth,
    "Through training": learning,
}


def show() -> None:
    views = {own_model.YOURS: own, **VIEWS} if own_model.served() else VIEWS
    default = "Constants" if link.has("key", "run") else next(iter(views))
    with st.container(horizontal=True, vertical_alignment="bottom", horizontal_alignment="distribute"):
        st.title("Lipschitz", anchor=False, width="content")
        view = link.buttons("View", "view", list(views), default, label_visibility="collapsed")
    views[view].show()
