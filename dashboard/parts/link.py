"""A page's settings, and widgets that show them. The page's link repeats them, so it leads to the same picture.

The session owns the settings. It takes them from the browser's address only when the user navigates, and from a widget
only when the user changes it. Pages use this module, and never `st.query_params`.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from uuid import uuid4

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from parts import frame, identities, session
from parts.session import Widget
from permlab._core import PermlabError, number, one_of, whole_number
from permlab._core.parsing import parse_options

T = TypeVar("T")
Refusal = Callable[[str], str] | None
"""Says why a value in the link is not among the options of a menu."""
_SHARED = ("present", "device")
"""These settings follow the user to every page and view."""
_MOST_LISTED = 12
"""A message lists the options of a menu only if there are no more than these."""


def get(name: str) -> str | None:
    """A setting as it is written in the link."""
    return session.current().settings.get(name)


def has(*names: str) -> bool:
    """Whether the link holds any of these settings."""
    return any(get(name) is not None for name in names)


def read(name: str, default: T, parse: Callable[[str], T]) -> T:
    """A setting from the link. One that makes no sense gets a message, and the default."""
    text = get(name)
    if text is None:
        return default
    try:
        return parse(text)
    except PermlabError as error:
        frame.notice(f"the link's {name} was ignored: {error}.", problem=True)
        return default


def write(**settings: object) -> None:
    """Change settings. None removes one."""
    state = session.current()
    state.returned = False
    for name, value in settings.items():
        if value is None:
            state.settings.pop(name, None)
        else:
            state.settings[name] = _text(value)


def receive() -> list[Widget]:
    """Apply the changes that the user has made in widgets, and return those widgets.

    Streamlit's `on_change` is not used, because the next request can interrupt it, and the change is then lost.
    """
    changed = []
    for widget in session.current().widgets.values():
        value = st.session_state.get(widget.key, widget.value)
        if value != widget.value:
            widget.value = value
            widget.on_change(value)
            changed.append(widget)
            session.current().losses = []
    return changed


def open_page(page: str) -> None:
    """Take the settings from the browser's address if the user has navigated, and only then.

    Back and Forward show exactly their address. The menu's links hold no settings, and return to a page as it was left.
    """
    state, address = session.current(), st.query_params.to_dict()
    if state.page is not None and state.page != page:
        _switch(state.page, page, address)
        state.published = state.addressed = address
        state.waiting.clear()
    if _is_back_or_forward():
        state.settings, state.published = dict(address), address
        state.returned, state.followed, state.losses = False, None, []
    state.page = page

    had_run = has("run")
    state.settings, losses = identities.brought_up_to_date(state.settings)
    state.losses += losses
    state.has_lost_run |= had_run and not has("run")


def publish() -> None:
    """Bring the browser's address up to date. The address in the request may be older than the last one sent.

    After Back or Forward the address stays as it is. A new one would be added to the history, in the user's way.
    """
    state = session.current()
    state.settings = identities.added_to(state.settings)
    is_new = state.settings != state.addressed and not _is_back_or_forward()
    address = dict(state.settings) if is_new else state.published
    if is_new or st.query_params.to_dict() != address:
        st.query_params.from_dict(address)
    state.published, state.addressed = address, dict(state.settings)


def _is_back_or_forward() -> bool:
    context = get_script_run_ctx()
    return context is not None and context.is_history_navigation


def _switch(old: str, new: str, given: dict[str, str]) -> None:
    """Put away the settings of one page or view, and use the `given` ones, or else those remembered for the other."""
    state = session.current()
    shared = {name: state.settings.pop(name) for name in _SHARED if name in state.settings}
    state.remembered[old] = state.settings
    state.settings = shared | (given or state.remembered.get(new, {}))
    state.returned, state.losses, state.has_lost_run = not given, [], False


def bind(
    widget: Callable[..., Any],
    label: str,
    name: str,
    shown: T,
    resets: Sequence[str] = (),
    on_change: Callable[[T], None] | None = None,
    **more: Any,
) -> T:
    """Draw a widget for a setting whose value is `shown`. The widget's own arguments in `more` must start it there.

    A change goes to the link and removes the settings in `resets`, unless `on_change` does something else with it.
    """

    def store(value: T) -> None:
        write(**{name: value}, **dict.fromkeys(resets))

    # If anything but this widget has changed the setting, a new widget replaces it. To set the old widget's value would
    # not do: its old value may still be on the way here, and could not be told from a change that the user has made.
    # A menu is also replaced if its value has got another text, since the browser would go on showing the old one.
    state = session.current()
    old = state.widgets.get(name)
    is_menu = widget is st.selectbox and "format_func" in more
    texts = {option: more["format_func"](option) for option in more["options"]} if is_menu else {}
    is_unchanged = old and old.value == shown and (not texts or old.texts.get(shown) == texts.get(shown))
    key = old.key if old and is_unchanged else f"link-{name}-{uuid4().hex}"
    state.widgets[name] = Widget(key, shown, on_change or store, state.in_fragment, texts)
    widget(label, key=key, **more)
    return shown


def choice(
    label: str,
    name: str,
    options: Sequence[str],
    default: str,
    widget: Any = st.selectbox,
    refusal: Refusal = None,
    **more: Any,
) -> str:
    value = _option(name, options, default, refusal)
    return bind(widget, label, name, value, options=options, index=options.index(value), **more)


def buttons(label: str, name: str, options: Sequence[str], default: str, **more: Any) -> str:
    value = _option(name, options, default)
    return bind(st.segmented_control, label, name, value, options=options, default=value, required=True, **more)


def separate_views(label: str, options: Sequence[str]) -> str:
    """A choice of views that each have their own settings, as pages do. The first is the default."""
    page = session.current().page

    def switch_to(view: str) -> None:
        _switch(f"{page}/{get('view') or options[0]}", f"{page}/{view}", {})
        session.current().settings["view"] = view

    return choice(label, "view", options, options[0], on_change=switch_to)


def _option(name: str, options: Sequence[str], default: str, refusal: Refusal = None) -> str:
    return read(name, default, lambda text: _listed(name, text, options, refusal))


def _listed(name: str, text: str, options: Sequence[str], refusal: Refusal) -> str:
    try:
        return text if text in options else one_of(name, text, options)
    except PermlabError:
        if refusal is None and len(options) <= _MOST_LISTED:
            raise
        raise PermlabError(refusal(text) if refusal else f"unknown {name} {text!r}; choose one in its menu") from None


def choices(
    label: str, name: str, options: Sequence[str], default: Sequence[str] = (), refusal: Refusal = None, **more: Any
) -> list[str]:
    """A menu in which several options can be chosen. A wrong one in the link gets a message, and the others stay."""

    def parse(text: str) -> list[str]:
        valid = []
        for part in filter(None, text.split("/")):
            try:
                valid.append(_listed(name, part, options, refusal))
            except PermlabError as error:
                frame.notice(f"a part of the link's {name} was ignored: {error}.", problem=True)
        return list(dict.fromkeys(valid))

    value = read(name, list(default), parse)
    return bind(st.multiselect, label, name, value, options=options, default=value, **more)


def integer(
    label: str, name: str, default: int, least: int, most: int, widget: Any = st.number_input, **more: Any
) -> int:
    value = read(name, default, lambda text: whole_number(name, value_of(text), least, most))
    return bind(widget, label, name, value, value=value, min_value=least, max_value=most, **more)


def decimal(label: str, name: str, default: float, most: float, widget: Any = st.number_input, **more: Any) -> float:
    value = read(name, float(default), lambda text: number(name, value_of(text), most=most))
    more.setdefault("format", "%g")
    return bind(widget, label, name, value, value=value, min_value=0.0, max_value=float(most), **more)


def switch(label: str, name: str, default: bool = False, widget: Any = st.toggle, **more: Any) -> bool:
    value = read(name, default, lambda text: one_of(name, text, ("true", "false")) == "true")
    return bind(widget, label, name, value, value=value, **more)


def text(label: str, name: str, default: str, widget: Any = st.text_area, **more: Any) -> str:
    value = read(name, default, str)
    return bind(widget, label, name, value, value=value, **more)


def _text(value: object) -> str:
    """Lists are joined by slashes, which no folder's name can hold."""
    return "/".join(map(str, value)) if isinstance(value, list) else str(value)


def value_of(text: str) -> object:
    return parse_options([f"value={text}"])["value"] if text.strip() else text
