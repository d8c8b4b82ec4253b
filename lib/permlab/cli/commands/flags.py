"""The flags that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(help="Fixes everything that is random.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Options = Annotated[list[str] | None, typer.Option("--option", "-o", help="An option of training, as width=64.")]
Port = Annotated[int | None, typer.Option(help="By default, the first free port from 8501 on.")]
