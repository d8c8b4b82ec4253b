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

    by_path: Mapping[Path, ModuleType | None] = field(default_factory=dict)
    """The library of each array that the owner gave, or None for a tensor."""
    otherwise: ModuleType | None = None
    """The library of all other arguments. With None they stay tensors."""

    @property
    def leaves_torch(self) -> bool:
        return any([*self.by_path.values(), self.otherwise])

    def __call__(self, arguments: Arguments) -> Arguments:
        if not self.leaves_torch:
            return arguments
        values = flattened(arguments)
        for path, value in values.items():
            first_entry = (*path[:2], 0, *path[3:])  # A list may have more entries than the owner's had.
            library = self.by_path.get(path, self.by_path.get(first_entry, self.otherwise))
            if isinstance(value, Tensor) and library:
                values[path] = library.asarray(value.numpy(force=True))
        return replaced(arguments, values)


def conversions_for(arguments: Arguments) -> list[Conversion]:
    """The conversions to try on a function that was handed over with these arguments, with the owner's types first."""
    owners = Conversion({path: _library(value) for path, value in flattened(arguments).items()})
    return [owners, Conversion() if owners.leaves_torch else Conversion(otherwise=np)]


def _library(value: Any) -> ModuleType | None:
    return value.__array_namespace__() if hasattr(value, "__array_namespace__") else np if is_table(value) else None


def is_table(value: Any) -> bool:
    """Whether a value is a DataFrame or a Series of pandas. This does not import pandas, which is slow."""
    return hasattr(type(value), "iloc")
