"""Writing data/atlas.json, and the tables of docs/atlas.md from it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from reporting import hardware

from atlas.builders.case import SEED
from atlas.probe.verdict import THRESHOLD
from permlab.auditing.atlas import Atlas, read_atlas

ROOT = Path(__file__).parents[2]
LIBRARIES = ("transformers", "torch-geometric", "scikit-learn", "e3nn", "egnn-pytorch", "torch")


def publish(records: list[dict[str, Any]], root: Path = ROOT) -> None:
    """Store the records, with one row on each line so that a change of the table is easy to read."""
    about = {"versions": {name: version(name) for name in LIBRARIES}, "seed": SEED, "hardware": hardware("cpu")}
    fields = [f'"{name}": {json.dumps(value)}' for name, value in about.items()]
    for name, key in (("rows", "row"), ("left_out", "left_out")):
        lines = ",\n".join(json.dumps(record[key]) for record in records if key in record)
        fields.append(f'"{name}": [\n{lines}\n]')
    stored, page = root / "data" / "atlas.json", root / "docs" / "atlas.md"
    stored.write_text("{\n" + ",\n".join(fields) + "\n}\n", encoding="utf-8")
    page.write_text(filled(page.read_text(encoding="utf-8"), read_atlas(stored)), encoding="utf-8")


def merged(records: list[dict[str, Any]], names: list[str], root: Path = ROOT) -> list[dict[str, Any]]:
    """The records, with the stored ones for the other names, in the order of the names."""
    atlas = read_atlas(root / "data" / "atlas.json")
    changed = [name for name, number in atlas.versions.items() if version(name) != number]
    if changed:
        raise SystemExit(f"The stored table was made with another version of {', '.join(changed)}. Judge all rows.")
    stored = [("row", asdict(row)) for row in atlas.rows] + [("left_out", case) for case in atlas.left_out]
    by_name = {"{library}/{model}/{call}".format(**entry): {key: entry} for key, entry in stored}
    by_name |= {record["name"]: record for record in records}
    return [by_name[name] for name in names if name in by_name]


def filled(page: str, atlas: Atlas) -> str:
    """The page, with a new table between each pair of its markers."""
    parts = {"counts": _counts(atlas), "rows": _table(row.cells() for row in atlas.rows), "left out": _left_out(atlas)}
    marked = re.compile(rf"(?s)<!-- ({'|'.join(parts)}) -->.*?<!-- end -->")
    return marked.sub(lambda match: f"<!-- {match[1]} -->\n\n{parts[match[1]]}\n\n<!-- end -->", page)


def _counts(atlas: Atlas) -> str:
    groups = {row.library: [each for each in atlas.rows if each.library == row.library] for row in atlas.rows}
    table = _table(
        {
            "Library": library,
            "Models": len({row.model for row in rows}),
            "Rows": len(rows),
            "Rows with a finding": sum(bool(row.audit) for row in rows),
            "Rows with a confirmed remedy": sum(bool(row.remedies) for row in rows),
            "Rows where the probe agrees": sum(row.agrees for row in rows),
        }
        for library, rows in (groups | {"All": atlas.rows}).items()
    )
    rounding = max((max(row.sizes.values()) for row in atlas.rows if not row.probe), default=0)
    faults = [row.sizes[kind] for row in atlas.rows for kind in row.probe]
    versions = ", ".join(f"{name} {number}" for name, number in atlas.versions.items() if name != "torch")
    return (
        f"{table}\n\nThe probe counts a change above {THRESHOLD:.0e} as a fault. Its largest change in a row that "
        f"passes is {rounding:.0e}, and its smallest fault is {min(faults, default=0):.0e}.\n"
        f"Measured at seed {atlas.seed} with {versions}. Hardware: {atlas.hardware}."
    )


def _left_out(atlas: Atlas) -> str:
    models: dict[str, dict[str, None]] = defaultdict(dict)
    for case in atlas.left_out:
        models[case["reason"]][case["model"]] = None
    return _table({"Reason": reason, "Models": ", ".join(names)} for reason, names in models.items())


def _table(rows: Iterable[dict[str, Any]]) -> str:
    """A Markdown table. Error messages may hold any character, so those that Markdown reads are escaped."""

    def line(cells: Iterable[Any]) -> str:
        texts = (re.sub(r"[|*`\[\]\\]|\b_|_\b", r"\\\g<0>", str(cell)).replace("<", "&lt;") for cell in cells)
        return "| " + " | ".join(texts) + " |"

    rows = list(rows)
    return (
        "\n".join([line(rows[0]), "|---" * len(rows[0]) + "|", *(line(row.values()) for row in rows)]) if rows else ""
    )
