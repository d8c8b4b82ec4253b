"""Finding the layer where a fault first appears.

Both inputs of a trial are run, and the tensors that enter and leave each layer are compared. Where they first
disagree, the tensor is marked with that place, and marks follow the data through every operation. A tensor that agrees
again loses its marks. The earliest mark that reaches the output names the layer, so a disagreement that is masked out
or sorted away later is not blamed.

A second trace then does the same for each operation in that layer's own code, to find the line at fault.
"""

import inspect
import linecache
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import debug_unwrap
from torch.utils.weak import WeakIdKeyDictionary

from permlab._core import private_apis, temporarily
from permlab.auditing.explain.agreement import Agreement, identical
from permlab.auditing.probes.trials import Effect, Judge
from permlab.auditing.runtime.arithmetic import EXPORTS, meets_ties, tensors_in, writes_in_place
from permlab.auditing.runtime.scale import Output, size_of
from permlab.auditing.runtime.subject import AuditedSubject, NotRun
from permlab.calling import Examples, as_real, leaves_of, named_leaves
from permlab.calling.sandbox import Layer

_RANDOM_TRIES = 60
"""A random model is traced up to this many times, until its two outputs differ."""
_ROUNDING_UNITS, _LEAST_TOLERANCE = 16, 1e-12
_FRACTION_OF_THE_FAULT, _MOST_TOLERANCE = 1e-3, 1e-6
"""Two tensors agree if they differ by a small fraction of the fault, or else only by rounding errors."""
_CALLER = "permlab.calling.subject"
_NOT_THE_USERS = ("torch.", "permlab.auditing.runtime.", "permlab.auditing.explain.", "contextlib.")

Visit = Callable[[tuple[nn.Module, str, int], list[Tensor]], None]


@dataclass(frozen=True)
class Operation:
    name: str
    """The name of the torch function, such as `softmax`."""
    file: str = ""
    line: int = 0
    """The innermost line outside torch that has led to the operation. It is 0 if there is none."""
    module: nn.Module | None = None
    """The innermost module of which a method is running. Hooks do not see a method such as `encode`."""
    method: str = ""

    @property
    def description(self) -> str:
        """As in `model.py:12, softmax in: weights = scores.softmax(1)`."""
        name, code = self.name.strip("_"), linecache.getline(self.file, self.line).strip()
        return f"{Path(self.file).name}:{self.line}, {name}" + (f" in: {code}" if code else "") if self.line else name


@dataclass
class Trace:
    """Where a fault first appears, and how large it is after each layer."""

    culprit: Layer | None = None
    """The layer at fault. It is None for code outside every module."""
    deviations: Sequence[tuple[Layer, float]] = ()
    """How much each layer's output differs between the two runs, in the order in which the layers finish."""
    moment: float = math.inf
    """How many times a layer had been entered or left when the fault appeared."""
    by_ties: bool = False
    """Whether the earliest mark is that of a choice among equal scores."""
    module: nn.Module | None = None
    """The module that was running when the earliest mark was made."""
    operation: Operation | None = None
    supplier: nn.Module | None = None
    """The layer that computed the indices or the mask which that operation read. Those show a fault only in use."""


def earliest_trace(
    judge: Judge, effects: Sequence[Effect], agreement: Callable[[Effect], Agreement]
) -> tuple[Trace, Effect]:
    """The trace in which a fault appears earliest, and the effect that gave it."""
    traces = [(trace(judge, effect, agreement(effect)), effect) for effect in effects]
    return min(traces, key=lambda pair: pair[0].moment)


def trace(judge: Judge, effect: Effect, agreement: Agreement, layer_trace: Trace | None = None) -> Trace:
    """Find the layer at fault or, given the `layer_trace` that has found it, the operation."""
    subject, trial = judge.subject, effect.trial
    for _ in range(_RANDOM_TRIES if trial.symmetry.by_chance else 1):
        tracer = _Tracer(subject, effect, agreement, layer_trace)
        subject.sandbox.reset()  # Within a run, a reset would remove the hooks.
        try:
            other = agreement.other_trial(trial)
            for examples in (other.before, other.after) if other else ():
                tracer.run_and_record(examples)
                tracer.others.append(tracer.recorded)
                subject.sandbox.reset()
            first = tracer.run_and_record(trial.before)
            if judge.starts_afresh(trial):
                subject.sandbox.reset()
            with tracer.visiting(tracer.compare), tracer.marking():
                second = subject.run(trial.after, fresh=False, totals=tracer.totals)
        except NotRun:
            break
        if size_of(first[effect.name], second[effect.name]):
            break
    if not tracer.reaching and (stricter := agreement.stricter()):
        return trace(judge, effect, stricter, layer_trace)
    return tracer.result()


def _values(tensor: Tensor) -> Tensor:
    """A tensor's values as real numbers on the CPU, even from inside `vmap` or `grad`."""
    return as_real(debug_unwrap(tensor).detach()).cpu()


def _is_continuous(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


class _Tracer:
    """Records the tensors of the first run, and marks those of the second run that disagree with them."""

    def __init__(
        self, subject: AuditedSubject, effect: Effect, agreement: Agreement, layer_trace: Trace | None
    ) -> None:
        self.subject, self.agreement, self.layer_trace = subject, agreement, layer_trace
        self.totals = effect.trial.symmetry.compares_totals
        below_the_fault = min(effect.size * _FRACTION_OF_THE_FAULT, _MOST_TOLERANCE)
        self.tolerance = max(
            _ROUNDING_UNITS * subject.rounding, _LEAST_TOLERANCE, below_the_fault, agreement.least_tolerance
        )
        self.recorded: dict[tuple[Any, ...], list[Tensor]] = {}
        self.others: list[dict[tuple[Any, ...], list[Tensor]]] = []
        """The records of both runs of the agreement's other trial, if it has one."""
        self.operation_counts: Counter[Operation] = Counter()
        self.sources = WeakIdKeyDictionary()
        """For each tensor of integers, and each wrong mask, that a layer has computed: that layer."""
        self.running: list[tuple[nn.Module, list[Tensor]]] = []
        self.marks = WeakIdKeyDictionary()
        self.origins: list[Trace] = []
        """Where and when each mark was made. A mark is an index into this list."""
        self.escaped: defaultdict[nn.Module | None, frozenset[int]] = defaultdict(frozenset)
        """Marks on data that left torch, by the layer whose code took it out."""
        self.deviations: list[tuple[Layer, float]] = []
        self.visits = 0
        self.misordering_layers: list[nn.Module] = []
        """Layers whose output rows no longer follow their elements, although their input rows did."""
        self.following: list[bool] = []
        self.reaching: frozenset[int] = frozenset()

    @property
    def current(self) -> nn.Module | None:
        return self.running[-1][0] if self.running else None

    @contextmanager
    def visiting(self, visit: Visit) -> Iterator[None]:
        """Show `visit` the tensors that enter and leave each layer. Meanwhile `current` is the layer that made them."""
        calls: Counter[tuple[nn.Module, str]] = Counter()

        def show(module: nn.Module, side: str, values: Any) -> list[Tensor]:
            calls[module, side] += 1
            with temporarily(self.subject.arithmetic, paused=True):
                # Sorted by name, so that both runs list the tensors in the same order.
                tensors = [leaf for _, leaf in sorted(named_leaves(values), key=lambda named: repr(named[0]))]
                visit((module, side, calls[module, side]), tensors)
            return tensors

        def enter(module: nn.Module, args: Any, kwargs: Any) -> None:
            self.running.append((module, show(module, "in", (args, kwargs))))

        def leave(module: nn.Module, args: Any, output: Any) -> None:
            show(module, "out", output)
            self.running.pop()

        with ExitStack() as hooks:
            for module in self.subject.sandbox.layers:
                # A TorchScript module refuses its own hook methods, yet runs hooks when Python calls it.
                hooks.enter_context(nn.Module.register_forward_pre_hook(module, enter, prepend=True, with_kwargs=True))
                hooks.enter_context(nn.Module.register_forward_hook(module, leave))
            yield

    def run_and_record(self, examples: Examples) -> dict[int, Output]:
        self.recorded = {}
        self.operation_counts.clear()
        with self.visiting(self.record), temporarily(self.subject.arithmetic, observer=self.record_operation):
            return self.subject.run(examples, fresh=False, totals=self.totals)

    @contextmanager
    def marking(self) -> Iterator[None]:
        model = self.subject.model

        def watched(*args: Any, **kwargs: Any) -> Any:
            result = model(*args, **kwargs)
            self.reaching = self._marks_of(self._judged(result)) or self.escaped[None]
            return result

        def observe(name: str, args: Any, result: Any) -> None:
            self._pass_on(name, args, result)
            self._compare_operation(name, args, result)

        self.operation_counts.clear()
        with temporarily(self.subject, model=watched), temporarily(self.subject.arithmetic, observer=observe):
            yield

    def _judged(self, result: Any) -> list[Tensor]:
        """The returned tensors that the trial compares."""
        outputs = self.subject.outputs
        judged = (path for path in outputs.specs if self.totals or path not in outputs.totals)
        leaves = dict(named_leaves(result))
        return [leaves[path] for path in judged if path in leaves]

    def _running_operation(self, name: str) -> Operation:
        """Read the call stack, from the running operation up to the audit's call of the model.

        A layer may call back a method of a module around it. The operation then still belongs to the layer.
        """
        modules = self.subject.sandbox.layers.keys() - {module for module, _ in self.running[:-1]}
        frame, place, owner = inspect.currentframe(), None, None
        while frame and (package := frame.f_globals.get("__name__")) != _CALLER:
            code = frame.f_code
            if place is None and not f"{package}.".startswith(_NOT_THE_USERS):
                place = code.co_filename, frame.f_lineno
            first_argument = frame.f_locals.get(code.co_varnames[0]) if owner is None and code.co_argcount else None
            if isinstance(first_argument, nn.Module) and first_argument in modules:
                owner = first_argument, code.co_name
            frame = frame.f_back
        return Operation(name, *(place or ("", 0)), *(owner or (None, "")))

    def _operation_key(self, name: str) -> tuple[Operation, int] | None:
        """The running operation and how often it has run, if it is in the own code of the layer at fault."""
        if self.layer_trace is None or self.current is not self.layer_trace.module:
            return None
        operation = self._running_operation(name)
        self.operation_counts[operation] += 1
        return operation, self.operation_counts[operation]

    def record_operation(self, name: str, args: Any, result: Any) -> None:
        if key := self._operation_key(name):
            self.record(key, _results(name, args, result))

    def _compare_operation(self, name: str, args: Any, result: Any) -> None:
        if key := self._operation_key(name):
            earlier_marks = len(self.origins)
            self._check(key, _results(name, args, result), "out")
            supplier = next((self.sources[each] for each in tensors_in(args) if each in self.sources), None)
            for origin in self.origins[earlier_marks:]:
                origin.operation, origin.supplier = key[0], supplier

    def record(self, key: tuple[Any, ...], tensors: list[Tensor]) -> None:
        self.recorded[key] = [_values(tensor).clone() for tensor in tensors]

    def _check(self, key: Any, tensors: list[Tensor], side: str) -> tuple[list[float], list[bool | None]]:
        """Mark the tensors that disagree with their records, and clear those that agree.

        Returns the deviation of each tensor of real numbers, and whether each has followed the order.
        """
        deviations, follows, recorded = [], [], self.recorded.get(key, [])
        others = [records[key] for records in self.others if len(records.get(key, ())) == len(tensors)]
        for place, tensor in enumerate(tensors) if len(recorded) == len(tensors) else ():
            first, second = recorded[place], _values(tensor)
            deviation = self.agreement.deviation(first, second) if first.numel() and second.numel() else None
            if deviation is None:
                continue
            if len(others) == 2:
                deviation = max(deviation, self.agreement.beside(first, second, (others[0][place], others[1][place])))
            if _is_continuous(tensor):
                deviations.append(deviation)
            follows.append(self.agreement.follows(first, second, self.tolerance))
            in_place = follows[-1] or identical(first, second, self.tolerance)
            if deviation > self.tolerance or (follows[-1] is False and not in_place):  # Or rows are misplaced.
                self._disagrees(tensor, side)
            elif _is_continuous(tensor) and (in_place or not self.agreement.marks_choices):
                self.marks.pop(tensor, None)
        return deviations, follows

    def compare(self, key: tuple[nn.Module, str, int], tensors: list[Tensor]) -> None:
        module, side, _ = key
        self.visits += 1
        deviations, follows = self._check(key, tensors, side)
        if side == "in":
            self.following.append(True in follows)
            return
        for tensor in tensors:
            is_new = tensor not in self.sources and not any(tensor is given for given in self.running[-1][1])
            is_index = not _is_continuous(tensor) and tensor.dtype != torch.bool
            if is_new and (is_index or self.agreement.is_wrong_mask(_values(tensor))):
                self.sources[tensor] = module
        if self.following.pop() and False in follows:
            self.misordering_layers.append(module)
        if deviations:
            self.deviations.append((self.subject.sandbox.layers[module], max(deviations)))
            if max(deviations) <= self.tolerance and len(deviations) == len(tensors):
                for tensor in self.running[-1][1]:  # The output is right, so differing indices did no harm.
                    if not _is_continuous(tensor):
                        self.marks[tensor] = frozenset()
        if marks := self._marks_of([tensor for tensor in tensors if debug_unwrap(tensor) is not tensor]):
            caller = self.running[-2][0] if len(self.running) > 1 else None  # marks do not pass out of a vmap
            self.escaped[caller] |= marks

    def _disagrees(self, tensor: Tensor, side: str) -> None:
        if tensor in self.marks and (self.marks[tensor] or not _is_continuous(tensor)):
            return
        opaque = isinstance(self.current, torch.jit.ScriptModule)
        if unseen := self._marks_of(self.running[-1][1]) if opaque else self.escaped[self.current]:
            self.marks[tensor] = unseen
        elif self.running or side == "out" or _is_continuous(tensor):
            self._mark(tensor)

    def _mark(self, tensor: Tensor, choice: Operation | None = None) -> None:
        """Give a tensor a new mark. `choice` is the operation that has chosen it among equal scores, if one has."""
        self.marks[tensor] = frozenset([len(self.origins)])
        self.origins.append(Trace(moment=self.visits, by_ties=bool(choice), module=self.current, operation=choice))

    def _marks_of(self, tensors: list[Tensor]) -> frozenset[int]:
        return frozenset().union(*(self.marks.get(tensor, ()) for tensor in tensors))

    def _pass_on(self, name: str, args: Any, result: Any) -> None:
        marks = self._marks_of(list(tensors_in(args)))
        if self.agreement.marks_choices and not marks and args and meets_ties(name, args[0]):
            for indices in (tensor for tensor in tensors_in(result) if not tensor.is_floating_point()):
                self._mark(indices, self._running_operation(name))
        if not marks:
            return
        if name in EXPORTS:
            self.escaped[self.current] |= marks
        in_place = writes_in_place(name) and isinstance(args[0], Tensor)
        written = [args[0], private_apis.base_of(args[0])] if in_place else []
        for tensor in tensors_in([result, *written]):
            self.marks[tensor] = marks | self.marks.get(tensor, frozenset())

    def result(self) -> Trace:
        subject = self.subject
        found = Trace(module=subject.model if isinstance(subject.model, nn.Module) else None)
        if self.reaching:
            found = self.origins[min(self.reaching)]
        elif self.misordering_layers and any(map(subject.outputs.follows, subject.structure.schema.axes)):
            found.module = self.misordering_layers[0]
        culprit = None if found.module is None else subject.sandbox.layers[found.module]
        return replace(found, culprit=culprit, deviations=self.deviations)


def _results(name: str, args: Any, result: Any) -> list[Tensor]:
    """The tensors that an operation has computed or written to."""
    return leaves_of(args[0] if writes_in_place(name) else result)
