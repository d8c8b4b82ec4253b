"""Sorting beside the smooth embeddings."""

from functools import partial

import streamlit as st
import torch

from parts import brackets, chart, frame, keys, runs
from permlab.figures.lipschitz import repeat_figure
from permlab.sorting.any_embedding import CLOSEST, ratios_near_a_repeat, search_ratio
from permlab.sorting.embedding import sort_embedding
from permlab.sorting.ratios import small_key
from permlab.sorting.smooth import Embedding, smooth_embeddings

GAPS = torch.logspace(-4, -0.5, 22, dtype=torch.float64)


def show() -> None:
    frame.hint(
        "Pull a repeated point apart by a small gap. A smooth embedding barely changes, and its ratio falls with "
        "the gap. Sorting is not differentiable there, and keeps its ratio. "
        "Choose **[I 1]** to see a key that fails elsewhere."
    )
    with st.sidebar:
        key, n, device = keys.choose("Fan 5"), keys.points(least=2), runs.device_choice()
    assert key is not None
    embeddings: dict[str, Embedding] = {"sorting": partial(sort_embedding, key=small_key(key, n))}
    embeddings |= smooth_embeddings(n, len(key))

    left, right = st.columns([3, 2], gap="large")
    with left:
        chart.show(
            "repeat",
            repeat_figure(GAPS, {name: ratios_near_a_repeat(f, n, len(key), GAPS) for name, f in embeddings.items()}),
        )
    with right:
        with st.spinner("Searching"):
            sorting = brackets.of(key, n, device, proof_nodes=0).finish()
        least = [sorting.lower_witnessed, *_search(n, len(key), device)]
        st.table(
            {"Embedding": list(embeddings), "Least ratio, witnessed": [f"{r:.3g}" for r in least]}, hide_index=True
        )
        frame.small(
            f"Smooth embeddings are searched within the unit ball, among pairs at least {CLOSEST:g} apart. "
            "Their lower constant is 0, as Cahill, Iverson and Mixon proved."
        )


@st.cache_resource(max_entries=16, show_spinner="Searching")
def _search(n: int, d: int, device: str) -> list[float]:
    return [search_ratio(f, n, d, starts=32, steps=80, device=device).ratio for f in smooth_embeddings(n, d).values()]
