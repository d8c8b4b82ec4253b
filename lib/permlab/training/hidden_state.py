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
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core import borrowed_generators


@contextmanager
def one_hidden_state(networks: Sequence[nn.Module]) -> Iterator[None]:
    """Require that all networks have the same hidden state, and that the block leaves it as it is.

    Raises:
        ValueError: If that is not so. A state that cannot be read, such as an open file, raises pickle's own error.
    """
    tensors = [[*network.parameters(), *network.buffers()] for network in networks]
    with borrowed_generators():
        states = set(map(_hidden_state, networks, tensors))
        yield
        states |= set(map(_hidden_state, networks, tensors))
    if len(states) > 1:
        raise ValueError("the networks differ in their hidden state, or it has changed")


def _hidden_state(network: nn.Module, tensors: list[Tensor]) -> bytes:
    content = io.BytesIO()
    _StateWriter(content, network, tensors).dump(network)
    return content.getvalue() + pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


class _StateWriter(pickle.Pickler):
    """Writes a network as bytes, without the values of `tensors`. The bytes are only compared, and never loaded."""

    def __init__(self, file: io.BytesIO, network: nn.Module, tensors: list[Tensor]) -> None:
        super().__init__(file)
        self.places = {id(tensor): place for place, tensor in enumerate(tensors)}
        modules = {kind.__module__ for layer in network.modules() for kind in type(layer).__mro__}
        self.own_modules = {name for name in modules if name.split(".")[0] not in ("builtins", "torch")}
        """The Python modules that define the network's layers. Only their code is searched for variables."""
        self.searched: set[object] = set()

    def persistent_id(self, value: Any) -> Any:
        """What to write in place of `value`, or None to write it as pickle does."""
        if isinstance(value, Tensor):
            return self.places[id(value)] if id(value) in self.places else value.numpy(force=True)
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
