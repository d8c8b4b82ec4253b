"""A networkx graph in the form that a user's model reads."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.auditing.runtime.subject import AuditedSubject, examined
from permlab.calling import OTHER, Declared, Example, Field, Lengths, Mask, Structure, Subject
from permlab.calling.discovery import find_modules
from permlab.calling.padding import parameter_names
from permlab.symmetry import Graphs

_TRIAL_SIZES, _WIDTHS_TRIED = (5, 7, 11), 3
_EDGE_FEATURES = "weight", "edge_weight", "edge_attr"


@dataclass(frozen=True, eq=False)
class Arrays:
    """One graph."""

    adjacency: np.ndarray
    """`(n, n)` booleans."""
    x: np.ndarray | None
    """`(n, ...)`: the attribute `x` of its nodes, if they have one."""

    @classmethod
    def of(cls, graph: nx.Graph) -> "Arrays":
        adjacency, x = nx.to_numpy_array(graph, dtype=bool, weight=None), nx.get_node_attributes(graph, "x")
        if not x:
            return cls(adjacency, None)
        try:
            features = np.array([np.asarray(x[node]) for node in graph])
            if np.isfinite(features).all():
                return cls(adjacency, features)
        except (KeyError, TypeError, ValueError):
            pass
        raise PermlabError("the attribute x is missing or no number at some node; give each node equally many numbers")

    @property
    def colours(self) -> list[tuple[float, ...]]:
        """What colour refinement starts from."""
        x = np.zeros(len(self.adjacency)) if self.x is None else self.x
        return list(map(tuple, (x.reshape(len(x), -1) + 0.0).tolist()))


def unread_attributes(graphs: Sequence[nx.Graph]) -> str:
    """The names of the attributes that no model gets. Weights that make a difference between edges are refused."""
    edges = [data for graph in graphs for *_, data in graph.edges.data()]
    for name in _EDGE_FEATURES:
        values = [data.get(name, 1) for data in edges]
        if any(each is not values[0] and not np.array_equal(each, values[0]) for each in values):
            raise PermlabError(
                f"the edges differ in their attribute {name}, which neither the model nor refinement would get; "
                "remove it, or put a new node on each edge, with that value in its attribute x"
            )
    of_nodes = {name for graph in graphs for _, data in graph.nodes.data() for name in data} - {"x"}
    return ", ".join(sorted(map(str, of_nodes.union(*edges))))


class Encoding:
    """Writes any graph in the form of the examples that `structure` holds. With `wide`, features stay in float64."""

    def __init__(self, structure: Structure, has_features: bool, wide: bool) -> None:
        self.wide = wide
        self.template, schema = structure.examples[0], structure.schema
        self.nodes = next((axis for axis in schema.axes if schema.connections(axis)), "")
        if not self.nodes:
            raise PermlabError("the model's inputs hold no edges; give it a PyG graph, or x and an adjacency matrix")
        self.links, self.features = schema.connections(self.nodes)[0], schema.features(self.nodes)[:1]
        self.edges = schema.edges_of(schema.fields[self.links])
        for key, field in schema.fields.items():
            axes = set(field.dims) - {OTHER}
            is_known = key in (self.links, *self.features, "y") or isinstance(field.spec, Mask | Lengths)
            if not is_known and (field.into or axes - {self.edges}):
                raise PermlabError(
                    f"the model's inputs hold {key}, which a bare graph does not have; pass a function that computes "
                    "it from the edges and then calls the model"
                )
        if has_features and not self.features:
            raise PermlabError("the nodes have an attribute x, and the model takes no features; remove the attribute")
        shapes = {key: self._shape(key, 1, 1) for key in (*self.features, *schema.features(self.edges or ""))}
        alike = [f"{key} holds {_amount(self.template.tensors[key], shape)}" for key, shape in shapes.items()]
        alike[:has_features] = [f"{key} holds the nodes' attribute x" for key in self.features[:has_features]]
        links = self.links if self.edges else "the adjacency matrix"
        self.reading = ", and ".join([f"{links} holds {'the edges' if self.edges else 'zeros and ones'}", *alike])

    def _shape(self, key: str, nodes: int, edges: int) -> list[int]:
        dims, lengths = self.template.schema.fields[key].dims, {self.nodes: nodes, self.edges: edges}
        return [lengths.get(dim, length) for dim, length in zip(dims, self.template.tensors[key].shape, strict=True)]

    def example(self, graph: Arrays, order: np.ndarray, name: int) -> Example:
        """The graph with its nodes in this order. Edges are sorted by target, as some aggregations require."""
        adjacency, n = graph.adjacency[order][:, order], len(order)
        ends = np.stack(adjacency.nonzero()[::-1]) if self.edges else np.zeros((2, 0))
        widths = {self.nodes: n} | ({self.edges: ends.shape[1]} if self.edges else {})
        tensors = {}
        for key, field in self.template.schema.fields.items():
            shape, dtype = self._shape(key, n, ends.shape[1]), self.template.tensors[key].dtype
            if key == self.links and self.edges:
                tensors[key] = torch.from_numpy(ends if field.dims[0] == OTHER else ends.T).to(dtype)
            elif key == self.links:
                spread = [n if dim == self.nodes else 1 for dim in field.dims]
                tensors[key] = torch.from_numpy(adjacency).to(dtype).view(spread).expand(shape)
            elif key in self.features and graph.x is not None:
                dtype = torch.float64 if self.wide and dtype.is_floating_point else dtype
                tensors[key] = _as_features(graph.x[order], field, shape, dtype)
            else:
                tensors[key] = torch.full(shape, _filling(field, dtype, n), dtype=dtype)
        slots = {axis: torch.arange(width) for axis, width in widths.items()}
        real = {axis: torch.ones(width, dtype=torch.bool) for axis, width in widths.items()}
        return replace(self.template, name=name, tensors=tensors, slots=slots, real=real)


def _filling(field: Field, dtype: torch.dtype, n: int) -> int:
    """No node is padding. A quantity is 1, and a code such as an atom's type is 0."""
    if isinstance(field.spec, Mask):
        return int(field.spec.real)
    return n if isinstance(field.spec, Lengths) else int(dtype.is_floating_point)


def _amount(values: Tensor, shape: Sequence[int]) -> str:
    count, word = int(np.prod(shape)), "one" if values.is_floating_point() else "zero"
    return f"{'a' if count == 1 else count} {word}{'s' * (count > 1)} in every row"


def _as_features(x: np.ndarray, field: Field, shape: list[int], dtype: torch.dtype) -> Tensor:
    if x.size != np.prod(shape) or not (dtype.is_floating_point or (x == x.round()).all()):
        wanted = f"{np.prod(shape) // len(x)} {'' if dtype.is_floating_point else 'whole '}numbers"
        raise PermlabError(f"the model takes {wanted} for each node, and x holds {x[0].tolist()}; change x to fit")
    others = [length for dim, length in enumerate(shape) if dim != field.element_dims[0]]
    return torch.from_numpy(x).to(dtype).reshape(len(x), *others).movedim(0, field.element_dims[0])


@contextmanager
def running(
    model: Any, like: Any, declared: Declared, x: np.ndarray | None, seed: int
) -> Iterator[tuple[AuditedSubject, Encoding]]:
    """The model as it runs in an audit. Without inputs `like` its own, it gets the first form on which it runs."""
    problems: list[PermlabError] = []
    for inputs, axes in [(like, declared.axes)] if like is not None else _forms(model, x):
        with ExitStack() as stack:
            try:
                given = Subject(model, inputs, replace(declared, axes=axes, find_padding=False))
                subject = stack.enter_context(examined(given, seed))
            except PermlabError as problem:
                problems.append(problem)
                continue
            yield subject, Encoding(subject.structure, x is not None, subject.style.wide)
            return
    if like is not None:
        raise problems[0]
    raise PermlabError(
        f"the model ran on no usual form of a graph. On the first, this went wrong: {problems[0]}. "
        "Pass a batch that it takes, as in like=batch"
    ) from problems[0]


def _forms(model: Any, x: np.ndarray | None) -> Iterator[tuple[Any, Any]]:
    """Small batches that the model may take, judged by its parameters and its first layers, each with its `axes`."""
    names, n = parameter_names(model), _TRIAL_SIZES[1]
    adjacency = torch.stack([_trial_graph(n, step) for step in range(2, 5)]).float()
    if len(names) == 1 and (names[0].lower() == "a" or "adj" in names[0]):
        yield adjacency, "b n n"
    for row in _rows(model, x):
        if len(names) > 1 and "edge_index" not in names and names[0] not in ("data", "batch", "graph"):
            graphs = Graphs(row.expand(len(adjacency), n, *row.shape).clone(), adjacency)
            yield from ((each, None) for each in (graphs, Graphs(graphs.x, adjacency, graphs.real)))
        else:
            from torch_geometric.data import Batch, Data

            edges = {size: _trial_graph(size, 2).nonzero().T.flip(0) for size in _TRIAL_SIZES}
            listed = [Data(row.expand(size, *row.shape).clone(), ends) for size, ends in edges.items()]
            yield Batch.from_data_list(listed), None


def _trial_graph(n: int, step: int) -> Tensor:
    """The adjacency matrix of a path with one more edge."""
    graph = nx.path_graph(n)
    graph.add_edge(0, step)
    return torch.from_numpy(nx.to_numpy_array(graph))


def _rows(model: Any, x: np.ndarray | None) -> list[Tensor]:
    """The features of one node that the model may take."""
    if x is not None:
        row = torch.as_tensor(x[0])
        return [torch.atleast_1d(row).float(), row.long(), torch.atleast_1d(row).long()]
    layers = [layer for module in find_modules(model) for layer in module.modules()]
    sizes = (getattr(layer, name, None) for layer in layers for name in ("in_channels", "in_features"))
    widths = list(dict.fromkeys(size for size in sizes if isinstance(size, int) and size > 1))[:_WIDTHS_TRIED]
    return [*map(torch.ones, [1, *widths]), torch.tensor(0), torch.tensor([0])]
