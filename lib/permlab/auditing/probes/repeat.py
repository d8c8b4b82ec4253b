"""The same input again."""

from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Trial, Trials
from permlab.calling import Examples


class Repeat:
    def trials(self, context: Context, examples: Examples) -> Trials:
        main = examples[0].schema.main
        return (Trial("random", main, examples, examples) for _ in range(context.affordable(12, 3)))
