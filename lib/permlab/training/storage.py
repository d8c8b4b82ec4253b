"""A run's folder: `run.json`, and the safetensors files that it names. docs/runs.md has the format.

Weights are named after their checksum and written first. Replacing `run.json` is then the single, atomic
step that switches to them, so a process killed at any moment leaves a whole checkpoint behind.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from permlab._core import PermlabError, bundled, explained, home, write_if_changed, write_json
from permlab._core.files import read_shared

FORMAT = 1
RECORD = "run.json"
WATCHED = "watch.json"
"""The one file of a run that `watch` has stored. Such a run has no weights."""
WEIGHTS = re.compile(r"weights-[0-9a-f]{16}\.safetensors")
RECORDED = "recorded-"
"""The names of the runs that ship with permlab begin with this."""


def runs_folder() -> Path:
    """Where the dashboard and the commands keep the user's runs."""
    return home() / "runs"


def recorded_folder() -> Path:
    return bundled("data") / "runs"


def locate(folder: Path) -> Path:
    """The folder itself if it holds a run, and otherwise that of the user's run, or the recorded one, of that name."""
    is_name = len(folder.parts) == 1
    named = [runs_folder() / folder, recorded_folder() / folder.name.removeprefix(RECORDED)] if is_name else []
    return next((place for place in (folder, *named) if (place / RECORD).is_file()), folder)


def weights_name(weights: bytes) -> str:
    return f"weights-{hashlib.sha256(weights).hexdigest()[:16]}.safetensors"


def write_run(folder: Path, record: Mapping[str, Any], weights: bytes, snapshots: Mapping[int, bytes]) -> None:
    names = {content: weights_name(content) for content in (weights, *snapshots.values())}
    files = {"weights": names[weights], "snapshots": {step: names[content] for step, content in snapshots.items()}}
    with explained(f"cannot save the run in {folder}", "choose another folder"):
        for content, name in names.items():
            write_if_changed(folder / name, content)
        write_json(folder / RECORD, {"format": FORMAT, **record, **files})
        for old in folder.iterdir():
            if WEIGHTS.fullmatch(old.name) and old.name not in names.values():
                with suppress(PermissionError):  # On Windows a reader may have it open. The next save removes it.
                    old.unlink()


def damaged(folder: Path, cause: str) -> PermlabError:
    return PermlabError(f"the run in {folder} is damaged: {cause}; restore it from a copy, or train it again")


def read_record(folder: Path) -> dict[str, Any]:
    if not (folder / RECORD).is_file():
        if any((place / WATCHED).is_file() for place in (folder, runs_folder() / folder)):
            raise PermlabError(f"{folder.name} is a watched run, which has no weights; open it on the Train page")
        raise PermlabError(
            f"{folder} holds no run, since {RECORD} is missing; pass a folder that run.save() wrote, "
            "or a name that permlab runs lists"
        )
    try:
        record = json.loads(read_shared(folder / RECORD))
    except (OSError, ValueError) as error:
        raise damaged(folder, f"{RECORD} cannot be read ({error})") from error
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise damaged(folder, f"{RECORD} states no format version")
    if record["format"] > FORMAT:
        raise PermlabError(
            f"the run in {folder} has format {record['format']}, and this permlab reads formats up to {FORMAT}; "
            "upgrade permlab"
        )
    if not isinstance(record.get("snapshots"), dict):
        raise damaged(folder, f"{RECORD} has no list of snapshots")
    return record


def read_weights(folder: Path, name: object) -> bytes:
    if not isinstance(name, str) or not WEIGHTS.fullmatch(name):
        raise damaged(folder, f"{RECORD} names no weights file")
    try:
        weights = read_shared(folder / name)
    except OSError as error:
        raise damaged(folder, f"{name} cannot be read ({error.strerror})") from error
    if weights_name(weights) != name:
        raise damaged(folder, f"{name} does not match its checksum")
    return weights


def read_run(folder: Path) -> tuple[dict[str, Any], bytes, dict[str, bytes]]:
    """The latest record, weights and snapshots, even while another process is writing the next."""
    record = read_record(folder)
    while True:
        try:
            weights = read_weights(folder, record.get("weights"))
            return record, weights, {step: read_weights(folder, name) for step, name in record["snapshots"].items()}
        except PermlabError:
            failed, record = record.get("weights"), read_record(folder)
            if record.get("weights") == failed:
                raise
