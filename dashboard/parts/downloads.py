"""A page never downloads a data set by itself. It offers a button, so that a link alone reaches no other machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import streamlit as st

from parts import events, frame, session
from parts.session import Event
from permlab.datasets.files import DataFile, without_downloads

_PRESSED = "download"


@contextmanager
def asking_first() -> Iterator[None]:
    """A context for a whole page. Below the page, it offers each data set that the page needed and did not find."""
    wanted = session.current().wanted = set[DataFile]()
    with without_downloads(wanted):
        yield
    for file in sorted(wanted, key=lambda file: file.path):
        events.button("Download", partial(_remember, file), name=f"download {file.path}", type="primary")
        frame.small(f"It comes from {file.url}")
        if st.session_state.get(_PRESSED) == file.path:
            del st.session_state[_PRESSED]
            with frame.messages(), st.spinner("Downloading"):
                file.fetch()
                st.rerun()


def _remember(file: DataFile, _: Event) -> None:
    st.session_state[_PRESSED] = file.path
