"""Colour refinement, round by round, without ids and with them."""

import streamlit as st

from parts import chart, events, frame, link
from permlab._core import whole_number
from permlab.figures.graphs import counts_figure, refinement_figure
from permlab.symmetry.refinement import PooledRefinement, pooled_refinement
from views.graphs.pair import Pair, choose


def show() -> None:
    pair = choose()
    advice = {
        True: "These two graphs are isomorphic, so no round and no ids can tell them apart.",
        False: "These two graphs differ. If the counts of colours stay equal, no message passing can see that. "
        "Then give **1** node an id, and step again.",
        None: "If the counts of colours stay equal, no message passing can tell the graphs apart. "
        "Then give **1** node an id, and step again.",
    }
    frame.hint(f"Press **Next round**. Each node is recoloured by its neighbours' colours. {advice[pair.isomorphic]}")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        ids = int(link.buttons("Nodes with an id", "ids", ["0", "1", "2"], "0", resets=["round"]))
        result = _refined(pair.key, pair, ids)
        stable = len(result.shown.rounds) - 1
        # One round past the last change shows that nothing changes any more.
        asked = min(link.read("round", 0, lambda text: whole_number("round", link.value_of(text), 0, 99)), stable + 1)
        events.button(
            "Next round", lambda _: link.write(round=asked + 1), repeats=True, type="primary", disabled=asked > stable
        )
        events.button("Back", lambda _: link.write(round=asked - 1), repeats=True, disabled=not asked)
        events.button("To the end", lambda _: link.write(round=stable + 1), disabled=asked > stable)

    shown = min(asked, stable)
    frame.notice(f"Round {asked}. {_verdict(pair, result, ids, shown, asked > stable)}")
    for side, column in enumerate(st.columns(2, gap="large")):
        with column:
            title = pair.names[side][:1].upper() + pair.names[side][1:]
            drawn = refinement_figure(pair.graphs[side], result.shown, side, shown, result.named[side], title)
            chart.show(f"graph-{side}", drawn)
    chart.show("counts", counts_figure(result.shown, shown, pair.names))


def _verdict(pair: Pair, result: PooledRefinement, ids: int, round_: int, finished: bool) -> str:
    first, second = result.shown.counts(round_)
    if first != second:
        everywhere = f"That does not depend on where the ids are: over all {result.choices[0]:,} ways to place them, "
        pooled = f"{everywhere}the two graphs give different results. " if ids else ""
        return f"The counts of colours differ. {pooled}This proves that the graphs are not isomorphic."
    if not finished:
        return "Both graphs have the same counts of colours." + (" The squares have ids." if ids else "")
    ways = f", in all {result.choices[0]:,} ways to place the ids" if ids else ""
    truth = {
        True: "It is right: these two are isomorphic.",
        False: "Yet they are not isomorphic.",
        None: "That does not prove that they are isomorphic.",
    }
    return f"No colour splits any more, and refinement cannot tell the graphs apart{ways}. {truth[pair.isomorphic]}"


@st.cache_resource(max_entries=32, show_spinner="Refining, for every way to place the ids")
def _refined(identity: object, _pair: Pair, ids: int) -> PooledRefinement:
    return pooled_refinement(*_pair.graphs, ids)
