"""Prompts: how a language model's answer depends on the order of a list in its prompt. One module for each view."""

import streamlit as st

from parts import link
from views.prompts import options, retrieval

_OF_ONE_VIEW = ("source", "question", "order", "camera", "position")


def show() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", horizontal_alignment="distribute"):
        st.title("Prompts", anchor=False, width="content")
        beside_the_title = st.container(width="content")
        views = ["Options", "Retrieval"]
        view = link.buttons("View", "view", views, views[0], resets=_OF_ONE_VIEW, label_visibility="collapsed")
    if view == "Options":
        options.show(beside_the_title)
    else:
        retrieval.show()
