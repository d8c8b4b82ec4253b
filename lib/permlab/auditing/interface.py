"""`audit`, and the assertions that keep its verdict as a test."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from permlab._core import MAX_SEED, PermlabError, as_generator, number, one_of, whole_number
from permlab.auditing.preparing import materialised, pin_if_unplaced, prepared
from permlab.auditing.procedure import Procedure
from permlab.auditing.report import KINDS, Report
from permlab.auditing.runtime.budget import INTERRUPTED, Budget
from permlab.auditing.runtime.subject import Expectation, examined
from permlab.symmetry.structure import OUTPUTS, read_inputs, written

TOLERANCE = 1e-7
_LARGEST_CAP = 10**9
_SECONDS_BEFORE_THE_BAR = 2


def audit(
    model: Any,
    inputs: Any,
    *,
    axes: Any = None,
    returns: Any = None,
    ordered: bool | str | Collection[str] = (),
    checks: str | Iterable[str] | None = None,
    training: bool = False,
    max_calls: int | None = None,
    max_size: int | None = None,
    output: str | None = None,
    tolerance: float = TOLERANCE,
    seed: int = 0,
    progress: bool | Callable[[float], object] = True,
) -> Report:
    """Find what a model's output depends on that it should not, with the smallest case and the layer at fault.

    The model is judged in evaluation mode and, where it allows, in float64. It is left as it was. docs/audit.md is
    the guide.

    Args:
        model: Any callable.
        inputs: One batch, as the model takes it. A tuple is passed as `model(*inputs)`, and a mapping as
            `model(**inputs)`. It may also be one array, `Sets`, `Graphs`, or a graph or batch of PyTorch Geometric.
        axes: Mirrors `inputs`, with a name for each axis of each tensor, as in `"b n _"`. `b` counts the examples,
            `_` is left alone, and any other name is a set of elements. `Mask`, `Lengths` and `Index` declare other
            tensors than data, and None passes an argument unchanged. Left out, it is inferred.
        returns: The same for the outputs. `""` is one number for the whole batch. Left out, it is inferred.
        ordered: The axes whose order is meant to matter, as in `"t"`, or True for all. They are never reordered.
        checks: The kinds of finding to look for, as in `("padding", "batch")`. Leaving out `random` says that
            randomness is intended.
        training: Whether to judge training mode too: its outputs, its losses and the parameters' gradients.
        max_calls: The model is never called more often. The report is partial if that is too few.
        max_size: The model never gets an example with more positions along an axis.
        output: `invariant` for one answer for each example, or `equivariant` for a row for each element. By default
            one array, `Sets`, `Graphs`, `Data` and `Batch` are to give an invariant output, and otherwise the shapes
            decide.
        tolerance: Smaller changes, relative to the largest entry of an example's output, are let pass.
        seed: Fixes the orders and the examples that are tried.
        progress: Whether a long audit shows a bar, or a function that takes the share of the work that is done.

    Returns:
        A `Report`. After Ctrl-C it holds what had been found until then.

    >>> import torch
    >>> x = torch.tensor([[3.0, 1.0, 2.0]])
    >>> audit(lambda x: x.sum(1), x).passed
    True
    >>> audit(lambda x: x[:, 0], x).findings[0].witness.description
    'swap elements 0 and 1 of a set of 2 elements'
    >>> audit(lambda x, lengths: x[:, -1], (x, torch.tensor([2])), ordered=True).verdict
    '1 finding (padding)'
    """
    if not callable(model):
        raise PermlabError(
            f"the model is a {type(model).__name__}, which cannot be called; pass a module or a function"
        )
    output, checks = None if output is None else one_of("output", output, OUTPUTS), _kinds(checks)
    tolerance, seed = number("tolerance", tolerance, most=1), whole_number("seed", seed, 0, MAX_SEED)
    max_calls = None if max_calls is None else whole_number("max_calls", max_calls, 1, _LARGEST_CAP)
    max_size = None if max_size is None else whole_number("max_size", max_size, 1, _LARGEST_CAP)
    structure, warnings = prepared(read_inputs(inputs, axes, ordered, model), max_size)
    name = type(model).__name__ if isinstance(model, nn.Module) else getattr(model, "__name__", type(model).__name__)
    expectation = Expectation(output, returns, losses=bool(training), random="random" not in checks)

    with _progress_bar(progress) as (on_call, on_step):
        budget = Budget(max_calls, max_size, on_call)
        with examined(materialised(model, structure, budget, seed), structure, expectation, seed, budget) as subject:
            with budget.until_stopped():
                warnings += pin_if_unplaced(subject)
            procedure = Procedure(subject, checks, bool(training), tolerance, as_generator(seed), on_step)
            procedure.run()
    own_precision = str(subject.dtype).removeprefix("torch.")
    return Report(
        model="a function" if name == "<lambda>" else name,
        inputs=structure.description,
        output=subject.outputs.kind,
        findings=[procedure.findings[kind] for kind in KINDS if kind in procedure.findings],
        coverage=procedure.coverage,
        warnings=warnings + procedure.warnings,
        notes=procedure.notes,
        precision="float64" if subject.style.wide else own_precision,
        tolerance=procedure.judge.floor,
        rounding=procedure.judge.largest_rounding,
        seed=seed,
        reading=f"{structure.reading}, returns={written(subject.outputs.returns)}",
        training=bool(training),
        calls=budget.calls,
        own_precision=own_precision,
        own_rounding=procedure.own_rounding,
        undecided=procedure.undecided,
    )


def assert_invariant(model: Any, inputs: Any, *, tolerance: float = TOLERANCE, seed: int = 0, **options: Any) -> Report:
    """Fail a test, with the witness and the layer in the message, unless the model passes `audit`.

    Args:
        model, inputs, tolerance, seed, options: As for `audit`, except `output`.

    Returns:
        The `Report` of the pass.

    >>> assert_invariant(lambda x: x.sum(1), [[3.0, 1.0, 2.0]]).verdict
    'passed'
    """
    __tracebackhide__ = True
    return _required(audit(model, inputs, output="invariant", tolerance=tolerance, seed=seed, **options))


def assert_equivariant(
    model: Any, inputs: Any, *, tolerance: float = TOLERANCE, seed: int = 0, **options: Any
) -> Report:
    """The same for a model that gives a row for each element, which must move with its element.

    >>> assert_equivariant(lambda x: x - x.mean(1, keepdim=True), [[3.0, 1.0, 2.0]]).verdict
    'passed'
    """
    __tracebackhide__ = True
    return _required(audit(model, inputs, output="equivariant", tolerance=tolerance, seed=seed, **options))


def _required(report: Report) -> Report:
    __tracebackhide__ = True
    if report.undecided == INTERRUPTED:  # Ctrl-C must end a run of tests, and not only fail one of them.
        raise KeyboardInterrupt
    if not report.passed:
        raise AssertionError(str(report))
    return report


def _kinds(checks: str | Iterable[str] | None) -> list[str]:
    if checks is None:
        return list(KINDS)
    names = checks.replace(",", " ").split() if isinstance(checks, str) else checks
    if not isinstance(names, Iterable) or not (kinds := [one_of("check", name, KINDS) for name in names]):
        raise PermlabError(f"checks is {checks!r}; name at least one of {', '.join(KINDS)}")
    return kinds


@contextmanager
def _progress_bar(
    progress: bool | Callable[[float], object],
) -> Iterator[tuple[Callable[[], object], Callable[[float], object]]]:
    """Yields a function to call at each call of the model, and one that takes the share of the steps that are done."""
    if progress is not True:
        yield lambda: None, progress or (lambda share: None)
        return
    from tqdm.auto import tqdm

    layout = "Auditing: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(total=1, bar_format=layout, delay=_SECONDS_BEFORE_THE_BAR, miniters=0, leave=False, disable=None) as bar:
        calls = iter(range(1, _LARGEST_CAP))

        def on_call() -> None:
            bar.set_postfix_str(f"{next(calls)} calls", refresh=False)
            bar.update(0)

        yield on_call, lambda share: bar.update(share - bar.n)
