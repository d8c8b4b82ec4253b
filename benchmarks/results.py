"""Measure the named tables, or all, and rewrite data/results and docs/results.md: `make results`.

Each table has the budget that it ships with. Runs that are stored are not repeated. With `--page`, nothing is
trained: the figures in data/results stay, and get the words that their tables declare.
"""

import sys
from dataclasses import replace
from pathlib import Path

from reporting import hardware

from permlab.experiments.catalogue import ENTRIES
from permlab.experiments.reproduction import (
    SHIPPED,
    Reproduction,
    load_reproduction,
    reproduce,
    results_folder,
    sources_of,
)
from permlab.reports.results import INTERVALS, files_of, markdown, matches, overview_row, write_files

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
OPENING = f"""# Results

```sh
permlab reproduce csl                      # or any name below, or all
permlab reproduce qm9 --budget paper       # prints an estimate of its time, and then starts
permlab reproduce all --budget paper --estimate
```

The command prints our figures beside the published ones. It saves them as CSV, JSON and Markdown, with the paper's
figures redrawn in HTML, in `PERMLAB_HOME/results/BUDGET` or in `--out`. The dashboard's Results page shows the tables
below, and your own. In Python it is `permlab.reproduce(name, budget)`.

| Budget | Is |
|---|---|
| `quick`, the default | 1 to 22 minutes of one core for a table. Each table says what it cuts |
| `standard` | At least 3 seeds, all of each data set, and up to some hours for a table. It first prints an estimate |
| `paper` | The published sizes, epochs and repeats. No shipped table has this budget |
| `tiny` | Two steps of every run, for the tests. It never downloads |

The list below gives the budget of each shipped table.

The runs are a [sweep](sweeps.md), so the command resumes, and takes the same flags for workers and for Ray. A data set
that cannot be had leaves its rows unmeasured, and the command goes on; `--no-download` does not try to fetch one.

The published figures are from Ryan Murphy's thesis (2021) and Radu Balan's talk (2022). Ours come from `make results`,
which writes this page and `data/results`. At every budget, our models differ in a few ways
[from Murphy's](janossy.md#where-the-models-differ-from-murphy-2021) and [from Balan's](training.md#models).

{INTERVALS}
A row marked Check is no part of the paper, and tests an explanation of a difference.
Times are summed over the runs. The time on the clock includes waiting for other programs, so processor time is the
better guide. The runs of `arithmetic`, `breg-variance` and `qm9` have Intel's library MKL forced to use its faster code
on an AMD processor, which changes only their times and their rounding.
Where a table names a CPU and a GPU, the GPU is that of its checks alone.
"""


def page() -> str:
    results = [load_reproduction(name) for name in ENTRIES if SHIPPED in sources_of(name)]
    lines = (f"| [{each.title}](#{each.name}) | {' | '.join(overview_row(each).values())} |\n" for each in results)
    overview = f"{matches(results)}\n\n| Table | Matched | Budget |\n|---|---|---|\n{''.join(lines)}"
    return "\n".join(
        [OPENING, overview, *(f"## {each.name}\n\n**{each.title}**\n\n{markdown(each)}" for each in results)]
    )


def measured(name: str, download: bool) -> Reproduction:
    table = ENTRIES[name].table
    result = reproduce(name, table.shipped if table else "quick", download=download, workers=1)
    if result.failures:
        sys.exit("\n".join(result.failures))
    devices = (each if each.startswith("CUDA") else hardware("cpu") for each in result.hardware.split("; "))
    return replace(result, hardware="; ".join(devices))


def reworded(name: str) -> Reproduction:
    entry = ENTRIES[name]
    result = replace(load_reproduction(name), title=entry.title, notes=entry.notes)
    if entry.table is None:
        return result
    return replace(result, cuts=entry.table.cuts[entry.table.shipped], differences=list(entry.table.differences))


def main() -> None:
    flags, names = ([word for word in sys.argv[1:] if word.startswith("--") == flag] for flag in (True, False))
    for name in names or ENTRIES:
        result = reworded(name) if "--page" in flags else measured(name, download="--no-download" not in flags)
        write_files(results_folder(SHIPPED), {f"{name}.json": files_of(result)["json"]})
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()
