"""`permlab inspect`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from permlab import experiments, userdata
from permlab._core.parsing import parse_numbers
from permlab.cli.commands.flags import Device, Json, Seed, with_data_flags
from permlab.cli.commands.strength import Strengths, print_sweep, sweep_as_json
from permlab.reports.terminal import print_json, print_table, progress_bar


@with_data_flags
def inspect(
    choices: dict[str, Any],
    file: Annotated[Path, typer.Argument(help="Sets, graphs or molecules, in any format of docs/formats.md.")],
    sweep: Annotated[bool, typer.Option(help="Whether to train, and so ask whether order matters.")] = True,
    strengths: Strengths = None,
    steps: Annotated[int | None, typer.Option(help="Optimiser steps in each run of the sweep.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Describe your own data, and say whether order matters in it."""
    tried = experiments.strength.FEW_STRENGTHS if strengths is None else parse_numbers(strengths, "--strengths")
    data = userdata.read_data(file, **choices)
    found = userdata.facts.facts_of(data)
    if not as_json:
        about = userdata.facts.understanding(data) | userdata.facts.in_words(found, data)
        print_table(data.outline.name, [*about.items(), *(("Note", note) for note in data.notes)])

    swept, cause = None, userdata.obstacle(data) if sweep else "it was not asked for"
    if not cause:
        with progress_bar("Does order matter here?") as bar:
            swept = experiments.quick_sweep(data, strengths=tried, steps=steps, seed=seed, device=device, progress=bar)
    verdict = swept.verdict if swept else f"No sweep says whether order matters, since {cause}."
    if as_json:
        answer = {"order_matters": swept and swept.order_matters, "verdict": verdict}
        details = {"notes": list(data.notes), **answer, "sweep": swept and sweep_as_json(swept)}
        return print_json(asdict(data.outline) | asdict(found) | details)
    print("\nDoes order matter here?")
    return print_sweep(swept) if swept else print(verdict)
