"""A trained model, with its settings and its history."""

import copy
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor, nn

from permlab import __version__
from permlab._core import Device, PermlabError, Seed, as_generator, choose_device, whole_number
from permlab._core.files import expanded
from permlab.datasets import Task
from permlab.datasets.augmentation import rotated
from permlab.datasets.examples import Inputs, in_chunks, shuffled, sizes_of
from permlab.datasets.nodes import Nodes
from permlab.models import ClassProbability, Predictor
from permlab.models.own import Builder, OwnModule
from permlab.pooling import OrderingPooling
from permlab.symmetry import MAX_ORDERS, Batch
from permlab.training import storage
from permlab.training.own_inputs import as_in_training
from permlab.training.replacing import require_same_run
from permlab.training.settings import Settings
from permlab.training.weights import copy_weights, load_weights, require_same_when_loaded, weights_of
from permlab.userdata import OwnData, store

PI_SGD_ORDERS = 20
CURVES = ("step", "loss", "validation", "validation_permuted", "orbit_variance")
RawInputs = Tensor | Batch | Inputs | OwnData | str | os.PathLike[str] | Iterable[object]
"""New examples for a trained model. The task decides which of these forms it can read."""


@dataclass(eq=False, repr=False)
class Run:
    """A trained model, with its settings, its learning curves and its results.

    Get one from `train` or `load_run`. Its methods return tensors on the CPU, wherever the model is.

    Args:
        settings: The task, the model's name, the seed, the penalty and the options.
        model: The module that maps raw inputs to scores. Pass it to `orbit_variance` and the other diagnoses.
        hardware: The processor or GPU on which the run was trained.
        steps: The number of optimiser steps taken.
        seconds: The time spent on training and evaluation.
        metrics: The final results in the task's metric, under names such as `validation`, `test` and `test_permuted`.
            It is empty until training ends.
        history: The learning curves, with one dictionary for each evaluation. Each has at least the keys `step`,
            `loss`, `validation`, `validation_permuted` and `orbit_variance`.
        snapshots: The weights at some earlier steps, in the safetensors format. The method `at` loads them.
        note: Remarks on how the data was read, such as the number of molecules that could not be parsed.

    >>> from permlab import bundled
    >>> run = load_run(bundled("data") / "runs" / "max-deepsets")
    >>> run.settings.title
    'deepsets on max'
    >>> run.predict([[3, 41, 7], [12, 5, 9]]).shape
    torch.Size([2])
    """

    settings: Settings
    """The task, the model's name, the seed, the penalty and the options."""
    model: Predictor
    """Maps raw inputs to scores. Pass it to `orbit_variance` and the other diagnoses."""
    hardware: str
    """The processor or GPU on which the run was trained."""
    steps: int = 0
    """Optimiser steps taken."""
    seconds: float = 0.0
    """The time spent on training and evaluation."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Final figures in the task's metric; empty until training ends."""
    history: list[dict[str, float]] = field(default_factory=list)
    """The learning curves: one row for each evaluation, with at least the columns in `CURVES`."""
    snapshots: dict[int, bytes] = field(default_factory=dict)
    """The weights at some earlier steps, as safetensors. `at` makes a run of one."""
    note: str = ""
    """What a user should know of how the data was read, such as how many molecules could not be parsed."""

    def __repr__(self) -> str:
        figures = "".join(f", {name}={value:.4g}" for name, value in self.metrics.items())
        return f"<Run: {self.settings.title}, {self.steps} steps{figures}>"

    @property
    def task(self) -> Task:
        """The task, with its metric and the names of its classes."""
        return self.settings.definition

    @property
    def device(self) -> torch.device:
        """The device that holds the model."""
        return self.model.input_mean.device

    @cached_property
    def module(self) -> nn.Module:
        """The trained copy of your own module, or else `model`. A wrapper around it applies a file's large offsets."""
        return self.model.standalone(self.task)

    @property
    def key(self) -> Tensor | None:
        """The `(d, D)` key of the model's sorting embedding, or None if the model has none."""
        keys = (layer.key for layer in self.model.modules() if isinstance(layer, OrderingPooling))
        return next((key.detach().cpu().clone() for key in keys), None)

    @property
    def inference_orders(self) -> int:
        """The number of orders over which `predict` averages: 20 after π-SGD, and otherwise 1."""
        return PI_SGD_ORDERS if self.settings.training.pi_sgd else 1

    @property
    def inference_rotations(self) -> int:
        """The number of rotations over which `predict` averages: 20 after training with `rotations`, otherwise 1."""
        return PI_SGD_ORDERS if self.settings.training.rotations else 1

    def output(self, label: int = 0) -> nn.Module:
        """Make a model with a single output, as `landscape` needs.

        Args:
            label: For a classifier, the index of a class or of a label.

        Returns:
            A module that gives the prediction or, for a classifier, the probability of that class or label.
        """
        if not (names := self.task.classes or self.task.labels):
            return self.model
        return ClassProbability(self.model, self.task, whole_number("label", label, 0, len(names) - 1))

    def read(self, inputs: RawInputs) -> Inputs:
        """Check raw inputs against the task, and against the sizes that this model can read.

        Args:
            inputs: A batch in the form that the task takes, such as a `(batch, n, d)` tensor, a list of sets, a list of
                networkx graphs, or a list of SMILES strings.

        Returns:
            The inputs as tensors, in the form that the model reads.
        """
        checked = self.task.read(as_in_training(inputs, self.task, self.settings.module))
        if not self.settings.architecture.any_size:
            sizes, largest = sizes_of(checked), self.settings.shape.largest
            wrong = sizes[sizes > largest if self.task.largest else sizes != largest]
            if len(wrong):
                raise PermlabError(
                    f"the input has {int(wrong[0])} elements but this {self.settings.model} has weights for each of "
                    f"{largest} positions; pass {'at most' if self.task.largest else 'exactly'} {largest} elements"
                    + ("" if self.task.largest else f", or train it with n={int(wrong[0])}")
                )
        return checked

    def scores(self, inputs: RawInputs, orders: int = 1, *, seed: Seed = 0, rotations: int = 1) -> Tensor:
        """Compute the model's outputs, before they are turned into classes or probabilities.

        Args:
            inputs: A batch in the form that the task takes, such as a `(batch, n, d)` tensor, a list of sets, a list of
                networkx graphs, or a list of SMILES strings.
            orders: With 1, the inputs keep their order. With more, the result is the mean over that many random orders.
            seed: An int or a `torch.Generator`, for the random orders and rotations.
            rotations: The same as `orders` for the pose of points in space. If both are above 1, each pass draws an
                order and a rotation, and the larger number says how many passes there are.

        Returns:
            A tensor of shape `(batch,)` for regression. Otherwise it has a row of logits for each example.
        """
        orders, generator = whole_number("orders", orders, 1, MAX_ORDERS), as_generator(seed)
        if whole_number("rotations", rotations, 1, MAX_ORDERS) > 1 and not self.task.coordinates:
            raise PermlabError(f"the elements of {self.task.name} are not known to be points; pass no rotations")
        parts = in_chunks(self.read(inputs))
        places, chunks = zip(
            *((rows, self.batch_scores(batch, orders, generator, rotations)) for rows, batch in parts), strict=True
        )
        scores = torch.cat(chunks)[torch.cat(places).argsort()]
        return scores.double() + self.task.target_offset if self.task.target_offset else scores

    def predict(self, inputs: RawInputs, *, seed: Seed = 0) -> Tensor:
        """Predict the targets of new inputs. A model trained by π-SGD averages its scores over 20 random orders.

        One that was trained with `rotations` averages them over 20 random rotations.

        Args:
            inputs: A batch in the form that the task takes, such as a `(batch, n, d)` tensor, a list of sets, a list of
                networkx graphs, or a list of SMILES strings.
            seed: An int or a `torch.Generator`, for the random orders.

        Returns:
            A number or a class index for each example, of shape `(batch,)`. If you trained on tensors whose classes are
            integers, it is one of those integers. For the molecule tasks with several labels it is a probability for
            each label, or a score from 0 to 1 if the run has trained on a subset or with `oversampling`. For `ppi` it
            is 0 or 1 for each node and label.
        """
        return self.decide(self.scores(inputs, self.inference_orders, seed=seed, rotations=self.inference_rotations))

    def decide(self, scores: Tensor) -> Tensor:
        """Turn scores into predictions, for example by taking the class with the largest logit.

        Args:
            scores: A result of `scores`.

        Returns:
            The predictions, as `predict` gives them.
        """
        return self.task.as_targets(self.task.objective.decide(scores))

    @torch.no_grad()
    def batch_scores(self, batch: Batch | Nodes, orders: int, seed: Seed, rotations: int = 1) -> Tensor:
        """Compute `scores` for one batch, without checking it.

        Args:
            batch: `Sets`, `Graphs` or nodes that are known to fit the model.
            orders: The number of random orders to average over, or 1 for the given order.
            seed: An int or a `torch.Generator`, for the random orders and rotations.
            rotations: The number of random rotations to average over, or 1 for the given pose.

        Returns:
            The scores, of shape `(batch, ...)`.
        """
        if rotations > 1:
            assert isinstance(batch, Batch)
            batch, generator = batch.to(self.device), as_generator(seed)
            poses = (rotated(batch, self.task.coordinates, generator) for _ in range(max(orders, rotations)))
            passes = (shuffled(pose, generator) if orders > 1 else pose for pose in poses)
            return torch.stack([each.feed(self.model).cpu() for each in passes]).mean(0)
        if orders == 1:
            return batch.to(self.device).feed(self.model).cpu()
        return self.shuffled_scores(batch, orders, seed).mean(0)

    @torch.no_grad()
    def shuffled_scores(self, batch: Batch | Nodes, orders: int, seed: Seed) -> Tensor:
        """Compute the scores of one batch in several random orders, without checking it.

        Args:
            batch: `Sets`, `Graphs` or nodes that are known to fit the model.
            orders: The number of random orders.
            seed: An int or a `torch.Generator`, for the random orders.

        Returns:
            The scores, of shape `(orders, batch, ...)`.
        """
        batch, generator = batch.to(self.device), as_generator(seed)
        return torch.stack([shuffled(batch, generator).feed(self.model).cpu() for _ in range(orders)])

    def weights(self) -> bytes:
        """Serialise the model's weights.

        Returns:
            The content of a safetensors file.
        """
        return weights_of(self.model)

    def snapshot_at(self, step: int) -> int:
        """Find the snapshot that `at` would load.

        Args:
            step: A training step.

        Returns:
            The last step up to `step` whose weights were kept. If there is none, it is the first such step.
        """
        if step >= self.steps or not self.snapshots:
            return self.steps
        return max((earlier for earlier in self.snapshots if earlier <= step), default=min(self.snapshots))

    def at(self, step: int) -> "Run":
        """Go back to an earlier state of the training.

        Args:
            step: A training step.

        Returns:
            The run as it was at `step`, or at the last snapshot before that. Its `steps` says which.
        """
        if (kept := self.snapshot_at(step)) == self.steps:
            return self
        model = copy.deepcopy(self.model)
        load_weights(model, self.snapshots[kept])
        history = [row for row in self.history if row["step"] <= kept]
        snapshots = {earlier: weights for earlier, weights in self.snapshots.items() if earlier < kept}
        return replace(self, model=model, steps=kept, metrics={}, history=history, snapshots=snapshots)

    def save(self, folder: str | os.PathLike[str], *, replace: bool = False) -> None:
        """Write the run to a folder, for `load_run`. An interrupted write leaves the earlier content intact.

        No example of your data is written, unless the folder is in `PERMLAB_HOME/runs`, where the dashboard shows it.

        Args:
            folder: The folder's path. It may already hold this run, or an earlier checkpoint of it.
            replace: Whether to delete any other run that the folder holds. With False, such a folder is refused.
        """
        folder = expanded(folder)
        record = {
            "permlab": __version__,
            "settings": self.settings.to_json(),
            **{name: getattr(self, name) for name in ("hardware", "steps", "seconds", "metrics", "history", "note")},
        }
        weights = self.weights()
        if not replace:
            require_same_run(folder, record, weights)
        require_same_when_loaded(self.settings, self.model)
        with store.saving(folder, self.task):
            storage.write_run(folder, record, weights, self.snapshots)


def load_run(
    folder: str | os.PathLike[str], *, device: Device = "auto", module: nn.Module | Builder | None = None
) -> Run:
    """Read a saved run, or the last checkpoint of an unfinished one. Nothing is unpickled or executed.

    Args:
        folder: A folder that `Run.save` wrote, or the name of a run in the dashboard, such as `"max-transformer-1"`.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        module: For a run of your own module, a module of the same architecture. It receives the stored weights.
            Or pass the function that builds one, and find the result in `run.module`.

    Returns:
        The `Run`, with its model in evaluation mode.

    >>> from permlab import bundled
    >>> load_run(bundled("data") / "runs" / "max-deepsets").settings.model
    'deepsets'
    """
    folder, target = storage.locate(expanded(folder)), choose_device(device)
    record, weights, snapshots = storage.read_run(folder)
    is_own = isinstance(record.get("settings"), dict) and "module" in record["settings"]
    if module is not None and not is_own:
        raise PermlabError(f"the run in {folder} has a built-in model; pass no module")
    if not (module is None or callable(module)):
        raise PermlabError(f"module is a {type(module).__name__}; pass an nn.Module, or a function that builds one")
    run = _restored(folder, record, None if module is None else OwnModule.of(module), snapshots)
    try:
        load_weights(run.model, weights)
    except safetensors.SafetensorError as error:
        raise storage.damaged(folder, f"it holds a wrong value ({error})") from error
    except RuntimeError as error:
        if is_own:
            cause = str(error).splitlines()[1].strip()
            raise PermlabError(
                f"the weights in {folder} do not fit this module ({cause}); build it as in training"
            ) from error
        raise storage.damaged(folder, "its weights do not fit its settings") from error
    if isinstance(module, nn.Module):
        copy_weights(run.module, module)
    run.model.place(target)
    return run


def _restored(folder: Path, record: dict[str, Any], module: OwnModule | None, snapshots: dict[str, bytes]) -> Run:
    """A run from its record, with untrained weights."""
    try:
        settings = Settings.from_json(record["settings"], module)
        hardware, steps, seconds = str(record["hardware"]), int(record["steps"]), float(record["seconds"])
        metrics, note = _figures(record["metrics"]), str(record.get("note", ""))
        history = [{name: row[name] for name in CURVES} | _figures(row) for row in record["history"]]
        by_step = {int(step): content for step, content in snapshots.items()}
    except KeyError as error:
        raise storage.damaged(folder, f"{storage.RECORD} has no entry {error}") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise storage.damaged(folder, f"it holds a wrong value ({error})") from error
    return Run(settings, settings.build_model().eval(), hardware, steps, seconds, metrics, history, by_step, note)


def _figures(stored: dict[str, Any]) -> dict[str, float]:
    return {name: value if isinstance(value, int) else float(value) for name, value in stored.items()}
