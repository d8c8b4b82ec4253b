"""What surrounds every page's content: style, headings, messages and links between pages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from itertools import cycle
from pathlib import Path
from typing import Any

import streamlit as st

from parts import identities, share
from permlab._core import PermlabError
from permlab.figures.theme import BLUE, NEUTRAL

# An emoji or a named icon here would be fetched from another site.
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">'
    f'<path d="M16 1 29 8.5v15L16 31 3 23.5v-15z" fill="{BLUE}"/></svg>'
)


def apply_style() -> None:
    st.html(Path(__file__).with_name("style.css"))


def mark_page(menu: Mapping[str, Sequence[st.Page]], title: str) -> None:
    """Name the open page beside its group in the top bar. Streamlit marks it only inside the group's menu.

    The first group has no name, and holds one page, which stands in the bar itself.
    """
    place = next(place for place, pages in enumerate(menu.values(), 1) if any(page.title == title for page in pages))
    group = f'[data-testid="stTopNav"] > :nth-child({place}) [data-testid="stTopNavSection"]'
    st.html(
        f"<style>{group} {{ background: #e8f2f9; }} "
        f'{group} p::after {{ content: " / {title}"; font-weight: 600; }}</style>'
    )


def heading(title: str, try_this: str) -> None:
    st.title(title, anchor=False)
    hint(try_this)


def hint(try_this: str) -> None:
    with st.container(key="hint"):
        st.caption(f"**Try this.** {try_this}")


def notice(text: str, problem: bool = False) -> None:
    """Show text exactly as it is. Streamlit's own alerts would read users' text as Markdown."""
    kind, role = ("problem", "alert") if problem else ("info", "status")
    if not problem:
        share.add_note(text)
    st.html(f'<div class="notice {kind}" role="{role}">{escape(text[:1].upper() + text[1:])}</div>')


def small(text: str) -> None:
    """A caption that is not read as Markdown."""
    st.html(f'<div class="small">{escape(text)}</div>')


def metric(place: Any, label: str, text: str, is_rounding: bool, name: str = "") -> None:
    """Show a number in large type. One that is only a rounding error is shown as "0, to rounding"."""
    if is_rounding:
        place.container(key=f"rounding-{name}-{label}").metric(label, "0, to rounding")
    else:
        place.metric(label, text)


@contextmanager
def messages() -> Iterator[None]:
    """Turn bad input into a message in place of the rest of the block."""
    try:
        yield
    except PermlabError as error:
        notice(f"{error}.", problem=True)


def legend(names: Iterable[str]) -> None:
    """Draw one legend for the colours of several figures."""
    swatches(zip(names, cycle(NEUTRAL), strict=False))


def swatches(entries: Iterable[tuple[str, str]]) -> None:
    """Draw a legend in which the caller chooses the colour of each name."""
    items = (f'<span><i style="background: {colour}"></i>{escape(name)}</span> ' for name, colour in entries)
    st.html(f'<div class="swatches">{"".join(items)}</div>')


def downloads(result: Any, stem: str) -> None:
    """Buttons that save a result by its methods `to_html` and `to_json`."""
    with st.container(horizontal=True):
        st.download_button("Save the report as HTML", result.to_html, f"{stem}.html", "text/html", on_click="ignore")
        st.download_button("Save it as JSON", result.to_json, f"{stem}.json", "application/json", on_click="ignore")


def page_link(title: str, label: str, **settings: str) -> None:
    page = st.session_state["pages"][title]
    st.page_link(page, label=f":blue[{label} →]", query_params=identities.added_to(settings))
