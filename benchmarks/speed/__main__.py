"""Measure the named tables, or all, and rewrite them in docs/speed.md: `make bench`."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, tee
from pathlib import Path

import numpy as np
import torch
from reporting import hardware, markdown

from permlab import PermlabError
from speed import audits, commands, diagnoses, graphs, growth, library, motions, own_loop, questions, stacks, watching
from speed.timing import CPU, Row

PAGE = Path(__file__).parents[2] / "docs" / "speed.md"
CUDA = torch.device("cuda")


def _pages() -> Iterator[Row]:
    from speed import pages  # It needs a browser and Streamlit, which a GPU server may lack.

    return chain(pages.watching(), pages.slider(), pages.first_picture())


def _share() -> Iterator[Row]:
    from speed import pages

    return pages.shared_file()


def _crowd() -> Iterator[Row]:
    from speed import crowd

    return crowd.crowd()


def _solvers() -> Iterator[Row]:
    from speed import proofs  # It needs Clarabel, which is optional.

    return proofs.solvers()


def _lists() -> Iterator[Row]:
    from speed import lists  # It needs transformers, which is optional.

    return lists.overhead()


def _scoring() -> Iterator[Row]:
    from speed import scoring  # It needs transformers, which is optional.

    return scoring.scoring()


def _formats() -> Iterator[Row]:
    from speed import formats  # It needs RDKit, ASE and trimesh, which are optional.

    return formats.formats()


def _poolings() -> Iterator[Row]:
    from speed import poolings  # It needs fswlib, which is optional.

    return poolings.poolings()


TABLES: dict[str, Callable[[], Iterator[Row]]] = {
    "sort": partial(library.sorting, CPU),
    "poolings": _poolings,
    "library": partial(library.others, CPU),
    "penalty": partial(library.penalty_profile, CPU),
    "solvers": _solvers,
    "stacks": partial(stacks.stacks, CPU),
    "own-loop": own_loop.own_modules,
    "pages": _pages,
    "share": _share,
    "crowd": _crowd,
    "growth": growth.growth,
    "lists": _lists,
    "scoring": _scoring,
    "commands": commands.commands,
    "formats": _formats,
    "audit": audits.language_model,
    "diagnoses": diagnoses.diagnoses,
    "motions": motions.motions,
    "questions": questions.questions,
    "watch": watching.watching,
}
ON_CUDA: dict[str, Callable[[], Iterator[Row]]] = {
    "gpu-sort": partial(library.sorting, CUDA),
    "gpu-library": partial(library.others, CUDA),
    "gpu-training": partial(graphs.throughput, CUDA),
    "gpu-penalty": partial(graphs.penalised_steps, CUDA),
    "gpu-stacks": partial(stacks.steps_together, CUDA),
}

LEAST_RATIOS = {"gpu-sort": 1, "gpu-penalty": 5}
"""If a row of these tables is slower than that, the command fails, after it has written every table."""


def missed_targets(name: str, rows: Iterator[Row]) -> list[str]:
    if name not in LEAST_RATIOS:
        return []
    slow = (row for row in rows if float(row["Ratio"].partition("×")[0]) < LEAST_RATIOS[name])
    return [f"{row['Work']} is {row['Ratio']}, and should be {LEAST_RATIOS[name]}× at least" for row in slow]


def main() -> None:
    torch.set_num_threads(1)
    tables = TABLES | (ON_CUDA if torch.cuda.is_available() else {})
    if unknown := set(sys.argv[1:]) - set(tables):
        sys.exit(f"this machine has no table {min(unknown)!r}; choose from: {', '.join(tables)}")
    missed = []
    for name in sys.argv[1:] or tables:
        shown, rows = tee(tables[name]())  # Each row is printed as soon as it is measured.
        table = markdown(shown)
        missed += missed_targets(name, rows)
        machine = f"{hardware(CUDA if name in ON_CUDA else CPU)}, NumPy {np.__version__}"
        section = f"\n{table}\n\n`make bench ARGS={name}` on {machine}.\n\n"
        before, marker, rest = PAGE.read_text(encoding="utf-8").partition(f"<!-- {name} -->\n")
        if not marker:
            sys.exit(f"{PAGE.name} has lost its marker <!-- {name} -->")
        PAGE.write_text(before + marker + section + rest[rest.index("<!-- end -->") :], encoding="utf-8")
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    try:
        main()
    except PermlabError as error:
        sys.exit(f"{error}.")
