"""Keeping a link true to its runs and sweeps, which may be renamed or deleted after the link was made.

A link names them, as in `run=max-mlp-1`. A later run may get the same name, so the link also holds their identities,
as in `run_ids=max-mlp-1:5f0c2a9e`. A name without an identity, as a person types it, means whatever has that name now.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from permlab.runs.store import RECORDED, describe_run, run_folders
from permlab.runs.sweeps.store import stored_sweeps, sweep_identity


@dataclass(frozen=True)
class Kind:
    """A kind of stored thing that links name."""

    noun: str
    settings: tuple[str, ...]
    """The settings whose values are such names, joined by slashes."""
    stored: Callable[[], dict[str, Path]]
    identity: Callable[[Path], str]
    """It is empty for something that is damaged."""

    @property
    def ids(self) -> str:
        """The setting that holds the identities."""
        return f"{self.noun}_ids"

    def known(self, settings: Mapping[str, str]) -> dict[str, str]:
        """The identities that a link holds, by name."""
        entries = (entry.rpartition(":") for entry in settings.get(self.ids, "").split("/"))
        return {name: identity for name, _, identity in entries if name}

    def present_name(self, name: str, identity: str) -> str | None:
        """What the thing that had this name and this identity is called now. None if it is gone."""
        stored = self.stored()
        if name in stored and self.identity(stored[name]) in (identity, ""):
            return name
        return next((other for other, place in stored.items() if self.identity(place) == identity), None)


RUNS = Kind(
    "run",
    ("run", "other", "overlay", "arity-runs", "paired-runs", "delete"),
    run_folders,
    lambda folder: describe_run(folder.name, folder, check=False).identity,
)
SWEEPS = Kind("sweep", ("sweep",), stored_sweeps, sweep_identity)


def added_to(settings: Mapping[str, str]) -> dict[str, str]:
    """The settings with the identity of everything that they name. What ships with permlab never changes its name."""
    result = dict(settings)
    for kind in (RUNS, SWEEPS):
        names = [name for setting in kind.settings for name in _names(settings, setting)]
        known = kind.known(settings)
        if new := {name for name in names if name not in known and not name.startswith(RECORDED)}:
            known |= {name: kind.identity(place) for name, place in kind.stored().items() if name in new}
        _set(result, kind.ids, [f"{name}:{known[name]}" for name in dict.fromkeys(names) if known.get(name)])
    return result


def brought_up_to_date(settings: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The settings with the present name of everything that they name, and a sentence for each thing that is gone."""
    result, messages = dict(settings), []
    for kind in (RUNS, SWEEPS):
        known = kind.known(settings)
        now = {name: kind.present_name(name, identity) for name, identity in known.items()}
        if all(name == present for name, present in now.items()):
            continue
        for setting in filter(settings.__contains__, kind.settings):
            names = (now.get(name, name) for name in _names(settings, setting))
            _set(result, setting, [name for name in dict.fromkeys(names) if name])
        _set(result, kind.ids, [f"{present}:{known[name]}" for name, present in now.items() if present])
        messages += [_farewell(kind, name) for name, present in now.items() if present is None]
    if "run" in settings and "run" not in result:
        _promote_a_companion(result)
    return result, messages


def _promote_a_companion(settings: dict[str, str]) -> None:
    """A run that was shown beside the lost one takes its place. It is on the same data, so other settings still fit."""
    for setting in ("overlay", "other"):
        stored = run_folders()
        if companions := [name for name in _names(settings, setting) if name in stored]:
            settings["run"] = companions[0]
            _set(settings, setting, companions[1:])
            return


def _farewell(kind: Kind, name: str) -> str:
    namesake = f" The {kind.noun} that now has this name is another one." if name in kind.stored() else ""
    return f"The {kind.noun} {name} was deleted, or is on another machine.{namesake}"


def _names(settings: Mapping[str, str], setting: str) -> list[str]:
    return [name for name in settings.get(setting, "").split("/") if name]


def _set(settings: dict[str, str], setting: str, parts: list[str]) -> None:
    if parts:
        settings[setting] = "/".join(parts)
    else:
        settings.pop(setting, None)
