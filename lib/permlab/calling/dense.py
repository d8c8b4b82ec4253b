"""A data set in another form as `Sets` or `Graphs`, which is how `train` holds it, and PyG graphs made from those."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor
from permlab.calling.clues import is_integer
from permlab.calling.declarations import BATCH, OTHER, Lengths, Mask, names_of
from permlab.calling.guessing import Unclear, guess_axes
from permlab.calling.kinds.pyg import is_pyg
from permlab.calling.padding import real_from
from permlab.symmetry.batches import Batch, Graphs, Sets

EDGE_VALUES = ("edge_attr", "edge_weight", "edge_type")
VALUE_TYPES = ("numbers", "one number", "integers", "one integer")
MAX_ADJACENCY_ENTRIES = 2**28
_OWN_LOOP = "or keep your own loop and add permlab.Birkhoff.shuffling() to its loss"


def from_arguments(arguments: Mapping[str, Any], known: Mapping[str, str]) -> tuple[Batch, dict[str, str]]:
    """A model's arguments as one batch, and the role of each: `x`, `adj`, or a key of `PADDING_FORMS`.

    They are read as the audit reads them. `known` holds the forms of padding that need no guess.
    """
    tensors = {key: as_tensor(value, key) for key, value in arguments.items()}
    if "token_type_ids" in tensors and not tensors["token_type_ids"].any():  # Models take zeros if it is missing.
        del tensors["token_type_ids"]
    remedy = f"pass the elements with a mask or lengths, as Sets(x, mask) or Graphs(x, adj, mask), {_OWN_LOOP}"
    try:
        specs = guess_axes({key: each for key, each in tensors.items() if key not in known})
    except Unclear as doubt:
        raise PermlabError(f"cannot tell how to read the inputs, since {doubt}; {remedy}") from None
    roles, real = {key: known[key] for key in tensors if key in known}, None
    for key, spec in specs.items():
        values, names = tensors[key], [name for name in names_of(spec) if name != OTHER]
        if isinstance(spec, Lengths):
            role = "lengths"
        elif isinstance(spec, Mask) and values.ndim == 2:
            role = _form_of_mask(values, spec.real)
        else:
            role = {2: "x", 3: "adj"}.get(len(names) if isinstance(spec, str) else 0, "")
        has_usual_axes = names_of(spec)[: len(names)] == (BATCH, *names[1:2] * (len(names) - 1))
        if not role or not has_usual_axes or role in roles.values():
            raise PermlabError(
                f"train cannot keep the input {key} of shape {tuple(values.shape)}; "
                f"drop it if the module does not need it, {remedy}"
            )
        roles[key] = role
    by_role = {role: tensors[key] for key, role in roles.items()}
    if "x" not in by_role:
        raise PermlabError(f"the inputs hold no elements of shape (examples, n, ...); {remedy}")
    x, adj = by_role.pop("x"), by_role.pop("adj", None)
    for form, values in by_role.items():
        marks = real_from(form, values, x.shape[1])
        if real is not None and not marks.equal(real):
            raise PermlabError(f"the masks and lengths among the inputs disagree; {remedy}")
        real = marks
    return Sets(x, real) if adj is None else Graphs(x, adj, real), roles


def _form_of_mask(mask: Tensor, marks_real: bool) -> str:
    form = "real" if marks_real else "padding"
    if mask.is_floating_point():
        return "additive" if (mask < 0).any() else f"{form}-numbers"
    return form if mask.dtype == torch.bool else "real-integers" if marks_real else "padding-numbers"


def holds_pyg(inputs: Any) -> bool:
    """Whether the inputs are a PyG graph, a batch of them, or a list or a data set of them."""
    is_list = isinstance(inputs, list | tuple) and bool(inputs)
    return is_pyg(inputs[0] if is_list else inputs, "Data") or is_pyg(inputs, "Dataset")


def pyg_batch(inputs: Any) -> Any:
    """One PyG graph or batch, for any inputs for which `holds_pyg` is true."""
    from torch_geometric.data import Batch as PygBatch

    return inputs if is_pyg(inputs, "Data") else PygBatch.from_data_list(list(inputs))


def from_pyg(data: Any) -> tuple[Graphs, dict[str, str]]:
    """Dense graphs, and the attribute that held the values of the edges, if any, with its entry of `VALUE_TYPES`.

    With such values, the first feature of an edge says that it exists.
    """
    from torch_geometric.utils import to_dense_adj, to_dense_batch

    keys = {key for key, value in data if isinstance(value, Tensor)} - {"y", "batch", "ptr"}
    valued = [key for key in EDGE_VALUES if key in keys and data[key].ndim <= 2][:1]
    if keys != {"x", "edge_index", *valued}:
        raise PermlabError(
            f"train keeps x, edge_index and one of {', '.join(EDGE_VALUES)}, and the graphs have "
            f"{', '.join(sorted(keys))}; put the features of the nodes into x and delete the rest, {_OWN_LOOP}"
        )
    x, mask = to_dense_batch(data.x, data.batch)
    exists = torch.ones(data.num_edges, 1, device=x.device)
    features = torch.cat([exists, *(data[key][..., None].flatten(1) for key in valued)], 1)
    if (entries := mask.numel() * x.shape[1] * features.shape[1]) > MAX_ADJACENCY_ENTRIES:
        raise PermlabError(
            f"train holds graphs as dense matrices, and {entries:,} entries exceed the limit of "
            f"{MAX_ADJACENCY_ENTRIES:,}; leave out the largest graphs, {_OWN_LOOP}"
        )
    owners = torch.zeros(len(data.x), dtype=torch.long, device=x.device) if data.batch is None else data.batch
    adj = to_dense_adj(data.edge_index, owners, features)
    if (adj[..., 0] > 1).any():
        raise PermlabError(f"a graph lists an edge twice; merge such edges with coalesce(), {_OWN_LOOP}")
    types = {key: VALUE_TYPES[2 * is_integer(data[key]) + (data[key].ndim == 1)] for key in valued}
    return Graphs(x, adj if valued else adj[..., 0], mask), types


def as_pyg(graphs: Batch, types: Mapping[str, str]) -> Any:
    """The inverse of `from_pyg`. The edges come sorted by target."""
    from torch_geometric.data import Batch as PygBatch

    (x, adj), real = graphs.values, graphs.real
    exists = (adj[..., 0] if types else adj) * (real[:, :, None] & real[:, None])
    if ((exists != 0) & (exists != 1)).any():
        raise PermlabError("a module for PyG cannot read graphs that are blended; use Birkhoff.shuffling()")
    owners, targets, sources = exists.mT.nonzero(as_tuple=True)
    numbers = real.flatten().cumsum(0).view_as(real) - 1
    fields = {"x": x[real], "edge_index": torch.stack([numbers[owners, sources], numbers[owners, targets]])}
    for key, kind in types.items():
        values = adj[owners, sources, targets, 1 if kind.startswith("one") else slice(1, None)]
        fields[key] = values.long() if "integer" in kind else values
    sizes = real.sum(1)
    return PygBatch(**fields, batch=real.nonzero()[:, 0], ptr=torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]))
