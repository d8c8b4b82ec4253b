"""Presses of buttons and clicks on figures. Each is handled once, in the order in which the user made them.

Streamlit reports only that a button was pressed. It can report one press twice, or two presses as one. So `events.js`
numbers the events, and repeats each until the server has confirmed it. The server ignores the numbers that it has seen.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import streamlit as st

from parts import link, session
from parts.session import Event

_KEY = "events"


@st.cache_resource(show_spinner=False)
def _component() -> Callable[..., Any]:
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    return st.components.v2.component("permlab_events", js=script)


def receive() -> bool:
    """Put the browser's new events in the queue, and return whether there were any."""
    state = session.current()
    report = st.session_state.get(_KEY, {}).get("report")
    if not report or report["session"] != state.id:  # after a restart of the server, the browser repeats an old report
        return False
    new = [event for event in report["events"] if event["number"] > state.last_event]
    for event in new:
        state.last_event = event["number"]
        state.waiting.append(Event(f"{state.id}-{event['number']}", event["target"], event["value"]))
    return bool(new)


@contextmanager
def listening() -> Iterator[None]:
    """A context for the whole page. An event that the page does not handle is dropped, because its control is gone."""
    state = session.current()
    _component()(key=_KEY, data={"session": state.id, "received": state.last_event}, on_report_change=lambda: None)
    oldest = state.waiting[0] if state.waiting else None
    yield
    if state.waiting and state.waiting[0] is oldest:
        state.waiting.popleft()
    if state.waiting:
        st.rerun()


def handle(target: str, handler: Callable[[Event], object]) -> None:
    """If the oldest waiting event is for `target`, pass it to `handler` and run the script again.

    So every event meets the page as the event before it has left it. A handler may change the link and command jobs. It
    should not call `st` before it has done so, because Streamlit may end the script at any such call.
    """
    waiting = session.current().waiting
    if waiting and waiting[0].target == target:
        session.current().losses = []
        handler(waiting.popleft())
        link.publish()  # if the user has opened another page meanwhile, the script ends here and that page is shown
        st.rerun()


def button(label: str, on_press: Callable[[Event], object], name: str = "", repeats: bool = False, **more: Any) -> None:
    """A button whose every press calls `on_press` once. Two buttons of a page that have one label need a `name`.

    A double click is one press, and so are clicks that follow each other before the server has answered. With
    `repeats`, every click counts, as it should for a button that moves one step on.
    """
    encoded = (name or label).encode().hex()  # the key becomes a CSS class, which cannot hold every character
    target = f"press-{encoded}{'-repeats' if repeats else ''}"
    st.button(label, key=target, **more)
    if not more.get("disabled"):
        handle(target, on_press)
