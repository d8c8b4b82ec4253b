"""A part of a page that is drawn again without the rest."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

import streamlit as st

from parts import events, frame, link, session
from permlab.datasets.files import without_downloads


@st.cache_resource(show_spinner=False)
def _timer() -> Callable[..., Any]:
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    return st.components.v2.component("permlab_timer", js=script)


def fragment(draw: Callable[[], None], repeat: bool = False) -> None:
    """Call `draw` now, and again when one of its own widgets changes. A page has at most one fragment.

    With `repeat`, it is also called up to twice a second. The browser asks for each update only after it has drawn the
    last one. Streamlit's `run_every` asks at fixed times, so on a slow machine the updates would pile up.
    """

    @st.fragment
    def update() -> None:
        # Every request carries all of the user's input. Some of it may concern the rest of the page.
        changed, has_events = link.receive(), events.receive()
        if has_events or not all(widget.in_fragment for widget in changed):
            st.rerun()
        link.publish()
        state = session.current()
        state.in_fragment, state.offer.live_notes = True, []
        try:
            with frame.messages(), without_downloads(state.wanted):
                draw()
        finally:
            state.in_fragment = False
        if repeat:
            _timer()(key="timer", data=uuid4().hex, on_due_change=lambda: None)  # new data starts the timer again

    update()
