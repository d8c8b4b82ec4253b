"""One file for each kind of input. Every file in this folder is loaded, so a new kind needs no other change."""

import inspect
import pkgutil
from typing import Any

from torch import nn

from permlab._core import PermlabError
from permlab.calling.arrays import Arguments
from permlab.calling.declarations import names_of
from permlab.calling.kinds.tensors import Tensors, is_several
from permlab.calling.structure import Options, Structure
from permlab.symmetry.batches import first_weight

for _module in pkgutil.iter_modules(__path__):
    pkgutil.resolve_name(f"{__name__}.{_module.name}")


def read_inputs(inputs: Any, axes: Any = None, ordered: Any = (), model: Any = None) -> Structure:
    """Take a user's inputs apart. `axes` and `ordered` are those of `audit`, and the model says where they go.

    >>> import torch
    >>> read_inputs({"x": torch.ones(2, 5, 3), "lengths": torch.tensor([5, 2])}).reading
    'axes={"x": "b n _", "lengths": permlab.Lengths("b", of="n")}'
    """
    kind: Any = _kind_of(inputs)
    weight = first_weight(model)
    device = None if weight is None else weight.device
    return kind(inputs, Options(axes, _axis_names(ordered), _parameter_names(model), device))


def arguments_of(inputs: Any) -> Arguments:
    """The positional and the keyword arguments with which a model is called on these inputs."""
    return _kind_of(inputs).arguments(inputs)


def is_plain_batch(inputs: Any) -> bool:
    """Whether the inputs are `Sets`, `Graphs` or one array."""
    return _kind_of(inputs) is Tensors and not is_several(inputs)


def _kind_of(inputs: Any) -> type[Structure]:
    return next((kind for kind in Structure.kinds if kind.accepts(inputs)), Tensors)


def _axis_names(ordered: Any) -> bool | tuple[str, ...]:
    if isinstance(ordered, bool) or ordered is None:
        return bool(ordered)
    if isinstance(ordered, str):
        return names_of(ordered)
    if not isinstance(ordered, tuple | list | set | frozenset) or not all(isinstance(name, str) for name in ordered):
        raise PermlabError(f'ordered is {ordered!r}; pass the names of axes, as in ordered="t", or True for all')
    return tuple(ordered)


def _parameter_names(model: Any) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters.values()
    except (TypeError, ValueError):  # a built-in function may have no signature
        return ()
    return tuple(each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD))
