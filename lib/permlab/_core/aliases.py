"""The names of earlier releases that have changed since, and that keep working."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

OLD_MODULE_PATHS = {
    "permlab.locations": "permlab._core.locations",
    "permlab.experiments.sweeps": "permlab.runs.sweeps",
    "permlab.experiments.sweeps.grid": "permlab.runs.sweeps.grid",
    "permlab.experiments.sweeps.running": "permlab.runs.sweeps.running",
}
"""The paths that the manual or a notebook used."""
OLD_OPTION_NAMES = {"memory": "beta2", "norm_floor": "eps"}
"""Stored settings and JSON output keep these names, since a sweep finds its runs by a checksum of them."""


class AliasImporter:
    """An entry for `sys.meta_path`. Importing an old path gives the very module that its new path gives."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in OLD_MODULE_PATHS else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module, which `exec_module` then replaces."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(OLD_MODULE_PATHS[module.__name__])
