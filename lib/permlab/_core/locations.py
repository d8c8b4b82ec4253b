"""The folders that permlab uses. They are found in the same way for a wheel and for an editable install."""

import os
from pathlib import Path


def bundled(name: str) -> Path:
    """Find a folder that is installed with permlab.

    Args:
        name: `"dashboard"`, `"notebooks"` or `"data"`.

    Returns:
        The absolute path of that folder.

    >>> (bundled("data") / "samples" / "shapes.csv").is_file()
    True
    """
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "_bundled"
    return (in_wheel if in_wheel.is_dir() else package.parents[1]) / name


def home() -> Path:
    """The folder of stored runs and downloads: `PERMLAB_HOME`, or else `~/.permlab`."""
    return Path(os.environ.get("PERMLAB_HOME") or "~/.permlab").expanduser().absolute()


def data_folder() -> Path | None:
    """The read-only folder of data sets that `PERMLAB_DATA` names, if it is set."""
    folder = os.environ.get("PERMLAB_DATA")
    return Path(folder).expanduser().absolute() if folder else None
