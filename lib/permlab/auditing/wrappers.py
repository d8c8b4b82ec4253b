"""Modules that run a user's model in several orders and average. They share its weights, and are called as it is."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab.auditing.inputs.examples import Example
from permlab.auditing.inputs.formats import Format, split
from permlab.pooling import equivariant_janossy
from permlab.pooling.janossy import janossy
from permlab.pooling.terms import Terms, terms_of, weighted_sum
from permlab.symmetry import Batch, Graphs, Sets

MAX_SPARSE_ORDERS = 720


class OverOrders(nn.Module):
    """The mean of a model over orders of each example's real elements.

    Args:
        order, samples: As for `janossy`.
    """

    def __init__(self, model: Any, graphs: bool, equivariant: bool, order: str, samples: int | None, seed: int) -> None:
        super().__init__()
        self.model, self.graphs, self.equivariant = model, graphs, equivariant
        self.order, self.samples, self.seed = order, samples, seed

    def forward(self, x: Tensor, *more: Tensor) -> Tensor:
        flat = x.reshape(*x.shape[:2], -1)
        batch: Batch = Graphs(flat, *more) if self.graphs else Sets(flat, *more)

        def once(rows: Tensor, *adj: Tensor) -> Tensor:
            mask = [] if batch.mask is None else [batch.mask.new_ones(rows.shape[:2])]
            return self.model(rows.reshape(*rows.shape[:2], *x.shape[2:]), *adj, *mask)

        pool = equivariant_janossy if self.equivariant else janossy
        return pool(once, batch, order=self.order, samples=self.samples, seed=self.seed)


class OverSparseOrders(OverOrders):
    """The same for PyG's `Data` and `Batch`. Each order's edges are listed by target, and then by source."""

    def forward(self, graphs: Any) -> Tensor:  # type: ignore[override]
        form, examples = split(graphs)
        means = [weighted_sum(partial(self._outputs, form, each), self._terms(each), 1)[0] for each in examples]
        if form.name == "Data":
            return means[0]
        return torch.cat(means) if self.equivariant else torch.stack(means)

    def _terms(self, graph: Example) -> Iterator[Terms]:
        n = graph.size
        features = [values.reshape(n, -1).double() for name, values in graph.nodes.items() if name != "y"]
        adj = torch.zeros(n, n).index_put(tuple(graph.links), torch.ones(()))
        dense = Graphs(torch.cat([torch.zeros(n, 1), *features], 1)[None], adj[None])
        count = 0
        for terms in terms_of(dense, self.order, None, self.samples, self.seed):
            if (count := count + len(terms.rows)) > MAX_SPARSE_ORDERS and self.samples is None:
                raise PermlabError(
                    f"a graph of {n} nodes needs more than {MAX_SPARSE_ORDERS} orders, too many to build as PyG "
                    "graphs; sample them instead, for example with samples=20"
                )
            yield terms

    def _outputs(self, form: Format, graph: Example, terms: Terms) -> Tensor:
        graphs = [_with_sorted_edges(graph.reordered(order)) for order in terms.picks]
        if form.name == "Data":
            outputs = torch.stack([self.model(form.join((each,))) for each in graphs])
        else:
            outputs = self.model(form.join(tuple(graphs)))
            outputs = outputs.unflatten(0, terms.picks.shape) if self.equivariant else outputs
        return Sets(outputs).permute(terms.picks.argsort(1)).x if self.equivariant else outputs


def _with_sorted_edges(graph: Example) -> Example:
    if graph.edge_index is None:
        return graph
    return replace(graph, by_target=True).take_edges(graph.edge_index[0].argsort(stable=True))
