"""`permlab sweep`, and the flags that `permlab reproduce` shares with it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from permlab import birkhoff, reports, runs
from permlab._core import parse_options
from permlab.cli.commands.flags import Device, Json
from permlab.reports.terminal import print_json, print_table, progress_bar

Workers = Annotated[int | None, typer.Option(help="Runs at once. By default one for each GPU, or share of the cores.")]
Threads = Annotated[int, typer.Option(help="Threads for each run.")]
Ray = Annotated[bool, typer.Option("--ray", help="Start a Ray instance on this machine, and run there.")]
Address = Annotated[str | None, typer.Option(help="Run on the Ray cluster at this address.")]
Store = Annotated[Path | None, typer.Option(help="Keep the runs here, and not in PERMLAB_HOME/sweeps/runs.")]
Stacking = Annotated[bool, typer.Option(help="Train runs that differ only in seed and λ as one computation.")]
Estimate = Annotated[bool, typer.Option("--estimate", help="Estimate the time, and run nothing.")]


def sweep(
    task: Annotated[list[str], typer.Option("--task", "-t", help="A task, or a file of your own. Repeat it.")],
    model: Annotated[list[str], typer.Option("--model", "-m", help="A model. Repeat it.")],
    option: Annotated[
        list[str] | None, typer.Option("--option", "-o", help="As width=64. Repeat it with each value to try.")
    ] = None,
    penalty: Annotated[list[str] | None, typer.Option(help="none, birkhoff, or 'strength=4'. Repeat it.")] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds to take, from 0 up.")] = 3,
    out: Annotated[Path | None, typer.Option(help="A folder for runs.csv and summary.csv.")] = None,
    device: Device = "auto",
    workers: Workers = None,
    threads: Threads = 1,
    ray: Ray = False,
    address: Address = None,
    store: Store = None,
    stack: Stacking = True,
    estimate: Estimate = False,
    as_json: Json = False,
) -> None:
    """Train every combination of tasks, models, options and seeds. Run it again to resume."""
    options: dict[str, list[Any]] = {}
    for name, value in (pair for setting in option or [] for pair in parse_options([setting]).items()):
        options.setdefault(name, []).append(value)
    penalties = map(birkhoff.parse_penalty, penalty or ["none"])
    grid = runs.sweep_grid(task, model, seeds=seeds, penalties=penalties, options=options)
    where = runs.Where(device, workers, threads, address or ray, store, stack)
    if estimate:
        found = print_estimate("The sweep", [runs.PlannedRun(settings) for settings in grid], where)
        return print_json(found) if as_json else None
    with resumable(f"{len(grid):,} runs") as advance:
        result = runs.run_sweep(grid, progress=advance, **asdict(where))

    tables = {"runs": result.table(), "summary": result.summary()}
    failures = [f"{settings.title}, seed {settings.seed}, failed: {why}." for settings, why in result.failures]
    if as_json:
        records = {name: _records(table, None) for name, table in tables.items()}
        print_json(records | {"reused": result.reused, "failures": failures})
    else:
        _print_summary(tables["summary"])
        print(f"{len(result.outcomes):,} runs are in {where.store}; {result.reused:,} were there already.")
        for failure in failures:
            print(failure)
    if out:
        texts = {f"{name}.csv": reports.results.csv_text(table) for name, table in tables.items()}
        reports.results.write_files(out, texts)
    raise typer.Exit(1 if failures else 0)


def _records(table: Any, missing: str | None) -> list[dict[str, Any]]:
    """The rows of a pandas table, with `missing` in its empty cells."""
    return table.astype(object).where(table.notna(), missing).to_dict("records")


def _print_summary(table: Any) -> None:
    rows = [
        {name: f"{value:.4g}" if isinstance(value, float) else value for name, value in row.items()}
        for row in _records(table, "")
    ]
    for row in rows:
        for name in [name for name in row if name.endswith(" ±")]:
            half = row.pop(name)
            row[name[:-2]] += f" ± {half}" * bool(half)
    if rows:
        shared = [name for name in ("task", "metric", "seeds") if len({row[name] for row in rows}) == 1]
        title = "Means with 95% intervals" + "".join(f"; {name}: {rows[0][name]}" for name in shared)
        columns = [name for name in rows[0] if name not in shared]
        header = [name.replace("_", " ") for name in columns]
        print_table(title, [header, *([row[name] for name in columns] for row in rows)])


@contextmanager
def resumable(title: str) -> Iterator[Callable[[float], None]]:
    """A progress bar, and after Ctrl-C a word on how to go on."""
    try:
        with redirect_stdout(sys.stderr), progress_bar(title) as advance:  # Ray would print into the JSON
            yield advance
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept, and the same command goes on from them.", file=sys.stderr)
        raise


def print_estimate(title: str, plan: Sequence["runs.PlannedRun"], where: "runs.Where") -> dict[str, Any]:
    """To the standard error, so that JSON output stays whole."""
    from permlab._core import choose_device, describe_device
    from permlab.reports.results import duration
    from permlab.runs.sweeps.estimate import training_seconds
    from permlab.runs.sweeps.local import worker_devices
    from permlab.runs.sweeps.running import with_keys

    missing, device = [keyed.planned for keyed in with_keys(plan) if not where.find(keyed)], where.local_device
    print(f"{title}: {len(missing):,} of {len(plan):,} runs remain. Timing a few steps of each.", file=sys.stderr)
    with progress_bar("Timing") as advance:
        seconds = training_seconds(missing, device, where.threads, advance)
    count = max(1, min(len(missing), len(worker_devices(device, where.workers, where.threads))))
    print(
        f"Estimated training time: {duration(seconds / count)} with {count} worker(s) like this machine's "
        f"{describe_device(choose_device(device))}, or {duration(seconds)} with one. "
        "Scoring adds to that, and stacks take less.",
        file=sys.stderr,
    )
    return {"runs": len(plan), "remaining": len(missing), "seconds": seconds, "workers": count}
