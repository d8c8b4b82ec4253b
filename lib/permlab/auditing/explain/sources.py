"""Finding the line of the user's code that called a running operation."""

import inspect
import linecache
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from torch import nn

_CALLER = "permlab.calling.subject"
_NOT_THE_USERS = ("torch.", "permlab.auditing.runtime.", "permlab.auditing.explain.", "contextlib.")


@dataclass(frozen=True)
class Operation:
    name: str
    """The name of the torch function, such as `softmax`."""
    file: str = ""
    line: int = 0
    """The innermost line outside torch that has led to the operation. It is 0 if there is none."""
    module: nn.Module | None = None
    """The innermost module of which a method is running. Hooks do not see a method such as `encode`."""
    method: str = ""

    @property
    def description(self) -> str:
        """As in `model.py:12, softmax in: weights = scores.softmax(1)`."""
        name, code = self.name.strip("_"), linecache.getline(self.file, self.line).strip()
        return f"{Path(self.file).name}:{self.line}, {name}" + (f" in: {code}" if code else "") if self.line else name


def running_operation(name: str, modules: Container[nn.Module]) -> Operation:
    """Read the call stack, from the running operation up to the audit's call of the model."""
    frame, place, owner = inspect.currentframe(), None, None
    while frame and (package := frame.f_globals.get("__name__")) != _CALLER:
        code = frame.f_code
        if place is None and not f"{package}.".startswith(_NOT_THE_USERS):
            place = code.co_filename, frame.f_lineno
        first_argument = frame.f_locals.get(code.co_varnames[0]) if owner is None and code.co_argcount else None
        if isinstance(first_argument, nn.Module) and first_argument in modules:
            owner = first_argument, code.co_name
        frame = frame.f_back
    return Operation(name, *(place or ("", 0)), *(owner or (None, "")))
