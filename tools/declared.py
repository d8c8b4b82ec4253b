"""Rewrite the tables of docs/training.md and docs/reference.md from the library's declarations: `make docs`."""

import inspect
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import permlab
from permlab._core import Option
from permlab.datasets.tasks import TASKS
from permlab.models.catalogue import MODELS
from permlab.training.settings import declared_options, models_for

PAGE = Path(__file__).parents[1] / "docs" / "training.md"
REFERENCE = PAGE.with_name("reference.md")
TOPICS = {
    "training": "Training",
    "datasets": "Data",
    "userdata": "Your own data",
    "diagnosis": "Diagnosis",
    "language": "Language models",
    "auditing": "The audit",
    "birkhoff": "Birkhoff regularization",
    "pooling": "Janossy pooling",
    "sorting": "Sorting embeddings",
    "symmetry": "Sets, graphs and orders",
    "runs": "Sweeps",
    "experiments": "Experiments",
    "_core": "Helpers",
}
OPENING = """# Reference

Every name at the top of `permlab`. `help(permlab.NAME)` has the formula, the shapes and each argument. Tensors and
NumPy arrays are both accepted, and whatever samples takes a `seed`. `make docs` writes this page.
"""


def tables() -> dict[str, list[tuple[str, ...]]]:
    def yes(flag: bool) -> str:
        return "yes" if flag else "no"

    def meaning(option: Option) -> str:
        return option.meaning + (f" One of {', '.join(f'`{c}`' for c in option.choices)}." if option.choices else "")

    owners: dict[tuple[str, Option], dict[str, None]] = {}  # in order, and each once
    for task in TASKS:
        for model in models_for(task):
            for name, option in declared_options(task, model).items():
                owners.setdefault((name, option), {})[task if name in TASKS[task].options else model] = None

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
    for name, (header, *rows) in tables().items():
        lines = "".join(f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows))
        page, found = re.subn(rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", f"\n{lines}\n", page, count=1)
        if not found:
            raise SystemExit(f"{PAGE.name} has lost its marker <!-- {name} -->")
    return page


def reference() -> str:
    rows: dict[str, list[str]] = {topic: [] for topic in TOPICS}
    for name in dir(permlab):
        thing = getattr(permlab, name)
        summary = " ".join(inspect.cleandoc(thing.__doc__).split("\n\n")[0].split()).replace("|", "\\|")
        rows[thing.__module__.split(".")[1]].append(f"| `{name}{arguments(thing)}` | {summary} |\n")
    sections = (f"\n## {TOPICS[t]}\n\n| Name | What it is |\n|---|---|\n{''.join(lines)}" for t, lines in rows.items())
    return OPENING + "".join(sections)


def arguments(thing: Any) -> str:
    """The signature without types, and with only those defaults that are plain values."""
    if isinstance(thing, type) and issubclass(thing, Exception):
        return ""
    listed: list[str] = []
    for parameter in inspect.signature(thing).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(entry.startswith("*") for entry in listed):
            listed.append("*")
        plain = parameter.default is parameter.empty or isinstance(parameter.default, int | float | str | None)
        listed.append(str(parameter.replace(annotation=parameter.empty)) if plain else f"{parameter.name}=…")
    return f"({', '.join(listed)})"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    REFERENCE.write_text(reference(), encoding="utf-8")
