"""Repairs for a model that depends on order, or on pose. Each is one call, and its result is audited again."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, as_generator, borrowed_generators, number, one_of, whole_number
from permlab._core.copying import independent_copy
from permlab.auditing.interface import audit
from permlab.auditing.over_motions import MAX_SAMPLES, OverMotions
from permlab.auditing.preparing import prepared
from permlab.auditing.report import Report
from permlab.auditing.runtime.subject import NotRun, examined
from permlab.auditing.wrapper import OverOrders
from permlab.birkhoff import Birkhoff
from permlab.calling import Declared, Example, Subject, is_plain_batch, nested
from permlab.calling.outputs import cpu_leaves
from permlab.calling.returns import other_batches
from permlab.pooling.votes import is_discrete
from permlab.symmetry import Batch, Group, named_group

METHODS = ("canonical", "janossy", "birkhoff")
_WITH_A_GROUP = {"frames": "frames", "average": "average", "canonical": "frames", "janossy": "average"}
"""Frames are the canonical poses, and a mean over the group is its Janossy pooling. So those names serve too."""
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
    """`canonical`, `janossy` or `birkhoff`, or with a group `frames` or `average`."""
    before: Report
    """The audit of the original model."""
    after: Report
    """The audit of the repaired model."""
    note: str = ""
    """With a group: what the new model averages over, and whether that makes it exactly invariant."""

    def __repr__(self) -> str:
        note = f"\n\n{self.note}" if self.note else ""
        return f"Before the {self.method} repair: {self.before.verdict}. After it:\n\n{self.after}{note}"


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
    group: str | None = None,
    **options: Any,
) -> Repair:
    """Make a model invariant, or more nearly so, and audit the result. The original model is left unchanged.

    | Method | What it does | Is the result invariant? |
    |---|---|---|
    | `canonical` | Sorts the elements by their features. For a graph, it averages over the orders of ties. | Exactly |
    | `janossy` | Averages over all n! orders, or over `samples` random ones. | Exactly, or nearly |
    | `birkhoff` | Fine-tunes a copy under `penalty`, toward the original's mean over orders. | Nearly |

    If the inputs have several sets, the first two methods treat each of them. They also run each example alone and
    without its padding. For a sequence, they do only that. An output of integers or booleans, such as a class, gets its
    most frequent value in place of a mean. Janossy pooling and the Birkhoff penalty are from Murphy (2021).

    With a `group`, it repairs the dependence on pose, and leaves that on order as it is. Outputs that should turn, such
    as forces, are turned back before they are averaged.

    | Method | What it does | Is the result invariant? |
    |---|---|---|
    | `frames` | Averages over the poses in which the principal axes of the points are the coordinate axes. | Exactly |
    | `average` | Averages over a finite group, or over `samples` random elements. | Exactly, or nearly |

    Args:
        model: An `nn.Module`, or any function.
        inputs: One batch, in the form that the model takes, as for `audit`. The `birkhoff` method learns from
            these inputs alone, so give it many examples.
        method: `"canonical"`, `"janossy"` or `"birkhoff"`. With a `group` it is `"frames"` or `"average"`, and the
            default is the one that is exact.
        output: `"invariant"` or `"equivariant"`, as for `audit`.
        samples: The number of random orders or motions to average over. By default all are used.
        penalty: The penalty of the fine-tuning. The default is `Birkhoff(1.0, 2.0)` for one array of floats, `Sets` or
            `Graphs`, and otherwise `Birkhoff.shuffling(1.0)`.
        steps: The number of steps of the fine-tuning.
        learning_rate: The initial learning rate of the fine-tuning.
        seed: Fixes the random orders of the repair and of both audits.
        group: A name such as `"E3"` or `"D4"`, as for `audit`.
        **options: Other arguments of `audit`, such as `axes`.

    Returns:
        A `Repair`, with the new `model` and the reports `before` and `after`.

    >>> import torch
    >>> repair(lambda x: x[:, 0], torch.tensor([[3.0, 1.0, 2.0]])).after.passed
    True
    >>> repair(lambda pos: pos[..., 2].amax(1), torch.randn(2, 5, 3), group="E3", checks=["rotation"]).after.passed
    True
    """
    motions = None if group is None else named_group(group)
    method = one_of("method", method, METHODS) if motions is None else _for_group(method, motions, samples, penalty)
    axes, returns, ordered = options.get("axes"), options.get("returns"), options.get("ordered", ())
    before = audit(model, inputs, output=output, seed=seed, group=group, **options)
    plain = is_plain_batch(inputs) and axes in (None, "b n _") and returns is None and not ordered and not motions
    said = output if motions else output and before.output
    given = Subject(model, inputs, Declared(axes, ordered, returns, said, group=motions, assume=options.get("assume")))
    repaired: nn.Module
    given.structure = prepared(given.structure, None if method == "birkhoff" else options.get("max_size"))[0]
    if axes is None and not (motions or isinstance(inputs, Batch)):
        _require_one_reading(before, given, seed)
    if method == "birkhoff":
        steps = whole_number("steps", steps, 1, MAX_STEPS)
        rate = number("learning_rate", learning_rate, positive=True)
        repaired = _fine_tuned(given, plain, penalty, steps, rate, seed)
    else:
        with examined(given, seed) as subject:
            if motions and subject.outputs.doubt:
                raise PermlabError(f"the {method} repair cannot run, since {subject.outputs.doubt}")
            if motions:
                repaired = OverMotions(subject, method, samples, seed)
            else:
                repaired = OverOrders(subject, plain, "sorted" if method == "canonical" else "all", samples, seed)
        if not plain:  # The parameters of the repaired model must not lead to another reading.
            options |= {"axes": subject.outputs.structure.declared, "returns": nested(subject.outputs.specs)}
            options["ordered"] = given.structure.schema.sequences or False
    try:
        after = audit(repaired, inputs, output=before.output, seed=seed, group=group, **options)
    except PermlabError as error:
        if isinstance(error.__cause__, PermlabError):  # The repair raised it, and the user's model did not.
            raise PermlabError(f"the {method} repair cannot run: {error.__cause__}") from error
        raise
    return Repair(repaired, method, before, after, repaired.note if isinstance(repaired, OverMotions) else "")


def _require_one_reading(before: Report, given: Subject, seed: int) -> None:
    """Ask for `axes` if the model may be correct and only misread, since a repair would then change right answers."""
    finding = next((each for each in before.findings if each.kind == "order"), None)
    if not (finding and finding.remedy and finding.remedy.startswith("pass axes=")):
        return
    # One array is documented as (batch, n, ...). A model that takes another n does not hold its channels there.
    if len(given.structure.schema.fields) == 1:
        with examined(given, seed) as subject, suppress(NotRun):
            axis = finding.witness.axis
            resized = other_batches(subject.structure, subject.given, [axis]).get(axis)
            if resized and subject.leaves(resized):
                return
    raise PermlabError(
        "cannot tell whether the model depends on order, or its inputs were misread; pass one of these lines\n"
        f"  {finding.remedy.removeprefix('pass ')}  # the model passes the orders tried\n"
        f"  {given.structure.reading}  # the model depends on order, and the repair will change its answers"
    )


def _for_group(method: str, group: Group, samples: int | None, penalty: Birkhoff | None) -> str:
    """Check the arguments of a repair with a group, and return its method."""
    if penalty or (method := one_of("method", method, [*_WITH_A_GROUP, "birkhoff"])) == "birkhoff":
        raise PermlabError(
            'the Birkhoff penalty acts on orders; with a group choose "frames" or "average", or train with tangent_prop'
        )
    if samples is not None:
        whole_number("samples", samples, 1, MAX_SAMPLES)
    if method == "canonical" and (group.finite or samples):  # That is the default.
        return "average"
    if method == "frames" and (group.finite or samples):
        cause = f"{group} is finite" if group.finite else "frames are not sampled"
        raise PermlabError(f'{cause}; pass method="average"')
    if _WITH_A_GROUP[method] == "average" and not (group.finite or samples):
        raise PermlabError(f'{group} has infinitely many elements; pass samples=100, or the exact method="frames"')
    return _WITH_A_GROUP[method]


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
        if all(map(is_discrete, subject.leaves(subject.given).values())):
            raise PermlabError("integers have no gradient to fine-tune on; return the scores, or choose another method")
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
            distance = (_rows(reader.read(cpu_leaves(result), examples)) - targets).norm(dim=1).mean()
            optimiser.zero_grad()
            ((distance + cost.cpu()) / scale).backward()
            optimiser.step()
            schedule.step()
    tuned.zero_grad()
    return tuned


def _rows(outputs: Iterable[dict[str, Tensor]]) -> Tensor:
    """One row for each example's outputs, filled up with zeros."""
    return nn.utils.rnn.pad_sequence([torch.cat([*each.values()]) for each in outputs], batch_first=True)
