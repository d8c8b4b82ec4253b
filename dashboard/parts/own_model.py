"""The model that `permlab dashboard --model` brought: choosing it, an example, and one number of its output."""

from dataclasses import dataclass
from typing import Any

import streamlit as st
from torch import nn

from parts import frame, link, session
from permlab._core.copying import independent_copy
from permlab.auditing.own_model import OwnModel
from permlab.cli import launcher
from permlab.runs.store import StoredRun
from permlab.symmetry.batches import Batch

YOURS, DATA = "Your model", "your model's data"


def served() -> OwnModel | None:
    return launcher.own_model


def trainable() -> OwnModel | None:
    """The user's model, if its function has also given targets."""
    own = served()
    return own if own and own.training_data else None


def is_the_task() -> bool:
    """Whether the Train page is set to the data of the user's model."""
    return trainable() is not None and link.get("task") in (None, DATA)


def module_for(stored: StoredRun) -> nn.Module | None:
    """A module to receive the weights of a run, if the run is of the user's own module."""
    own, wanted = served(), stored.settings.module if stored.settings else None
    return independent_copy(own.model) if own and wanted and type(own.model).__name__ == wanted.name else None


def choose(other: str = "A run", resets: tuple[str, ...] = (), suits: bool = True) -> OwnModel | None:
    """The user's model, unless there is none or they switch to what the page otherwise shows.

    A page opens on the user's model only if that `suits` it.
    """
    own = served()
    if own is None:
        return None
    trains = other == "A run" and session.current().followed is not None and trainable() is not None
    default = other if link.has("run", "fault") or trains or not suits else YOURS
    if link.buttons("Model", "whose", [YOURS, other], default, resets=["example", *resets]) != YOURS:
        return None
    frame.small(own.name)
    return own


@dataclass(frozen=True)
class Reading:
    """One number of the model's output, for one of its examples."""

    own: OwnModel
    index: int
    entry: int

    @property
    def example(self) -> Batch | None:
        return self.own.example(self.index)

    def quantity(self, summed: bool = False) -> str:
        """What the number is. The pages that blend orders sum the rows of an equivariant output."""
        return f"output {self.entry + 1}" + (", summed over elements" if summed and _is_equivariant(self.own) else "")

    @property
    def key(self) -> tuple[int, int, int]:
        """Identifies it in a cache."""
        return id(self.own), self.index, self.entry

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments with which a diagnosis measures it."""
        return self.own.arguments | {"example": self.index, "entry": self.entry}


def reading(own: OwnModel, resets: tuple[str, ...] = (), summed: bool = False) -> Reading:
    count = len(own.structure.examples)
    index = link.integer("Example of its batch", "example", 1, 1, count, resets=("entry", *resets)) - 1
    entries = _entries(id(own), own, index, summed)
    return Reading(own, index, link.integer("Entry of its output", "entry", 1, 1, entries) - 1)


@st.cache_resource(show_spinner=False)
def _entries(identity: int, _own: OwnModel, index: int, summed: bool) -> int:
    return _own.entries(index, summed)


@st.cache_resource(show_spinner=False, hash_funcs={OwnModel: id})
def _is_equivariant(own: OwnModel) -> bool:
    with own.running() as subject:
        return subject.outputs.follows(own.axis)
