"""Using a run that permlab 0.1.0 stored. Its key says nothing of the code, the data or stacking, so it is checked."""

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from permlab._core import PermlabError, borrowed_generators, write_if_changed
from permlab.runs.sweeps.keys import KeyedRun, folder_name
from permlab.runs.sweeps.planned import PlannedRun
from permlab.runs.sweeps.work import Finished
from permlab.training import Trainer, storage
from permlab.training.weights import load_weights

_REPLAYED_STEPS = 30
"""The replay goes to the first point of the curves at or after this step."""
_ROUNDING, _DRIFT = 1e-3, 1e-2
"""The relative differences that rounding may cause in one pass through the model, and in the loss of later steps."""


def replayed(keyed: KeyedRun, store: Path, device: str) -> Finished | None:
    """The result that version 0.1.0 stored for this run, if the code and the data of this process reproduce it.

    A replay sees only the start of the training. So once a run has passed, it never serves other code.
    """
    name = _name_in_first_version(keyed.planned)
    passed_with = store / "replayed" / name
    if not (store / name).is_dir() or (passed_with.is_file() and passed_with.read_text() != keyed.code):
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
        point, is_first = stored[len(ours) - 1], len(ours) == 1
        _compare(ours[-1], point if is_first else {"loss": point["loss"]}, _ROUNDING if is_first else _DRIFT)
    is_exact = ours == stored[: len(ours)]
    load_weights(trainer.run.model, weights)
    trainer.run.history = stored
    _compare(planned.metrics(trainer.run, trainer.data), record["metrics"], _ROUNDING)
    return is_exact


def _compare(ours: Mapping[str, float], stored: Mapping[str, float], tolerance: float) -> None:
    if not all(math.isclose(ours[name], stored[name], rel_tol=tolerance, abs_tol=1e-6) for name in stored):
        raise _Differs


def _name_in_first_version(planned: PlannedRun) -> str:
    """That version had no `auto` in a penalty, and did not store the split or how a module is called."""
    settings = planned.settings.to_json()
    if settings["penalty"] and settings["penalty"]["style"] == "auto":
        settings["penalty"] |= {"style": "finite-differences", "scheme": "segment", "epsilon": 0.01}
    if "module" in settings:
        settings["module"] = {"name": settings["module"]["name"]}
    scoring = [planned.figures, planned.points, *([planned.held_out] if planned.held_out else [])]
    identity = json.dumps(["0.1.0", settings, *scoring], sort_keys=True)
    return folder_name(planned.settings, hashlib.sha256(identity.encode()).hexdigest())
