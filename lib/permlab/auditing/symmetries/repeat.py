"""The same input again. If that gives other outputs, no other symmetry can be tested."""

from collections.abc import Iterator

from permlab.auditing.explain.advice import Evidence
from permlab.auditing.explain.witness import Witness
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Plan, Trial
from permlab.auditing.symmetry import Symmetry


class Repeat(Symmetry):
    kind = "random"
    title = "The same input gives different outputs"
    by_default, turn, rank, share = True, 0, 0, 0.04
    by_chance = keeps_state = True
    advice_by_operation = (("dropout", "this dropout ignores eval(). Write F.dropout(x, p, training=self.training)."),)
    general_advice = (
        "switch sampling off in evaluation, give solvers a fixed start, and keep no state from call to call."
    )

    def changes(self, context: Context) -> Iterator[Plan]:
        given = context.given
        yield Plan(
            [Trial(self, given[0].schema.main, given, given)] * context.affordable(12, 3), "the same input again"
        )

    def describe(self, witness: Witness) -> str:
        return f"call the model twice on {witness.case}"

    def advice(self, evidence: Evidence) -> str:
        return f"{super().advice(evidence)} If the randomness is intended, leave 'random' out of checks."
