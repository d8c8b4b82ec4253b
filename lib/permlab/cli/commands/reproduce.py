"""`permlab reproduce`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from permlab import experiments, reports, runs
from permlab._core import bundled, one_of
from permlab.cli.commands.flags import Device, Json
from permlab.cli.commands.sweep import (
    Address,
    Estimate,
    Ray,
    Stacking,
    Store,
    Threads,
    Workers,
    print_estimate,
    resumable,
)
from permlab.reports.terminal import print_json, print_table


def reproduce(
    name: Annotated[str | None, typer.Argument(help="A table, or all. With no name, the tables are listed.")] = None,
    as_json: Json = False,
    budget: Annotated[
        str, typer.Option(help="quick takes minutes, standard up to hours; paper has the published sizes; or tiny.")
    ] = "quick",
    out: Annotated[Path | None, typer.Option(help="Save here, and not in PERMLAB_HOME/results.")] = None,
    download: Annotated[bool, typer.Option(help="Fetch a missing data set, or leave its rows unmeasured.")] = True,
    device: Device = "auto",
    workers: Workers = None,
    threads: Threads = 1,
    ray: Ray = False,
    address: Address = None,
    store: Store = None,
    stack: Stacking = True,
    estimate: Estimate = False,
) -> None:
    """Recompute a published table, and put our figures beside the paper's. Run it again to resume."""
    if name is None:
        titles = _titles()
        return print_json(titles) if as_json else print_table("permlab reproduce NAME, or all", titles.items())
    from permlab.experiments.catalogue import ENTRIES
    from permlab.experiments.tables.declaration import BUDGETS
    from permlab.experiments.tables.measuring import plan

    name, budget = one_of("table", name, [*ENTRIES, "all"]), one_of("budget", budget, BUDGETS)
    names = list(ENTRIES) if name == "all" else [name]
    where = runs.Where(device, workers, threads, address or ray, store, stack)
    tables = [table for each in names if (table := ENTRIES[each].table)]
    is_long = budget in ("standard", "paper")
    ahead = estimate or is_long or name == "all"
    planned_runs = [planned for table in tables for planned in plan(table, budget, download)[0]] if ahead else []
    if estimate or (is_long and planned_runs):
        found = print_estimate(f"{name} at the {budget} budget", planned_runs, where)
        if estimate:
            return print_json(found) if as_json else None

    if name == "all":  # one sweep starts its workers once, and keeps them all busy to the end
        with resumable(name) as advance:
            runs.run_sweep(planned_runs, progress=advance, **asdict(where))
    folder, results = out or experiments.results_folder(budget), {}
    for each in names:
        with resumable(each) as advance:
            results[each] = experiments.reproduce(each, budget, download=download, progress=advance, **asdict(where))
        reports.results.save(results[each], folder)
        if not as_json:
            reports.results.print_result(results[each], folder)
    if as_json:
        print_json({each: _as_json(results[each]) for each in names} if name == "all" else _as_json(results[name]))
    raise typer.Exit(1 if any(result.failures for result in results.values()) else 0)


def _titles() -> dict[str, str]:
    """They are taken from the results that ship with permlab, since the tables' declarations import torch."""
    files = sorted((bundled("data") / "results").glob("*.json"))
    return {file.stem: json.loads(file.read_bytes())["title"] for file in files}


def _as_json(result: "experiments.Reproduction") -> dict[str, Any]:
    return result.to_json() if result.budget else {"title": result.title, "rows": result.rows, "notes": result.notes}
