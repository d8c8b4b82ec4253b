"""`permlab lipschitz`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import permlab
from permlab import sorting
from permlab._core import PermlabError, format_matrix
from permlab.cli.commands.flags import Device, Json, Seed
from permlab.reports.terminal import print_json, print_table, progress_bar

if TYPE_CHECKING:
    from torch import Tensor

    from permlab.sorting.lipschitz import Lipschitz

_PRINTED_ENTRIES = 512


def lipschitz(
    key: Annotated[
        str | None, typer.Argument(help="I1 (the default), fan5, random2x6, or rows such as '1 0 1; 0 1 1'.")
    ] = None,
    n: Annotated[int | None, typer.Option("--n", "-n", help="The number of points in a set; 3 by default.")] = None,
    run: Annotated[str | None, typer.Option(help="Take the key of this run: its name or its folder.")] = None,
    proof_nodes: Annotated[int | None, typer.Option(help="The budget of the proof; 2000 by default.")] = None,
    save_certificate: Annotated[Path | None, typer.Option(help="Write the proof of the lower bound here.")] = None,
    check_certificate: Annotated[
        Path | None, typer.Option(help="Only check this proof, and that it fits KEY and -n if they are given.")
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Bracket the Lipschitz constants of a sorting embedding, and decide whether its key is universal."""
    if check_certificate:
        return _check(check_certificate, None if key is None and run is None else _key(key, run), n, as_json)
    from permlab.sorting.proof.prover import PROOF_NODES
    from permlab.sorting.ratios import MAX_COORDINATES, MAX_POINTS, MAX_SAMPLED_POINTS, is_small

    matrix, n, nodes = _key(key, run), 3 if n is None else n, PROOF_NODES if proof_nodes is None else proof_nodes
    with progress_bar("Searching and proving") as advance:
        result = permlab.lipschitz(
            matrix, n, seed=seed, proof_nodes=nodes, device=device, progress=lambda step: advance(step.done)
        )
    sampled = permlab.sample_ratios(matrix, n, seed=seed, device=device) if n <= MAX_SAMPLED_POINTS else None
    decided = permlab.universality(matrix, n, seed=seed) if is_small(matrix, n) else None
    undecided = f"The exact search for a collision takes up to n = {MAX_POINTS} and n·d = {MAX_COORDINATES}."
    verdict = decided.verdict if decided else undecided
    if as_json:
        fields = "upper", "lower_proven", "lower_witnessed", "proof", "collides", "known"
        found: dict[str, Any] = {name: getattr(result, name) for name in fields}
        found |= {"witness": [points.tolist() for points in result.witness], "verdict": verdict}
        found |= {"least_sampled": sampled and sampled.least, "collision": decided and decided.exact_collision}
        found |= {
            name: getattr(decided, name, None) for name in ("universal", "only_by_rounding", "only_just", "cleared")
        }
        print_json({"key": matrix.tolist(), "n": n, "seed": seed, **found})
    else:
        rows = _bracket_rows(result)
        if sampled:
            rows.append((f"least ratio of {len(sampled.ratios):,} sampled pairs", f"{sampled.least:.6g}"))
        rows += [*_witness_rows(result), ("verdict", verdict)]
        print_table(f"A key of shape {tuple(matrix.shape)} on sets of {n:,} points", rows)
    if save_certificate:
        _save(save_certificate, result, matrix, n, nodes)
    return None


def _key(text: str | None, run: str | None) -> "Tensor":
    if run is None:
        return sorting.parse_key("I1" if text is None else text)
    matrix = permlab.load_run(run).key
    if matrix is None:
        raise PermlabError(f"the run {run} has no key; choose a run of the model sort or ordering")
    return matrix


def _bracket_rows(result: "Lipschitz") -> list[tuple[str, str]]:
    rows = [
        ("upper constant σ₁, proven", f"{result.upper:.6g}"),
        ("lower constant, proven at least", f"{result.lower_proven:.6g}  ({result.proof})"),
        ("lower constant, witnessed at most", f"{result.lower_witnessed:.6g}"),
    ]
    return [*rows, ("", result.summary)] if result.known else rows


def _witness_rows(result: "Lipschitz") -> list[tuple[str, str]]:
    x, y = result.witness
    if x.numel() > _PRINTED_ENTRIES:
        return [("witness", f"Two sets that differ in {int((x != y).any(1).sum()):,} points. --json prints them.")]
    return [("witness X", format_matrix(x.tolist())), ("witness Y", format_matrix(y.tolist()))]


def _save(path: Path, result: "Lipschitz", key: "Tensor", n: int, nodes: int) -> None:
    """Where a formula gave the bound, the branch and bound may still prove one that can be saved."""
    from permlab.sorting.proof.certificate import MAX_DIMENSION, MAX_POINTS

    certificate = result.certificate
    if result.collides and not certificate:
        raise PermlabError("no certificate was saved, because the key has a collision; add columns to it")
    if n > MAX_POINTS or len(key) > MAX_DIMENSION:
        raise PermlabError(f"no certificate was saved; pass at most {MAX_POINTS} points in {MAX_DIMENSION} dimensions")
    certificate = certificate or permlab.prove_lower_bound(key, n, nodes=nodes).certificate
    if certificate is None:
        raise PermlabError(f"no certificate was saved, because {nodes:,} nodes prove nothing; raise --proof-nodes")
    certificate.save(path)
    typer.echo(f"Saved a certificate for the bound {certificate.bound:.6g} in {path}", err=True)


def _check(path: Path, key: "Tensor | None", n: int | None, as_json: bool) -> None:
    certificate = permlab.load_certificate(path)
    bound, rows = permlab.check_certificate(certificate, key, n), [list(row) for row in certificate.key]
    if as_json:
        return print_json({"key": rows, "n": certificate.n, "lower_proven": bound, "branches": certificate.branches})
    table = [
        ("key", format_matrix(rows)),
        ("points in a set", f"up to {certificate.n}"),
        ("lower constant, proven at least", f"{bound:.6g}"),
        ("branches checked in exact arithmetic", f"{certificate.branches:,}"),
    ]
    return print_table("The certificate holds", table)
