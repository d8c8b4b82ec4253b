"""Measure the named tables, or all, and rewrite their sections of docs/measured.md: `make measured`."""

import inspect
import platform
import re
import sys
from pathlib import Path

import torch
from list_tables import TABLES as LIST_TABLES
from own_tables import TABLES as OWN_TABLES
from proof_tables import TABLES as PROOF_TABLES
from tables import TABLES, Rows

from permlab._core import Device, choose_device, describe_device

PAGE = Path(__file__).parents[1] / "docs" / "measured.md"
OPENING = """# Measured figures

The files `*tables.py` in `benchmarks` compute every table here, and `make measured` writes this page.
The experiments of Murphy (2021) and Balan (2022) are under [Results](results.md).
Data sets come from `PERMLAB_DATA` or a download. Another processor or number of threads rounds differently, and so
trains to slightly different figures.
"""


def hardware(name: Device = "auto") -> str:
    device, cpuinfo = choose_device(name), Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cpu = f"{named[1] if named else platform.processor()} CPU, {torch.get_num_threads()} thread(s)"
    return f"{cpu if device.type == 'cpu' else describe_device(device)}, torch {torch.__version__}"


def markdown(rows: Rows) -> str:
    lines: list[str] = []
    for row in rows:
        if not lines:
            lines += ["| " + " | ".join(row) + " |", "|---" * len(row) + "|"]
        lines.append("| " + " | ".join(map(str, row.values())) + " |")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def main() -> None:
    tables = {table.__name__: table for table in (*TABLES, *PROOF_TABLES, *LIST_TABLES, *OWN_TABLES)}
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
