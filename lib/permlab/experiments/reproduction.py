"""A published table, measured again: how one is made, and how it is kept."""

import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from permlab._core import PermlabError, bundled, describe_device, home, one_of
from permlab.experiments.catalogue import ENTRIES
from permlab.experiments.tables.declaration import BUDGETS, Line, Plot
from permlab.experiments.tables.measuring import measure
from permlab.runs import Where

FORMAT = 1
SHIPPED = "shipped"


@dataclass(frozen=True)
class Reproduction:
    """Our figures beside the published ones, with all that is needed to judge them."""

    name: str
    title: str
    notes: str
    rows: Sequence[dict[str, Any]]
    """For trained models: the `mean` of the `values` at the `seeds`, its 95% interval from `low` to `high`, the
    `published` figure, and the `settings` of the first run. What was not measured is None."""
    hardware: str
    seconds: float
    """Like `cpu_seconds`, the sum over all runs, whenever they were made."""
    cpu_seconds: float
    budget: str | None = None
    """None for a table that is proved."""
    cuts: str = ""
    runs: int = 0
    plots: Sequence[Plot] = ()
    differences: Sequence[str] = ()
    unmeasured: Sequence[str] = ()
    failures: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


def reproduce(
    name: str,
    budget: str = "quick",
    *,
    download: bool = True,
    device: str = "auto",
    workers: int | None = None,
    threads: int = 1,
    ray: bool | str = False,
    folder: str | os.PathLike[str] | None = None,
    stack: bool = True,
    progress: Callable[[float], object] | None = None,
) -> Reproduction:
    """Measure a published table again. docs/results.md lists them.

    Its runs are a sweep, so a second call repeats none of them, and the later arguments are those of `run_sweep`.

    Args:
        budget: `tiny` only shows that the code runs, `quick` takes minutes, `standard` up to some hours, and `paper`
            has the published sizes.
        download: Whether a missing data set is fetched. Without its data, a row is marked unmeasured.
    """
    name, budget = one_of("table", name, ENTRIES), one_of("budget", budget, BUDGETS)
    entry, where = ENTRIES[name], Where(device, workers, threads, ray, folder, stack)
    if entry.table:
        return Reproduction(name, entry.title, entry.notes, **measure(entry.table, budget, where, download, progress))
    wall, cpu = time.perf_counter(), time.process_time()
    rows = entry.compute()
    times = round(time.perf_counter() - wall, 1), round(time.process_time() - cpu, 1)
    return Reproduction(name, entry.title, entry.notes, rows, describe_device(torch.device("cpu")), *times)


def results_folder(source: str) -> Path:
    """Where the tables that ship with permlab lie, or else the user's own at a budget."""
    return bundled("data") / "results" if source == SHIPPED else home() / "results" / source


def sources_of(name: str) -> list[str]:
    return [source for source in (SHIPPED, *BUDGETS) if (results_folder(source) / f"{name}.json").is_file()]


def load_reproduction(name: str, source: str = SHIPPED) -> Reproduction:
    file = results_folder(source) / f"{one_of('table', name, ENTRIES)}.json"
    try:
        fields = json.loads(file.read_bytes())
        if (found := fields.pop("format")) != FORMAT:
            raise ValueError(f"it has format {found}, and this permlab reads format {FORMAT}")
        plots = [Plot(**plot | {"lines": [Line(**line) for line in plot["lines"]]}) for plot in fields["plots"]]
        return replace(Reproduction(**fields), plots=plots)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise PermlabError(f"{file} cannot be read ({error}); run permlab reproduce {name} again") from error
