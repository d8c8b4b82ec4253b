"""What `permlab runs` says of a run's settings. It is kept in a file, since reading the settings imports torch."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from permlab._core import PermlabError, write_json
from permlab.training.storage import runs_folder

if TYPE_CHECKING:
    from permlab.training import Settings

FILE = ".summaries.json"


@dataclass(frozen=True)
class Summary:
    """The settings of a run in plain values."""

    task: str
    is_in_catalogue: bool
    """Whether the task's name is enough to train on it."""
    metric: str
    model: str
    is_own_module: bool
    seed: int
    strength: float | None
    """That of the penalty, or None if the run has none."""
    penalty_arguments: dict[str, Any]
    penalty_text: str
    """The penalty as `--penalty` takes it."""
    changed_options: dict[str, Any]
    """The options that differ from their defaults."""

    @classmethod
    def of(cls, settings: "Settings") -> "Summary":
        from permlab.birkhoff.penalty import penalty_text
        from permlab.datasets import TASKS
        from permlab.training.settings import default_options

        task, penalty = settings.definition, settings.penalty
        defaults = default_options(task, settings.module or settings.model)
        return cls(
            task=settings.task,
            is_in_catalogue=settings.task in TASKS and not task.checksum,
            metric=task.metric.name,
            model=settings.module.name if settings.module else settings.model,
            is_own_module=settings.module is not None,
            seed=settings.seed,
            strength=penalty.strength if penalty else None,
            penalty_arguments=dict(penalty.arguments) if penalty else {},
            penalty_text=penalty_text(penalty) if penalty else "none",
            changed_options={name: value for name, value in settings.options.items() if value != defaults[name]},
        )


def summaries(stored_settings: Iterable[Mapping[str, Any] | None]) -> list[Summary | None]:
    """The summary of each run's stored settings, or None if those are damaged. New summaries are added to the file."""
    kept = _read()
    count, found = len(kept), list[Summary | None]()
    for stored in stored_settings:
        if stored is not None and _key(stored) not in kept:
            from permlab.training import Settings

            with suppress(PermlabError, KeyError, TypeError, ValueError, AttributeError):
                kept[_key(stored)] = Summary.of(Settings.from_json(stored))
        found.append(kept.get(_key(stored)))
    if len(kept) > count:
        _write(kept)
    return found


def forget(stored: Mapping[str, Any] | None) -> None:
    """Remove the summary of a deleted run, which holds the name of the user's file."""
    _write({key: summary for key, summary in _read().items() if key != _key(stored)})


def _key(stored: object) -> str:
    return hashlib.sha256(json.dumps(stored, sort_keys=True).encode()).hexdigest()


def _installation() -> str:
    """It changes with any file of the library, and so with any default."""
    files = sorted(map(str, Path(__file__).parents[1].rglob("*.py")))
    return _key([(file, (about := Path(file).stat()).st_mtime_ns, about.st_size) for file in files])


def _read() -> dict[str, Summary]:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        content = json.loads((runs_folder() / FILE).read_bytes())
        if content["installation"] == _installation():
            return {key: Summary(**fields) for key, fields in content["summaries"].items()}
    return {}


def _write(kept: dict[str, Summary]) -> None:
    """If the file cannot be written, or two processes write it at once, a later command only takes longer."""
    with suppress(OSError):
        if not kept:
            (runs_folder() / FILE).unlink()
            return
        runs_folder().mkdir(0o700, parents=True, exist_ok=True)
        fields = {key: asdict(summary) for key, summary in kept.items()}
        write_json(runs_folder() / FILE, {"installation": _installation(), "summaries": fields})
