"""`permlab expressivity`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from permlab import auditing, datasets, separation
from permlab._core import PermlabError
from permlab.cli.commands.flags import Json, Seed
from permlab.reports.terminal import print_json

_TARGET = "It returns a model and a batch of graphs that the model takes, as for permlab audit."
_SUITE = "csl, sr25, graph8c, brec or molecules, or a part such as brec/cfi. The default is csl."
_GRAPHS = "In place of a suite, a file with a graph6 string on each line. Each graph is compared with every other."


def expressivity(
    target: Annotated[str, typer.Argument(metavar="FILE.py:FUNCTION", help=_TARGET)],
    suite: Annotated[str | None, typer.Option(help=_SUITE)] = None,
    graphs: Annotated[Path | None, typer.Option(help=_GRAPHS)] = None,
    orders: Annotated[int, typer.Option(help="Relabellings of each graph, for a model that depends on order.")] = 128,
    ids: Annotated[int, typer.Option(help="The most ids with which colour refinement is run.")] = 2,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Count the pairs of graphs that your model tells apart, beside colour refinement with 0, 1 and 2 ids."""
    if suite and graphs:
        raise PermlabError("--suite and --graphs both name the pairs; give one of them")
    try:
        pairs = [datasets.read_graph6(graphs)] if graphs else suite or "csl"
    except (OSError, ValueError) as error:
        raise PermlabError(f"{graphs} cannot be read ({error}); write one graph6 string on each line") from error
    own = auditing.load_model(target)
    with redirect_stdout(sys.stderr):
        result = separation.expressivity_of(own, pairs, orders=orders, ids=ids, seed=seed)
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)
