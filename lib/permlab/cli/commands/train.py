"""`permlab train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from permlab import birkhoff, runs, training, userdata
from permlab._core import PermlabError, parse_options
from permlab.cli.commands.flags import Device, Json, Options, Seed, task_or_file, with_data_flags
from permlab.reports.terminal import print_json, print_table, progress_bar
from permlab.runs.summaries import summaries
from permlab.training.storage import RECORD


@with_data_flags
def train(
    choices: dict[str, Any],
    task: Annotated[str, typer.Argument(help="Such as max, digits or proteins; or a file of your own.")],
    model: Annotated[str, typer.Argument(help="Such as transformer, deepsets or ordering.")],
    seed: Seed = 0,
    penalty: Annotated[str, typer.Option(help="none, birkhoff, shuffling, or settings: 'strength=4'.")] = "none",
    steps: Annotated[int | None, typer.Option(help="Optimiser steps, in place of the tuned default.")] = None,
    option: Options = None,
    device: Device = "auto",
    out: Annotated[Path | None, typer.Option(help="Save here, and not among the dashboard's runs.")] = None,
    as_json: Json = False,
) -> None:
    """Train a model on a task, and save the run."""
    if out and (out / RECORD).exists():
        raise PermlabError(f"{out} already holds a run; choose another folder, or remove that one")
    options = parse_options(option or []) | ({} if steps is None else {"steps": steps})
    source = task_or_file(task, choices)
    settings = training.Settings.checked(source, model, seed, birkhoff.parse_penalty(penalty), options)
    if not (isinstance(source, str) or as_json):
        print_table(source.outline.name, userdata.facts.understanding(source).items())
    run, folder = train_and_save(settings, device, out)
    about = {"steps": run.steps, "seconds": round(run.seconds, 1), "hardware": run.hardware, "folder": str(folder)}
    about |= {"note": run.note} if run.note else {}
    if as_json:
        return print_json({**run.settings.to_json(), "metric": run.task.metric.name, "metrics": run.metrics, **about})
    figures = [(name.replace("_", ", "), f"{value:.4g}") for name, value in run.metrics.items()]
    return print_table(f"{run.settings.title}, seed {seed}: {run.task.metric.name}", [*figures, *about.items()])


def train_and_save(settings: "training.Settings", device: str, out: Path | None = None) -> tuple["training.Run", Path]:
    """Save at every checkpoint, so that the dashboard can show the run and an interruption loses little."""
    trainer = training.Trainer(settings, device)
    trainer.step()  # settings that cannot work fail here, before a folder is made
    folder = out or runs.jobs.new_folder(settings)
    if not out:
        summaries([settings.to_json()])  # `permlab runs` can then list the run quickly.
    with progress_bar(settings.title) as advance:

        def checkpoint(run: "training.Run") -> None:
            run.save(folder)
            advance(run.steps / trainer.total)

        trainer.record()
        trainer.complete(checkpoint).save(folder)
    return trainer.run, folder
