"""Widgets whose value lives in the page's link, so that a reload or a shared address shows the same picture.

The link is the only record. A widget shows what the link says, or its default, and writes to it when changed.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import streamlit as st

from parts import frame
from permlab._core import PermlabError, number, one_of, whole_number
from permlab._core.parsing import parse_options

T = TypeVar("T")
_SECONDS_IN_FLIGHT = 10


def read(name: str, default: T, parse: Callable[[str], T]) -> T:
    """A setting from the link. One that makes no sense gets a message, and the default."""
    if name not in st.query_params:
        return default
    try:
        return parse(st.query_params[name])
    except PermlabError as error:
        frame.notice(f"the link's {name} was ignored: {error}.", problem=True)
        return default


def write(**settings: object) -> None:
    """Change the link. None removes a setting."""
    for name, value in settings.items():
        old, new = st.query_params.get(name), None if value is None else _text(value)
        if old != new:
            _set(name, new)
            recent = st.session_state.setdefault("recent writes", {})
            if st.session_state.get("refreshing") or name in recent:
                recent[name] = {old, *recent.get(name, [()])[0]} - {new}, new, time.monotonic()


def catch_up(page: str) -> None:
    """Call before any widget. A page that refreshes itself can ask for a rerun before the browser has heard of the
    last change to its link. That request carries an outdated link, and would undo the change."""
    recent = st.session_state.get("recent writes", {})
    for name, (outdated, new, when) in list(recent.items()):
        if page != st.session_state.get("page") or time.monotonic() - when > _SECONDS_IN_FLIGHT:
            del recent[name]
        elif st.query_params.get(name) in outdated:
            _set(name, new)
    st.session_state.update(page=page, refreshing=False)


def _set(name: str, text: str | None) -> None:
    if text is None:
        st.query_params.pop(name, None)
    else:
        st.query_params[name] = text


def bind(widget: Callable[..., Any], label: str, name: str, value: T, resets: Sequence[str] = (), **more: Any) -> T:
    """Show `value` in a widget. A change goes to the link, and removes the settings in `resets` from it."""
    key = f"link-{name}"
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    widget(label, key=key, on_change=lambda: write(**{name: st.session_state[key]}, **dict.fromkeys(resets)), **more)
    return value


def choice(label: str, name: str, options: Sequence[str], default: str, widget: Any = st.selectbox, **more: Any) -> str:
    value = read(name, default, lambda text: text if text in options else one_of(name, text, options))
    return bind(widget, label, name, value, options=options, **more)


def buttons(label: str, name: str, options: Sequence[str], default: str, **more: Any) -> str:
    return choice(label, name, options, default, st.segmented_control, required=True, **more)


def choices(label: str, name: str, options: Sequence[str], default: Sequence[str] = (), **more: Any) -> list[str]:
    def parse(text: str) -> list[str]:
        parts = (part if part in options else one_of(name, part, options) for part in text.split("/") if part)
        return list(dict.fromkeys(parts))

    return bind(st.multiselect, label, name, read(name, list(default), parse), options=options, **more)


def integer(
    label: str, name: str, default: int, least: int, most: int, widget: Any = st.number_input, **more: Any
) -> int:
    value = read(name, default, lambda text: whole_number(name, value_of(text), least, most))
    return bind(widget, label, name, value, min_value=least, max_value=most, **more)


def decimal(label: str, name: str, default: float, most: float, widget: Any = st.number_input, **more: Any) -> float:
    value = read(name, float(default), lambda text: number(name, value_of(text), most=most))
    return bind(widget, label, name, value, min_value=0.0, max_value=float(most), **{"format": "%g", **more})


def switch(label: str, name: str, default: bool = False, **more: Any) -> bool:
    value = read(name, default, lambda text: one_of(name, text, ("true", "false")) == "true")
    return bind(st.toggle, label, name, value, **more)


def text(label: str, name: str, default: str, widget: Any = st.text_area, **more: Any) -> str:
    return bind(widget, label, name, read(name, default, str), **more)


def _text(value: object) -> str:
    """Lists are joined by slashes, which no folder's name can hold."""
    return "/".join(map(str, value)) if isinstance(value, list) else str(value)


def value_of(text: str) -> object:
    return parse_options([f"value={text}"])["value"] if text.strip() else text
