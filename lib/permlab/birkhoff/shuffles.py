"""How much a model's outputs change under true permutations of its input.

No value is blended, so this works for token ids and for lists of edges, and in any precision.
"""

from copy import copy
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.birkhoff.outputs import DenseOutputs, along, best_reading, labelled, misfit, tried_outputs
from permlab.birkhoff.passes import Feed, Passes
from permlab.birkhoff.relabelling import SparseGraphs, argument_names, is_pyg
from permlab.symmetry.batches import Sets, on_model_device
from permlab.symmetry.orders import shuffling_orders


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
        self.mask, self.outputs = self.batch.real, DenseOutputs(self.passes, self.batch, output)

    def given(self, keep_statistics: bool) -> tuple[Any, Any]:
        return self.passes.run(self.outputs.feed(self.batch), None if keep_statistics else {})

    def shuffled(self, orders: Tensor) -> tuple[Any, Tensor]:
        return self.passes.run(self.outputs.feed(self.batch.permute(orders)), {})[1], orders

    def distances(self, shuffled: tuple[Any, Tensor], given: Any) -> Tensor:
        measured, orders = shuffled
        after, before = (self.outputs.read(each, self.batch) for each in (measured, given))
        totals = []
        for (new, axes), (old, _) in zip(after, before, strict=True):
            if axes:
                expected = along(axes, lambda rows: Sets(rows).permute(orders).x, old)
                norms = _row_norms(*(each.movedim(axes[0], 1).flatten(0, 1) for each in (new, expected)))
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
        return self.passes.run(self._feed(self.graphs.data), None if keep_statistics else {})

    def shuffled(self, orders: Tensor) -> tuple[Any, Tensor, Tensor]:
        data, nodes, edges = self.graphs.relabelled(orders)
        return self.passes.run(self._feed(data), {})[1], nodes, edges

    def distances(self, shuffled: tuple[Any, Tensor, Tensor], given: Any) -> Tensor:
        measured, nodes, edges = shuffled
        count, totals = len(self.mask), []
        pairs = zip(labelled(measured, self.output), labelled(given, self.output), strict=True)
        for place, ((new, label), (old, _)) in enumerate(pairs):
            reading = self._reading(given, place, new, label)
            if reading == "graphs":
                totals.append(_row_norms(new.reshape(count, -1), old.reshape(count, -1)))
            else:
                places, graphs = self.graphs.rows(reading, nodes, edges)
                norms = _row_norms(new, old[places])
                sums = norms.new_zeros(count).index_add(0, graphs, norms)
                totals.append(sums / graphs.bincount(minlength=count).clamp_min(1))
        return torch.stack(totals).sum(0)

    def _reading(self, given: Any, place: int, values: Tensor, label: str) -> str:
        """What the rows of an output belong to. Where their number does not settle that, a trial does."""
        graphs, count = self.graphs, len(self.mask)
        readings = [] if label == "invariant" else graphs.readings(values)
        if count == 1 and (label == "invariant" or (label == "auto" and values.shape[:1] in ((1,), ()))):
            return "graphs"
        if label != "equivariant" and values.shape[:1] == (count,):
            readings.insert(0, "graphs")
        key = "rows", place, label
        if self.passes.findings.get(key) in readings:
            return str(self.passes.findings[key])
        found = readings[0] if len(readings) == 1 and not graphs.is_selection(readings[0]) else None
        if found is None:
            if count == 1 and label == "auto" and not any(map(graphs.is_list, readings)):
                readings.append("graphs")
            errors = self._errors(given, place, readings)
            if readings and not any(errors.values()):  # A constant output fits every reading, and has no penalty.
                return readings[0]
            found = best_reading(errors) if readings else None
        if found is None:
            raise PermlabError(
                f"the model returned shape {tuple(values.shape)} for {count} graphs with {len(graphs.owners)} nodes "
                f"and {graphs.edges.shape[1]} edges, and it is not clear what the rows belong to; return a row for "
                "each graph, each node or each edge, and select rows afterward, or pass output='invariant' if they "
                "should not move with the nodes"
            )
        self.passes.findings[key] = found
        return found

    def _errors(self, given: Any, place: int, readings: list[str]) -> dict[str | None, float]:
        """How far an output for relabelled graphs is from what each reading expects. None pairs the wrong rows."""
        data, nodes, edges = self.graphs.relabelled(shuffling_orders(self.mask, seed=0))
        feeds = [self._feed(self.graphs.data), self._feed(data)]
        old, new = tried_outputs(self.passes, feeds, given, self.output, place)
        errors: dict[str | None, float] = {None: misfit(new, torch.atleast_1d(old).roll(1, 0))}
        for reading in readings:
            expected = old if reading == "graphs" else old[self.graphs.rows(reading, nodes, edges)[0]]
            errors[reading] = misfit(new, expected)
        return errors

    def _feed(self, data: Any) -> Feed:
        def feed(model: Any) -> Any:
            if self.names:
                return model(**{name: data[name] for name in self.names if name in data})
            return model(copy(data))  # A model may write into its graph, as in `data.x = layer(data.x)`.

        return feed


def _row_norms(new: Tensor, old: Tensor) -> Tensor:
    """The norm of each row of the difference, in float32 at least. Equal infinities, as in masked logits, give 0."""
    wide = torch.promote_types(new.dtype, torch.float32)
    difference = (new.to(wide) - old.to(wide)).masked_fill(new.isinf() & (new == old), 0)
    return torch.linalg.vector_norm(difference.reshape(len(new), new.shape[1:].numel()), dim=1)
