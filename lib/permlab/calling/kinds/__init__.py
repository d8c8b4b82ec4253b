"""One file for each kind of input. Every file in this folder is loaded, so a new kind needs no other change."""

import pkgutil
from typing import Any

from torch import Tensor

from permlab._core import PermlabError
from permlab.calling.arrays import Arguments, is_table
from permlab.calling.coordinates import with_geometry
from permlab.calling.declarations import names_of
from permlab.calling.forms import is_ragged
from permlab.calling.kinds.tensors import Tensors, is_several
from permlab.calling.padding import parameter_names
from permlab.calling.structure import Options, Structure
from permlab.symmetry import Group, named_group
from permlab.symmetry.batches import first_weight

for _module in pkgutil.iter_modules(__path__):
    pkgutil.resolve_name(f"{__name__}.{_module.name}")


def read_inputs(
    inputs: Any,
    axes: Any = None,
    ordered: Any = (),
    model: Any = None,
    find_padding: bool = True,
    group: str | Group | None = None,
    assume: str | None = None,
) -> Structure:
    """Take a user's inputs apart. `axes`, `ordered` and `group` are those of `audit`. The model says where they go.

    >>> import torch
    >>> read_inputs({"x": torch.ones(2, 5, 3), "lengths": torch.tensor([5, 2])}).reading
    'axes={"x": "b n _", "lengths": permlab.Lengths("b", of="n")}'
    """
    kind: Any = _kind_of(inputs)
    weight = first_weight(model)
    device = None if weight is None else weight.device
    group = None if group is None else named_group(group)
    options = Options(axes, _axis_names(ordered), parameter_names(model), device, find_padding, model, group, assume)
    structure = kind(inputs, options)
    return structure if group is None else with_geometry(structure, group, model)


def arguments_of(inputs: Any, model: Any = None) -> Arguments:
    """The positional and the keyword arguments with which a model is called on these inputs."""
    return _kind_of(inputs).arguments(inputs, model)


def is_plain_batch(inputs: Any) -> bool:
    """Whether the inputs are `Sets`, `Graphs` or one array."""
    if type(inputs) is Tensor:
        return True
    return _kind_of(inputs) is Tensors and not (is_several(inputs) or is_table(inputs) or is_ragged(inputs))


def _kind_of(inputs: Any) -> type[Structure]:
    return next((kind for kind in Structure.kinds if kind.accepts(inputs)), Tensors)


def _axis_names(ordered: Any) -> bool | tuple[str, ...]:
    if isinstance(ordered, bool) or ordered is None:
        return () if ordered is None else ordered
    if isinstance(ordered, str):
        return names_of(ordered)
    if not isinstance(ordered, tuple | list | set | frozenset) or not all(isinstance(name, str) for name in ordered):
        raise PermlabError(f'ordered is {ordered!r}; pass the names of axes, as in ordered="t", or True for all')
    return tuple(ordered)
