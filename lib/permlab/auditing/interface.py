"""`audit`, and the assertions that use it in a test."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from warnings import warn

from torch import nn

from permlab._core import MAX_SEED, PermlabError, as_generator, number, one_of, whole_number
from permlab.auditing.alternatives import require_found, unpadded_axes
from permlab.auditing.preparing import materialise, pin_if_unplaced, prepared
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import TOLERANCE, Judge
from permlab.auditing.probes.variants import Variants
from permlab.auditing.procedure import Procedure
from permlab.auditing.report import Report
from permlab.auditing.runtime.budget import INTERRUPTED, Budget
from permlab.auditing.runtime.subject import examined
from permlab.auditing.symmetry import SYMMETRIES
from permlab.calling import OUTPUTS, Declared, Points, Subject, read_inputs, written
from permlab.calling.coordinates import role_of
from permlab.calling.declarations import Axes
from permlab.calling.structure import ASSUMPTIONS
from permlab.symmetry import Group, named_group

_ONLY_ORDER = (
    'Equivariance was tested only for the order of the elements. For rotations, pass a group, as in group="E3". '
    "To test order alone, name the kinds in checks."
)
_LARGEST_LIMIT = 10**9
_SECONDS_BEFORE_THE_BAR = 2


def audit(
    model: Callable[..., object],
    inputs: object,
    *,
    axes: Axes = None,
    returns: Axes = None,
    ordered: bool | str | Collection[str] = (),
    assume: str | None = None,
    group: str | None = None,
    checks: str | Iterable[str] | None = None,
    training: bool = False,
    max_calls: int | None = None,
    max_size: int | None = None,
    output: str | None = None,
    tolerance: float = TOLERANCE,
    seed: int = 0,
    progress: bool | Callable[[float], object] = True,
) -> Report:
    """Test whether a model depends on order, on padding, on the rest of its batch, or on chance.

    With `group`, it also tests rotations, reflections and translations.

    For each fault, the report gives the smallest input found that shows it, and the layer that causes it. The model
    runs in evaluation mode and, if it allows that, in float64. It is left unchanged. docs/audit.md is the guide.

    Args:
        model: An `nn.Module`, or any function.
        inputs: One batch, in the form that the model takes. A tuple is passed as `model(*inputs)`, and a mapping as
            `model(**inputs)`. It may also be one array of shape `(batch, n, ...)`, `Sets`, `Graphs`, or a graph or
            batch of PyTorch Geometric.
        axes: The meaning of each axis, nested in the same way as `inputs`. Each tensor gets a string with one name for
            each axis, as in `"b n _"`. `b` is the batch axis, `_` is an axis to leave alone, and any other name is a
            set of elements. `Mask`, `Lengths` and `Index` declare tensors that are not data, and None passes an
            argument unchanged. By default the axes are inferred.
        returns: The same for the outputs. `""` declares one number for the whole batch. By default it is inferred.
        ordered: The names of the axes whose order is meant to matter, as in `"t"`, or True for all axes. They are never
            reordered.
        assume: What the inputs hold where the audit cannot tell. With `"padding"`, a run of one value at an end is
            padding. With `"documents"`, blocks of equal ids mark packed documents. With `"data"`, neither holds.
            If the inputs show no such padding or documents, that is an error.
        group: `"SO3"`, `"O3"`, `"SE3"` or `"E3"` for points in space, the same with 2 in the plane, or `"C4"`, `"D4"`
            or `"flip"` for images. It adds the kinds `"rotation"`, `"reflection"` and `"translation"`, as far as the
            group has them. `Points`, `Vectors`, `Irreps` and `Image` declare what turns, in `axes` and `returns`. By
            default that is inferred. Without a group, none of these kinds is tested.
        checks: The kinds of fault to look for, among `"order"`, `"edge-order"`, `"ties"`, `"padding"`, `"batch"` and
            `"random"`. The default is all of them. Leave out `"random"` if the model is meant to be random. The
            kinds of `group` are added, unless some of them are named here.
        training: Whether to test training mode too: its outputs, its losses and the gradients of the parameters.
        max_calls: The largest number of calls of the model. If that is too few, the report is partial.
        max_size: The largest number of positions along an axis of any example that the model gets.
        output: `"invariant"` if the model gives one answer for each example, or `"equivariant"` if it gives one row for
            each element. By default it is inferred. With a `group`, `"invariant"` also means that no undeclared
            output turns.
        tolerance: Changes below this are ignored. It is relative to the largest entry of an example's output.
        seed: Fixes the orders and the examples that are tried.
        progress: Whether a long audit shows a progress bar, or a function that is called with the fraction of the work
            that is done.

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
    >>> audit(lambda pos: pos.square().sum((1, 2)), torch.randn(2, 5, 3), group="E3").verdict
    '1 finding (translation)'
    """
    if not callable(model):
        raise PermlabError(
            f"the model is a {type(model).__name__}, which cannot be called; pass a module or a function"
        )
    motions = None if group is None else named_group(group)
    output, checks = None if output is None else one_of("output", output, OUTPUTS), _kinds(checks, motions)
    tolerance, seed = number("tolerance", tolerance, most=1), whole_number("seed", seed, 0, MAX_SEED)
    max_calls = None if max_calls is None else whole_number("max_calls", max_calls, 1, _LARGEST_LIMIT)
    max_size = None if max_size is None else whole_number("max_size", max_size, 1, _LARGEST_LIMIT)
    assume = None if assume is None else one_of("assume", assume, ASSUMPTIONS)
    given = Subject(
        model, inputs, Declared(axes, ordered, returns, output, losses=bool(training), assume=assume, group=motions)
    )
    require_found(assume, given.structure)
    given.structure, warnings = prepared(given.structure, max_size)
    name = type(model).__name__ if isinstance(model, nn.Module) else getattr(model, "__name__", type(model).__name__)

    with _progress_bar(progress) as (on_call, on_step):
        budget = Budget(max_calls, max_size, on_call)
        materialise(given, budget, seed)
        with examined(given, seed, budget, random="random" not in checks) as subject:
            with budget.until_stopped():
                warnings += pin_if_unplaced(subject)
            judge = Judge(subject, tolerance)
            context = Context(judge, Variants(subject.given, as_generator(seed)), checks)
            procedure = Procedure(context, bool(training), on_step)
            procedure.run()
    structure = subject.outputs.structure  # It may have more inputs turn than the names have said.
    warnings += [each for each in (*structure.warnings, *subject.outputs.warnings) if each not in warnings]
    tolerated = judge.largest_ignored if judge.largest_ignored > Judge(subject, TOLERANCE).floor else 0.0
    return Report(
        model="a function" if name == "<lambda>" else name,
        inputs=given.structure.description,
        output=subject.outputs.kind,
        findings=procedure.findings,
        coverage=procedure.coverage,
        warnings=warnings + context.warnings,
        notes=[*given.structure.notes, *context.notes],
        precision=str(subject.precision).removeprefix("torch."),
        tolerance=judge.floor,
        rounding=max(judge.largest_rounding, 0.0 if tolerated else judge.largest_ignored),
        seed=seed,
        reading=f"{structure.reading}, returns={written(subject.outputs.returns)}",
        training=bool(training),
        calls=budget.calls,
        own_precision=str(subject.dtype).removeprefix("torch."),
        own_rounding=None if tolerated else procedure.own_rounding,
        undecided=procedure.undecided,
        tolerated=tolerated,
        expected_kind=procedure.expected.kind if procedure.expected else "",
        side_effects=tuple(procedure.side_effects),
        group=motions.name if motions else "",
        unpadded=unpadded_axes(given.structure),
        unpacked=bool(given.structure.schema.sequences) and not given.structure.packed,
    )


def assert_invariant(
    model: Callable[..., object], inputs: object, *, tolerance: float = TOLERANCE, seed: int = 0, **options: Any
) -> Report:
    """Assert, in a test, that a model with one answer for each example passes `audit`.

    With `group`, its outputs must also stay the same under that group, unless `returns` says that they turn.

    Args:
        model: An `nn.Module`, or any function.
        inputs: One batch, in the form that the model takes, as for `audit`.
        tolerance: Changes below this are ignored. It is relative to the largest entry of an example's output.
        seed: Fixes the orders and the examples that are tried.
        **options: Other arguments of `audit`, such as `axes`, `group` or `checks`, but not `output`.

    Returns:
        The `Report`, if the model passes. Its warnings are also raised as Python warnings.

    Raises:
        AssertionError: If the audit finds a fault or is inconclusive. The message is the whole report.

    >>> assert_invariant(lambda x: x.sum(1), [[3.0, 1.0, 2.0]]).verdict
    'passed'
    """
    __tracebackhide__ = True
    return _require_pass(audit(model, inputs, output="invariant", tolerance=tolerance, seed=seed, **options))


def assert_equivariant(
    model: Callable[..., object], inputs: object, *, tolerance: float = TOLERANCE, seed: int = 0, **options: Any
) -> Report:
    """Assert, in a test, that a model with one output row for each element passes `audit`.

    When the elements are reordered, the rows of the output must be reordered in the same way. That is all that it
    tests of equivariance, unless it gets a `group`. With one, vectors among the outputs must turn with the inputs.

    Args:
        model: An `nn.Module`, or any function.
        inputs: One batch, in the form that the model takes, as for `audit`.
        tolerance: Changes below this are ignored. It is relative to the largest entry of an example's output.
        seed: Fixes the orders and the examples that are tried.
        **options: Other arguments of `audit`, such as `axes`, `group` or `checks`, but not `output`.

    Returns:
        The `Report`, if the model passes. Its warnings are also raised as Python warnings.

    Raises:
        AssertionError: If the audit finds a fault or is inconclusive. The message is the whole report.

    >>> assert_equivariant(lambda x: x - x.mean(1, keepdim=True), [[3.0, 1.0, 2.0]]).verdict
    'passed'
    """
    __tracebackhide__ = True
    report = audit(model, inputs, output="equivariant", tolerance=tolerance, seed=seed, **options)
    if not report.group:
        # The word is best known for rotations. A test that passes prints nothing, so points get a warning.
        has_points = options.get("checks") is None and _names_points(model, inputs, options.get("axes"))
        (report.warnings if has_points else report.notes).append(_ONLY_ORDER)
    return _require_pass(report)


def _names_points(model: Any, inputs: Any, axes: Axes) -> bool:
    """Whether the name and the shape of an input say that it holds points in space."""
    with suppress(PermlabError):
        fields = read_inputs(inputs, axes, model=model, group="E3").schema.fields
        return any(isinstance(field.spec, Points) and role_of(key) == "points" for key, field in fields.items())
    return False


def _require_pass(report: Report) -> Report:
    __tracebackhide__ = True
    if report.undecided == INTERRUPTED:  # Ctrl-C must end a run of tests, and not only fail one of them.
        raise KeyboardInterrupt
    if not report.passed:
        raise AssertionError(str(report))
    for warning in report.warnings:
        warn(f"Audit of {report.model}: {warning}", stacklevel=3)
    return report


def _kinds(checks: str | Iterable[str] | None, group: Group | None) -> list[str]:
    symmetries = sorted(SYMMETRIES.values(), key=lambda each: each.rank)
    of_the_group = [each.kind for each in symmetries if each.belongs_to(group)]
    if checks is None:
        return [each.kind for each in symmetries if each.by_default] + of_the_group
    known = dict.fromkeys(each.kind for each in symmetries)
    names = checks.replace(",", " ").split() if isinstance(checks, str) else checks
    if not isinstance(names, Iterable) or not (kinds := [one_of("check", name, known) for name in names]):
        raise PermlabError(f"checks is {checks!r}; name at least one of {', '.join(known)}")
    for kind in (kind for kind in kinds if SYMMETRIES[kind].moves and kind not in of_the_group):
        raise PermlabError(f'checks names {kind!r}; pass a group that has such motions too, as in group="E3"')
    return kinds if set(kinds) & set(of_the_group) else kinds + of_the_group


@contextmanager
def _progress_bar(
    progress: bool | Callable[[float], object],
) -> Iterator[tuple[Callable[[], object], Callable[[float], object]]]:
    """Yields a function to call at each call of the model, and one that takes the share of the steps that are done."""
    if callable(progress) or not progress:
        yield lambda: None, progress or (lambda share: None)
        return
    from tqdm.auto import tqdm

    layout = "Auditing: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(total=1, bar_format=layout, delay=_SECONDS_BEFORE_THE_BAR, miniters=0, leave=False, disable=None) as bar:
        calls = iter(range(1, _LARGEST_LIMIT))

        def on_call() -> None:
            bar.set_postfix_str(f"{next(calls)} calls", refresh=False)
            bar.update(0)

        yield on_call, lambda share: bar.update(share - bar.n)
