"""A function that a user names on the command line, as `FILE.py:FUNCTION`."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from permlab._core.errors import PermlabError
from permlab._core.redaction import redacted


@dataclass(frozen=True)
class UserFunction:
    file: Path
    name: str
    call: Callable[..., Any]

    @property
    def title(self) -> str:
        return f"{self.file.name}:{self.name}"


def load_function(target: str, purpose: str) -> UserFunction:
    """Run the file, and find the function in it. `purpose` says what it should do, for the message if there is none."""
    path, colon, name = target.rpartition(":")
    file = Path(path).expanduser()
    if not colon or file.suffix != ".py" or not name.isidentifier():
        raise PermlabError(f"{target!r} does not name a function; write FILE.py:FUNCTION, as in model.py:build")
    if not file.is_file():
        raise PermlabError(f"there is no file {path}; check the path")
    spec = spec_from_file_location("permlab_own_model", file)
    assert spec and spec.origin
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(file.resolve().parent))  # as when Python runs a script, so that it finds its neighbours
    with users_code(file):
        # Python's own loader may use compiled code from before an edit that was made within the same second.
        exec(compile(file.read_bytes(), spec.origin, "exec", dont_inherit=True), vars(module))
    if not callable(function := getattr(module, name, None)):
        raise PermlabError(f"{file.name} has no function {name!r}; define one that {purpose}")
    return UserFunction(file, name, function)


@contextmanager
def users_code(file: Path) -> Iterator[None]:
    """Its errors become messages, and what it prints stays out of a command's JSON."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename).name == file.name]
        place = f"line {lines[-1]} of {file.name}" if lines else file.name
        raise PermlabError(f"{place} raised {type(error).__name__}: {redacted(str(error))}") from error
