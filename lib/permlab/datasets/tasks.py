"""Every task. The command line, the dashboard's menus and the docs derive from this."""

from permlab._core.declarations import declared_in
from permlab.datasets.declaration import Task

_FILES = [
    "integers",
    "digits",
    "ethanol",
    "csl",
    "cycles",
    "tu",
    "qm9",
    "moleculenet",
    "citations",
    "ppi",
]
TASKS: dict[str, Task] = declared_in("permlab.datasets", "TASKS", _FILES)
