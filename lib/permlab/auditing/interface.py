"""`audit`, and the assertions that keep its verdict as a test."""

import copy
from itertools import chain
from typing import Any

import torch
from torch import nn

from permlab._core import MAX_SEED, PermlabError, as_generator, borrowed_generators, number, one_of, whole_number
from permlab._core.parsing import plural
from permlab.auditing.inputs.examples import Examples
from permlab.auditing.inputs.formats import Format, arguments, split
from permlab.auditing.procedure import PROBES, Procedure
from permlab.auditing.report import KINDS, Report
from permlab.auditing.runtime.subject import examined

TOLERANCE = 1e-7
MAX_EXAMPLES = 4096
OUTPUT_KINDS = ("invariant", "equivariant")


def audit(model: Any, inputs: Any, *, output: str = "invariant", tolerance: float = TOLERANCE, seed: int = 0) -> Report:
    """Find what a model's output depends on that it should not, with the smallest case and the layer at fault.

    The model is judged in evaluation mode and, where it allows, in float64. It is left as it was.

    Args:
        model: Any callable. It is called as `model(x)`, `model(x, mask)`, `model(x, adj)`, `model(x, adj, mask)` or
            `model(batch)`, as the inputs suggest. For another signature pass a function that calls it.
        inputs: One batch: an array of shape `(batch, n, ...)`, `Sets`, `Graphs`, or a PyG `Batch` or `Data`.
        output: `invariant` for one answer for each example, or `equivariant` for a row for each element. Beside such
            rows, the model may return tensors with one answer for each example.
        tolerance: Smaller changes, relative to the largest entry of an example's output, are let pass.

    >>> x = torch.tensor([[3.0, 1.0, 2.0]])
    >>> audit(lambda x: x.sum(1), x).passed
    True
    >>> audit(lambda x: x[:, 0], x).findings[0].witness.description
    'swap elements 0 and 1 of a set of 2 elements'
    """
    if not callable(model):
        raise PermlabError(
            f"the model is a {type(model).__name__}, which cannot be called; pass a module or a function"
        )
    output = one_of("output", output, OUTPUT_KINDS)
    tolerance, seed = number("tolerance", tolerance, most=1), whole_number("seed", seed, 0, MAX_SEED)
    form, given = split(inputs)
    if len(given) > MAX_EXAMPLES:
        raise PermlabError(f"{len(given):,} examples pass the limit of {MAX_EXAMPLES:,}; one small batch is enough")
    name = type(model).__name__ if isinstance(model, nn.Module) else getattr(model, "__name__", type(model).__name__)

    with examined(_materialised(model, form, given, seed), form, given, output == "equivariant", seed) as subject:
        procedure = Procedure(subject, tolerance, as_generator(seed))
        procedure.run()
    return Report(
        model="a function" if name == "<lambda>" else name,
        inputs=_described(form, given),
        output=output,
        findings=[procedure.findings[kind] for kind in KINDS if kind in procedure.findings],
        coverage=[procedure.coverage[probe] for probe in PROBES],
        warnings=procedure.warnings,
        notes=procedure.notes,
        precision="float64" if subject.manner.wide else str(subject.dtype).removeprefix("torch."),
        tolerance=procedure.judge.floor,
        rounding=procedure.judge.largest_rounding,
        seed=seed,
    )


def assert_invariant(model: Any, inputs: Any, *, tolerance: float = TOLERANCE, seed: int = 0) -> Report:
    """Fail a test, with the witness and the layer in the message, unless the model passes `audit`."""
    __tracebackhide__ = True
    return _required(audit(model, inputs, tolerance=tolerance, seed=seed))


def assert_equivariant(model: Any, inputs: Any, *, tolerance: float = TOLERANCE, seed: int = 0) -> Report:
    """The same for a model that gives a row for each element, which must move with its element."""
    __tracebackhide__ = True
    return _required(audit(model, inputs, output="equivariant", tolerance=tolerance, seed=seed))


def _required(report: Report) -> Report:
    __tracebackhide__ = True
    if not report.passed:
        raise AssertionError(str(report))
    return report


def _materialised(model: Any, form: Format, given: Examples, seed: int) -> Any:
    """A module whose first call creates its parameters is audited as a copy that has had that call."""
    tensors = chain(model.parameters(), model.buffers()) if isinstance(model, nn.Module) else ()
    if not any(map(nn.parameter.is_lazy, tensors)):
        return model
    twin = copy.deepcopy(model).eval()
    with borrowed_generators(seed), torch.no_grad():
        twin(*arguments(form.join(given)))
    return twin


def _described(form: Format, given: Examples) -> str:
    sizes = sorted({example.size for example in given})
    span = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
    whole, parts = ("graph", "nodes") if given[0].is_graph else ("set", "elements")
    return f"{plural(len(given), whole)} of {span} {parts}{', with a mask' * form.masked}"
