"""Choosing and editing the one input that a page examines."""

from dataclasses import dataclass

import streamlit as st
import torch

from parts import link
from permlab._core import PermlabError
from permlab.datasets.examples import take
from permlab.datasets.typed import format_example, parse_example
from permlab.runs.store import StoredRun
from permlab.symmetry.batches import Batch
from permlab.training.examples import HeldOutExample, held_out_examples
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


def choose(stored: StoredRun) -> Chosen:
    if stored.settings is None:
        raise PermlabError(stored.message)
    task, offered = stored.settings.definition, _held_out_examples(repr(stored.settings.to_json()), stored.settings)
    example = offered[
        link.integer("Validation example", "example", 1, 1, len(offered), resets=["input", "positions"]) - 1
    ]
    names = task.classes or task.labels
    label = int(example.target) if names else 0
    quantity = f"probability of {names[label]}" if names else "prediction"
    if example.smiles:
        text = link.text("Its SMILES string", "input", example.smiles, height=68)
        example = take(task.read(text), torch.tensor([0]))
        return Chosen(example, label, quantity, (stored.name, link.get("example"), text))
    what = "edges" if task.kind == "graphs" else "points, one a line" if task.features > 1 else "numbers"
    text = link.text(f"Its {what}", "input", format_example(example.inputs), height=68 if what == "numbers" else 140)
    return Chosen(parse_example(text, example.inputs), label, quantity, (stored.name, link.get("example"), text))


@st.cache_resource(max_entries=8, show_spinner="Reading the task's data")
def _held_out_examples(identity: str, _settings: Settings) -> list[HeldOutExample]:
    return held_out_examples(_settings)
