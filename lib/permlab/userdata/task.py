"""A user's file as a task, with the copy of its numbers that background jobs and pages read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import pandas as pd
import torch

from permlab._core import PermlabError, plural, whole_number
from permlab.datasets import ACCURACY, MAE, Dataset, GraphList, Inputs, OrderFacts, SetList, Task, smiles
from permlab.datasets.examples import centred
from permlab.datasets.metrics import MEAN_AUC
from permlab.userdata import limits
from permlab.userdata.data import OwnData
from permlab.userdata.facts import sorting_key
from permlab.userdata.failures import about
from permlab.userdata.matching import aligned, read_like
from permlab.userdata.names import listed
from permlab.userdata.offsets import large_offset
from permlab.userdata.opening import names_a_format
from permlab.userdata.outline import Outline
from permlab.userdata.reading import read_data
from permlab.userdata.splitting import FEWEST, Split
from permlab.userdata.training_plan import recipe, typical_size

SUGGESTED_MODELS = {"sets": "deepsets", "graphs": "gin", "molecules": "duvenaud"}
_FEWEST_FOR_AUC = 10
"""With this many different molecules in each class, every part of the split has both."""


@dataclass(frozen=True)
class Preparation:
    """What training does to a file's numbers. It is stored, so that a run goes on doing the same."""

    split: Split
    offsets: tuple[float, ...] = ()
    target_offset: float = 0.0
    typical_size: int | None = None
    """These three are as in `Task`."""
    by_auc: bool = False
    """Whether two classes of molecules are scored by the AUC, as is usual since one of them is rare."""

    @classmethod
    def of(cls, data: OwnData) -> "Preparation":
        assert data.targets is not None
        outline, targets = data.outline, data.targets
        offsets = [large_offset(column) for column in data.x.numpy().T] if data.x.dtype == torch.float64 else []
        embedded = dict(outline.vocabularies)
        offsets = [0.0 if name in embedded else each for name, each in zip(outline.features, offsets, strict=False)]
        is_screen = outline.kind == "molecules" and len(outline.classes) == 2
        split = Split.of(data.equality, targets)
        return cls(
            split,
            tuple(offsets),
            large_offset(targets.numpy()) if targets.dtype == torch.float64 else 0.0,
            None if data.chemistry else typical_size(data.sizes, len(outline.features)),
            is_screen and int(targets[split.candidates(data.equality)].bincount(minlength=2).min()) >= _FEWEST_FOR_AUC,
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Preparation":
        typical = stored.get("typical_size")
        return cls(
            Split.from_json(stored),
            tuple(map(float, stored.get("offsets", ()))),
            float(stored.get("target_offset", 0)),
            typical and whole_number("the typical size", typical, 1, limits.MAX_ELEMENTS),
            bool(stored.get("by_auc")),
        )

    def to_json(self) -> dict[str, Any]:
        used = {each.name: value for each in fields(self) if (value := getattr(self, each.name))}
        return used.pop("split").to_json() | used

    def notes(self, outline: Outline) -> list[str]:
        offsets = [*zip(outline.features, self.offsets, strict=False), (outline.target, self.target_offset)]
        found = [f"{name!r} from {offset:,.15g}" for name, offset in offsets if offset]
        notes = [f"To keep their digits, the model and the pages count {', '.join(found[:5])}."] if found else []
        return notes + self.split.notes(outline.kind[:-1])


@dataclass(frozen=True, kw_only=True)
class OwnTask(Task):
    """A task that is made from a user's file. Make one with `OwnTask.of`."""

    outline: Outline
    data: OwnData | None = field(compare=False, repr=False)
    """None in a run that was loaded. Its examples are then read from their copy, when they are needed."""
    preparation: Preparation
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
        preparation = Preparation.of(data)
        note = " ".join([*data.notes, *preparation.notes(data.outline), *warnings(data)])
        return cls._declared(data.outline, data, preparation, note, *sorting_key(data))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "OwnTask":
        sorting = stored.get("sorted_by") and str(stored["sorted_by"]), bool(stored.get("order_is_settled"))
        return cls._declared(
            Outline.from_json(stored), None, Preparation.from_json(stored), str(stored["note"]), *sorting
        )

    @classmethod
    def _declared(
        cls,
        outline: Outline,
        data: OwnData | None,
        preparation: Preparation,
        note: str,
        sorted_by: str | None,
        order_is_settled: bool,
    ) -> "OwnTask":
        kind: Any = outline.kind
        return cls(
            f"{outline.target} of the {kind} in {outline.name}.",
            partial(_dataset, outline, data, preparation, note),
            MEAN_AUC if preparation.by_auc else ACCURACY if outline.classes else MAE,
            kind,
            smiles.FEATURES if kind == "molecules" else len(outline.features),
            () if preparation.by_auc else outline.classes,
            outline.largest,
            labels=(f"{outline.target} = {outline.classes[1]}",) if preparation.by_auc else (),
            recipe=recipe(kind, outline.count, preparation.typical_size or outline.largest),
            suggested_model=SUGGESTED_MODELS[kind],
            name=outline.label,
            checksum=outline.checksum,
            order_facts=OrderFacts(outline.count, preparation.split.held_out, sorted_by, order_is_settled),
            offsets=preparation.offsets,
            target_offset=preparation.target_offset,
            vocabularies={outline.features.index(name): len(items) for name, items in outline.vocabularies},
            typical_size=preparation.typical_size,
            outline=outline,
            data=data,
            preparation=preparation,
            note=note,
            sorted_by=sorted_by,
            order_is_settled=order_is_settled,
        )

    def to_json(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("note", "sorted_by", "order_is_settled")}
        return super().to_json() | {"data": self.outline.to_json() | self.preparation.to_json() | facts}

    def keep_copy(self) -> None:
        """Write the examples where background jobs and the dashboard's pages look for them."""
        if self.data:
            self.data.keep_copy()

    def in_memory(self) -> "OwnTask":
        """The same task, with the examples of a loaded run read from their copy."""
        if self.data:
            return self
        data = OwnData.from_copy(self.outline)
        task = self._declared(self.outline, data, self.preparation, self.note, self.sorted_by, self.order_is_settled)
        return replace(task, coordinates=self.coordinates)

    def read(self, inputs: Any) -> Inputs:
        """What a task reads, and also a file, lists of items, or the result of `read_data`. Those need no target."""
        if _are_baskets(inputs) and self.kind == "sets" and len(self.outline.columns) == 1:
            inputs = pd.DataFrame({self.outline.columns[0]: [list(basket) for basket in inputs]})
        is_smiles = self.kind == "molecules" and isinstance(inputs, str) and not names_a_format(inputs)
        if isinstance(inputs, str | os.PathLike | pd.DataFrame) and not is_smiles:
            inputs = read_like(self.outline, inputs)
        if isinstance(inputs, OwnData):
            with about(inputs.outline.name):
                return replace(inputs, x=centred(aligned(inputs, self.outline), self.offsets)).inputs
        if isinstance(inputs, GraphList | SetList | smiles.Molecules):
            super().read(inputs[torch.arange(1)])
            if isinstance(inputs, GraphList):
                return replace(inputs, features=[centred(x, self.offsets) for x in inputs.features])
            return replace(inputs, x=centred(inputs.x, self.offsets)) if isinstance(inputs, SetList) else inputs
        return super().read(inputs)


def _are_baskets(inputs: Any) -> bool:
    if not (isinstance(inputs, list | tuple) and inputs and isinstance(inputs[0], list | tuple | set)):
        return False
    return any(isinstance(item, str) for item in inputs[0])


def _dataset(outline: Outline, data: OwnData | None, preparation: Preparation, note: str, seed: int) -> Dataset:
    data = data or OwnData.from_copy(outline)
    assert data.targets is not None
    targets = data.targets if outline.classes else (data.targets - preparation.target_offset).float()
    train, validation, test = parts = preparation.split.rows(data.equality, targets, seed)
    note = " ".join([note, *preparation.split.doubts(data.equality, targets, parts)])
    if preparation.by_auc:
        # The curves are drawn from the first validation examples, which must therefore hold both classes.
        is_one = targets[validation] == 1
        validation = validation[torch.where(is_one, is_one.cumsum(0), (~is_one).cumsum(0)).argsort(stable=True)]
        targets = targets[:, None].float()
    inputs = replace(data, x=centred(data.x, preparation.offsets)).as_inputs(padded=not preparation.typical_size)
    return Dataset(inputs, targets, train, validation, test, note, data.chemistry.smiles if data.chemistry else ())


def obstacle(data: OwnData) -> str | None:
    """Why nothing can be trained on this data, with the remedy."""
    outline, noun = data.outline, data.outline.kind[:-1]
    if data.targets is None and len(data) > 1:
        return f"it has no target; add a column 'label', or give the targets in a second file, one for each {noun}"
    if data.targets is None or len(data) < FEWEST:
        return f"it has {plural(len(data), noun)}, and training needs {FEWEST}, each with one target; add more"
    if (data.targets == data.targets[0]).all():
        value = outline.classes[0] if outline.classes else f"{data.targets[0]:g}"
        return (
            f"every {noun} has the target {value!r}, so there is nothing to learn; add others, or choose another target"
        )
    if outline.largest == 1:
        return f"every {noun} has one element, so there is no order; choose the column that names each row's {noun}"
    if len(outline.classes) == len(data):
        return f"every {noun} is in a class of its own; choose regression, or another target"
    return Split.of(data.equality, data.targets).obstacle(noun)


def warnings(data: OwnData) -> list[str]:
    """Warnings about data that can be trained on, but whose results may be unreliable."""
    assert data.targets is not None
    outline, found = data.outline, []
    counts = data.targets.bincount().tolist() if outline.classes else []
    if rare := [name for name, count in zip(outline.classes, counts, strict=True) if count < FEWEST]:
        found.append(f"Classes with fewer than {FEWEST} {outline.kind} may be missing from a part: {listed(rare)}.")
    return found
