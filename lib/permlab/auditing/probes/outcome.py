"""Running the trials of one probe, and keeping a record of what it covered."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from permlab.auditing.probes.trials import Effect, Judge, Trial
from permlab.auditing.runtime.subject import NotRun


@dataclass
class Outcome:
    """What some trials have shown. It is filled in as they run, so that an interruption loses nothing."""

    effect: Effect | None = None
    """The first fault that a trial showed. No trial runs after it."""
    ran: int = 0
    problems: list[str] = field(default_factory=list)
    """Why each of the other trials did not run."""
    first_passed: Trial | None = None
    finished: bool = False

    @property
    def passed(self) -> bool:
        return self.ran > 0 and self.effect is None

    def run(
        self, judge: Judge, trials: Iterable[Trial], share_is_used: Callable[[], bool] = lambda: False
    ) -> "Outcome":
        budget = judge.subject.budget
        for trial in (each for each in trials if budget.admits(each.before) and budget.admits(each.after)):
            if share_is_used():
                return self
            try:
                self.effect = judge.effect(trial)
            except NotRun as problem:
                self.problems.append(str(problem))
                continue
            self.ran += 1
            if self.effect:
                break
            self.first_passed = self.first_passed or trial
        self.finished = True
        return self
