"""Giving a model its arguments in the array library that it is written for: torch, NumPy or JAX."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor

from permlab._core.nested import Path
from permlab.calling.trees import flattened, replaced

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
"""The positional and the keyword arguments of one call."""


@dataclass(frozen=True, eq=False)
class Conversion:
    """Turns the tensors among some arguments into arrays of other libraries. By default it changes nothing."""

    by_path: Mapping[Path, ModuleType] = field(default_factory=dict)
    """The library of each argument that has its own."""
    otherwise: ModuleType | None = None
    """The library of all other arguments. With None they stay tensors."""

    @property
    def leaves_torch(self) -> bool:
        return bool(self.by_path or self.otherwise)

    def __call__(self, arguments: Arguments) -> Arguments:
        if not self.leaves_torch:
            return arguments
        values = flattened(arguments)
        for path, value in values.items():
            if isinstance(value, Tensor) and (library := self.by_path.get(path, self.otherwise)):
                values[path] = library.asarray(value.numpy(force=True))
        return replaced(arguments, values)


def conversions_for(arguments: Arguments) -> list[Conversion]:
    """The conversions to try on a function that was handed over with these arguments, with the owner's types first."""
    arrays = ((path, value) for path, value in flattened(arguments).items() if hasattr(value, "__array_namespace__"))
    owners = Conversion({path: array.__array_namespace__() for path, array in arrays})
    return [owners, Conversion() if owners.leaves_torch else Conversion(otherwise=np)]
