"""Choosing and editing the one input that a page examines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st
import torch

from parts import frame, link
from permlab._core import PermlabError
from permlab.calling.unmasked import has_run
from permlab.datasets.declaration import Task
from permlab.datasets.examples import take
from permlab.datasets.typed import format_example, parse_example
from permlab.runs.store import StoredRun
from permlab.symmetry.batches import Batch
from permlab.training.examples import HeldOutExample, first_without_ties, held_out_examples, minus_offsets
from permlab.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Chosen:
    example: Batch
    label: int
    """For a classifier, the class whose probability is shown: that of the example before any edit."""
    quantity: str
    """What the plotted number is."""
    key: object
    """Identifies all of this in a cache."""
    truth: float | None = None
    """The true answer, where it is a number and is known. Like the model's output, it is without the task's offset."""

    def __post_init__(self) -> None:
        if self.example.mask is None and has_run(self.example.x):  # A run of zeros that was typed is no padding.
            given: Any = self.example
            object.__setattr__(self, "example", replace(given, mask=given.real))


def first(stored: StoredRun) -> Chosen:
    """The example on which the pages open."""
    _, offered = _task_and_examples(stored)
    example = offered[first_without_ties(offered)]
    return Chosen(example.inputs, example.label, example.quantity, (stored.name, None))


def choose(stored: StoredRun, resets: Sequence[str] = ()) -> Chosen:
    """`resets` are the settings that name positions. Another example removes them, and so does an edit of the size."""
    task, offered = _task_and_examples(stored)
    usual = first_without_ties(offered) + 1
    example = offered[
        link.integer("Validation example", "example", usual, 1, len(offered), resets=["input", *resets]) - 1
    ]
    label, quantity = example.label, example.quantity
    if example.smiles:
        text = link.text("Its SMILES string", "input", example.smiles, height=68, resets=resets)
        example = take(task.read(text), torch.tensor([0]))
        return Chosen(example, label, quantity, (stored.name, link.get("example"), text))
    what = "edges" if task.kind == "graphs" else "points, one a line" if task.features > 1 else "numbers"

    def edit(new: str) -> None:
        is_resized = _size(new, example.inputs) != _size(text, example.inputs)
        link.write(input=new, **dict.fromkeys(resets if is_resized else ()))

    height = 68 if what == "numbers" else 140
    text = link.text(f"Its {what}", "input", format_example(example.inputs), height=height, on_change=edit)
    if any(task.offsets):
        frame.small(minus_offsets("Shown: value", task.offsets))
    typed, is_edited = parse_example(text, example.inputs), text != format_example(example.inputs)
    truth = _true_answer(task, typed) if is_edited else example.target
    is_number = not (task.classes or task.labels)
    return Chosen(typed, label, quantity, (stored.name, link.get("example"), text), truth if is_number else None)


def _size(text: str, like: Batch) -> int | None:
    """The number of elements in a typed example, or None if it cannot be read."""
    try:
        return parse_example(text, like).n
    except PermlabError:
        return None


def _true_answer(task: Task, typed: Batch) -> float | None:
    return None if task.rule is None else float(task.rule(typed.x[..., 0]))


def _task_and_examples(stored: StoredRun) -> tuple[Task, list[HeldOutExample]]:
    if stored.settings is None:
        raise PermlabError(stored.message)
    return stored.settings.definition, _held_out_examples(repr(stored.settings.to_json()), stored.settings)


@st.cache_resource(max_entries=8, show_spinner="Reading the task's data")
def _held_out_examples(identity: str, _settings: Settings) -> list[HeldOutExample]:
    return held_out_examples(_settings)
