"""Messages that say which file could not be read, and why."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from permlab._core import PermlabError
from permlab.userdata.names import tidy


@contextmanager
def about(name: str) -> Iterator[None]:
    """Say which file a message is about."""
    try:
        yield
    except PermlabError as error:
        raise PermlabError(f"in {name}: {error}") from error


@contextmanager
def optional_library(what: str, package: str) -> Iterator[None]:
    """Import within this a library that only some formats need."""
    try:
        yield
    except ImportError as error:
        raise PermlabError(f"{what} are read with {package}, which is missing; run pip install {package}") from error


@contextmanager
def damage(kind: str) -> Iterator[None]:
    """Each format's library fails on a broken file with errors of its own, and warns of what permlab does not read."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except PermlabError:
        raise
    except Exception as error:
        cause = tidy(error)[:200] or type(error).__name__
        raise PermlabError(f"it is not a readable {kind} file ({cause}); export it again") from error
