"""Gathering the tasks or the models that the files of a package declare."""

from importlib import import_module
from typing import Any


def declared_in(package: str, table: str, files: list[str]) -> dict[str, Any]:
    """Join the dictionaries named `table` of some files of a package, in the order given."""
    return {name: each for file in files for name, each in getattr(import_module(f"{package}.{file}"), table).items()}
