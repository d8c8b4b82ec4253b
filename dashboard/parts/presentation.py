"""Presentation mode: large type on every page and in every figure."""

import streamlit as st

from parts import link

ZOOM = 1.35


def switch() -> None:
    """The mode is in the link like any setting, and also follows the speaker from page to page."""
    with st.container(key="presentation"):
        st.session_state["presenting"] = link.switch("Present", "present")
    st.html(f"<style>html {{ font-size: {zoom():.0%} !important; }}</style>")


def zoom() -> float:
    return ZOOM if st.session_state.get("presenting") else 1.0
