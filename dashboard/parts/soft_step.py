"""The ε slider: a soft permutation from the chosen vertex, and four views of it."""

from collections.abc import Sequence

import streamlit as st
import torch
from torch import Tensor

from parts import chart, link
from permlab.birkhoff.decomposition import decompose
from permlab.birkhoff.polytope import distance_from_identity
from permlab.birkhoff.schemes import SCHEMES, soft_permutations
from permlab.diagnosis.landscape import Tangent
from permlab.figures.permutohedron import tangent_name
from permlab.figures.soft import decomposition_figure, matrix_figure, soft_graph_figure
from permlab.symmetry.batches import Graphs


def choose(tangents: Sequence[Tangent]) -> tuple[Tensor, float]:
    """The target of the chosen direction, and the distance ε to go toward it."""
    targets = {tangent_name(tangent): tangent.matrix for tangent in tangents}
    mask = torch.ones(1, len(tangents[0].matrix), dtype=torch.bool)
    targets |= {f"a {name} sample": soft_permutations(mask, None, name)[0] for name, s in SCHEMES.items() if s.tempered}
    left, right = st.columns([1, 3], gap="large")
    with left:
        target = targets[link.choice("Walk toward", "toward", list(targets), "centre", resets=["epsilon"])]
    reach = int(100 * distance_from_identity(target)) / 100
    with right:
        return target, link.decimal(
            "Distance ε", "epsilon", round(reach / 3, 2), reach, st.slider, step=0.01, format="%.2f"
        )


def show(step: Tensor, elements: str) -> None:
    """D, its decomposition, and its action on a path with as many nodes."""
    path = torch.ones(len(step) - 1).diag(1) + torch.ones(len(step) - 1).diag(-1)
    mixed = Graphs(torch.ones(1, len(step), 1), path[None]).mix(step).adj[0]
    figures = {
        "step": matrix_figure(step, "The soft permutation D"),
        "decomposition": decomposition_figure(decompose(step), elements),
        "soft-graph": soft_graph_figure(mixed),
        "soft-adjacency": matrix_figure(mixed, "Its adjacency, D A Dᵀ"),
    }
    for column, (name, figure) in zip(st.columns(4), figures.items(), strict=True):
        with column:
            chart.show(name, figure)
