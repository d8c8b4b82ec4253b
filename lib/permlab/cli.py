"""The `permlab` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import sys
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from permlab import __version__
from permlab.errors import PermlabError, one_of
from permlab.launcher import LOOPBACK, choose_port, serve
from permlab.parsing import format_matrix, parse_numbers, parse_options
from permlab.reports.terminal import print_json, print_table, progress_bar
from permlab.training.storage import RECORD

if TYPE_CHECKING:
    from permlab.training.run import Run
    from permlab.training.settings import Settings

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(help="Fixes everything that is random.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Options = Annotated[list[str] | None, typer.Option("--option", "-o", help="An option of training, as width=64.")]
Port = Annotated[int | None, typer.Option(help="By default, the first free port from 8501 on.")]


@app.callback(invoke_without_command=True)
def permlab(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """See how neural networks depend on the order of their input. With no command, open the dashboard."""
    if version:
        print(f"permlab {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        dashboard()


@app.command()
def dashboard(
    port: Port = None,
    browser: Annotated[bool, typer.Option(help="Open the dashboard in a browser.")] = True,
    host: Annotated[str, typer.Option(help="Anyone who can reach this address can start runs.")] = LOOPBACK,
) -> None:
    """Serve the dashboard."""
    port = choose_port(port, host)
    print(f"Starting the dashboard at http://{host}:{port}  (Ctrl+C stops it)", flush=True)
    serve(host, port, browser)


@app.command()
def train(
    task: Annotated[str, typer.Argument(help="Such as max, digits or proteins.")],
    model: Annotated[str, typer.Argument(help="Such as transformer, deepsets or ordering.")],
    seed: Seed = 0,
    penalty: Annotated[str, typer.Option(help="none, birkhoff, or its settings: 'strength=4 epsilon=0.1'.")] = "none",
    steps: Annotated[int | None, typer.Option(help="Optimiser steps, in place of the tuned default.")] = None,
    option: Options = None,
    device: Device = "auto",
    out: Annotated[Path | None, typer.Option(help="Save here, and not among the dashboard's runs.")] = None,
    as_json: Json = False,
) -> None:
    """Train a model on a task, and save the run."""
    from permlab.training.penalty import parse_penalty
    from permlab.training.settings import Settings

    if out and (out / RECORD).exists():
        raise PermlabError(f"{out} already holds a run; choose another folder, or remove that one")
    options = parse_options(option or []) | ({} if steps is None else {"steps": steps})
    run, folder = _train_and_save(Settings.checked(task, model, seed, parse_penalty(penalty), options), device, out)
    about = {"steps": run.steps, "seconds": round(run.seconds, 1), "hardware": run.hardware, "folder": str(folder)}
    if as_json:
        return print_json({**run.settings.to_json(), "metric": run.task.metric.name, "metrics": run.metrics, **about})
    figures = [(name.replace("_", ", "), f"{value:.4g}") for name, value in run.metrics.items()]
    return print_table(f"{run.settings.title}, seed {seed}: {run.task.metric.name}", [*figures, *about.items()])


@app.command()
def strength(
    task: Annotated[str, typer.Argument(help="Such as max or first-large.")],
    model: Annotated[str, typer.Argument(help="A model that depends on order.")] = "transformer",
    strengths: Annotated[str | None, typer.Option(help="The values of λ to try, as '0 0.25 1 4'.")] = None,
    penalty: Annotated[str, typer.Option(help="The variant to sweep, as 'style=tangent-prop'.")] = "birkhoff",
    option: Options = None,
    seed: Seed = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Sweep the Birkhoff penalty's strength, and say whether order carries information in a task."""
    from permlab.experiments.stored_sweeps import store_sweep
    from permlab.experiments.strength import STRENGTHS, StrengthSweep, sweep_settings
    from permlab.training.penalty import parse_penalty
    from permlab.training.settings import Settings

    base = Settings.checked(task, model, seed, parse_penalty(penalty), parse_options(option or []))
    plan = sweep_settings(base, STRENGTHS if strengths is None else parse_numbers(strengths, "--strengths"))
    runs, folders = zip(*(_train_and_save(settings, device) for settings in plan), strict=True)
    store_sweep(plan, folders)
    sweep = StrengthSweep(runs)
    columns = ("validation", "validation_permuted", "validation_reversed", "orbit_variance")
    if as_json:
        found = {name: getattr(sweep, name) for name in ("strengths", "chosen", "order_matters", "verdict")}
        return print_json(found | {name: sweep.figures(name) for name in columns})
    rows = [
        [f"{value:.4g}" for value in row] for row in zip(sweep.strengths, *map(sweep.figures, columns), strict=True)
    ]
    header = ["λ", "given order", "shuffled", "reversed", "orbit variance, sampled"]
    print_table(f"Validation {runs[0].task.metric.name}; the chosen λ is {sweep.chosen:g}", [header, *rows])
    return print(sweep.verdict)


@app.command(context_settings={"ignore_unknown_options": True})  # a key may begin with a minus sign
def lipschitz(
    key: Annotated[str, typer.Argument(help="I1, fan5, random2x6, or rows such as '1 0 1; 0 1 1'.")] = "I1",
    n: Annotated[int, typer.Option("--n", "-n", help="The number of points in a set.")] = 3,
    run: Annotated[str | None, typer.Option(help="Take the key of this run: its name or its folder.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Bracket the Lipschitz constants of a sorting embedding, and decide whether its key is universal."""
    from permlab.sorting.keys import parse_key
    from permlab.sorting.lipschitz import lipschitz
    from permlab.sorting.ratios import sample_ratios
    from permlab.sorting.universality import universality
    from permlab.training.run import load_run
    from permlab.training.shelf import run_folders

    matrix = parse_key(key) if run is None else load_run(run_folders().get(run, run)).key
    if matrix is None:
        raise PermlabError(f"the run {run} has no key; choose a run of the model sort or ordering")
    with progress_bar("Searching for the worst pair") as advance:
        result = lipschitz(matrix, n, seed=seed, device=device, progress=lambda step: advance(step.done))
    sampled, decided = sample_ratios(matrix, n, seed=seed, device=device), universality(matrix, n, seed=seed)
    x, y = (points.tolist() for points in result.witness)
    if as_json:
        found = asdict(result) | {"witness": [x, y], "collides": result.collides, "least_sampled": sampled.least}
        found |= {name: getattr(decided, name) for name in ("universal", "only_by_rounding", "cleared", "verdict")}
        return print_json({"collision": decided.exact_collision, "key": matrix.tolist(), "n": n, "seed": seed, **found})
    rows = [
        ("upper constant σ₁, proven", f"{result.upper:.6g}"),
        ("lower constant, proven at least", f"{result.lower_proven:.6g}  ({result.proof})"),
        ("lower constant, witnessed at most", f"{result.lower_witnessed:.6g}{'  (a collision)' * result.collides}"),
        (f"least ratio of {len(sampled.ratios):,} sampled pairs", f"{sampled.least:.6g}"),
        ("witness X", format_matrix(x)),
        ("witness Y", format_matrix(y)),
        ("verdict", decided.verdict),
    ]
    return print_table(f"A key of shape {tuple(matrix.shape)} on sets of {n} points", rows)


@app.command()
def reproduce(name: Annotated[str, typer.Argument(help="universal-keys")], as_json: Json = False) -> None:
    """Recompute a published table, and say which entries are proved here and which are cited."""
    from permlab.experiments.catalogue import ENTRIES

    entry = ENTRIES[one_of("table", name, ENTRIES)]
    rows = entry.compute()
    if as_json:
        return print_json({"title": entry.title, "rows": rows, "notes": entry.notes})
    print_table(entry.title, [rows[0], *(row.values() for row in rows)])
    return print(textwrap.fill(entry.notes))


@app.command()
def doctor(device: Device = "auto", port: Port = None, as_json: Json = False) -> None:
    """Check versions, device, data and port. Exits with 1 if the dashboard could not run."""
    from permlab.doctor import preflight

    checks = preflight(device, port)
    passed = all(check.status != "problem" for check in checks)
    if as_json:
        print_json({"passed": passed, "checks": [asdict(check) for check in checks]})
    else:
        print_table("Ready" if passed else "Not ready", [(c.status, c.name, c.detail) for c in checks])
    raise typer.Exit(0 if passed else 1)


def _train_and_save(settings: "Settings", device: str, out: Path | None = None) -> tuple["Run", Path]:
    """Save at every checkpoint, so that the dashboard can show the run and an interruption loses little."""
    from permlab.training.jobs import new_folder
    from permlab.training.loop import Trainer

    trainer = Trainer(settings, device)
    trainer.step()  # settings that cannot work fail here, before a folder is made
    folder = out or new_folder(settings)
    with progress_bar(settings.title) as advance:

        def checkpoint(run: "Run") -> None:
            run.save(folder)
            advance(run.steps / trainer.total)

        trainer.record()
        trainer.complete(checkpoint).save(folder)
    return trainer.run, folder


def main() -> None:
    try:
        app(prog_name="permlab")
    except PermlabError as error:
        print(f"permlab: {error}", file=sys.stderr)
        sys.exit(2)
