"""The figures of every measurement: the orbit variance and, with targets, the error."""

import time
from typing import Any

import torch

from permlab._core import as_generator
from permlab.diagnosis.motions import MotionOrbits, Poses
from permlab.diagnosis.moves import Moves
from permlab.diagnosis.orbits import Orbits
from permlab.diagnosis.variance import planned_moves, variances_of
from permlab.symmetry import Motion
from permlab.watching.targets import Targets


class Curves:
    """Measures the first examples of a batch. The orders are drawn once, so a curve moves only if the model does."""

    def __init__(self, orbits: Orbits, examples: int, samples: int, seed: int) -> None:
        self.orbits, self._seed = orbits, seed
        self.samples = None if isinstance(orbits, MotionOrbits) and orbits.group.finite else samples
        self.seconds = 0.0
        """How long the model ran in the last measurement."""
        self.examples = 0
        self.use(min(examples, len(orbits.sizes)))

    def use(self, examples: int) -> None:
        """Measure so many examples from now on."""
        if examples != self.examples:
            self.examples = examples
            self._plan = list(planned_moves(self.orbits, self.samples, as_generator(self._seed), examples))
            self._with_given = [(rows, _after_the_given(moves, len(rows))) for rows, moves in self._plan]

    def measure(self, targets: Targets | None) -> tuple[dict[str, float], Exception | None]:
        """The figures, and any error that kept those of the targets from being computed."""
        orbits, variance, failure = self.orbits, 0.0, None
        given = changed = scored = 0.0
        with orbits.running():
            started = time.perf_counter()
            for rows, moves in self._with_given if targets else self._plan:
                outputs, first = orbits.run(moves), len(rows) if targets else 0
                unmoved, outputs = outputs[:first], outputs[first:]
                variance += float(variances_of(outputs, len(rows), bool(self.samples)).sum())
                if targets and not failure:
                    try:
                        (first_score, weight), (score, _) = targets.score(unmoved, rows), targets.score(outputs, rows)
                        given, changed, scored = given + weight * first_score, changed + weight * score, scored + weight
                    except Exception as error:  # The metric may be the user's, and the variance does not need it.
                        failure = error
            self.seconds = time.perf_counter() - started
        figures = {"orbit_variance": variance / self.examples}
        if targets and not failure and scored:
            name = "metric_rotated" if isinstance(orbits, MotionOrbits) else "metric_permuted"
            figures |= {"metric": given / scored, name: changed / scored}
        return figures, failure


def _after_the_given(moves: Moves | Poses, examples: int) -> Any:
    """One move for each example that leaves it as it is, and then these moves. So all can share a call."""
    given: Any = moves[:: len(moves) // examples].undone()
    rows = torch.cat([given.rows, moves.rows])
    if isinstance(moves, Poses):
        return Poses(rows, Motion.joined(given.motions, moves.motions))
    return Moves(rows, torch.cat([given.values, moves.values]))
