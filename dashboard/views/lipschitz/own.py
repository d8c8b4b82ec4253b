"""The view of the Lipschitz page that shows how much the user's own model shrinks or stretches distances."""

import streamlit as st
import torch
from torch import Tensor

from parts import chart, frame, link, own_model
from permlab._core import MAX_SEED, PermlabError
from permlab.auditing.own_model import OwnModel
from permlab.figures.lipschitz import pair_figure, repeat_figure
from permlab.sorting.any_embedding import CLOSEST, WitnessedRatio, ratios_near_a_repeat, search_ratio
from permlab.sorting.ratios import MAX_POINTS
from permlab.symmetry import Sets
from views.lipschitz.smooth import GAPS


def show() -> None:
    frame.hint(
        "A least ratio near 0 is a pair of different sets that your model confuses. A huge largest ratio is a jump, "
        "or a dependence on order."
    )
    own = own_model.served()
    assert own is not None
    if not isinstance(example := own.example(0), Sets):
        raise PermlabError(
            "the search moves points about, so it needs a model on sets of real numbers, not on graphs or token ids; "
            "for tokens, pass the part of the model that follows their embedding"
        )
    with st.sidebar:
        frame.small(own.name)
        n = link.integer("Points in a set, n", "n", min(max(example.n, 2), MAX_POINTS), 2, MAX_POINTS)
        seed = link.integer("Seed", "seed", 0, 0, MAX_SEED)
    least, largest, near = _search(id(own), own, n, example.x.shape[2], seed)

    left, right = st.columns(2, gap="large")
    with left:
        st.metric("Least ratio, witnessed", f"{least.ratio:.3g}")
        no_key = torch.zeros(least.witness[0].shape[1], 0)
        chart.show("pair", pair_figure(*least.witness, no_key, "The pair with the least ratio"))
    with right:
        st.metric("Largest ratio, witnessed", f"{largest.ratio:.3g}")
        chart.show("repeat", repeat_figure(GAPS, {own_model.YOURS: near}))
    frame.small(
        "A ratio is the distance between two outputs over the orbit distance of their sets. The search stays within "
        f"the unit ball, among pairs at least {CLOSEST:g} apart. The true constants may be more extreme."
    )


@st.cache_resource(max_entries=8, show_spinner="Searching")
def _search(identity: int, _own: OwnModel, n: int, d: int, seed: int) -> tuple[WitnessedRatio, WitnessedRatio, Tensor]:
    """Find the least ratio, the largest ratio, and the ratios near a set that holds one point twice.

    Streamlit leaves an argument out of the cache key if its name begins with an underscore. So `identity` stands for
    `_own` in that key.
    """
    with _own.function() as embedding:
        least, largest = (
            search_ratio(embedding, n, d, largest=maximise, seed=seed, starts=16, steps=60, device="cpu")
            for maximise in (False, True)
        )
        return least, largest, ratios_near_a_repeat(embedding, n, d, GAPS, seed=seed)
