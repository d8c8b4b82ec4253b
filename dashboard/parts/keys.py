"""Choosing a key, and what several views compute from one."""

from collections.abc import Sequence

import streamlit as st
from torch import Tensor

from parts import link, runs
from permlab._core.parsing import format_matrix
from permlab.runs.store import StoredRun
from permlab.sorting.keys import parse_key
from permlab.sorting.universality import Universality, universality

LEARNED, OWN = "A run's key", "My own"
PRESETS = ("[I 1]", "Fan 4", "Fan 5", "Fan 8", "Random 2x6")
MAX_POINTS = 12
ASKED = "asked"
"""The setting that holds the laboratory's last question. It belongs to one key and one n."""
COLLISION = 1e-12
"""A smaller ratio of distances is rounding in float64."""


def choose(default: str) -> Tensor | None:
    """A named key or a typed one. If the default is `LEARNED`, None stands for the key of a run."""
    offered = [*([LEARNED] if default == LEARNED else []), *PRESETS, OWN]
    if link.get("source") == LEARNED != default:
        link.write(source=None)
    source = link.choice("Key", "source", offered, OWN if link.has("key") else default, st.radio, resets=["key", ASKED])
    if source == LEARNED:
        return None
    named = "1 0 1 1; 0 1 1 -1" if source == OWN else source
    link.text(
        "Its rows: one column for each direction",
        "key",
        format_matrix(parse_key(named).tolist()),
        resets=["source", ASKED],
    )
    return parse_key(link.read("key", named, str))  # a name keeps every digit of its key


def choose_run() -> StoredRun:
    return runs.choose("digits-sort", lambda run: bool(run.settings and "learn_key" in run.settings.options))


def points(least: int = 1) -> int:
    return link.integer("Points in a set, n", "n", 3, least, MAX_POINTS, resets=["x", "y", ASKED])


@st.cache_resource(max_entries=32, show_spinner="Searching in exact arithmetic")
def decide(key: Sequence[Sequence[float]], n: int) -> tuple[Universality, str]:
    """The result, and its verdict. That may need a search too, which is done here, under the spinner."""
    result = universality(key, n)
    return result, result.verdict
