"""Three repairs for a model that depends on order. Each is one call, and its result is audited again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, as_generator, borrowed_generators, number, one_of, whole_number
from permlab._core.copying import independent_copy
from permlab.auditing.interface import audit
from permlab.auditing.preparing import prepared
from permlab.auditing.report import Report
from permlab.auditing.runtime.subject import examined
from permlab.auditing.wrapper import OverOrders
from permlab.birkhoff import Birkhoff
from permlab.calling import Declared, Example, Subject, is_plain_batch, named_leaves, nested

METHODS = ("canonical", "janossy", "birkhoff")
MAX_STEPS = 100_000
_ORDERS_OF_THE_TARGET = 16
"""The target of the fine-tuning is the original model's mean output over this many random orders. The
fine-tuning goes through these orders in turn."""


@dataclass(frozen=True, eq=False, repr=False)
class Repair:
    """The result of `repair`."""

    model: nn.Module
    """The repaired model. It takes the same arguments as the original."""
    method: str
    """`canonical`, `janossy` or `birkhoff`."""
    before: Report
    """The audit of the original model."""
    after: Report
    """The audit of the repaired model."""

    def __repr__(self) -> str:
        return f"Before the {self.method} repair: {self.before.verdict}. After it:\n\n{self.after}"


def repair(
    model: Callable[..., Any],
    inputs: object,
    method: str = "canonical",
    *,
    output: str | None = None,
    samples: int | None = None,
    penalty: Birkhoff | None = None,
    steps: int = 200,
    learning_rate: float = 1e-2,
    seed: int = 0,
    **options: Any,
) -> Repair:
    """Make a model invariant, or more nearly so, and audit the result. The original model is left unchanged.

    | Method | What it does | Is the result invariant? |
    |---|---|---|
    | `canonical` | Sorts the elements by their features. For a graph, it averages over the orders of ties. | Exactly |
    | `janossy` | Averages over all n! orders, or over `samples` random ones. | Exactly, or nearly |
    | `birkhoff` | Fine-tunes a copy under `penalty`, toward the original's mean over orders. | Nearly |

    If the inputs have several sets, the first two methods treat each of them. They also run each example alone and
    without its padding. For a sequence, they do only that. Janossy pooling and the Birkhoff penalty are from Murphy
    (2021).

    Args:
        model: An `nn.Module`, or any function.
        inputs: One batch, in the form that the model takes, as for `audit`. The `birkhoff` method learns from
            these inputs alone, so give it many examples.
        method: `"canonical"`, `"janossy"` or `"birkhoff"`.
        output: `"invariant"` or `"equivariant"`, as for `audit`.
        samples: The number of random orders to average over. By default all orders are used.
        penalty: The penalty of the fine-tuning. The default is `Birkhoff(1.0, 2.0)` for one array of floats, `Sets` or
            `Graphs`, and otherwise `Birkhoff.shuffling(1.0)`.
        steps: The number of steps of the fine-tuning.
        learning_rate: The initial learning rate of the fine-tuning.
        seed: Fixes the random orders of the repair and of both audits.
        **options: Other arguments of `audit`, such as `axes`.

    Returns:
        A `Repair`, with the new `model` and the reports `before` and `after`.

    >>> import torch
    >>> repair(lambda x: x[:, 0], torch.tensor([[3.0, 1.0, 2.0]])).after.passed
    True
    """
    method = one_of("method", method, METHODS)
    axes, returns, ordered = options.get("axes"), options.get("returns"), options.get("ordered", ())
    before = audit(model, inputs, output=output, seed=seed, **options)
    plain = is_plain_batch(inputs) and axes is None and returns is None and not ordered
    given = Subject(model, inputs, Declared(axes, ordered, returns, output and before.output))
    given.structure = prepared(given.structure, None if method == "birkhoff" else options.get("max_size"))[0]
    if method == "birkhoff":
        steps = whole_number("steps", steps, 1, MAX_STEPS)
        rate = number("learning_rate", learning_rate, positive=True)
        repaired = _fine_tuned(given, plain, penalty, steps, rate, seed)
    else:
        with examined(given, seed) as subject:
            repaired = OverOrders(subject, plain, "sorted" if method == "canonical" else "all", samples, seed)
        if not plain:  # The parameters of the repaired model must not lead to another reading.
            sequences = [axis.name for axis in given.structure.schema.axes.values() if axis.ordered and axis.resizable]
            options |= {"axes": given.structure.declared, "returns": nested(subject.outputs.specs)}
            options["ordered"] = sequences or False
    try:
        return Repair(repaired, method, before, audit(repaired, inputs, output=before.output, seed=seed, **options))
    except PermlabError as error:
        if isinstance(error.__cause__, PermlabError):  # The repair raised it, and the user's model did not.
            raise PermlabError(f"the {method} repair cannot run: {error.__cause__}") from error
        raise


def _fine_tuned(given: Subject, plain: bool, penalty: Birkhoff | None, steps: int, rate: float, seed: int) -> nn.Module:
    model, structure, generator = given.model, given.structure, as_generator(seed)
    if not isinstance(model, nn.Module) or not any(weight.requires_grad for weight in model.parameters()):
        raise PermlabError("fine-tuning needs an nn.Module with trainable weights; pass one, or choose another method")
    try:
        tuned = independent_copy(model).eval()
    except (TypeError, RuntimeError) as error:
        raise PermlabError(f"the model cannot be copied for fine-tuning ({error}); choose another method") from error
    ordered = [name for name, axis in structure.schema.axes.items() if axis.ordered]

    def shuffled(example: Example) -> Example:
        return example.shuffled(generator).map(replace(subject.style, dtype=subject.dtype).cast)

    with examined(given, seed) as subject:
        batches = [tuple(map(shuffled, given.given)) for _ in range(_ORDERS_OF_THE_TARGET)]
        targets = torch.stack([_rows(subject.run(each).values()) for each in batches]).mean(0)
    joined, reader = list(map(structure.join, batches)), subject.outputs
    declared: dict[str, Any] = {} if plain else {"axes": structure.declared, "ordered": ordered}
    can_blend = plain and next(iter(given.given[0].tensors.values())).is_floating_point()
    penalty = penalty or (Birkhoff(1.0, 2.0) if can_blend else Birkhoff.shuffling(1.0))
    optimiser, scale = torch.optim.Adam(tuned.parameters(), rate), float(targets.square().mean().sqrt()) or 1.0
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    with borrowed_generators(seed), torch.enable_grad():
        for examples, inputs in islice(cycle(zip(batches, joined, strict=True)), steps):
            result, cost = penalty.with_outputs(tuned, inputs, returns=reader.returns, seed=generator, **declared)
            leaves = {path: leaf.cpu() for path, leaf in named_leaves(result)}
            distance = (_rows(reader.read(leaves, examples)) - targets).norm(dim=1).mean()
            optimiser.zero_grad()
            ((distance + cost.cpu()) / scale).backward()
            optimiser.step()
            schedule.step()
    tuned.zero_grad()
    return tuned


def _rows(outputs: Iterable[dict[str, Tensor]]) -> Tensor:
    """One row for each example's outputs, filled up with zeros."""
    return nn.utils.rnn.pad_sequence([torch.cat([*each.values()]) for each in outputs], batch_first=True)
