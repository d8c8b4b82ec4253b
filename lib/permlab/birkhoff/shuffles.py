"""How much a model's outputs change under true permutations of its input.

No value is blended, so this works for token ids and for lists of edges, and in any precision.
"""

import warnings
from copy import copy
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.birkhoff.outputs import dense_outputs, labelled
from permlab.birkhoff.passes import Passes
from permlab.birkhoff.relabelling import SparseGraphs, argument_names, is_pyg
from permlab.symmetry.batches import Sets, on_model_device


class Shuffler:
    """A model and a batch, ready to be run in other orders."""

    mask: Tensor
    """`(batch, n)`, True at real elements."""

    def __init__(self, model: Any, measure: str, output: Any) -> None:
        self.passes, self.output = Passes(model, measure), output

    def given(self, keep_statistics: bool) -> tuple[Any, Any]:
        """The model's outputs and the measured values, in the given order."""
        raise NotImplementedError

    def shuffled(self, orders: Tensor) -> Any:
        """What `distances` needs from a pass with each example in its row of the `(batch, n)` orders."""
        raise NotImplementedError

    def distances(self, shuffled: Any, given: Any) -> Tensor:
        """`(batch,)`: the norm of each output's change, summed over the outputs.

        For an equivariant output it is the mean of that norm over the elements, as a loss on each element would be.
        """
        raise NotImplementedError


def shuffler(model: Any, inputs: Any, measure: str, output: Any) -> Shuffler:
    return (SparseShuffler if is_pyg(inputs) else DenseShuffler)(model, inputs, measure, output)


class DenseShuffler(Shuffler):
    def __init__(self, model: Any, inputs: Any, measure: str, output: Any) -> None:
        super().__init__(model, measure, output)
        self.batch = on_model_device(model, inputs).zeroed()
        self.mask = self.batch.real

    def given(self, keep_statistics: bool) -> tuple[Any, Any]:
        outputs, measured = self.passes.run(self.batch.feed, None if keep_statistics else {})
        for values, label in labelled(measured, self.output):
            if label == "auto" and values.shape == self.mask.shape and self.batch.n > 1:
                warnings.warn(
                    f"an output of shape {tuple(values.shape)} may hold a score for each element or for each class, "
                    "and is taken to be invariant; pass output='equivariant' or output='invariant'",
                    stacklevel=2,
                )
        return outputs, measured

    def shuffled(self, orders: Tensor) -> tuple[Any, Tensor]:
        return self.passes.run(self.batch.permute(orders).feed, {})[1], orders

    def distances(self, shuffled: tuple[Any, Tensor], given: Any) -> Tensor:
        measured, orders = shuffled
        after, before = (dense_outputs(each, self.output, self.batch) for each in (measured, given))
        totals = []
        for (new, is_equivariant), (old, _) in zip(after, before, strict=True):
            if is_equivariant:
                norms = _row_norms(new.flatten(0, 1), Sets(old).permute(orders).x.flatten(0, 1))
                totals.append(norms.view_as(self.mask).sum(1) / self.mask.sum(1).clamp_min(1))
            else:
                totals.append(_row_norms(new, old))
        return torch.stack(totals).sum(0)


class SparseShuffler(Shuffler):
    def __init__(self, model: Any, inputs: Any, measure: str, output: Any) -> None:
        super().__init__(model, measure, output)
        self.graphs, self.names = SparseGraphs(inputs), argument_names(model)
        self.mask = self.graphs.mask

    def given(self, keep_statistics: bool) -> tuple[Any, Any]:
        return self._run(self.graphs.data, None if keep_statistics else {})

    def shuffled(self, orders: Tensor) -> tuple[Any, Tensor, Tensor]:
        data, nodes, edges = self.graphs.relabelled(orders)
        return self._run(data, {})[1], nodes, edges

    def distances(self, shuffled: tuple[Any, Tensor, Tensor], given: Any) -> Tensor:
        measured, nodes, edges = shuffled
        owners, count, totals = self.graphs.owners, len(self.mask), []
        for (new, label), (old, _) in zip(labelled(measured, self.output), labelled(given, self.output), strict=True):
            axis = self.graphs.axis_of(new)
            if label != "invariant" and axis in ("nodes", "edges"):
                places = nodes if axis == "nodes" else edges
                graphs = owners[places if axis == "nodes" else self.graphs.edges[0, places]]
                norms = _row_norms(new, old[places])
                sums = norms.new_zeros(count).index_add(0, graphs, norms)
                totals.append(sums / graphs.bincount(minlength=count).clamp_min(1))
            elif label != "equivariant" and (count == 1 or new.shape[:1] == (count,)):
                totals.append(_row_norms(new.reshape(count, -1), old.reshape(count, -1)))
            else:
                raise PermlabError(
                    f"the model returned shape {tuple(new.shape)} for {count} graphs with {len(nodes)} nodes and "
                    f"{len(edges)} edges; an invariant output has a row for each graph, and an equivariant one has a "
                    "row for each node or each edge"
                )
        return torch.stack(totals).sum(0)

    def _run(self, data: Any, replaced: dict[str, Tensor] | None) -> tuple[Any, Any]:
        def feed(model: Any) -> Any:
            if self.names:
                return model(**{name: data[name] for name in self.names if name in data})
            return model(copy(data))  # A model may write into its graph, as in `data.x = layer(data.x)`.

        return self.passes.run(feed, replaced)


def _row_norms(new: Tensor, old: Tensor) -> Tensor:
    """The norm of each row of the difference, in float32 at least. Equal infinities, as in masked logits, give 0."""
    wide = torch.promote_types(new.dtype, torch.float32)
    difference = (new.to(wide) - old.to(wide)).masked_fill(new.isinf() & (new == old), 0)
    return torch.linalg.vector_norm(difference.reshape(len(new), new.shape[1:].numel()), dim=1)
