"""PyG's `HeteroData`. Each type of node and of edge is an axis, and so are the two lists of the types themselves."""

import copy
import re
from dataclasses import replace
from typing import Any

import torch

from permlab.calling.declarations import BATCH, Index, Spec
from permlab.calling.example import Example
from permlab.calling.kinds.pyg import PygGraphs, axis_of, is_pyg
from permlab.calling.schema import Axis, Schema

NODE_TYPES, EDGE_TYPES = "node_types", "edge_types"


class HeteroGraphs(PygGraphs):
    """An attribute's key is its type and its name, as in `("user", "x")`. One of the whole graph has only a name."""

    @classmethod
    def accepts(cls, inputs: Any) -> bool:
        return is_pyg(inputs, "HeteroData")

    def attributes(self, graph: Any) -> dict[Any, Any]:
        typed = {(kind, key): value for kind, store in _stores(graph) for key, value in store.items()}
        whole = dict(graph.stores[0].items())
        return {key: value for key, value in typed.items() if key[1] != "num_nodes"} | whole

    def widths(self, graph: Any) -> dict[str, int]:
        nodes = {_axis(kind): graph[kind].num_nodes or 0 for kind in graph.node_types}
        return nodes | {NODE_TYPES: len(graph.node_types), EDGE_TYPES: len(graph.edge_types)}

    def more_axes(self, graph: Any) -> list[Axis]:
        return [
            *(Axis(_axis(kind), "node") for kind in graph.node_types),
            Axis(NODE_TYPES, "node type", resizable=False),
            Axis(EDGE_TYPES, "edge type", of_edges=True, resizable=False),
        ]

    def guess(self, key: Any, values: list[Any], graphs: list[Any]) -> Spec | None:
        if not isinstance(key, tuple):
            return None
        kind, name = key
        if isinstance(kind, str):
            counts = {_axis(kind): [graph[kind].num_nodes for graph in graphs]}
        else:
            source, target = _axis(kind[0]), _axis(kind[-1])
            if "adj" in name:
                return f"{target} {source}" if name == "adj_t" else f"{source} {target}"
            if "index" in name and values[0].shape[:-1] == (2,):
                own = _axis(kind) if name == "edge_index" else f"{_axis(kind)}__{name}"
                return Index(f"_ {own}", into=source if source == target else f"{source} {target}")
            # An attribute such as `edge_label` belongs to the list `edge_label_index`, where there is one.
            lists = [each for each in (f"{name}_index", "edge_index") if each in graphs[0][kind]]
            axes = {each: _axis(kind) if each == "edge_index" else f"{_axis(kind)}__{each}" for each in lists}
            counts = {axis: [graph[kind][each].shape[1] for graph in graphs] for each, axis in axes.items()}
        rows = None if "index" in name else axis_of([len(each) for each in values], counts)
        return f"{rows} ..." if rows else None

    def example(self, name: int, graph: Any, schema: Schema) -> Example:
        """A type is named by its place in the sorted list of types, so that the names do not depend on their order."""
        example = super().example(name, graph, schema)
        types = {NODE_TYPES: graph.node_types, EDGE_TYPES: graph.edge_types}
        slots = {axis: [sorted(kinds).index(kind) for kind in kinds] for axis, kinds in types.items()}
        named = {axis: torch.tensor(names, dtype=torch.long) for axis, names in slots.items()}
        return replace(example, slots={**example.slots, **named})

    def build(self, example: Example) -> Any:
        graph, values = copy.copy(self._first), dict(self.values(example))
        for kind, _ in _stores(self._first):
            del graph[kind]
        for key in list(graph.stores[0]):
            del graph.stores[0][key]
        for axis, kinds in ((NODE_TYPES, self._first.node_types), (EDGE_TYPES, self._first.edge_types)):
            for kind in (sorted(kinds)[name] for name in example.slots[axis].tolist()):
                graph[kind].update({key[1]: value for key, value in values.items() if key[:1] == (kind,)})
                if axis == NODE_TYPES and "x" not in graph[kind]:
                    graph[kind].num_nodes = example.width(_axis(kind))
        graph.stores[0].update({key: value for key, value in values.items() if isinstance(key, str)})
        return graph


def _stores(graph: Any) -> list[tuple[Any, Any]]:
    return [*graph.node_items(), *graph.edge_items()]


def _axis(kind: str | tuple[str, ...]) -> str:
    """The name of a type's axis, which has no spaces and is not that of the batch."""
    name = re.sub(r"[\s,]+", "_", kind if isinstance(kind, str) else "__".join(kind))
    return f"{name}_" if name == BATCH else name
