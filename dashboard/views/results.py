"""Results: each published table beside ours. This page only reads what `permlab reproduce` saved."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from parts import chart, events, frame, link, settings_form, share
from parts.session import Event
from permlab import sharing
from permlab._core import PermlabError
from permlab.experiments.catalogue import ENTRIES
from permlab.experiments.matching import RULE
from permlab.experiments.reproduction import SHIPPED, Reproduction, load_reproduction, sources_of
from permlab.experiments.tables.declaration import Plot
from permlab.figures.results import comparison_figure, plot_figure
from permlab.reports.results import INTERVALS, files_of, matches, method, overview_row, provenance, shown_rows
from permlab.training.settings import Settings

OVERVIEW = "all"
FORMATS = {"csv": "CSV", "json": "JSON", "md": "Markdown"}
AT_ONCE = 8
"""The most plots that are shown together. If a table has more, the user chooses a group of three."""


def show() -> None:
    frame.heading(
        "Results",
        "Choose a table, and see where our training matches the paper and where it does not. "
        "Then take any row to the **Train** page, and give it more steps.",
    )
    with st.sidebar:
        resets = ["task", "figure", "model", "source", "plots"]
        name = link.choice(
            "Table", "table", [OVERVIEW, *ENTRIES], OVERVIEW, st.radio, resets=resets, format_func=_subject
        )
    if name == OVERVIEW:
        _overview()
    else:
        _one_table(name)


def _subject(name: str) -> str:
    return "All tables" if name == OVERVIEW else ENTRIES[name].subject


def _overview() -> None:
    results = [load_reproduction(name) for name in ENTRIES if SHIPPED in sources_of(name)]
    st.subheader(matches(results), anchor=False)
    for result in results:
        row = overview_row(result)
        title, matched, budget = st.columns([7, 1.2, 1.6], vertical_alignment="center", gap="xsmall")
        with title:
            events.button(f":blue[{result.title} →]", partial(_open, result.name), type="tertiary")
        matched.text(row["matched"])
        budget.text(f"{row['budget']} budget" if row["budget"] else "")
    frame.small(RULE)


def _open(name: str, _: Event) -> None:
    link.write(table=name)


def _one_table(name: str) -> None:
    with st.sidebar:
        if not (sources := sources_of(name)):
            raise PermlabError(f"this table has not been measured; run permlab reproduce {name}")
        source = sources[0]
        if len(sources) > 1:
            source = link.choice("Measured", "source", sources, source, format_func=_source_name)
    result = load_reproduction(name, source)
    with st.sidebar:
        _command_and_downloads(result)

    share.offer(lambda: sharing.results_page(result))
    st.subheader(result.title, anchor=False)
    frame.small(method(result))
    if result.budget:
        _table(result)
    else:
        _rows(shown_rows(result))
        frame.page_link("Lipschitz", "See the verdict for each n and D", view="Universality map")
    frame.small(" ".join(provenance(result)))
    if result.differences:
        st.subheader("Against the paper", anchor=False)
        st.space("xxsmall")
        for text in result.differences:
            frame.notice(text)
    if result.plots:
        _plots(result.plots)


def _source_name(source: str) -> str:
    return "As shipped" if source == SHIPPED else f"By you, {source} budget"


def _command_and_downloads(result: Reproduction) -> None:
    st.caption("Measure it yourself")
    budget = "" if result.budget in (None, "quick") else f" --budget {result.budget}"
    st.code(f"permlab reproduce {result.name}{budget}", language=None, wrap_lines=True)
    with st.container(horizontal=True, gap="small"):
        for suffix, text in files_of(result).items():
            st.download_button(FORMATS[suffix], text, f"{result.name}.{suffix}", on_click="ignore")


def _table(result: Reproduction) -> None:
    """Show the rows of one task, which the user chooses.

    A "figure" here is a kind of number, such as the test accuracy. If most models have several figures, the user
    also chooses one figure.
    """
    pairs = list(zip(result.rows, shown_rows(result), strict=True))
    by_figure = len(pairs) > 1.5 * len({(row["task"], row["model"]) for row in result.rows})
    with st.container(horizontal=True, gap="medium"):
        for name in ("task", "figure") if by_figure else ("task",):
            if len(options := list(dict.fromkeys(row[name] for row, _ in pairs))) > 1:
                # If there are three or more figures, the first was measured on the training data or in the training
                # order. The second is then the better default.
                default = options[1] if name == "figure" and len(options) > 2 else options[0]
                chosen = link.buttons(name.capitalize(), name, options, default, resets=["model"])
                pairs = [(row, _without(shown, name)) for row, shown in pairs if row[name] == chosen]

    room_for_labels = 90 + 18 * len(pairs)
    chart.show("comparison", comparison_figure([row for row, _ in pairs]), room_for_labels)
    _rows([shown for _, shown in pairs])
    frame.small(INTERVALS)
    _train_again({row["model"]: row["settings"] for row, _ in pairs if row["settings"]})


def _without(row: dict[str, str], column: str) -> dict[str, str]:
    return {name: cell for name, cell in row.items() if name != column}


def _rows(rows: list[dict[str, str]]) -> None:
    st.table(pd.DataFrame(rows), hide_index=True, border="horizontal")


def _train_again(runs: dict[str, dict[str, Any]]) -> None:
    if runs:
        last = [model for model in runs if not model.startswith("Check")][-1:] or list(runs)
        model = link.choice("A run to repeat", "model", list(runs), last[0], width=420)
        settings = settings_form.link_to(Settings.from_json(runs[model]))
        frame.page_link("Train", "Set up this run on the Train page, at seed 0", **settings)


def _plots(plots: Sequence[Plot]) -> None:
    st.subheader("The paper's figures, and learning curves", anchor=False)
    frame.small("A line is the mean over our seeds, and its band runs from the least to the greatest.")
    across = 3 if len(plots) > AT_ONCE else 2
    if len(plots) > AT_ONCE:
        groups = {plots[at].title.rpartition(", ")[2]: plots[at : at + across] for at in range(0, len(plots), across)}
        plots = groups[link.buttons("Plots", "plots", list(groups), next(iter(groups)), label_visibility="collapsed")]
    for index, plot in enumerate(plots):
        if index % across == 0:
            columns = st.columns(across, gap="medium")
        with columns[index % across]:
            chart.show(f"plot-{index}", plot_figure(plot, plots))
