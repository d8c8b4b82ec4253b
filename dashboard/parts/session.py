"""What the server knows about one browser window.

The session is the only owner of the window's settings. The address and the widgets in the browser are copies. Streamlit
sends those copies back with every request, and they may be outdated by then, so they never overwrite the session.
`link` and `events` pass on only what the user has done.
"""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import plotly.graph_objects as go
import streamlit as st

from permlab import sharing
from permlab.datasets.files import DataFile


@dataclass
class Widget:
    """A widget that shows a setting."""

    key: str
    value: Any
    """The value that it started with, or the last one that the user gave it."""
    on_change: Callable[[Any], None]
    in_fragment: bool
    texts: dict[Any, str]
    """For a menu, the text under which it lists each value."""


@dataclass(frozen=True)
class Event:
    """One press of a button, or one click on a figure."""

    id: str
    """No other event of any session has the same."""
    target: str
    value: Any


@dataclass
class Offer:
    """What one drawing of a page has to share. The updates of a live page keep it current."""

    make: Callable[[], "sharing.Page"] | None = None
    figures: dict[str, go.Figure] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    live_notes: list[str] = field(default_factory=list)
    """A page that makes no offer of its own shares its figures and its notes. Each update replaces the live ones."""


@dataclass
class Session:
    settings: dict[str, str]
    """The settings of the page on show, as they are written in its link."""
    published: dict[str, str]
    """The settings that were last sent to the browser's address bar."""
    addressed: dict[str, str]
    """The settings for which that address stands. They differ from it if it is an earlier one, which is outdated."""
    page: str | None = None
    remembered: dict[str, dict[str, str]] = field(default_factory=dict)
    """The settings with which the user left other pages and views."""
    returned: bool = False
    """Whether the settings are remembered ones, which the user has not changed since."""
    followed: tuple[str, str] | None = None
    """The name and the identity of the run that was last chosen on any page."""
    losses: list[str] = field(default_factory=list)
    """A sentence for each run or sweep of the link that is gone. They are shown until the user does something."""
    has_lost_run: bool = False
    """Whether the page's own run is gone, and the settings that fit only that run are still to be removed."""
    widgets: dict[str, Widget] = field(default_factory=dict)
    in_fragment: bool = False
    """Whether the script is now drawing a part of the page that can be drawn again alone."""
    id: str = field(default_factory=lambda: uuid4().hex)
    last_event: int = 0
    """The number of the last event that was received."""
    last_edit: str | None = None
    """Names the last change on the permutohedron that was written to the settings."""
    waiting: deque[Event] = field(default_factory=deque)
    """The events that were received and not yet handled, oldest first."""
    workbooks: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each figure, the files of its data that the browser has asked for and has not yet confirmed."""
    offer: Offer = field(default_factory=Offer)
    """What the Share button saves."""
    wanted: set[DataFile] = field(default_factory=set)
    """The data sets that the page needs, and that are not on this machine."""


_thread = threading.local()


def current() -> Session:
    """The session for which this thread runs the script.

    When a new request arrives, Streamlit ends the script at its next use of `st`, even of `st.session_state`. So the
    thread keeps its own reference, and a change to the session is never left half done.
    """
    if not hasattr(_thread, "session"):
        address = st.query_params.to_dict()
        _thread.session = st.session_state.setdefault("session", Session(dict(address), address, address))
    return _thread.session
