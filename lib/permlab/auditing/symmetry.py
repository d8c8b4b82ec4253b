"""`Symmetry`: all that the audit knows about one kind of fault. docs/extending.md adds one."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import ClassVar

from permlab.auditing.explain.advice import Evidence, Remedy
from permlab.auditing.explain.agreement import Agreement
from permlab.auditing.explain.shrinking import Shrinker
from permlab.auditing.explain.witness import Witness
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Effect, Plan, Requirement, Trial
from permlab.calling import Examples
from permlab.symmetry import Group

SYMMETRIES: dict[str, "Symmetry"] = {}
"""Every symmetry that has been defined, by the name of its probe."""


class Symmetry(Requirement, ABC):
    """A change of the inputs under which each example's output should stay, or should change in a known way.

    A subclass is in use as soon as it is defined. It needs `kind`, `title`, `changes` and `describe`. All else has a
    default. An instance holds no state: what an audit has learned is in its `Context`.

    >>> import permlab.auditing.symmetries
    >>> SYMMETRIES["padding"].title
    'Padding reaches the output'
    """

    title: ClassVar[str]
    """The fault, in one sentence."""
    probe: ClassVar[str]
    """Its name in the report's coverage. By default it is `kind`."""
    by_default: ClassVar[bool] = False
    """Whether it is tested if the user names no `checks`."""
    turn: ClassVar[int] = 100
    """Symmetries are tested in the order of this number."""
    rank: ClassVar[int] = 100
    """A report lists them in the order of this number."""
    share: ClassVar[float] = 0.3
    """If the calls are limited, it may use this fraction of those that remain at its turn."""
    binds_gradients: ClassVar[bool] = True
    """Whether a difference in the gradients alone is a fault."""
    advice_by_operation: ClassVar[Sequence[tuple[str, str]]] = ()
    """Pairs of a pattern and advice. The first pattern that matches the faulty torch function gives the advice."""
    general_advice: ClassVar[str] = "look at the layer and the line above."

    def __init_subclass__(cls) -> None:
        cls.probe = vars(cls).get("probe", cls.kind)
        SYMMETRIES[cls.probe] = cls()

    def belongs_to(self, group: Group | None) -> bool:
        """Whether the user asks for it by naming this `group`."""
        return False

    def why_not(self, context: Context) -> str:
        """Why it cannot be tested on these inputs. It is empty if it can."""
        return ""

    @abstractmethod
    def changes(self, context: Context) -> Iterator[Plan]:
        """The trials to run. The report describes the first plan. Each plan has run before the next is asked for."""

    def few_changes(self, context: Context, count: int) -> list[Iterable[Trial]]:
        """Trials on the given examples, to run again in training mode and with other weights."""
        return []

    def doubt(self, context: Context, tested: Collection[str]) -> str:
        """Why the audit may not pass if only these kinds were tested. It is empty if it may."""
        return ""

    def similar(self, context: Context, effect: Effect, count: int) -> Iterable[Trial]:
        """Up to `count` other changes of the same examples, in case a layer looks right under one change by chance."""
        return ()

    def simpler(self, shrinker: Shrinker) -> None:
        """Offer the shrinker simpler changes than that of its effect. It removes examples and elements by itself."""
        return

    def agreement(self, effect: Effect) -> Agreement:
        """What tells whether a tensor inside the model is still right. By default it must stay the same."""
        return Agreement()

    def agreement_in(self, context: Context, effect: Effect) -> Agreement:
        """Like `agreement`, for one that needs to know more about the model."""
        return self.agreement(effect)

    def extent(self, evidence: Evidence) -> float | None:
        """The size of the fault in the output's own units, if the user's inputs have shown it."""
        return None

    def causes(self, context: Context, evidence: Evidence) -> bool:
        """Whether this is the true cause of a fault that the change of another symmetry has shown."""
        return False

    def follows_from_another(self, context: Context) -> bool:
        """Whether its finding is only a side effect of another finding, and disappears where that has no effect."""
        return False

    def harmless(self, context: Context, examples: Examples) -> Examples:
        """Nearly the same examples, on which the fault that it has found has no effect."""
        return examples

    @abstractmethod
    def describe(self, witness: Witness) -> str:
        """How the second input of a witness is made from the first, in words."""

    def remedies(self, context: Context, evidence: Evidence) -> Iterator[Remedy]:
        """Try remedies on the model, and yield those that remove the fault."""
        return iter(())

    def advice(self, evidence: Evidence) -> str:
        """What may help, where no remedy is confirmed."""
        name = evidence.trace.operation.name if evidence.trace and evidence.trace.operation else ""
        matching = (text for pattern, text in self.advice_by_operation if re.search(pattern, name))
        return next(matching, self.general_advice)
