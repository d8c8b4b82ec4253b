"""What does not fail an audit: different inputs that the model confuses, and faults that training may wake."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from permlab.auditing.inputs.examples import Example
from permlab.auditing.probes.probes import Probes
from permlab.auditing.probes.trials import Judge, size_of
from permlab.auditing.runtime.sandbox import Sandbox
from permlab.auditing.runtime.subject import NotRun


def confuses(judge: Judge, probes: Probes, first: Example, second: Example) -> bool:
    with suppress(NotRun):
        outputs = (judge.subject.run(probes.alone(example))[example.name] for example in (first, second))
        return size_of(*outputs) <= max(1e-10, 16 * judge.subject.rounding)
    return False


def ignores_input(judge: Judge, probes: Probes) -> bool:
    example = probes.given[0].trimmed()
    others = (probes.variants.fresh(example.size) for _ in range(3))
    return all(confuses(judge, probes, example, other) for other in (*probes.given[1:4], *probes.grown[:1], *others))


def blind_spots(judge: Judge, probes: Probes) -> Iterator[str]:
    example, variants = max(probes.given, key=lambda each: each.size).trimmed(), probes.variants
    if not example.is_graph and any(each.size >= 2 * example.size for each in probes.grown):
        rows = torch.arange(example.size)
        if example.size > 1 and confuses(judge, probes, example, _repeating(example, [*rows, 0, 0, example.size - 1])):
            yield "It ignores multiplicities, as a maximum does: repeating some elements leaves the output unchanged."
        elif confuses(judge, probes, example, _repeating(example, [*rows, *rows])):
            yield "It sees proportions but not counts, as a mean does: a set and its double give the same output."
    if example.is_graph and probes.grown:
        pairs = {
            "a hexagon with two triangles": (_circulant(6, 1), _circulant(6, 2)),
            "the CSL graphs on 11 nodes with skips of 2 and 3": (_circulant(11, 1, 2), _circulant(11, 1, 3)),
        }
        confused = []
        for name, (first, second) in pairs.items():
            blank = variants.fresh(int(first.max()) + 1)
            blank = blank.with_nodes(**{key: values[:1].expand_as(values) for key, values in blank.nodes.items()})
            if confuses(judge, probes, *(variants.rewired(blank, links, alike=True) for links in (first, second))):
                confused.append(name)
        if confused:
            yield f"With equal node features it confuses {', and '.join(confused)}, as all plain message passing does."


def _repeating(example: Example, rows: list[Tensor | int]) -> Example:
    nodes = {key: values[torch.tensor(rows)] for key, values in example.nodes.items()}
    return replace(example, size=len(rows), slots=torch.arange(len(rows)), nodes=nodes)


def _circulant(n: int, *skips: int) -> Tensor:
    nodes = torch.arange(n)
    return torch.cat([torch.stack([nodes, (nodes + skip) % n]) for skip in skips], 1)


def woken(sandbox: Sandbox, generator: torch.Generator) -> dict[Tensor, Tensor]:
    """Other values for the trainable tensors that still hold one constant, as a table of zeros or a new norm does."""
    values = {}
    for module in sandbox.layers:
        trainable = [tensor for tensor in module.parameters(recurse=False) if tensor.requires_grad]
        statistics = [tensor for name, tensor in module.named_buffers(recurse=False) if name.startswith("running_")]
        for tensor in (*trainable, *statistics):
            data = sandbox.source(tensor)
            if data is not None and data.is_floating_point() and data.numel() and data.min() == data.max():
                values[tensor] = data + 0.1 * torch.rand(data.shape, generator=generator).to(data)
    return values
