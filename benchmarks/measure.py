"""Measure the named tables, or all, and rewrite their sections of docs/measured.md: `make measured`."""

import inspect
import sys
from pathlib import Path

from graph_tables import TABLES as GRAPH_TABLES
from list_tables import TABLES as LIST_TABLES
from own_tables import TABLES as OWN_TABLES
from pooling_tables import TABLES as POOLING_TABLES
from proof_tables import TABLES as PROOF_TABLES
from remedy_tables import TABLES as REMEDY_TABLES
from reporting import hardware, markdown
from tables import TABLES

PAGE = Path(__file__).parents[1] / "docs" / "measured.md"
OPENING = """# Measured figures

The files `*tables.py` in `benchmarks` compute every table here, and `make measured` writes this page.
The experiments of Murphy (2021) and Balan (2022) are under [Results](results.md).
Data sets come from `PERMLAB_DATA` or a download. Another processor or number of threads rounds differently, and so
trains to slightly different figures.
"""


def main() -> None:
    tables = {
        table.__name__: table
        for table in (*TABLES, *PROOF_TABLES, *LIST_TABLES, *REMEDY_TABLES, *OWN_TABLES, *GRAPH_TABLES, *POOLING_TABLES)
    }
    methods = {name: inspect.cleandoc(table.__doc__ or "") for name, table in tables.items()}
    for name in sys.argv[1:] or tables:
        if name not in tables:
            sys.exit(f"unknown table {name!r}; choose from: {', '.join(tables)}")
        section = f"{methods[name]}\n\n{markdown(tables[name]())}\n\n`make measured ARGS={name}` on {hardware()}.\n"
        old = PAGE.read_text(encoding="utf-8").split("\n## ")[1:] if PAGE.exists() else []
        sections = {text.partition("\n")[0]: text for text in [*old, section]}
        titles = (method.partition("\n")[0] for method in methods.values())
        PAGE.write_text("\n## ".join([OPENING, *(sections[t] for t in titles if t in sections)]), encoding="utf-8")


if __name__ == "__main__":
    main()
