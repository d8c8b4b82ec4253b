"""Rewrite the tables of docs/training.md and docs/reference.md from the library's declarations: `make tables`."""

import re
from collections.abc import Collection
from pathlib import Path

from public_names import topics

from permlab._core import Option
from permlab.datasets.tasks import TASKS
from permlab.models.catalogue import MODELS
from permlab.training.points import options_left_out
from permlab.training.settings import declared_options, models_for

PAGE = Path(__file__).parents[1] / "docs" / "training.md"
REFERENCE = PAGE.with_name("reference.md")


def tables() -> dict[str, list[tuple[str, ...]]]:
    def yes(flag: bool) -> str:
        return "yes" if flag else "no"

    def meaning(option: Option) -> str:
        return option.meaning + (f" One of {', '.join(f'`{c}`' for c in option.choices)}." if option.choices else "")

    def is_of_task(name: str, task: str) -> bool:
        return name in TASKS[task].options or name in options_left_out(TASKS["max"])

    owners: dict[tuple[str, Option], dict[str, None]] = {}  # in order, and each once
    for task in TASKS:
        for model in models_for(task):
            for name, option in declared_options(task, model).items():
                owners.setdefault((name, option), {})[task if is_of_task(name, task) else model] = None

    def listed(names: Collection[str]) -> str:
        return "all" if len(names) == len(MODELS) else ", ".join(f"`{name}`" for name in names)

    return {
        "tasks": [("Task", "Question", "Metric"), *((f"`{n}`", t.summary, t.metric.name) for n, t in TASKS.items())],
        "models": [
            ("Model", "Reads", "What it is", "Invariant", "Any size"),
            *((f"`{n}`", ", ".join(m.kinds), m.summary, yes(m.invariant), yes(m.any_size)) for n, m in MODELS.items()),
        ],
        "options": [
            ("Option", "Meaning", "For"),
            *((f"`{n}`", meaning(o), listed(names)) for (n, o), names in owners.items()),
        ],
    }


def updated(page: str) -> str:
    """The text of docs/training.md, with its tables brought up to date."""
    for name, rows in tables().items():
        page = with_table(page, name, rows)
    return page


def reference() -> str:
    """The text of docs/reference.md, with its index of names brought up to date."""
    rows: list[tuple[str, ...]] = [("Topic", "Names")]
    for topic in topics():
        rows.append((f"[{topic.title}](../lib/permlab/{topic.package})", ", ".join(f"`{n}`" for n in topic.names)))
    return with_table(REFERENCE.read_text(encoding="utf-8"), "names", rows)


def with_table(page: str, marker: str, table: list[tuple[str, ...]]) -> str:
    header, *rows = table
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows))
    page, found = re.subn(rf"(?s)(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)", f"\n{lines}\n", page, count=1)
    if not found:
        raise SystemExit(f"The page has lost its marker <!-- {marker} -->")
    return page


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    REFERENCE.write_text(reference(), encoding="utf-8")
