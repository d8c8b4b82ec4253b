"""Whether saving a run in a folder would destroy another one."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from permlab._core import PermlabError, explained
from permlab.training import storage
from permlab.training.settings import Settings


def require_same_run(folder: Path, record: Mapping[str, Any], weights: bytes) -> None:
    """Refuse a folder that holds anything but the run of this `record`, as it is or at an earlier step."""
    with explained(f"cannot save the run in {folder}", "choose another folder"):
        if not (folder / storage.RECORD).exists():
            return
    found = f"a {storage.RECORD} that this permlab cannot read"
    with suppress(PermlabError, KeyError, TypeError, ValueError, AttributeError):
        stored, ours = storage.read_record(folder), json.loads(json.dumps(record))
        if not _is_same_training(stored, ours, weights):
            found = "another run"
        elif stored["steps"] > ours["steps"] or (stored["metrics"] and not ours["metrics"]):
            found = "this run at a later stage of its training"
        elif _has_other_weights(folder, stored, ours, weights):
            found = "this run with other weights"
        else:
            return
    raise PermlabError(f"{folder} already holds {found}; choose another folder, or pass replace=True to delete it")


def _is_same_training(stored: Mapping[str, Any], ours: Mapping[str, Any], weights: bytes) -> bool:
    """Two runs are one if they have the same settings, and the same learning curves as far as both go."""
    if stored["settings"] != ours["settings"]:
        # A stored run may lack options that were added after it was saved.
        completed = json.loads(json.dumps(Settings.from_json(stored["settings"]).to_json()))
        if completed != ours["settings"]:
            return False
    points = list(zip(stored["history"], ours["history"], strict=False))
    if not points and stored["steps"] == ours["steps"]:
        return bool(stored["weights"] == storage.weights_name(weights))
    return all(theirs == mine for theirs, mine in points)


def _has_other_weights(folder: Path, stored: Mapping[str, Any], ours: Mapping[str, Any], weights: bytes) -> bool:
    """Whether the weights were changed without training. An earlier release may write equal ones as other bytes."""
    is_same_stage = stored["steps"] == ours["steps"] and bool(stored["metrics"]) == bool(ours["metrics"])
    if not is_same_stage or stored["weights"] == storage.weights_name(weights):
        return False
    old, new = map(safetensors.torch.load, (storage.read_weights(folder, stored["weights"]), weights))
    pairs = ((old[name], new[name].to(old[name].dtype)) for name in old.keys() & new.keys())
    return not all(a.shape == b.shape and torch.allclose(a, b, rtol=0, atol=0, equal_nan=True) for a, b in pairs)
