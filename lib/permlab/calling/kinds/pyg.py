"""A graph of PyTorch Geometric, or a batch of them: `Data`, `Batch`, and users' own subclasses of `Data`."""

import copy
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, private_apis
from permlab.calling.arrays import Arguments
from permlab.calling.coordinates import role_of
from permlab.calling.declarations import Index, Spec, fitted, written
from permlab.calling.example import Example, Examples
from permlab.calling.padding import parameter_names
from permlab.calling.schema import Axis, Schema
from permlab.calling.structure import (
    Options,
    Structure,
    as_dense,
    in_layout,
    refuse_foreign_sparse,
    require_few,
)
from permlab.symmetry import Group

NODES, EDGES = "n", "e"
_FIRST = {"x": 0, "z": 1, "pos": 2}


def is_pyg(value: Any, class_name: str) -> bool:
    """Whether a value is of one of PyG's classes. This does not import PyG, because that is slow."""
    data = sys.modules.get("torch_geometric.data")
    return data is not None and isinstance(value, getattr(data, class_name))


class PygGraphs(Structure):
    """Its methods `attributes`, `widths`, `more_axes`, `guess` and `build` are what a heterogeneous graph changes."""

    packed = True
    signature = "batch"

    @classmethod
    def accepts(cls, inputs: Any) -> bool:
        return is_pyg(inputs, "Data")

    def __init__(self, inputs: Any, options: Options) -> None:
        tensors = [value for value in self.attributes(inputs).values() if isinstance(value, Tensor)]
        device = options.device or (tensors[0].device if tensors else torch.device("cpu"))
        graphs = self._graphs(copy.copy(inputs).cpu())
        self._first = graphs[0]
        if _takes_tensors(inputs, options.names):
            self.signature = ", ".join(name for name in options.names if name in inputs)
        columns = {key: [self.attributes(graph)[key] for graph in graphs] for key in self.attributes(graphs[0])}
        for key, values in columns.items():
            refuse_foreign_sparse(values[0], _label(key))
        chosen = _checked(options.axes, columns)
        arrays = {key for key, values in columns.items() if all(isinstance(v, Tensor) and v.ndim for v in values)}
        guessed = {key: self.guess(key, columns[key], graphs) for key in columns if key in arrays - chosen.keys()}
        if options.group:
            guessed |= {
                key: "..." for key in guessed if _turns_as_a_whole(key, columns[key], guessed[key], options.group)
            }
        self.told = list(map(_label, chosen))
        self._specs = {
            key: fitted(spec, columns[key][0].shape, _label(key))
            for key, spec in sorted((guessed | chosen).items(), key=lambda item: _rank(item[0]))
            if spec is not None
        }
        self._layouts = {key: columns[key][0].layout for key in self._specs}
        sizes = {graph.num_nodes**2 for graph in graphs if graph.num_nodes}
        self.unplaced = [key for key in guessed if key not in self._specs and _seems_placed(key, columns[key], sizes)]

        specs = {_label(key): spec for key, spec in self._specs.items()}
        schema = Schema.of(specs, options.ordered, more=self.more_axes(graphs[0]))
        examples = [self.example(name, graph, schema) for name, graph in enumerate(graphs)]
        super().__init__(examples, self._specs | chosen, device)

    @classmethod
    def arguments(cls, inputs: Any, model: Any = None) -> Arguments:
        """A layer such as `GCNConv` gets the attributes that its parameters name. Any other model gets the graph."""
        if not _takes_tensors(inputs, names := parameter_names(model)):
            return (inputs,), {}
        first, *others = names
        given = {name: inputs[name] for name in others if name in inputs}
        if "batch" in others and "batch" not in given:
            given["batch"] = torch.zeros(inputs.num_nodes, dtype=torch.long, device=next(iter(inputs))[1].device)
        return (getattr(inputs, first, inputs.x),), given

    def declared_with(self, specs: Mapping[str, Spec]) -> Any:
        return {key: specs.get(_label(key), spec) for key, spec in self.declared.items()}

    def _graphs(self, inputs: Any) -> list[Any]:
        if private_apis.remembers_its_graphs(inputs):
            require_few(inputs.num_graphs)
            return list(inputs.to_data_list())
        self.batched = "batch" in inputs and is_pyg(inputs, "Data")
        return _cut_by_batch_vector(inputs) if self.batched else [inputs]

    def attributes(self, graph: Any) -> dict[Any, Any]:
        return {key: value for key, value in graph.items() if key != "num_nodes"}

    def widths(self, graph: Any) -> dict[str, int]:
        return {NODES: graph.num_nodes or 0}

    def more_axes(self, graph: Any) -> list[Axis]:
        return [Axis(NODES, "node")]

    def guess(self, key: Any, values: list[Any], graphs: list[Any]) -> Spec | None:
        """What an attribute is indexed by. Where there are as many edges as nodes, its name decides."""
        if key == "edge_index":
            return Index(f"_ {EDGES}", into=NODES)
        counts = {NODES: [graph.num_nodes for graph in graphs]}
        if "edge_index" in graphs[0]:
            edges = {EDGES: [graph.num_edges for graph in graphs]}
            counts = edges | counts if "edge" in key or "bond" in key else counts | edges
        if into := _index_target(key, values, graphs, counts):
            dim = graphs[0].__cat_dim__(key, values[0]) % values[0].ndim
            own = axis_of([each.shape[dim] for each in values], counts) if values[0].ndim == 1 else None
            if own is None and key == "face":
                own = "f"
            return Index(" ".join(own if own and each == dim else "_" for each in range(values[0].ndim)), into=into)
        if _is_named_index(key, values):
            return None
        rows = axis_of([len(each) for each in values], counts)
        square = values[0].ndim > 1 and [each.shape[1] for each in values] == counts[NODES]
        if rows == NODES and square and ("adj" in key or len(set(counts[NODES])) > 1):
            return f"{NODES} {NODES} ..."
        return f"{rows} ..." if rows else None

    def example(self, name: int, graph: Any, schema: Schema) -> Example:
        attributes = self.attributes(graph)
        tensors = {_label(key): as_dense(attributes[key], _label(key)) for key in self._specs}
        extras = {key: value for key, value in attributes.items() if key not in self._specs}
        return replace(Example.of(name, schema, tensors, self.widths(graph)), extras=extras)

    def values(self, example: Example) -> Iterator[tuple[Any, Any]]:
        """The attributes of one graph."""
        for key, layout in self._layouts.items():
            yield key, in_layout(example.tensors[_label(key)].contiguous(), layout)
        yield from example.extras.items()

    def build(self, example: Example) -> Any:
        """One graph of the user's own class, which decides how graphs are batched."""
        graph = copy.copy(self._first)
        for key in graph.keys():  # noqa: SIM118, since iterating over a graph gives pairs
            del graph[key]
        for key, value in self.values(example):
            graph[key] = value
        if "x" not in graph:
            graph.num_nodes = example.width(NODES)
        return graph

    def join(self, examples: Examples) -> Any:
        from torch_geometric.data import Batch

        graphs = [self.build(example.placed()) for example in examples]
        return (Batch.from_data_list(graphs) if self.batched else graphs[0].clone()).to(self.device)

    def named_tensors(self, examples: Examples) -> dict[str, Tensor]:
        attributes = self.attributes(self.join(examples)).items()
        return {_label(key): as_dense(value, _label(key)) for key, value in attributes if isinstance(value, Tensor)}


def _takes_tensors(graph: Any, names: tuple[str, ...]) -> bool:
    """Whether a model with these parameters takes the tensors of a graph one by one."""
    has_names = "edge_index" in names or "batch" in names[1:]
    return has_names and names[0] not in ("data", "graph", "batch") and is_pyg(graph, "Data")


def axis_of(lengths: list[int], counts: Mapping[str, list[int]]) -> str | None:
    """The first axis that has these lengths in the graphs."""
    return next((axis for axis, sizes in counts.items() if sizes == lengths), None)


def _label(key: Any) -> str:
    return ".".join(map(_label, key)) if isinstance(key, tuple) else str(key)


def _rank(key: Any) -> int:
    """The features come first, since ties are made in the first tensor of an axis."""
    return _FIRST.get(key[-1] if isinstance(key, tuple) else key, len(_FIRST))


def _checked(axes: Any, columns: Mapping[Any, list[Any]]) -> dict[Any, Any]:
    """The user's declarations, which may cover only some attributes."""
    if axes is not None and not isinstance(axes, Mapping):
        raise PermlabError('for a PyG graph, axes maps attributes to their axes, as in axes={"pos": "n _"}')
    for key, spec in (axes or {}).items():
        if key not in columns or (spec is not None and not isinstance(columns[key][0], Tensor)):
            known = ", ".join(map(written, columns))
            raise PermlabError(
                f"axes names {written(key)}, which is not a tensor of the graph; its attributes are {known}"
            )
    return dict(axes or {})


def _is_named_index(key: Any, values: list[Any]) -> bool:
    return ("index" in _label(key) or key == "face") and not values[0].is_floating_point()


def _index_target(key: str, values: list[Tensor], graphs: list[Any], counts: Mapping[str, list[int]]) -> str | None:
    """The axis into which an attribute points. PyG shifts such an attribute by the length of that axis in a batch."""
    if values[0].is_floating_point() or values[0].dtype == torch.bool or "batch" in key:
        return None
    steps = [graph.__inc__(key, value) for graph, value in zip(graphs, values, strict=True)]
    if any(torch.as_tensor(step).numel() != 1 for step in steps):
        return None
    shifted_by = [axis for axis, sizes in counts.items() if sizes == [int(step) for step in steps]]
    # One graph alone may never have been batched, so its class need not know that this is an order of the edges.
    alone = len(graphs) == 1 and shifted_by and EDGES in counts and counts[EDGES] != counts[NODES]
    if alone and values[0].sort().values.equal(torch.arange(graphs[0].num_edges)):
        return EDGES
    fitting = (axis for axis in shifted_by if all((v < n).all() for v, n in zip(values, counts[axis], strict=True)))
    return next(fitting, None)


def _turns_as_a_whole(key: Any, values: list[Tensor], guess: Spec | None, group: Group) -> bool:
    """Whether an attribute may turn, and belongs to the whole graph. A cell does so even in a graph of three nodes."""
    if not values[0].is_floating_point() or len({each.shape for each in values}) > 1:
        return False
    is_matrix = values[0].shape == (group.dimension,) * 2 and role_of(_label(key)) in ("cell", "tensor")
    return is_matrix or (guess is None and values[0].shape[-1] == group.dimension and len(values[0]) <= group.dimension)


def _seems_placed(key: Any, values: list[Any], squared_sizes: set[int]) -> bool:
    """Whether an attribute that fits no axis still seems to depend on the nodes or the edges."""
    for_pairs = len(values[0]) in squared_sizes - {1}
    return _is_named_index(key, values) or for_pairs or len({each.shape for each in values}) > 1


def _cut_by_batch_vector(data: Any) -> list[Any]:
    """The graphs of a `Data` that was batched by hand."""
    graphs, count = [], int(data.batch.max()) + 1
    require_few(count)
    for index in range(count):
        graph = data.subgraph(data.batch == index)
        del graph.batch, graph.ptr
        for key, value in data:
            for_graphs = isinstance(value, Tensor) and value.shape[:1] == (count,)
            if key in graph and for_graphs and count not in (data.num_nodes, data.num_edges) and "index" not in key:
                graph[key] = value[index : index + 1]
        graphs.append(graph)
    return graphs
