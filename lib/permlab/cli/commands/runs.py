"""`permlab runs`, and its own subcommands."""

from pathlib import Path
from typing import Annotated

import typer

from permlab import runs as stored
from permlab._core import PermlabError
from permlab._core.files import expanded, explained, write_atomically
from permlab.cli.commands.flags import Device, Json
from permlab.cli.commands.train import train_and_save
from permlab.reports.terminal import print_json, print_table
from permlab.runs.summaries import Summary, summaries

runs = typer.Typer(rich_markup_mode=None)
Name = Annotated[str, typer.Argument(help="The run's name, as permlab runs lists it.")]


@runs.callback(invoke_without_command=True)
def list_runs(
    context: typer.Context,
    recorded: Annotated[bool, typer.Option("--recorded", help="Also list the runs that ship with permlab.")] = False,
    as_json: Json = False,
) -> None:
    """List the stored runs, or show, rename, delete, export, import or repeat one."""
    if context.invoked_subcommand:
        return
    from permlab.reports.stored_runs import HEADINGS, row

    found = [run for run in stored.store.stored_runs(check=False) if recorded or run.state != "recorded"]
    described = _with_summaries(found)
    rows = {run.name: row(run, summary) for run, summary in described}
    groups = stored.runs_by_sweep([run for run, _ in described])
    if as_json:
        print_json(
            {"runs": [rows[run.name] | {"sweep": sweep} for sweep, members in groups.items() for run in members]}
        )
    elif not groups:
        print("There are no runs of your own yet. Start one with permlab train, or on the dashboard's Train page.")
    else:
        for sweep, members in groups.items():
            print_table(
                f"Sweep {sweep}" if sweep else "Runs", [HEADINGS, *(rows[run.name].values() for run in members)]
            )


def _with_summaries(found: list["stored.store.StoredRun"]) -> list[tuple["stored.store.StoredRun", Summary | None]]:
    """A run without a summary is read again with all checks, which say how it is damaged."""
    pairs = zip(found, summaries(run.stored_settings for run in found), strict=True)
    return [(run if summary else stored.store.describe_run(run.name, run.folder), summary) for run, summary in pairs]


@runs.command()
def show(name: Name) -> None:
    """Describe a run, with the Python and the command that load or repeat it."""
    from permlab.reports.stored_runs import command_for, python_for, row

    ((run, summary),) = _with_summaries([stored.store.find_run(name, check=False)])
    problem = [("problem", run.message)] if run.message else []
    print_table(name, [*row(run, summary).items(), ("folder", run.folder), *problem])
    if summary:
        print("", python_for(name, summary), "", command_for(name, summary) or "", sep="\n")


@runs.command()
def rename(name: Name, new_name: str) -> None:
    """Give a run another name."""
    print(f"{name} is now named {stored.rename_run(name, new_name).name}.")


@runs.command()
def delete(name: Name, yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False) -> None:
    """Remove a run for good."""
    stored.store.find_run(name, check=False)
    if yes or typer.confirm(f"Delete {name} for good?"):
        kept = stored.delete_run(name)
        print(f"Deleted {name}.")
        for path in kept:
            print(f"Kept {path}, which is not part of the run.")


@runs.command()
def export(name: Name, file: Annotated[Path | None, typer.Argument(help="By default NAME.zip.")] = None) -> None:
    """Save a run as one zip file."""
    content, file = stored.export_run(name), expanded(file or f"{name}.zip")
    with explained(f"cannot write {file}", "choose another file"):
        if file.is_file() and file.stat().st_size:
            raise PermlabError(f"{file} exists already; choose another file, or remove that one")
        write_atomically(file, content)
    print(f"Saved {file}.")


@runs.command("import")
def import_(file: Annotated[Path, typer.Argument(help="A zip file from permlab runs export.")]) -> None:
    """Add the run in a zip file to the stored ones."""
    with explained(f"cannot read {file}", "check its name"):
        content = expanded(file).read_bytes()
    print(f"Added the run as {stored.import_run(content, file.name).name}.")


@runs.command()
def repeat(name: Name, device: Device = "auto") -> None:
    """Train a run anew, with the same data, settings and seed."""
    run = stored.store.find_run(name)
    if run.watched:
        raise PermlabError(f"{name} was trained by your own loop, whose code is not stored; run that loop again")
    if run.settings is None:
        raise PermlabError(run.message)
    if run.settings.module:
        raise PermlabError(f"{name} is a run of your own module; repeat it in Python, as permlab runs show prints")
    print(f"Stored the new run as {train_and_save(run.settings, device)[1].name}.")
