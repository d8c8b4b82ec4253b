"""Every model. The command line, the dashboard's menus and the docs derive from this."""

from permlab._core.declarations import declared_in
from permlab.models.declaration import Architecture

_FILES = [
    "flat",
    "deepsets",
    "kary",
    "recurrent",
    "convolutional",
    "transformers",
    "sort",
    "pairs",
    "gin",
    "duvenaud",
    "searching",
    "graphsage",
    "gcn",
]
MODELS: dict[str, Architecture] = declared_in("permlab.models", "MODELS", _FILES)
