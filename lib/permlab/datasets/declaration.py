"""How a task is declared. A task defines its data, its loss, its predictions, its units and its batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from permlab.datasets import inputs, smiles
from permlab.datasets.examples import Dataset, Inputs, by_size, in_chunks, sizes_of
from permlab.datasets.files import DataFile
from permlab.datasets.metrics import MEAN_AUC, Metric
from permlab.datasets.objectives import (
    UNIT_EXAMPLES,
    Classification,
    MultiLabel,
    Objective,
    Regression,
    Units,
    log_odds,
)

Kind = Literal["sets", "graphs", "molecules", "nodes"]
"""Molecules are graphs with edge features. In a task on nodes, each node of one large graph is an example."""
_BATCHES_SORTED_TOGETHER = 8


@dataclass(frozen=True)
class InputKind:
    read: Callable[[Any, int, Sequence[float]], Inputs]
    suggested_model: str
    edge_features: int = 0
    standardized: bool = True
    """False where features are one-hot or count words, since scaling would inflate the rarest of them."""
    batched_by_size: bool = False
    """True where most of a dense batch would otherwise be padding."""
    has_elements: bool = True
    """Whether an example has elements that can be reordered and mixed. A single node has none."""


KINDS = {
    "sets": InputKind(inputs.read_sets, "gru"),
    "graphs": InputKind(inputs.read_graphs, "ordering", 1),
    "molecules": InputKind(
        inputs.read_molecules, "duvenaud", smiles.EDGE_FEATURES, standardized=False, batched_by_size=True
    ),
    "nodes": InputKind(inputs.read_nodes, "graphsage", standardized=False, has_elements=False),
}


@dataclass(frozen=True)
class OrderFacts:
    """For data in which nobody knows whether order matters: what a sweep over λ needs in order to judge it."""

    examples: int
    validation_examples: int
    sorted_by: str | None
    """A feature by which every example arrives sorted."""
    order_is_settled: bool
    """Whether that leaves no choice between different elements, so that the order follows from the set."""


@dataclass(frozen=True)
class Task:
    """A learning problem that `train` knows. docs/extending.md shows how to add one."""

    summary: str
    load: Callable[..., Dataset] = field(compare=False, repr=False)
    """Takes a seed, and then the task's options by name."""
    metric: Metric
    kind: Kind = "sets"
    features: int = 1
    classes: tuple[str, ...] = ()
    """The name of each class; empty for regression."""
    largest: int | None = None
    """The most elements in an example, where sizes vary. Otherwise all have the option `n`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The default of each option that `load` takes."""
    file: DataFile | None = None
    labels: tuple[str, ...] = ()
    """Where each example has several yes-or-no answers, the name of each."""
    _: KW_ONLY
    integers: int = 0
    """If every element is a whole number from 0 up, how many such numbers there are."""
    coordinates: int = 0
    """If the elements are points in space, how many of their first features are coordinates: 2 or 3."""
    is_molecular: bool = False
    """Whether the points are atoms in ångström, each followed by its atomic number, and the target is an energy."""
    rule: Callable[[Tensor], Tensor] | None = field(default=None, compare=False, repr=False)
    """If the targets follow from a formula: from `(batch, n)` numbers to their `(batch,)` true answers."""
    recipe: Mapping[str, Any] = field(default_factory=dict)
    """Defaults that were tuned on validation data. Each holds for every model that has that option."""
    model_recipes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For some models, the defaults that differ from `recipe`."""
    live: Mapping[str, Any] = field(default_factory=dict)
    """The options that shorten a run to about half a minute of one core, for a live demonstration."""
    suggested_model: str = ""
    """The model that the dashboard offers first, if not the one of its kind."""
    package: str = ""
    """An optional package that `load` needs."""
    name: str = field(default="", compare=False)
    """A task of `TASKS` gets this when it is looked up."""
    checksum: str | None = None
    """Tells apart two data sets of one name."""
    order_facts: OrderFacts | None = None
    offsets: tuple[float, ...] = ()
    """What `load` and `read` subtract from each feature, where float32 could not hold it otherwise."""
    target_offset: float = 0.0
    """The same for the target. `Run.scores` adds it again."""
    vocabularies: Mapping[int, int] = field(default_factory=dict)
    """For each feature that holds the number of an item, by its place, how many items there are."""
    typical_size: int | None = None
    """Set where a few examples are far larger than this. A batch is then run in parts of similar sizes."""
    plain_numbers: bool = False
    """Whether the user gave the sets without an axis of features, so that their own module expects none."""
    has_integer_inputs: bool = False
    """Whether the user gave integers, such as token ids, which their own module must get as integers."""
    favours_positives: Callable[[Mapping[str, Any]], bool] | None = field(default=None, compare=False, repr=False)
    """From a run's options: whether `load` gives it a larger share of positive labels than the data set has."""

    @property
    def needs_own_module(self) -> bool:
        """The models of the catalogue read a vector for each element, and at most one number for each edge."""
        return False

    @property
    def input_kind(self) -> InputKind:
        return KINDS[self.kind]

    @property
    def edge_features(self) -> int:
        return self.input_kind.edge_features

    @property
    def objective(self) -> Objective:
        """The loss and the decision."""
        if self.labels:
            return MultiLabel(answers_are_probabilities=self.metric == MEAN_AUC)
        return Classification() if self.classes else Regression()

    def gives_probabilities(self, options: Mapping[str, Any]) -> bool:
        """Whether a classifier with these options learns the true share of each label. If not, it gives scores."""
        return not (self.favours_positives and self.favours_positives({**self.options, **options}))

    def read(self, inputs: Any) -> Inputs:
        """Check a user's raw inputs, and bring them into the form of the task's own data."""
        return self.input_kind.read(inputs, self.features, self.offsets)

    def units(self, data: Dataset, keep_constant_feature: bool) -> Units:
        """The means and deviations of the training data. Graphs without features have a 1 at every node, and
        `keep_constant_feature` says that it is not centred to 0."""
        mean, scale = torch.zeros(self.features), torch.ones(self.features)
        if self.input_kind.standardized:
            chunks = in_chunks(data.inputs, data.train[:UNIT_EXAMPLES])
            elements = torch.cat([batch.x[batch.real].float() for _, batch in chunks])
            if not (keep_constant_feature and (elements == 1).all()):
                deviation, mean = torch.std_mean(elements, dim=0)
                scale = deviation.where(deviation > 0, 1)
            if self.coordinates:  # One scale and no shift, so that a rotation of the points is one of these numbers.
                mean[: self.coordinates], scale[: self.coordinates] = 0, scale[: self.coordinates].mean()
            for place in self.vocabularies:
                mean[place], scale[place] = 0, 1
        targets = data.targets[data.train]
        training_mean, target_scale = self.objective.target_units(targets)
        # By Bayes' rule, favouring a label in the training data adds one constant to every logit of that label.
        correction = 0 if data.true_log_odds is None else data.true_log_odds - log_odds(targets)
        return Units(mean, scale, training_mean + correction, target_scale, training_mean)

    def batches(self, data: Dataset, size: int, generator: torch.Generator) -> Iterator[Tensor]:
        """The rows of each training batch, from shuffled epochs without end. An incomplete batch is left out."""
        size = min(size, len(data.train))
        count = len(data.train) // size
        while True:
            epoch = data.train[torch.randperm(len(data.train), generator=generator)][: count * size]
            if self.input_kind.batched_by_size:
                sizes, groups = sizes_of(data.inputs), epoch.split(_BATCHES_SORTED_TOGETHER * size)
                epoch = torch.cat([group[sizes[group].argsort(stable=True)] for group in groups])
                epoch = epoch.view(count, size)[torch.randperm(count, generator=generator)]
            yield from epoch.view(count, size)

    def parts(self, data: Dataset, rows: Tensor) -> list[Tensor]:
        """The rows of one batch, in the parts that go through the model together."""
        return by_size(data.inputs, rows) if self.typical_size else [rows]

    def as_targets(self, decisions: Tensor) -> Tensor:
        """The decisions of the objective, such as class indices, in the form in which the user gave the targets."""
        return decisions

    def keep_copy(self) -> None:
        """Store whatever another process needs in order to `load`. A task of `TASKS` needs nothing."""

    def in_memory(self) -> "Task":
        """Make the task independent of a stored copy of a user's data, which goes when its last run is deleted.

        Returns:
            An equal task that holds its examples. A task of `TASKS` is returned as it is.
        """
        return self

    def to_json(self) -> dict[str, Any]:
        """What a run's settings store about the task."""
        return {"task": self.name}
