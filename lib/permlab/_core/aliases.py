"""Module paths that an earlier release showed in its manual or its notebooks, and that have moved since."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

ALIASES = {
    "permlab.locations": "permlab._core.locations",
    "permlab.experiments.sweeps": "permlab.runs.sweeps",
    "permlab.experiments.sweeps.grid": "permlab.runs.sweeps.grid",
    "permlab.experiments.sweeps.running": "permlab.runs.sweeps.running",
}


class AliasImporter:
    """An entry for `sys.meta_path`. Importing an old path gives the very module that its new path gives."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in ALIASES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module, which `exec_module` then replaces."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(ALIASES[module.__name__])
