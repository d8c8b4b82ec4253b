"""The module that a repair returns: a user's model, averaged over orders."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import as_tensor
from permlab._core.nested import tensors_in, with_tensors
from permlab.auditing.runtime.subject import NotRun
from permlab.calling import Declared, Example, Outputs, Subject, is_data, names_of, read_inputs
from permlab.calling.kinds.pyg import is_pyg
from permlab.calling.padding import Padding, further_parameters, named_padding, parameters_of, real_from
from permlab.pooling.janossy import dense_janossy, examples_for
from permlab.pooling.own_padding import answer_as_given, rows_with_own_padding
from permlab.pooling.structured import structured_janossy
from permlab.pooling.votes import is_discrete
from permlab.symmetry import Batch, Graphs, Sets


class OverOrders(nn.Module):
    """The mean of a model over orders of each example's real elements. It shares the model's weights.

    It takes the model's own arguments, and gives back the model's types. An output of integers or booleans, such as
    a class, gets its most frequent value in place of the mean.

    Args:
        subject: The model, with the axes of its inputs and outputs.
        plain: Whether the inputs are one array, `Sets` or `Graphs`, without declarations.
        order: Which orders to use, as for `janossy`.
        samples: The number of random orders to use in place of all, as for `janossy`.
    """

    def __init__(self, subject: Subject, plain: bool, order: str, samples: int | None, seed: int) -> None:
        super().__init__()
        self.model, self.structure, self.padding = subject.model, subject.outputs.structure, subject.padding
        self.specs, self.output = subject.outputs.specs, subject.outputs.kind
        self.needs_autograd = subject.needs_autograd
        self.lists, self.conversions = subject.outputs.lists, subject.conversions
        self.options: dict[str, Any] = {"order": order, "samples": samples, "seed": seed, "shared": True}
        self.options["vote"] = any(map(is_discrete, subject.leaves(subject.given).values()))
        self.is_dense = plain and self._returns(("b", "n") if self.output == "equivariant" else ("b",))
        """Whether `janossy` can build all orders at once."""
        self.is_batch, self.blanks = isinstance(subject.inputs, Batch), _blanks(subject)
        args, kwargs = (subject.inputs.values, {}) if self.is_batch else subject.arguments(subject.inputs)
        self.count, self.keywords = len(args), list(kwargs)
        self.spreads_graph = is_pyg(subject.inputs, "Data") and args[0] is not subject.inputs
        self.own = tuple(each.replace(annotation=each.empty) for each in parameters_of(self.model, self.count))
        """The model's parameters."""

    def _returns(self, start: tuple[str, ...]) -> bool:
        """Whether every output is data with these axes, followed only by features."""
        axes = (names_of(spec) if is_data(spec) else () for spec in self.specs.values())
        return all(each == start + ("_",) * (len(each) - len(start)) for each in axes)

    @property
    def forward(self) -> Callable[..., Any]:  # type: ignore[override]
        """It shows the model's parameters, since their names say how a graph or the padding is passed."""
        forward: Any = partial(self._forward)
        forward.__signature__ = Signature([*self.own, Parameter("keywords", Parameter.VAR_KEYWORD)])
        return forward

    def _forward(self, /, *args: Any, **kwargs: Any) -> Any:
        named = self.forward.__signature__.bind(*args, **kwargs).arguments  # type: ignore[attr-defined]
        named = named.pop("keywords", {}) | named
        if self.spreads_graph:
            return self._on_graph(named)
        if self.is_batch or self.is_dense:
            return self._on_batch(named)
        args = tuple(named.pop(each.name) for each in self.own[: self.count])
        inputs = self.structure.inputs_of(args, {name: named.pop(name) for name in self.keywords if name in named})
        return self._on_examples(self._subject(inputs, self.structure.declared, named))

    def _subject(self, inputs: Any, axes: Any, others: dict[str, Any], padding: Padding | None = None) -> Subject:
        """The model on new inputs. It gets the `others` among its arguments unchanged."""
        model = partial(self.model, **others) if others else self.model
        declared = Declared(
            axes, self.structure.schema.sequences or False, find_padding=False, group=self.structure.group
        )
        subject = Subject(model, inputs, declared)
        subject.conversions, subject.padding = self.conversions, padding
        subject.needs_autograd = self.needs_autograd
        return subject

    def _on_examples(self, subject: Subject) -> Any:
        subject.structure = subject.structure.with_examples(map(self._with_padding, subject.given))
        subject.outputs = Outputs(subject.structure, self.specs, subject.leaves, self.lists)
        return self._mean(subject)

    def _mean(self, subject: Subject) -> Any:
        return structured_janossy(subject, **self.options)

    def _on_batch(self, named: dict[str, Any]) -> Any:
        further = [each.name for each in further_parameters(self.own, self.count)]
        given = [named.pop(each.name) for each in self.own if each.name not in further]
        x, padding, mask = as_tensor(given[0], "x"), self.padding, None
        if padding is None and any(hasattr(each, "shape") for each in named.values()):
            padding = named_padding(self.model, self.count)
        for name, form in padding.forms.items() if padding else ():
            if (values := named.pop(name, None)) is not None:
                mask = real_from(form, as_tensor(values, name), x.shape[1])
        kind: Any = Graphs if given[1:] else Sets
        if not self.is_dense:
            batch = kind(*given, mask)
            batch = kind(*given, batch.real) if self.padding else batch
            return self._on_examples(self._subject(batch, self.structure.declared, named, padding))
        subject, real = self._subject(x, None, named, padding), mask
        if self.blanks and mask is None:
            examples = read_inputs(kind(*given), find_padding=False).examples
            real = torch.stack([self._with_padding(each).real["n"] for each in examples])

        def once(rows: Tensor, *adj: Tensor, marks: Tensor | None = None) -> Any:
            marks = mask.new_ones(rows.shape[:2]) if marks is None and mask is not None else marks
            return subject.call(kind(rows.reshape(*rows.shape[:2], *x.shape[2:]), *adj, marks))

        batch = examples_for(once, kind(x.reshape(*x.shape[:2], -1), *given[1:], real), None)
        pooled = dense_janossy(once, batch, None, self.output, **self.options)
        if self.output == "invariant" or batch.real.all():
            return pooled
        own = answer_as_given(lambda: once(*map(torch.clone, batch.values), marks=mask))
        return rows_with_own_padding(pooled, own, batch.real)

    def _on_graph(self, named: dict[str, Any]) -> Any:
        """For a layer that takes the tensors of a PyG graph one by one."""
        from scipy.sparse.csgraph import connected_components
        from torch_geometric.data import Data
        from torch_geometric.utils import to_scipy_sparse_matrix

        declared, first = self.structure.declared, self.own[0].name
        named[first if first in declared else "x"] = named.pop(first)
        graph = Data(**named)
        if "batch" in graph and not (self.structure.batched or graph.batch.any()):
            del graph.batch
        # A layer without a batch vector cannot tell the graphs of a batch from the components of one graph.
        if splits := self.structure.batched and self._returns(("n",)) and "batch" not in graph and graph.num_edges:
            links = to_scipy_sparse_matrix(graph.edge_index, num_nodes=graph.num_nodes)
            graph.batch = torch.as_tensor(connected_components(links)[1], device=graph.edge_index.device).long()
        result = self._on_examples(self._subject(graph, {key: declared[key] for key in declared if key in graph}, {}))
        back = graph.batch.argsort(stable=True).argsort() if splits else ...
        return with_tensors(result, [each[back] for each in tensors_in(result)])

    def _with_padding(self, example: Example) -> Example:
        """An example in which every blank row is padding, unless it is a node with a neighbour."""
        for axis, blanks in self.blanks.items():
            real = torch.zeros(example.width(axis), dtype=torch.bool)
            for key, blank in blanks.items():
                key = key if key in example.tensors else example.schema.features(axis)[0]  # One declared array is `x`.
                rows = example.rows(key, axis).double().reshape(example.width(axis), -1)
                real |= ~rows.isclose(rows.new_tensor(blank), 0, 0, equal_nan=True).all(1)
            if (links := example.links(axis)) is not None:
                real[links[:, links[0] != links[1]]] = True
            axes = {**example.schema.axes, axis: replace(example.schema.axes[axis], padded=True)}
            schema, real = replace(example.schema, axes=axes), real | ~real.any()
            example = replace(example, schema=schema, real={**example.real, axis: real})
        return example


def _blanks(subject: Subject) -> dict[str, dict[str, float]]:
    """For each axis with padding but no mask, the tensors that show the padding, and the one value that each has there.

    A model that takes only one size keeps such rows among its elements.
    """
    schema, blanks = subject.structure.schema, {}
    for axis in (name for name, each in schema.axes.items() if each.unmasked and not each.of_edges):
        smallest, fills = min(subject.given, key=lambda each: each.size(axis)), dict[str, float]()
        for key in schema.features(axis):
            values = torch.cat([each.rows(key, axis)[~each.real[axis]].flatten() for each in subject.given])
            fills |= {key: float(values[0])} if len(values.unique()) == 1 else {}
        with suppress(NotRun):
            if fills and subject.leaves((smallest.trimmed(),)):
                blanks[axis] = fills
    return blanks
