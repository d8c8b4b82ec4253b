"""The Share button, which saves what a page shows as one interactive file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import plotly.graph_objects as go
import streamlit as st

from parts import session
from permlab import sharing

_HELP = "Save this page as one interactive file, which works offline. The file says which of your data it holds."


def offer(make: Callable[[], "sharing.Page"]) -> None:
    """Say what the button saves. `make` is called only on a press, in another thread, so it must not use `st`."""
    session.current().offer.make = make


def add_figure(name: str, figure: go.Figure) -> None:
    session.current().offer.figures[name] = figure


def add_note(text: str) -> None:
    state = session.current()
    (state.offer.live_notes if state.in_fragment else state.offer.notes).append(text)


@contextmanager
def button(title: str) -> Iterator[None]:
    """Draw the page inside this block. The button, in the header, is ready when the page is."""
    offered = session.current().offer = session.Offer()
    place = st.container(key="share")
    yield
    settings = session.current().settings
    heading = ": ".join(filter(None, [title, settings.get("view") or settings.get("mode")]))

    def content() -> bytes:
        if offered.make:
            return offered.make().to_bytes()
        notes = [*offered.notes, *offered.live_notes]
        return sharing.figures_page(heading, list(offered.figures.values()), notes).to_bytes()

    is_empty = not (offered.make or offered.figures)
    file, hint = f"{title.lower()}.html", "This view has no picture to share yet." if is_empty else _HELP
    place.download_button("Share", content, file, "text/html", help=hint, on_click="ignore", disabled=is_empty)
