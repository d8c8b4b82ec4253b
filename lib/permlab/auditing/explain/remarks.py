"""What does not fail an audit: different inputs that the model confuses, and what may hide a fault."""

from collections.abc import Iterator
from contextlib import suppress

import torch
from torch import Tensor

from permlab.auditing.probes import tying
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Judge, Trial
from permlab.auditing.runtime.scale import size_of
from permlab.auditing.runtime.subject import NotRun
from permlab.calling import Example
from permlab.calling.sandbox import Sandbox

_ROUNDING_UNITS, _LEAST_TOLERANCE = 16, 1e-10
"""Two outputs count as equal if their relative difference is within one of these."""
_OTHER_EXAMPLES = 3
_MOVE_OF_A_CONSTANT = 0.1


def confuses(context: Context, first: Example, second: Example) -> bool:
    """Whether the model gives two examples the same output, up to rounding errors."""
    with suppress(NotRun):
        outputs = (context.subject.run(context.alone(example))[example.name] for example in (first, second))
        return size_of(*outputs) <= max(_LEAST_TOLERANCE, _ROUNDING_UNITS * context.subject.rounding)
    return False


def ignores_input(context: Context) -> bool:
    """Whether the model gives the same output for several different examples."""
    example, axis = context.given[0].trimmed(), context.given[0].schema.main
    if context.subject.outputs.totals:  # The loss of one example alone may well be a constant.
        return False
    others = (context.variants.redrawn(example) for _ in range(_OTHER_EXAMPLES))
    known = (*context.given[1 : 1 + _OTHER_EXAMPLES], *context.larger.get(axis, ())[:1])
    return all(confuses(context, example, other) for other in (*known, *others))


def blind_spots(context: Context) -> Iterator[str]:
    """Different sets or graphs that get the same output."""
    axis = context.given[0].schema.main
    larger, variants = context.larger.get(axis, ()), context.variants
    example = max(context.given, key=lambda each: each.size(axis)).trimmed()
    n, is_graph = example.size(axis), example.schema.connections(axis)
    if not is_graph and any(each.size(axis) >= 2 * n for each in larger):
        if n > 1 and confuses(context, example, example.extended(axis, torch.tensor([0, 0, n - 1]))):
            yield "It ignores multiplicities, as a maximum does: repeating some elements leaves the output unchanged."
        elif confuses(context, example, example.extended(axis, torch.arange(n))):
            yield "It sees proportions but not counts, as a mean does: a set and its double give the same output."
    if is_graph and larger:
        pairs = {
            "a hexagon with two triangles": (_circulant(6, 1), _circulant(6, 2)),
            "the CSL graphs on 11 nodes with skips of 2 and 3": (_circulant(11, 1, 2), _circulant(11, 1, 3)),
        }
        confused = []
        for name, (first, second) in pairs.items():
            blank = tying.constant(variants.fresh(axis, int(first.max()) + 1), axis)
            if confuses(context, *(variants.rewired(blank, axis, links, alike=True) for links in (first, second))):
                confused.append(name)
        if confused:
            yield f"With equal node features it confuses {', and '.join(confused)}, as all plain message passing does."


def _circulant(n: int, *skips: int) -> Tensor:
    """The `(2, edges)` edges of the graph on n nodes that joins each node i to i + skip, for each skip."""
    nodes = torch.arange(n)
    return torch.cat([torch.stack([nodes, (nodes + skip) % n]) for skip in skips], 1)


def own_rounding(context: Context, trials: list[Trial]) -> float | None:
    """The largest difference that some passed trials show in the model's own precision. None if none runs in it."""
    sizes = []
    with context.subject.natively():
        judge = Judge(context.subject, 0)
        for trial in trials:
            with suppress(NotRun):
                first, second = judge.outputs(trial, reuse=True)
                sizes += [size_of(first[name], second[name]) for name in first if name in second]
    return max(sizes, default=None)


def moved_constants(sandbox: Sandbox, generator: torch.Generator) -> dict[Tensor, Tensor]:
    """Other values for the trainable tensors that still hold one constant, as a table of zeros or a new norm does."""
    values = {}
    for module in sandbox.layers:
        trainable = [tensor for tensor in module.parameters(recurse=False) if tensor.requires_grad]
        statistics = [tensor for name, tensor in module.named_buffers(recurse=False) if name.startswith("running_")]
        for tensor in (*trainable, *statistics):
            data = sandbox.source(tensor)
            if data is not None and data.is_floating_point() and data.numel() and data.min() == data.max():
                values[tensor] = data + _MOVE_OF_A_CONSTANT * torch.rand(data.shape, generator=generator).to(data)
    return values
