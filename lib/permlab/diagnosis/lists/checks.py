"""Whether a function still gives its stored replies. No checksum can tell that of a server, so a few are asked again.

A reply that differs may be noise, so its call is made once more. If only noise is at work, that third reply is as
likely to side with the stored one as with the second. A sign test on these votes tells a change from noise.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from permlab.diagnosis.lists.calling import Outcome
from permlab.diagnosis.lists.replies import Reply

_AT_ONCE, _MOST = 8, 64
_LEVEL = 0.01


class Checks:
    def __init__(self, ask: Callable[[Sequence[int]], dict[int, Outcome]], budget: int | None) -> None:
        """`ask` makes the calls of some requests, by their numbers. It is given at most `budget` in all."""
        self._ask, self._budget, self.calls = ask, budget, 0
        self.fresh: dict[int, Outcome] = {}
        """The first new reply to each request. It serves the run if the stored one cannot."""
        self._repeated: dict[int, Outcome] = {}

    def has_changed(self, stored: Mapping[int, Reply]) -> bool | None:
        """Ask for the first few of these replies, and for more while that decides nothing. None if all calls fail."""
        numbers, compared, for_change, for_noise = list(stored)[:_MOST], 0, 0, 0
        for start in range(0, len(numbers), _AT_ONCE):
            fresh = self._values(numbers[start : start + _AT_ONCE], self.fresh)
            compared += len(fresh)
            different = [number for number, value in fresh.items() if _distance(value, stored[number].value)]
            repeated = self._values(different, self._repeated)
            for number in different:
                third = repeated.get(number, fresh[number])
                to_stored, to_fresh = _distance(third, stored[number].value), _distance(third, fresh[number])
                for_change, for_noise = for_change + (to_fresh < to_stored), for_noise + (to_stored < to_fresh)
            votes = for_change + for_noise
            if sum(math.comb(votes, count) for count in range(for_noise + 1)) / 2**votes < _LEVEL:
                return True
            if for_change <= for_noise or not fresh:
                break
        return (for_change > 0 and not for_noise) if compared else None  # Without noise, one difference is proof.

    def _values(self, numbers: Sequence[int], known: dict[int, Outcome]) -> dict[int, Any]:
        left = None if self._budget is None else self._budget - self.calls
        new = [number for number in numbers if number not in known][:left]
        self.calls += len(new)
        known |= self._ask(new)
        usable = (n for n in numbers if n in known and known[n].is_complete and not known[n].reply.problem)
        return {number: known[number].reply.value for number in usable}


def _distance(one: Any, other: Any) -> float:
    """Floats count by their difference, unless it is a rounding error. Anything else is equal or not."""
    if isinstance(one, tuple) and isinstance(other, tuple) and len(one) == len(other):
        return sum(map(_distance, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return 0 if math.isclose(one, other, rel_tol=1e-6) else abs(one - other)
    return one != other
