"""Presentation mode: large type on every page and in every figure, and the whole screen for the result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from parts import link

ZOOM = 1.35


@st.cache_resource(show_spinner=False)
def _component() -> Callable[..., Any]:
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    return st.components.v2.component("permlab_presentation", js=script)


def switch() -> None:
    """The mode is in the link like any setting, and also follows the speaker from page to page."""
    in_the_header = st.container(key="presentation")  # A message about the link stays on the page.
    st.session_state["presenting"] = link.switch("Present", "present", widget=in_the_header.toggle)
    _component()(key="presenting-script", data={"presenting": st.session_state["presenting"], "zoom": zoom()})


def zoom() -> float:
    return ZOOM if st.session_state.get("presenting") else 1.0
