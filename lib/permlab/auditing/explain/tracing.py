"""Finding the layer where a fault first appears.

Both inputs of a trial are run, and the tensors that enter and leave each layer are compared. Where they first
disagree, the tensor is marked with that place, and marks follow the data through every operation. A tensor that agrees
again loses its marks. The earliest mark that reaches the output names the layer, so a disagreement that is masked out
or sorted away later is not blamed.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import debug_unwrap
from torch.utils.weak import WeakIdKeyDictionary

from permlab._core import private_apis, temporarily
from permlab.auditing.explain.agreement import Agreement, identical
from permlab.auditing.probes.trials import Effect, size_of
from permlab.auditing.runtime.arithmetic import meets_ties, tensors_in, writes_in_place
from permlab.auditing.runtime.outputs import as_real, leaves_of
from permlab.auditing.runtime.sandbox import Layer
from permlab.auditing.runtime.subject import NotRun, Subject

_ESCAPES = {"numpy", "tolist", "__array__"}
_RANDOM_TRIES = 60

Visit = Callable[[tuple[nn.Module, str, int], list[Tensor]], None]


@dataclass(frozen=True)
class Trace:
    culprit: Layer | None
    """None for code outside every module."""
    deviations: list[tuple[Layer, float]]
    """For each layer's output, in the order in which they finish."""
    moment: float
    """How many times a layer had been entered or left when the fault appeared."""
    by_ties: bool
    """Whether the earliest mark is that of a choice among equal scores."""


def trace(subject: Subject, effect: Effect, ties: bool = False) -> Trace:
    """With `ties`, the choice among equal scores is marked too, although the indices that it gives may look right."""
    for _ in range(_RANDOM_TRIES if effect.trial.change == "random" else 1):
        tracer = _Tracer(subject, effect, ties)
        subject.sandbox.reset()  # not within a run, where it would remove the hooks
        try:
            with tracer.visiting(tracer.record):
                first = subject.run(effect.trial.before, fresh=False)
            if effect.trial.change in ("padding", "batch"):
                subject.sandbox.reset()
            with tracer.visiting(tracer.compare), tracer.marking():
                second = subject.run(effect.trial.after, fresh=False)
        except NotRun:
            break
        finally:
            subject.arithmetic.paused = False
        if size_of(first[effect.name], second[effect.name]):
            break
    return tracer.result()


def _values(tensor: Tensor) -> Tensor:
    """As plain real numbers on the CPU, even from inside `vmap` or `grad`."""
    return as_real(debug_unwrap(tensor).detach()).cpu()


def _is_continuous(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


class _Tracer:
    def __init__(self, subject: Subject, effect: Effect, ties: bool) -> None:
        self.subject, self.agreement, self.ties = subject, Agreement(effect), ties
        self.tolerance = max(16 * subject.rounding, 1e-12, min(effect.size * 1e-3, 1e-6))
        self.recorded: dict[tuple[nn.Module, str, int], list[Tensor]] = {}
        self.running: list[tuple[nn.Module, list[Tensor]]] = []
        self.marks = WeakIdKeyDictionary()
        self.places: list[nn.Module | None] = []
        """Where each mark was made. A mark is an index into this list."""
        self.escaped: dict[nn.Module | None, frozenset[int]] = {}
        """Marks on data that left torch, by the layer whose code took it out."""
        self.deviations: list[tuple[nn.Module, float]] = []
        self.moments: list[int] = []
        self.visits = 0
        self.choices: set[int] = set()
        """The marks that were made at a choice among equal scores."""
        self.left_behind: list[nn.Module] = []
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
            self.subject.arithmetic.paused = True
            tensors = list(leaves_of(values))
            visit((module, side, calls[module, side]), tensors)
            self.subject.arithmetic.paused = False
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

    @contextmanager
    def marking(self) -> Iterator[None]:
        model = self.subject.model

        def watched(*values: Any) -> Any:
            result = model(*values)
            self.reaching = self._marks_of(list(leaves_of(result))) or self.escaped.get(None, frozenset())
            return result

        with temporarily(self.subject, model=watched), temporarily(self.subject.arithmetic, observer=self._pass_on):
            yield

    def record(self, key: tuple[nn.Module, str, int], tensors: list[Tensor]) -> None:
        self.recorded[key] = [_values(tensor).clone() for tensor in tensors]

    def compare(self, key: tuple[nn.Module, str, int], tensors: list[Tensor]) -> None:
        (module, side, _), recorded = key, self.recorded.get(key, [])
        deviations, follows = [], []
        self.visits += 1
        for first, tensor in zip(recorded, tensors, strict=True) if len(recorded) == len(tensors) else ():
            second = _values(tensor)
            deviation = self.agreement.deviation(first, second)
            if deviation is None:
                continue
            deviations += [deviation] * _is_continuous(tensor)
            follows.append(self.agreement.follows(first, second, self.tolerance))
            in_place = follows[-1] or identical(first, second, self.tolerance)
            if deviation > self.tolerance or (follows[-1] is False and not in_place):  # or rows have gone astray
                self._disagrees(tensor, side)
            elif _is_continuous(tensor) and (in_place or not self.ties):
                self.marks.pop(tensor, None)
        if side == "in":
            self.following.append(True in follows)
            return
        if self.following.pop() and False in follows:
            self.left_behind.append(module)
        if deviations:
            self.deviations.append((module, max(deviations)))
            if max(deviations) <= self.tolerance and len(deviations) == len(tensors):
                for tensor in self.running[-1][1]:  # indices that gave the right answer were only named differently
                    if not _is_continuous(tensor):
                        self.marks[tensor] = frozenset()
        if marks := self._marks_of([tensor for tensor in tensors if debug_unwrap(tensor) is not tensor]):
            caller = self.running[-2][0] if len(self.running) > 1 else None  # marks do not pass out of a vmap
            self.escaped[caller] = marks | self.escaped.get(caller, frozenset())

    def _disagrees(self, tensor: Tensor, side: str) -> None:
        if tensor in self.marks and (self.marks[tensor] or not _is_continuous(tensor)):
            return
        opaque = isinstance(self.current, torch.jit.ScriptModule)
        if unseen := self._marks_of(self.running[-1][1]) if opaque else self.escaped.get(self.current):
            self.marks[tensor] = unseen
        elif self.running or side == "out" or _is_continuous(tensor):
            self._mark(tensor)

    def _mark(self, tensor: Tensor) -> None:
        self.marks[tensor] = frozenset([len(self.places)])
        self.places.append(self.current)
        self.moments.append(self.visits)

    def _marks_of(self, tensors: list[Tensor]) -> frozenset[int]:
        return frozenset().union(*(self.marks.get(tensor, ()) for tensor in tensors))

    def _pass_on(self, name: str, args: Any, result: Any) -> None:
        marks = self._marks_of(list(tensors_in(args)))
        if self.ties and not marks and args and meets_ties(name, args[0]):
            for indices in (tensor for tensor in tensors_in(result) if not tensor.is_floating_point()):
                self.choices.add(len(self.places))
                self._mark(indices)
        if not marks:
            return
        if name in _ESCAPES:
            self.escaped[self.current] = marks | self.escaped.get(self.current, frozenset())
        in_place = writes_in_place(name) and isinstance(args[0], Tensor)
        written = [args[0], private_apis.base_of(args[0])] if in_place else []
        for tensor in tensors_in([result, *written]):
            self.marks[tensor] = marks | self.marks.get(tensor, frozenset())

    def result(self) -> Trace:
        layers, model = self.subject.sandbox.layers, self.subject.model
        culprit = model if isinstance(model, nn.Module) else None
        if self.reaching:
            culprit = self.places[min(self.reaching)]
        elif self.left_behind and self.subject.equivariant:
            culprit = self.left_behind[0]
        deviations = [(layers[module], deviation) for module, deviation in self.deviations]
        moment = self.moments[min(self.reaching)] if self.reaching else math.inf
        by_ties = min(self.reaching, default=None) in self.choices
        return Trace(None if culprit is None else layers[culprit], deviations, moment, by_ties)
