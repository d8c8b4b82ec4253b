"""A user's data as a task: its split, the copy that background jobs and pages read, and new files to predict on."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from permlab._core import PermlabError, as_generator, plural
from permlab.datasets import ACCURACY, MAE, Dataset, GraphList, Inputs, OrderFacts, Task
from permlab.userdata.data import Outline, OwnData
from permlab.userdata.facts import sorting_key
from permlab.userdata.graphs import needs_no_graph_column
from permlab.userdata.grouping import Rows
from permlab.userdata.names import as_in_training, listed
from permlab.userdata.opening import Opened, about, open_data
from permlab.userdata.reading import group, interpret, read_data
from permlab.userdata.tables import Table

FEWEST, ROUGH = 5, 30
"""The fewest examples to train on, and the fewest held-out ones whose figures need no warning."""
_HELD_OUT, _MOST_HELD_OUT = 5, 2000
_EPOCHS, _PAIRS_IN_A_BATCH = 80, 2**22


@dataclass(frozen=True, kw_only=True)
class OwnTask(Task):
    """A task that is made from a user's file. Make one with `OwnTask.of`."""

    outline: Outline
    data: OwnData | None = field(compare=False, repr=False)
    """None in a run that was loaded. Its examples are then read from their copy, when they are needed."""
    note: str
    sorted_by: str | None
    order_is_settled: bool
    """These two are as in `OrderFacts`."""

    @classmethod
    def of(cls, source: Any) -> "OwnTask":
        """From a path or the result of `read_data`. Data that nothing could be learned from is refused."""
        data = source if isinstance(source, OwnData) else read_data(source)
        if problem := obstacle(data):
            raise PermlabError(f"in {data.outline.name}: {problem}")
        return cls._declared(data.outline, data, " ".join([*data.notes, *warnings(data)]), *sorting_key(data))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "OwnTask":
        sorting = stored.get("sorted_by") and str(stored["sorted_by"]), bool(stored.get("order_is_settled"))
        return cls._declared(Outline.from_json(stored), None, str(stored["note"]), *sorting)

    @classmethod
    def _declared(
        cls, outline: Outline, data: OwnData | None, note: str, sorted_by: str | None, order_is_settled: bool
    ) -> "OwnTask":
        return cls(
            f"{outline.target} of the {outline.kind} in {outline.name}.",
            partial(_split, outline, data, note),
            ACCURACY if outline.classes else MAE,
            "graphs" if outline.kind == "graphs" else "sets",
            len(outline.features),
            outline.classes,
            outline.largest,
            recipe=_recipe(outline),
            suggested_model="gin" if outline.kind == "graphs" else "deepsets",
            name=outline.label,
            checksum=outline.checksum,
            order_facts=OrderFacts(outline.count, held_out(outline.count), sorted_by, order_is_settled),
            outline=outline,
            data=data,
            note=note,
            sorted_by=sorted_by,
            order_is_settled=order_is_settled,
        )

    def to_json(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("note", "sorted_by", "order_is_settled")}
        return super().to_json() | {"data": asdict(self.outline) | facts}

    def keep_copy(self) -> None:
        """Write the examples where background jobs and the dashboard's pages look for them."""
        if self.data:
            self.data.keep_copy()

    def read(self, inputs: Any) -> Inputs:
        """What a task reads, and also a file or the result of `read_data`. Those need no target."""
        if isinstance(inputs, str | os.PathLike | pd.DataFrame):
            inputs = self._unlabelled(open_data(inputs, training_sheet=self.outline.sheet))
        if isinstance(inputs, OwnData):
            with about(inputs.outline.name):
                return replace(inputs, x=self._aligned(inputs)).inputs
        if isinstance(inputs, GraphList) and self.outline.kind == "graphs":
            super().read(inputs[torch.arange(1)])
            return inputs
        return super().read(inputs)

    def _unlabelled(self, opened: Opened) -> OwnData:
        """A new file, read with the choices that were made for the training file."""
        outline = self.outline
        with about(opened.name):
            grouped = group(opened, self._set_column_in(opened), outline.kind)
            grouped = replace(grouped, labels=Rows(pd.DataFrame(), grouped.labels.owners))
            return interpret(opened, grouped, None, None, outline.columns, outline.decimal, outline.shown_decimal)

    def _set_column_in(self, opened: Opened) -> str | None:
        """A new table must have the set column of training, since a guess could group its rows by another."""
        outline, table = self.outline, opened.content
        if not isinstance(table, Table) or outline.set_column is None:
            return None
        if outline.kind == "graphs" and needs_no_graph_column(table):
            return None
        return as_in_training(f"{outline.kind[:-1]} column", outline.set_column, table.cells)

    def _aligned(self, data: OwnData) -> Tensor:
        """The features in the order of training. A category that does not occur is 0 everywhere."""
        if data.outline.kind != self.outline.kind:
            raise PermlabError(f"it holds {data.outline.kind}; pass {self.outline.kind}, as in training")
        wanted, found = self.outline.features, data.outline.features
        place = {name.casefold(): index for index, name in enumerate(found)} | {n: i for i, n in enumerate(found)}
        places = [place.get(name, place.get(name.casefold(), -1)) for name in wanted]
        columns = {name.casefold() for name in data.outline.columns}
        missing = [name for name in self.outline.columns if name.casefold() not in columns]
        missing += [name for name, at in zip(wanted, places, strict=True) if at < 0 and name in self.outline.columns]
        if missing:
            raise PermlabError(f"it lacks the features {listed(dict.fromkeys(missing))}; add them")
        if new := [name for index, name in enumerate(found) if index not in places]:
            raise PermlabError(f"the model was not trained on the features {listed(new)}; leave them out")
        return torch.nn.functional.pad(data.x, (0, 1))[:, places]


def _recipe(outline: Outline) -> dict[str, Any]:
    """A budget from the sizes alone: about 80 epochs, in batches whose attention or adjacency fits in memory."""
    size, least, most = (64, 400, 1500) if outline.kind == "sets" else (32, 200, 600)
    size = max(2, min(size, _PAIRS_IN_A_BATCH // outline.largest**2))
    steps = max(least, min(most, round(_EPOCHS * 0.6 * outline.count / size / 100) * 100))
    return {"steps": steps, "batch_size": size}


def _split(outline: Outline, data: OwnData | None, note: str, seed: int) -> Dataset:
    """A fifth each for validation and test, drawn evenly from every class or from the range of the targets."""
    data = data or OwnData.from_copy(outline)
    assert data.targets is not None
    generator, count = as_generator(seed), held_out(len(data))
    rows = torch.randperm(len(data), generator=generator)
    rows = rows[data.targets[rows].argsort(stable=True)]
    # Evenly spaced places that spare both ends, so that training always meets two different targets.
    places = 1 + ((torch.arange(2 * count) + 0.5).double() * (len(data) - 2) / (2 * count)).long()
    kept = torch.ones(len(data), dtype=torch.bool).index_fill(0, places, False)
    parts = (rows[kept], rows[places[0::2]], rows[places[1::2]])
    train, validation, test = (part[torch.randperm(len(part), generator=generator)] for part in parts)
    return Dataset(data.inputs, data.targets, train, validation, test, note)


def held_out(count: int) -> int:
    """The size of the validation part, and of the test part."""
    return min(count // _HELD_OUT, _MOST_HELD_OUT)


def obstacle(data: OwnData) -> str | None:
    """Why nothing can be trained on this data, with the remedy."""
    outline, noun = data.outline, data.outline.kind[:-1]
    if len(data) < FEWEST:
        return f"it has {plural(len(data), noun)}, and training needs {FEWEST}, each with one target; add more"
    if data.targets is None:
        return (
            f"it has no target; add a column 'label' that is constant within each {noun}, "
            f"or give the targets in a second file, one for each {noun}"
        )
    if (data.targets == data.targets[0]).all():
        value = outline.classes[0] if outline.classes else f"{data.targets[0]:g}"
        return (
            f"every {noun} has the target {value!r}, so there is nothing to learn; add others, or choose another target"
        )
    if outline.largest == 1:
        return f"every {noun} has one element, so there is no order; choose the column that names each row's {noun}"
    if len(outline.classes) == len(data):
        return f"every {noun} is in a class of its own; choose regression, or another target"
    return None


def warnings(data: OwnData) -> list[str]:
    """What limits the worth of figures from data that can be trained on."""
    assert data.targets is not None
    outline, found = data.outline, []
    if (count := held_out(len(data))) < ROUGH:
        found.append(f"Validation and test have {plural(count, outline.kind[:-1])} each, so their figures are rough.")
    counts = data.targets.bincount().tolist() if outline.classes else []
    if rare := [name for name, count in zip(outline.classes, counts, strict=True) if count < FEWEST]:
        found.append(f"Classes with fewer than {FEWEST} {outline.kind} may be missing from a part: {listed(rare)}.")
    return found
