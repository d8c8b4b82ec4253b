"""What is known about a fault, and the advice that follows from it.

The first word of the advice is "Confirmed" if it was tried on the model and removed the fault, and else "Possible".
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from permlab._core import temporarily
from permlab.auditing.explain.tracing import Trace
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Effect, Judge, Trial
from permlab.auditing.runtime.gradients import GRADIENTS
from permlab.auditing.runtime.subject import NotRun

RECURRENCE = "lstm|gru|rnn"
SELECTION = "sort|topk|arg(max|min)|kthvalue"
INDEXING = "getitem|narrow|select|gather"
LAYOUT = "^(view|reshape|flatten|unflatten)"
"""Patterns for the names of torch functions."""
COMPARABLE, VANISHED, NEGLIGIBLE = 10, 100, 1000
"""Factors by which a difference may be smaller than the fault. Each experiment uses one of them as its threshold."""


@dataclass(frozen=True)
class Remedy:
    """A change that was tried on the model, and that removed the fault."""

    phrase: str
    """A few words, such as `pass position_ids`."""
    advice: str


@dataclass
class Evidence:
    """What is known about a fault. It is filled in as the search for the cause goes on."""

    context: Context
    first: Effect
    """The fault as a probe found it."""
    traced: Effect
    """The same on a case of a few elements, on which the layers are compared."""
    smallest: Effect
    others: Sequence[Effect] = ()
    """The traced case under other changes."""
    trace: Trace | None = None

    @property
    def negligible(self) -> float:
        """The relative difference below which a change is no part of this fault."""
        return max(self.context.judge.floor, self.traced.size / NEGLIGIBLE)

    @property
    def in_gradients(self) -> bool:
        """Whether the outputs agree, and only the gradients differ."""
        return self.traced.changed(self.negligible) == [GRADIENTS]

    def vanishes(self, trials: Iterable[Trial] = (), model: Any = None) -> bool:
        """Whether the fault is gone from some trials, by default its own. `model` stands in for the user's."""
        subject = self.context.subject
        judge = Judge(subject, self.negligible)
        with suppress(NotRun), temporarily(subject, model=subject.model if model is None else model):
            return not any(map(judge.difference, trials or (self.traced.trial, self.first.trial)))
        return False

    def vanishes_with(self, name: str, value_for: Callable[[dict[str, Any]], Any]) -> bool:
        """Whether the fault is gone if the model also gets the keyword argument `name=value_for(other keywords)`."""
        model = self.context.subject.model
        return self.vanishes(model=lambda *args, **kwargs: model(*args, **kwargs, **{name: value_for(kwargs)}))
