"""What a network's results can depend on, apart from its inputs, its parameters and its buffers.

That is its *hidden state*: its other attributes, the variables that its code refers to, and the global random
generators. A stack runs the Python code of only one of its networks, and a CUDA graph runs none. So both are wrong for
a network whose hidden state changes, as it does with a counter or with dropout.
"""

import inspect
import io
import pickle
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core import borrowed_generators


class _State(NamedTuple):
    objects: bytes
    other_tensors: bytes
    """The values of the tensors that are neither parameters nor buffers."""


@contextmanager
def one_hidden_state(networks: Sequence[nn.Module]) -> Iterator[None]:
    """Require that the block changes no network's hidden state, and that all networks have the same one.

    Only the values of tensors may differ between them, since a layer may keep a copy of its initial weights.

    Raises:
        ValueError: If that is not so. A state that cannot be read, such as an open file, raises pickle's own error.
    """
    tensors = [[*network.parameters(), *network.buffers()] for network in networks]
    with borrowed_generators():
        before = list(map(_hidden_state, networks, tensors))
        yield
        after = list(map(_hidden_state, networks, tensors))
    if after != before or len({state.objects for state in before}) > 1:
        raise ValueError("the networks differ in their hidden state, or it has changed")


def _hidden_state(network: nn.Module, tensors: list[Tensor]) -> _State:
    content = io.BytesIO()
    writer = _StateWriter(content, network, tensors)
    writer.dump(network)
    generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
    return _State(content.getvalue() + pickle.dumps(generators), pickle.dumps(writer.other_tensors))


class _StateWriter(pickle.Pickler):
    """Writes a network as bytes, without the values of tensors. The bytes are only compared, and never loaded."""

    def __init__(self, file: io.BytesIO, network: nn.Module, tensors: list[Tensor]) -> None:
        super().__init__(file)
        self.places = {id(tensor): place for place, tensor in enumerate(tensors)}
        modules = {kind.__module__ for layer in network.modules() for kind in type(layer).__mro__}
        self.own_modules = {name for name in modules if name.split(".")[0] not in ("builtins", "torch")}
        """The Python modules that define the network's layers. Only their code is searched for variables."""
        self.searched: set[object] = set()
        self.other_tensors: list[np.ndarray] = []

    def persistent_id(self, value: Any) -> Any:
        """What to write in place of `value`, or None to write it as pickle does."""
        if isinstance(value, Tensor):
            if id(value) not in self.places:
                self.other_tensors.append(value.numpy(force=True))
            return self.places.get(id(value), "another tensor")
        if inspect.isclass(value) or inspect.isfunction(value):
            return value.__qualname__, self._variables_of(value)
        if inspect.ismodule(value) or inspect.isdatadescriptor(value) or inspect.ismethoddescriptor(value):
            return type(value).__name__
        return None

    def _variables_of(self, code: Any) -> object:
        """The attributes and bases of a class, or the variables that a function takes from outside itself."""
        if code in self.searched or code.__module__ not in self.own_modules:
            return None
        self.searched.add(code)
        if inspect.isclass(code):
            return [value for name, value in vars(code).items() if not name.startswith("__")], code.__bases__
        variables = inspect.getclosurevars(code)
        return variables.nonlocals, variables.globals, code.__defaults__
