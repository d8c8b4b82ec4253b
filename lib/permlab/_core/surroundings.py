"""What code takes from its process: variables whose names it puts together, and readings of the clock."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path, PurePath
from types import CodeType
from typing import Any

from permlab._core import bytecode

_PLACEHOLDER = re.compile(r"(?:[{$]|%\()\s*(\w+)")
_WORD = re.compile(r"[^\W_]+")
_TIME_IN_A_NAME = re.compile(
    r"(?<!\d)(?:(\d{4})[_-]?(\d\d)[_-]?(\d\d)[T _-]?(\d\d)[:_-]?(\d\d)[:_-]?(\d\d)|(\d{10}))(?:[._-]?\d{3,9})?"
    r"([+-]\d\d:?\d\d(?!\d))?"
)
_TEMPORARY = re.compile(r"[/\\][^/\\]*[a-z0-9_]{8}$")
"""`tempfile.mkdtemp` ends a name with eight random characters."""
_LONGEST_PATH = 500
_SLACK_IN_SECONDS = 2
"""A clock may be set forward or back by a little."""
_LOADED_AT = time.time()


class Vocabulary:
    """The names and the texts in some code and in its data. They say which variables the code can ask for by name."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.texts: set[str] = set()

    def add(self, code: CodeType) -> None:
        self.names |= bytecode.names(code)
        for constant in bytecode.arguments_of(code, "LOAD_CONST"):
            parts = constant if isinstance(constant, tuple | frozenset) else [constant]
            self.texts.update(part for part in parts if isinstance(part, str))

    def environment(self) -> list[tuple[str, str]]:
        """The environment variables that the code can name, as in `os.environ[f"{PROVIDER}_MODEL"]`."""
        if not {"environ", "getenv", "expandvars"} & self.names:
            return []
        return [(name, os.environ[name]) for name in self._spelled(os.environ)]

    def arguments(self) -> tuple[str, ...]:
        """The arguments of the command line, if the code reads them."""
        return tuple(sys.argv[1:]) if {"argv", "parse_args", "parse_known_args"} & self.names else ()

    def variables(self, namespace: Mapping[str, Any]) -> list[tuple[str, Any]]:
        """The variables that the code can name, as in `globals()["PROMPT"]` and `TEMPLATE.format(**globals())`."""
        return [(name, namespace[name]) for name in self._spelled(namespace) if not name.startswith("__")]

    def _spelled(self, names: Iterable[str]) -> list[str]:
        """The names that are a placeholder in a text, or whose words are all found in texts that have no spaces."""
        fold = str.lower if {"upper", "lower"} & self.names else str
        placeholders = {name for text in self.texts for name in _PLACEHOLDER.findall(text)}
        words = {fold(word) for text in self.texts if len(text.split()) == 1 for word in _WORD.findall(text)}
        needs = {name: set(_WORD.findall(fold(name))) for name in names}
        return sorted(name for name, needed in needs.items() if name in placeholders or (needed and needed <= words))


def lasting_part(value: Any) -> Any:
    """A value without what is new in each process: a reading of a clock, or the name of an empty temporary folder.

    >>> lasting_part(f"log_{datetime.now():%Y%m%d_%H%M%S_%f}.txt"), lasting_part("log_20200101_120000.txt")
    ('log_<now>.txt', 'log_20200101_120000.txt')
    """
    if type(value) is not int and is_clock_reading(value):  # A whole number may serve as a seed.
        return "<now>"
    if not (type(value) is str or isinstance(value, PurePath)) or len(text := str(value)) > _LONGEST_PATH:
        return value
    if _TEMPORARY.search(text) and _is_new_and_empty(Path(text)):
        return "<a temporary folder>"
    lasting = without_clock_readings(text)
    return value if lasting == text else lasting


def without_clock_readings(name: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        *parts, seconds, zone = found.groups("")
        with suppress(ValueError):
            reading = int(seconds) if seconds else datetime.fromisoformat("{}{}{}T{}{}{}".format(*parts) + zone)
            if is_clock_reading(reading):
                return "<now>"
        return found[0]

    return _TIME_IN_A_NAME.sub(replacement, name)


def _is_new_and_empty(folder: Path) -> bool:
    with suppress(OSError, ValueError):
        is_temporary = folder.name.startswith("tmp") or folder.parent == Path(tempfile.gettempdir())
        return is_temporary and is_clock_reading(int(folder.stat().st_ctime)) and not any(folder.iterdir())
    return False


def is_clock_reading(value: Any) -> bool:
    """Whether a value is a time that a clock has shown during this process, such as that at which a script began.

    >>> is_clock_reading(datetime.now()), is_clock_reading(datetime(2020, 1, 1)), is_clock_reading(0.7)
    (True, False, False)
    """
    if type(value) in (int, float):
        ages = [time.time() - value] if abs(value) < sys.maxsize else []
        if round(value, 3) != value:  # These clocks show small numbers. One that was typed has few digits.
            ages += [time.monotonic() - value, time.perf_counter() - value]
    elif type(value) is datetime:
        zones = [value.tzinfo] if value.tzinfo else [datetime.now().astimezone().tzinfo, UTC]
        ages = [(datetime.now(UTC) - value.replace(tzinfo=zone)).total_seconds() for zone in zones]
    else:
        return False
    return any(-_SLACK_IN_SECONDS <= age <= time.time() - _process_start() + _SLACK_IN_SECONDS for age in ages)


@cache
def _process_start() -> float:
    import psutil

    return min(psutil.Process().create_time(), _LOADED_AT)
