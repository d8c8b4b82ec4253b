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
    """The result of `reproduce`: our figures beside the published ones, and how they were measured."""

    name: str
    """The name that was passed to `reproduce`."""
    title: str
    """The table's title, with its source."""
    notes: str
    """The method, in a few sentences."""
    rows: Sequence[dict[str, Any]]
    """For trained models: the `mean` of the `values` at the `seeds`, its 95% interval from `low` to `high`, the
    `published` figure, and the `settings` of the first run. What was not measured is None."""
    hardware: str
    """The processor or GPU that was used."""
    seconds: float
    """The wall-clock time, summed over all runs, including those that were already stored."""
    cpu_seconds: float
    """The processor time, summed in the same way."""
    budget: str | None = None
    """The budget that was used. It is None for a table that is proved and needs no training."""
    cuts: str = ""
    """How this budget is smaller than the published experiment."""
    runs: int = 0
    """The number of training runs behind the table."""
    plots: Sequence[Plot] = ()
    """The data of the plots that go with the table."""
    differences: Sequence[str] = ()
    """Where our results differ from the published ones, and what is known of the cause."""
    unmeasured: Sequence[str] = ()
    """What could not be measured, for example because a data set is missing."""
    failures: Sequence[str] = ()
    """The runs that failed, with their reasons."""

    def to_json(self) -> dict[str, Any]:
        """Convert the table for storage.

        Returns:
            A dictionary of all fields, which `json.dumps` can write.
        """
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
    """Repeat the experiment behind a published table of Murphy (2021) or Balan (2022).

    The runs are stored as in `run_sweep`, so a second call repeats none of them. docs/results.md describes the tables.

    Args:
        name: The table, such as `"arithmetic"`, `"csl"`, `"molecules"`, `"breg-max"` or `"universal-keys"`.
        budget: How much to train. `"tiny"` only shows that the code runs, `"quick"` takes minutes, `"standard"` takes
            up to some hours, and `"paper"` has the published sizes.
        download: Whether to download a missing data set. A row whose data is missing is marked as unmeasured.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        workers: How many runs train at once. The default is one for each GPU or, on a CPU, one for every `threads`
            cores.
        threads: The number of CPU threads for each run. Changing it changes the rounding errors, and so the results
            differ slightly.
        ray: True starts a Ray instance on this machine. An address, as a string, joins an existing Ray cluster.
        folder: The folder in which runs are stored. By default all sweeps share `PERMLAB_HOME/sweeps/runs`.
        stack: Whether runs that differ only in the seed and in λ train together, as in `train_many`. That is faster,
            but changes the rounding errors. With False, each run gives exactly the results of `train`.
        progress: A function that is called with the fraction of the steps that is done, at the start and after each
            run.

    Returns:
        A `Reproduction`, whose `rows` hold our results beside the published ones.

    >>> reproduce("csl", "quick").budget  # doctest: +SKIP
    'quick'
    >>> reproduce("csl", "huge")
    Traceback (most recent call last):
    permlab._core.errors.PermlabError: unknown budget 'huge'; choose one of: tiny, quick, standard, paper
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
