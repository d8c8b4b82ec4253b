"""The run that `watch` stores: one file of numbers, `watch.json`. docs/watch.md has the format.

The file may come from another machine. So it names no process and no host, and all of it is checked when it is read.
"""

import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from permlab._core import PermlabError
from permlab._core.files import read_shared
from permlab.training.storage import WATCHED, damaged

FORMAT = 1
SECONDS_BETWEEN_SIGNS, SECONDS_UNTIL_SILENT = 10, 60
"""A loop writes its file this often, even without news. It counts as silent if the file has not changed for so long."""
PRECISIONS = ("float16", "bfloat16", "float32", "float64")
RESERVED = ("step", "examples", "orbit_variance", "metric", "metric_permuted", "metric_rotated")
"""The columns of the history that are not the user's own figures."""
_STATES = ("running", "finished", "failed")
_last_seen: dict[Path, tuple[float, float]] = {}
"""For each folder: the time that its file stated when it was last read, and when this process saw that change."""


@dataclass(frozen=True)
class Picture:
    """The model at one step."""

    step: int
    outputs: list[float]
    """One output at each vertex of the permutohedron. It is empty if there is none."""
    slopes: list[list[float]]
    """For each vertex, the slope along each tangent. It is empty for inputs that cannot be averaged."""
    layers: dict[str, float]
    """How much the output of each layer changes, relative to its size. It is 0 for a change by rounding."""


@dataclass(frozen=True)
class Orbit:
    """One output for one example: as it was given, and in other orders or poses."""

    step: int
    given: float
    outputs: list[float]
    exact: bool


@dataclass(frozen=True)
class Watched:
    """What `watch` has stored. A number that could not be measured is NaN."""

    state: str
    """running, finished, failed, or silent if a running loop has stopped writing."""
    message: str
    started: float
    written: float
    """Both times are in seconds since 1970, by the clock of the machine that trains."""
    steps: int
    about: dict[str, str]
    """The `model`'s class, the `hardware`, the `group`, the `metric`, and the `output` that the pictures show."""
    precision: str
    """The type of the outputs, which says how large rounding is."""
    share: float
    """The share of the time that measuring has taken."""
    problems: dict[str, str]
    """For each thing that could not be measured, the reason."""
    history: list[dict[str, float]]
    """The `step` and the figures of each measurement."""
    positions: list[int]
    """The positions that the permutohedron reorders."""
    pictures: list[Picture]
    orbit: Orbit | None
    keys: dict[str, list[list[float]]]
    """The key of each sorting embedding, by the name of its layer, at the step of the last picture."""
    sphere: dict[str, Any] | None
    """What `watching.sphere.as_orientations` reads."""


def read_watched(folder: Path) -> Watched:
    """Read a watched run, also while its loop writes it."""
    try:
        content = read_shared(folder / WATCHED)
    except OSError as error:
        raise damaged(folder, f"{WATCHED} cannot be read ({error.strerror})") from error
    return parse_watched(content, folder)


def parse_watched(content: bytes, folder: Path) -> Watched:
    """Check the bytes of the file that belongs in `folder`."""
    try:
        record = json.loads(content)
        if int(record["format"]) > FORMAT:
            raise PermlabError(
                f"the watched run in {folder} has format {record['format']}, and this permlab reads formats up to "
                f"{FORMAT}; upgrade permlab"
            )
        return _checked(record, folder)
    except PermlabError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise damaged(folder, f"an entry of {WATCHED} is missing or wrong ({error})") from error


def _checked(record: Mapping[str, Any], folder: Path) -> Watched:
    state, written, started = record["state"], _finite(record["written"]), _finite(record["started"])
    _require(state in _STATES and record["precision"] in PRECISIONS and 0 <= started < 2**35, "its description")
    positions = [int(place) for place in record["positions"]]
    _require(
        len(set(positions)) == len(positions) in (0, 3, 4) and all(0 <= each < 2**31 for each in positions),
        "the positions",
    )
    history = [_mapped(row, _number) | {"step": int(row["step"])} for row in record["history"]]
    orbit = record["orbit"]
    if orbit is not None:
        orbit = Orbit(int(orbit["step"]), _finite(orbit["given"]), _vector(orbit["outputs"]), bool(orbit["exact"]))
        _require(bool(orbit.outputs), "the orbit")
    return Watched(
        state="silent" if state == "running" and not _is_being_written(folder, written) else state,
        message=str(record["message"]),
        started=started,
        written=written,
        steps=int(record["steps"]),
        about=_mapped(record["about"], str),
        precision=record["precision"],
        share=_finite(record["share"]),
        problems=_mapped(record["problems"], str),
        history=history,
        positions=positions,
        pictures=[_picture(each, len(positions)) for each in record["pictures"]],
        orbit=orbit,
        keys=_mapped(record["keys"], _matrix),
        sphere=None if record["sphere"] is None else dict(record["sphere"]),
    )


def _is_being_written(folder: Path, written: float) -> bool:
    """The clocks of two machines may differ, so a change that this process has seen counts too."""
    before, changed = _last_seen.get(folder, (written, -math.inf))
    changed = changed if written == before else time.monotonic()
    _last_seen[folder] = written, changed
    return min(abs(time.time() - written), time.monotonic() - changed) < SECONDS_UNTIL_SILENT


def _picture(stored: Mapping[str, Any], positions: int) -> Picture:
    outputs, slopes = _vector(stored["outputs"]), _matrix(stored["slopes"])
    _require(not outputs or (positions > 0 and len(outputs) == math.factorial(positions)), "the permutohedron")
    _require(not slopes or (len(slopes), len(slopes[0])) == (len(outputs), 1 + math.comb(positions, 2)), "the slopes")
    return Picture(int(stored["step"]), outputs, slopes, _mapped(stored["layers"], _number))


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(what)


def _number(value: Any) -> float:
    return math.nan if value is None else _finite(value)


def _finite(value: Any) -> float:
    _require(math.isfinite(value), "a number that is not finite")
    return float(value)


def _vector(values: Any) -> list[float]:
    return [_finite(value) for value in values]


def _matrix(rows: Any) -> list[list[float]]:
    _require(len({len(row) for row in rows}) <= 1, "rows of different lengths")
    return [_vector(row) for row in rows]


def _mapped(entries: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    return {name: convert(value) for name, value in entries.items()}
