"""Which code a fingerprint reads: that of the user, and that of the packages which it is told to follow."""

import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from types import FunctionType, ModuleType

from permlab._core import bytecode
from permlab._core.introspection import is_installed


@dataclass(frozen=True)
class Scope:
    follow: Collection[str]

    def imported(self, function: FunctionType) -> list[ModuleType]:
        """The user's modules that are imported inside the function. They are loaded here, as a call would load them."""
        modules = []
        for name, taken, dots in bytecode.imports(function.__code__):
            package = name.partition(".")[0]
            with suppress(Exception):  # The function will meet the same error, or it does without this module.
                if dots or ((spec := find_spec(package)) and self._is_users(package, spec.origin)):
                    modules.append(__import__(name, function.__globals__, None, taken, dots))
        return modules

    def is_read(self, thing: FunctionType | type | ModuleType) -> bool:
        """Whether the code of a function, a class or a module counts."""
        if isinstance(thing, FunctionType):
            variables = thing.__globals__
        elif module := thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__):
            variables = vars(module)
        else:
            return True
        return self._is_users(str(variables.get("__name__")).partition(".")[0], variables.get("__file__"))

    def _is_users(self, package: str, file: str | None) -> bool:
        if package in self.follow or package == "__main__":
            return True
        if file is None or file in ("built-in", "frozen"):
            return package not in sys.stdlib_module_names
        return package != "permlab" and not is_installed(file)
