"""Using a run that permlab 0.1.0 stored. Its key says nothing of the code, the data or stacking, so it is checked."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from permlab._core import PermlabError, borrowed_generators, write_if_changed
from permlab.runs.sweeps.keys import KeyedRun, folder_name
from permlab.runs.sweeps.planned import PlannedRun
from permlab.runs.sweeps.work import Finished
from permlab.training import Trainer, storage
from permlab.training.weights import load_weights

_REPLAYED_STEPS = 30
"""The replay goes to the first point of the curves at or after this step."""
_ROUNDING, _DRIFT, _DRIFT_WITH_PENALTY = 1e-3, 0.01, 0.05
"""The relative differences that rounding may cause in one pass through the model, and in the mean loss of the replay.

A penalty divides by its small step, which enlarges the rounding errors.
"""


def replayed(keyed: KeyedRun, store: Path, device: str) -> Finished | None:
    """The result that version 0.1.0 stored for this run, if the code and the data of this process reproduce it.

    A replay sees only the start of the training. So once a run has passed, it never serves other code.
    """
    names = _names_in_first_version(keyed.planned, store)
    if (name := next((name for name in names if (store / name).is_dir()), None)) is None:
        return None
    passed_with = store / "replayed" / name
    if passed_with.is_file() and passed_with.read_text() != keyed.code:
        return None
    try:
        record, weights, _ = storage.read_run(store / name)
        with borrowed_generators():
            is_exact = _check(keyed.planned, record, weights, device)
    except (_Differs, PermlabError, LookupError, TypeError, RuntimeError):  # The last means that weights do not fit.
        return None
    write_if_changed(passed_with, keyed.code.encode())
    return Finished(record | {"settings": keyed.settings.to_json()}, weights, is_stacked=not is_exact)


class _Differs(Exception):
    """A replayed figure differs from the stored one by more than rounding explains."""


def _check(planned: PlannedRun, record: Mapping[str, Any], weights: bytes, device: str) -> bool:
    """Train the start again, and score the stored weights again. Returns whether the start agreed in every digit."""
    trainer = Trainer(planned.settings, "cpu" if record["hardware"].startswith("CPU") else device, planned.points)
    planned.limit_data(trainer)
    ours, stored = trainer.run.history, record["history"]
    while not trainer.done and trainer.run.steps < _REPLAYED_STEPS:
        trainer.step(trainer.steps_to_next_record)
        trainer.record()
    start = stored[: len(ours)]
    _compare(ours[0], start[0], _ROUNDING)
    _compare(_mean_loss(ours), _mean_loss(start), _DRIFT_WITH_PENALTY if planned.settings.penalty else _DRIFT)
    is_exact = ours == start
    load_weights(trainer.run.model, weights)
    trainer.run.history = stored
    _compare(planned.metrics(trainer.run, trainer.data), record["metrics"], _ROUNDING)
    return is_exact


def _mean_loss(history: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The loss of a point is the mean over the steps since the point before it."""
    counts = np.diff([point["step"] for point in history], prepend=0)
    return {"loss": float(np.average([point["loss"] for point in history], weights=counts))}


def _compare(ours: Mapping[str, float], stored: Mapping[str, float], tolerance: float) -> None:
    if not all(math.isclose(ours[name], stored[name], rel_tol=tolerance, abs_tol=1e-6) for name in stored):
        raise _Differs


def _names_in_first_version(planned: PlannedRun, store: Path) -> Iterator[str]:
    """That version had no `auto` in a penalty, and did not store how a module is called."""
    settings = planned.settings.to_json()
    if (penalty := planned.settings.penalty) and penalty.style == "auto":
        settings["penalty"] = asdict(penalty.for_model(planned.settings.build_model().network))
    if "module" in settings:
        settings["module"] = {"name": settings["module"]["name"]}
    scoring = [planned.figures, planned.points, *([planned.held_out] if planned.held_out else [])]
    files = _described_in_first_version(settings["data"], store) if "data" in settings else []
    for variant in [settings | {"data": data} for data in files] or [settings]:
        identity = json.dumps(["0.1.0", variant, *scoring], sort_keys=True)
        yield folder_name(planned.settings, hashlib.sha256(identity.encode()).hexdigest())


def _described_in_first_version(data: Mapping[str, Any], store: Path) -> list[dict[str, Any]]:
    """How stored runs describe the same numbers of a user's file. Their reader may have noted other things."""

    def essence(described: Mapping[str, Any]) -> str:
        kept = {name: described[name] for name in described.keys() - {"note", "shown_decimal", "reader_version"}}
        return json.dumps(kept, sort_keys=True)

    found = []
    for path in store.glob("own-*/run.json"):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # A damaged run is not used.
            if data["checksum"] in (text := path.read_text("utf-8")):
                described = json.loads(text)["settings"]["data"]
                found += [described] if essence(described) == essence(data) and described not in found else []
    return found
