"""The dashboard: one page for each module of `views`. Start it with the `permlab` command."""

from collections.abc import Callable

import streamlit as st

from parts import chart, downloads, events, frame, link, presentation, session, share
from views import (
    audit,
    graphs,
    home,
    lipschitz,
    permutohedron,
    prompts,
    results,
    rotations,
    sensitivity,
    stored_runs,
    train,
)


def page(title: str, show: Callable[[], None]) -> st.Page:
    def run() -> None:
        with st.container():
            for loss in session.current().losses:
                frame.notice(loss)
        with downloads.asking_first(), frame.messages():
            show()

    return st.Page(run, title=title, url_path=title.lower(), default=title == "Home")


st.set_page_config(page_title="permlab", page_icon=frame.ICON, layout="wide")
groups = {
    "": {"Home": home.show},
    "Learn": {
        "Train": train.show,
        "Permutohedron": permutohedron.show,
        "Lipschitz": lipschitz.show,
        "Graphs": graphs.show,
        "Rotations": rotations.show,
    },
    "Check a model": {"Audit": audit.show, "Sensitivity": sensitivity.show, "Prompts": prompts.show},
    "Look up evidence": {"Results": results.show, "Runs": stored_runs.show},
}
menu = {group: [page(title, show) for title, show in views.items()] for group, views in groups.items()}
st.session_state["pages"] = {each.title: each for pages in menu.values() for each in pages}
current = st.navigation(menu, position="top")

# First take in what the user has done, and then draw the page from the settings that result.
link.receive()
link.open_page(current.title)
events.receive()
link.publish()
frame.apply_style()
frame.mark_page(menu, current.title)
with events.listening():
    presentation.switch()
    chart.load_plotly()
    with share.button(current.title):
        current.run()
link.publish()
