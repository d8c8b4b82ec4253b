"""`permlab lipschitz`."""

from dataclasses import asdict
from typing import Annotated

import typer

import permlab
from permlab import runs, sorting
from permlab._core import PermlabError, format_matrix
from permlab.cli.commands.flags import Device, Json, Seed
from permlab.reports.terminal import print_json, print_table, progress_bar


def lipschitz(
    key: Annotated[str, typer.Argument(help="I1, fan5, random2x6, or rows such as '1 0 1; 0 1 1'.")] = "I1",
    n: Annotated[int, typer.Option("--n", "-n", help="The number of points in a set.")] = 3,
    run: Annotated[str | None, typer.Option(help="Take the key of this run: its name or its folder.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Bracket the Lipschitz constants of a sorting embedding, and decide whether its key is universal."""
    matrix = sorting.parse_key(key) if run is None else permlab.load_run(runs.store.run_folders().get(run, run)).key
    if matrix is None:
        raise PermlabError(f"the run {run} has no key; choose a run of the model sort or ordering")
    with progress_bar("Searching for the worst pair") as advance:
        result = permlab.lipschitz(matrix, n, seed=seed, device=device, progress=lambda step: advance(step.done))
    sampled = permlab.sample_ratios(matrix, n, seed=seed, device=device)
    decided = permlab.universality(matrix, n, seed=seed)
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
