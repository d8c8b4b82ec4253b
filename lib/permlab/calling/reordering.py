"""Reordering a whole batch in one step, on its own device and with gradients. Outputs are reordered in the same way."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import getitem
from typing import Any, Self

import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor
from permlab._core.nested import values_in
from permlab.calling.actions import transformed
from permlab.calling.declarations import BATCH, OTHER, Geometric, Index, Lengths, Mask, Spec, names_of, written
from permlab.calling.example import any_beside, in_front, is_sorted_by_target, renumbered
from permlab.calling.kinds.pyg import PygGraphs
from permlab.calling.padding import real_from
from permlab.calling.schema import Axis, Field
from permlab.calling.structure import MAX_EXAMPLES, Structure, as_dense, in_layout
from permlab.calling.subject import Subject
from permlab.calling.trees import replaced
from permlab.calling.unmasked import has_run
from permlab.symmetry import Motion
from permlab.symmetry.batches import Batch
from permlab.symmetry.orders import shuffling_orders

Draw = Callable[..., Tensor]
"""Takes a `(batch, n)` mask and a `seed`. It returns an order for each row, which leaves the padding in place."""


class Misfit(Exception):
    """The inputs are not one tensor for each declaration, with the declared axes. A list of sets is an example."""


@dataclass(frozen=True, eq=False)
class Elements:
    """The positions along one axis of a batch. Each tensor is `(examples, width)`, or a vector if they are packed."""

    owners: Tensor
    """The example to which each position belongs."""
    real: Tensor
    order: Tensor
    """For each position, where its element stood in the given batch, counted through all the examples."""

    @classmethod
    def of(cls, owners: Tensor, real: Tensor | None = None) -> Self:
        order = torch.arange(owners.numel(), device=owners.device).view(owners.shape)
        return cls(owners, torch.ones_like(owners, dtype=torch.bool) if real is None else real, order)

    @classmethod
    def padded(cls, real: Tensor) -> Self:
        return cls.of(torch.arange(len(real), device=real.device)[:, None].expand(real.shape), real)

    def shuffled(self, draw: Draw, seed: torch.Generator, shared: bool) -> Self:
        """The real elements of each example in a drawn order. With `shared`, all examples get the same order."""
        if self.real.ndim == 2:
            orders = draw(self.real.all(0, keepdim=True) if shared else self.real, seed=seed)
            return replace(self, order=orders + self.order[:, :1])
        sizes, grouped = self.owners.bincount()[:, None], self.owners.argsort(stable=True)
        present = torch.arange(int(sizes.max()), device=sizes.device) < sizes
        orders = draw(present.masked_scatter(present, self.real[grouped]), seed=seed) + sizes.cumsum(0) - sizes
        return replace(self, order=self.order.index_put((grouped,), grouped[orders[present]]))

    def among(self, kept: Tensor) -> "Elements":
        """The elements that `kept` has marked in the given batch, packed."""
        kept, order = kept.flatten(), self.order.flatten()
        order = order[kept[order]]
        return Elements(self.owners.flatten()[order], self.real.flatten()[order], (kept.cumsum(0) - 1)[order])

    def laid_out(self, shape: tuple[int, ...]) -> "Elements":
        """The same elements in a tensor whose layout differs from that of the inputs, as an output's may."""
        if shape == self.real.shape:
            return self
        if len(shape) == 1:
            return self.among(self.real | (shape[0] == self.real.numel()))
        # The real elements keep their places in their rows, and the padding after them has another length.
        kept, positions = self.among(self.real), torch.arange(shape[1], device=self.real.device)
        if self.real.ndim == 2:
            other = Elements.padded(self.real[:, : shape[1]])
        else:
            other = Elements.padded(positions < kept.owners.bincount(minlength=shape[0])[:, None])
        places = other.order[other.real]
        return replace(other, order=other.order.masked_scatter(other.real, places[kept.order]))


class WholeBatch:
    """A user's inputs with their axes, not taken apart into examples.

    Args:
        inputs: One batch, in any form that `audit` takes.
        structure: How inputs of this form are read. It may come from an earlier batch. `Sets` and `Graphs` need none.

    >>> from permlab import Sets
    >>> batch = WholeBatch(Sets(torch.tensor([[1, 2, 3, 0]]), torch.tensor([[True, True, True, False]])))
    >>> shuffled = batch.shuffled(torch.Generator().manual_seed(0))
    >>> shuffled.inputs.x.tolist(), shuffled.reordered(torch.tensor([[10, 20, 30, 0]]), "b n").tolist()
    ([[3, 1, 2, 0]], [[30, 10, 20, 0]])
    """

    def __init__(self, inputs: Any, structure: Structure | None = None) -> None:
        self.inputs, self._structure = inputs, structure
        self.axes = {"n": Axis("n")} if structure is None else structure.schema.axes
        self.specs: dict[Any, Spec] = {}
        if structure is None:
            self.count, self.widths = len(inputs), {"n": inputs.n}
            self._orders: Tensor | None = None
            self._real = inputs.real
            return
        self.specs, values = self._declared(structure)
        tensors = {key: values[key] for key in self.specs}
        if structure.in_one_row or any(
            not isinstance(tensors[key], Tensor) or tensors[key].ndim != len(names_of(spec))
            for key, spec in self.specs.items()
        ):
            raise Misfit
        device = next((each.device for each in tensors.values()), structure.device)
        self._layouts = {key: tensor.layout for key, tensor in tensors.items()}
        self.tensors = {
            key: each if each.layout == torch.strided else as_dense(each, written(key)).to(device)
            for key, each in tensors.items()
        }
        self._find_elements(structure, device)

    @cached_property
    def elements(self) -> dict[str, Elements]:
        """The positions along each axis. For `Sets` and `Graphs` they are worked out only if an output needs them."""
        given = Elements.padded(self._real)
        return {"n": given if self._orders is None else replace(given, order=self._orders + given.order[:, :1])}

    def _declared(self, structure: Structure) -> tuple[dict[Any, Spec], Any]:
        """The declaration of each tensor, and the tensors under the same keys."""
        inputs, declared = self.inputs, structure.declared
        if isinstance(structure, PygGraphs):
            values = structure.attributes(inputs)
        elif isinstance(inputs, Batch):
            values = dict(enumerate((*inputs.values, inputs.mask)))
            declared = dict(enumerate(declared if isinstance(declared, tuple) else (declared,)))
        else:
            declared = values_in(declared)
            values = {path: reduce(getitem, path, inputs) for path in declared}
            for path in (path for path, spec in declared.items() if isinstance(spec, Lengths)):
                values[path] = as_tensor(values[path], "lengths")
        return {key: spec for key, spec in declared.items() if spec is not None}, values

    def _find_elements(self, structure: Structure, device: torch.device) -> None:
        widths: dict[str, int] = {}
        owners: dict[str, Tensor] = {}
        if isinstance(structure, PygGraphs):
            for (axis, width), store in zip(
                structure.widths(self.inputs).items(), self.inputs.node_stores, strict=False
            ):
                widths[axis] = width
                owners[axis] = store.get("batch", torch.zeros(width, dtype=torch.long, device=device))
        for key, spec in self.specs.items():
            for axis, length in zip(names_of(spec), self.tensors[key].shape, strict=False):
                if axis != OTHER and widths.setdefault(axis, length) != length:
                    raise Misfit
            if isinstance(spec, Index) and spec.into == BATCH:
                owners[names_of(spec)[0]] = self.tensors[key].long()
        self.widths = widths
        self.count = widths.get(BATCH) or 1 + max((int(each.max()) for each in owners.values() if len(each)), default=0)
        for key, spec in self.specs.items():  # An edge belongs to the example of its first end.
            field = Field(spec)
            if field.into and field.into[0] in owners and len(field.element_dims) == 1:
                ends = self.tensors[key].movedim(field.element_dims[0], 0)[..., None].flatten(1)
                owners.setdefault(field.dims[field.element_dims[0]], owners[field.into[0]][ends[:, 0].long()])

        self.elements = {axis: Elements.of(each) for axis, each in owners.items()}
        for axis in widths.keys() & self.axes.keys() - owners.keys() if not isinstance(structure, PygGraphs) else ():
            self.elements[axis] = Elements.padded(torch.ones(self.count, widths[axis], dtype=torch.bool, device=device))
        for key, spec in self.specs.items():
            values, names = self.tensors[key], names_of(spec)
            if isinstance(spec, Lengths):
                self._hide(spec.of, real_from("lengths", values.to(device).flatten(), widths[spec.of]))
            elif isinstance(spec, Mask):
                for dim in (dim for dim, name in enumerate(names) if name in self.elements):
                    self._hide(names[dim], any_beside((values != 0) == spec.real, *_dims(names, dim)))

    def _hide(self, axis: str, real: Tensor) -> None:
        self.elements[axis] = replace(self.elements[axis], real=self.elements[axis].real & real)

    def find_padding(self, subject: Subject) -> None:
        """Leave in place the padding that the audit would find without a mask. Few batches are taken apart for that."""
        if self._structure is None:
            features = [self.inputs.x] if self.inputs.mask is None else []
        else:
            bare = {(BATCH, name) for name, axis in self.axes.items() if not (axis.padded or axis.ordered)}
            features = [self.tensors[key] for key, spec in self.specs.items() if names_of(spec)[:2] in bare]
        had_some = any(axis.unmasked for axis in self.axes.values())
        if self.count > MAX_EXAMPLES or not (had_some or any(has_run(each, subject.model) for each in features)):
            return
        for axis in (name for name, each in subject.structure.schema.axes.items() if each.unmasked):
            real = subject.structure.real(axis, self.count)
            if self._structure is None:
                self._real = real.to(self._real.device)
            else:
                self._hide(axis, real.to(self.elements[axis].real.device))

    def shuffled(self, seed: torch.Generator, draw: Draw = shuffling_orders) -> Self:
        """The given batch in another order along every axis that is not ordered. Edges are always shuffled whole."""
        other = copy.copy(self)
        other._shuffle(seed, draw)  # noqa: SLF001
        return other

    def _shuffle(self, seed: torch.Generator, draw: Draw) -> None:
        if self._structure is None:
            self._orders = draw(self._real, seed=seed)
            self.inputs = self.inputs.permute(self._orders)
            vars(self).pop("elements", None)
            return
        self.elements = dict(self.elements)
        vars(self).pop("selections", None)
        for name, axis in self.axes.items():
            if name in self.moving:
                own = shuffling_orders if axis.of_edges else draw
                self.elements[name] = self.elements[name].shuffled(own, seed, axis.shared)
        updated = {key: self._renumbered(self.tensors[key], spec) for key, spec in self.specs.items()}
        for key, spec in self.specs.items():
            if isinstance(spec, Index):
                self._keep_sorted(self.tensors[key], updated[key], spec)
        specs = ((key, spec) for key, spec in self.specs.items() if not isinstance(spec, Lengths))
        self.inputs = self._holding({key: self._moved(updated[key], each).contiguous() for key, each in specs})

    @cached_property
    def moving(self) -> set[str]:
        """The axes whose order should not matter."""
        return {name for name, each in self.elements.items() if each.real.numel() and not self.axes[name].ordered}

    @property
    def moved(self) -> Tensor:
        """For each example, how many elements have left their places. Edges are not counted."""
        nodes = (each for axis, each in self.elements.items() if not self.axes[axis].of_edges)
        owners = torch.cat([each.owners[each.order != Elements.of(each.owners).order] for each in nodes])
        return owners.bincount(minlength=self.count)

    def _keep_sorted(self, given: Tensor, updated: Tensor, spec: Spec) -> None:
        """Sort a list of edges by target if it came so, as PyG's sequential aggregations require."""
        assert self._structure is not None
        axis = self._structure.schema.unordered_edges_of(Field(spec))
        if axis and axis in self.moving and not self.axes[axis].padded:
            edges, dims = self.elements[axis], _dims(names_of(spec), names_of(spec).index(axis))
            if is_sorted_by_target(in_front(given, dims)):
                by_target = in_front(updated, dims)[..., 1].flatten()[edges.order].argsort(dim=-1, stable=True)
                self.elements[axis] = replace(edges, order=edges.order.gather(-1, by_target))

    def _holding(self, tensors: dict[Any, Tensor]) -> Any:
        """Inputs of the user's form, with these tensors in place of the given ones."""
        tensors = {key: in_layout(values, self._layouts[key]) for key, values in tensors.items()}
        if isinstance(self.inputs, Batch):
            return type(self.inputs)(*(self.tensors | tensors).values())
        if not isinstance(self._structure, PygGraphs):
            return replaced(self.inputs, tensors)
        graph = copy.copy(self.inputs)
        for key, values in tensors.items():
            store, name = (graph[key[0]], key[1]) if isinstance(key, tuple) else (graph, key)
            store[name] = values
        return graph

    @cached_property
    def selections(self) -> dict[str, Elements]:
        """Further axes that an output may have: what a mask such as `train_mask` selects, and lists of pairs."""
        found = {}
        for place, (key, spec) in enumerate(self.specs.items()):
            values, field = self.tensors[key], Field(spec)
            own = self.elements.get((*field.into, *field.dims, OTHER)[0])
            if own is None or own.real.ndim > 1:
                continue
            if field.into and not field.element_dims:
                found[f"list{place}"] = Elements.of(own.owners[torch.atleast_2d(values)[0].long()])
            elif values.dtype == torch.bool and values.ndim == 1 and not values.all():
                found[f"selection{place}"] = own.among(values)
        return found

    def laid_out(self, values: Tensor, spec: Spec, dim: int) -> tuple[tuple[int, ...], Elements]:
        """An axis of elements after that of the examples, if the tensor has one, and the positions along those."""
        dims, axis = _dims(names_of(spec), dim), names_of(spec)[dim]
        elements = self.elements.get(axis) or self.selections[axis]
        if len(dims) == 1 and axis in self.elements and self.axes[axis].shared:
            elements = Elements(elements.owners[0], elements.real.any(0), elements.order[0])
        return dims, elements.laid_out(tuple(values.shape[each] for each in dims))

    def element_dims(self, spec: Spec) -> list[int]:
        """The axes of a tensor that run over elements."""
        named = ((dim, name) for dim, name in enumerate(names_of(spec)) if name not in (BATCH, OTHER))
        return [dim for dim, name in named if name in self.elements or name in self.selections]

    def _moved(self, values: Tensor, spec: Spec) -> Tensor:
        for dim in self.element_dims(spec):
            dims, elements = self.laid_out(values, spec, dim)
            rows = in_front(values, dims)
            moved = rows.flatten(0, len(dims) - 1).index_select(0, elements.order.flatten()).view(rows.shape)
            values = moved if rows is values else moved.movedim(tuple(range(len(dims))), dims)
        return values

    def reordered(self, values: Tensor, spec: Spec) -> Tensor:
        """What a tensor that belongs to the given batch becomes in this order."""
        return self._moved(self._renumbered(values, spec), spec)

    def of_examples(self, rows: Tensor) -> Any:
        """The inputs with only these examples, which may repeat. The examples must not be packed."""
        dims = {key: names_of(spec).index(BATCH) for key, spec in self.specs.items() if BATCH in names_of(spec)}
        tensors = {key: self.tensors[key] for key in dims}
        return self._holding({key: each.index_select(dims[key], rows.to(each.device)) for key, each in tensors.items()})

    def after(self, motion: Motion) -> Any:
        """The inputs after one motion, or after a stack with a motion for each example."""
        turning = ((key, spec) for key, spec in self.specs.items() if isinstance(spec, Geometric))
        return self._holding({key: self.transformed(self.tensors[key], spec, motion) for key, spec in turning})

    def transformed(self, values: Tensor, spec: Spec, motion: Motion) -> Tensor:
        """What an input or an output of this batch becomes under one motion, or under a motion for each example."""
        if motion.matrix.ndim == 2 or BATCH in names_of(spec) or not isinstance(spec, Geometric):
            return transformed(values, spec, motion)
        if len(motion) == 1:
            return transformed(values, spec, motion[0])
        for dim in self.element_dims(spec):
            if not self.axes[names_of(spec)[dim]].shared:
                owners = self.laid_out(values, spec, dim)[1].owners
                return transformed(values, spec, motion[owners.to(motion.matrix.device)], dim)
        if not isinstance(self._structure, PygGraphs):
            raise PermlabError(
                f"a tensor that is declared as {written(spec)} serves the whole batch, so the examples cannot be "
                "turned separately; give it an axis b"
            )
        by_graph = values.unflatten(0, (self.count, -1))  # PyG joins the attributes of whole graphs in this way.
        return transformed(by_graph, replace(spec, axes=f"{BATCH} {spec.axes}"), motion).flatten(0, 1)

    def cleared(self, values: Tensor, spec: Spec) -> Tensor:
        """A tensor with zeros at the padding."""
        for dim in self.element_dims(spec):
            dims, elements = self.laid_out(values, spec, dim)
            if not elements.real.all():
                real = elements.real.view(*elements.real.shape, *[1] * (values.ndim - len(dims)))
                values = values.where(real.movedim(tuple(range(len(dims))), dims), 0)
        return values

    def _renumbered(self, values: Tensor, spec: Spec) -> Tensor:
        """An index that points at the new positions of its elements. Any other tensor stays as it is."""
        if not isinstance(spec, Index):
            return values
        field, names, result = Field(spec), names_of(spec), values
        for axis in self.moving.intersection(field.into):
            order, pointing = self.elements[axis].order, field.pointing_into(axis).to(values.device)
            start: Tensor | int = 0
            if BATCH in names and order.ndim == 2:
                shape = [-1 if name == BATCH else 1 for name in names]
                start = (torch.arange(self.count, device=order.device) * order.shape[1]).view(shape)
                pointing = pointing.unsqueeze(names.index(BATCH)) if pointing.ndim else pointing
            new = renumbered(values.long() + start, order.flatten(), order.numel()) - start
            result = new.to(values.dtype).where(pointing & (values >= 0), result)
        return result


def _dims(names: tuple[str, ...], dim: int) -> tuple[int, ...]:
    """An axis of elements, after that of the examples if the tensor has one."""
    return (names.index(BATCH), dim) if BATCH in names else (dim,)
