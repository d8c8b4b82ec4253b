"""`permlab strength`."""

from typing import Annotated, Any

import typer

from permlab import birkhoff, experiments, runs, training
from permlab._core.parsing import parse_numbers, parse_options
from permlab.cli.commands.flags import Device, Json, Options, Seed, task_or_file, with_data_flags
from permlab.cli.commands.train import train_and_save
from permlab.reports.terminal import print_json, print_table

Strengths = Annotated[str | None, typer.Option(help="The values of λ to try, as '0 0.25 1 4'.")]
_COLUMNS = ("validation", "validation_permuted", "validation_reversed", "orbit_variance")


@with_data_flags
def strength(
    choices: dict[str, Any],
    task: Annotated[str, typer.Argument(help="Such as max or first-large; or a file of your own.")],
    model: Annotated[str | None, typer.Argument(help="A model that depends on order; for sets, transformer.")] = None,
    strengths: Strengths = None,
    penalty: Annotated[str, typer.Option(help="The variant to sweep, as 'style=tangent-prop'.")] = "birkhoff",
    option: Options = None,
    seed: Seed = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Sweep the Birkhoff penalty's strength, and say whether order carries information in a task."""
    chosen = training.as_task(task_or_file(task, choices))
    options = experiments.strength.swept_options(chosen) | parse_options(option or [])
    model = model or experiments.strength.swept_model(chosen)
    base = training.Settings.checked(chosen, model, seed, birkhoff.parse_penalty(penalty), options)
    tried = experiments.strength.STRENGTHS if strengths is None else parse_numbers(strengths, "--strengths")
    plan = experiments.strength.sweep_settings(base, tried)
    trained, folders = zip(*(train_and_save(settings, device) for settings in plan), strict=True)
    runs.store_sweep(plan, folders)
    sweep = experiments.StrengthSweep.of(trained)
    if as_json:
        return print_json(sweep_as_json(sweep))
    print_sweep(sweep)
    return print(trained[0].note) if trained[0].note else None


def sweep_as_json(sweep: "experiments.StrengthSweep") -> dict[str, Any]:
    found = {name: getattr(sweep, name) for name in ("strengths", "chosen", "order_matters", "verdict")}
    found |= {name: sweep.figures(name) for name in _COLUMNS}
    if facts := (run := sweep.run).task.order_facts:
        found |= {"metric": run.task.metric.name, "control": sweep.control and sweep.control.metrics["validation"]}
        found |= {"model": run.settings.model, "steps": run.steps, "examples": facts.examples}
    return found


def print_sweep(sweep: "experiments.StrengthSweep") -> None:
    columns, run = (sweep.strengths, *map(sweep.figures, _COLUMNS)), sweep.run
    rows = [[f"{value:.4g}" for value in row] for row in zip(*columns, strict=True)]
    if control := sweep.control:
        rows.append(["control", *(f"{(control.history[-1] | control.metrics)[c]:.4g}" for c in _COLUMNS)])
    header = ["λ", "given order", "shuffled", "reversed", "orbit variance, sampled"]
    print_table(f"Validation {run.task.metric.name}; the chosen λ is {sweep.chosen:g}", [header, *rows])
    if facts := run.task.order_facts:
        budget = f"{run.settings.model} on {facts.examples:,} {run.task.kind}, {run.steps:,} steps a run"
        print(f"{budget}, seed {run.settings.seed}." + " The control is trained on shuffled inputs." * bool(control))
    print(sweep.verdict)
