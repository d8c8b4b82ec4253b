"""A user's metric: how right each reply is, and which replies are the same answer."""

import re
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from permlab._core import PermlabError
from permlab.diagnosis.lists.content import content_key, label
from permlab.diagnosis.lists.records import Call, Grade
from permlab.diagnosis.lists.replies import MALFORMED, Reply, raised, unwrapped_value

Metric = Callable[[Any, Any], float]
_SCALE = "it must give a number from 0 for a wrong reply to 1 for a right one"
_WORD = re.compile(r"-?\d+(?:[.,]\d+)*|[^\W\d\u0e00-\U0010ffff]+|\S")
"""A number, a word, or any other sign. Scripts from Thai on may have no spaces, so each of their signs stands alone."""


class Grader:
    """Judges the replies about one list.

    All the replies that score 1 are one answer. Two others are the same answer if their scores are equal, and the
    metric gives 1 when one of them takes the place of the right answer. A reply is compared only with the first reply
    of each group. So "Paris or Rome" cannot join "Paris" and "Rome" into one answer. A text that the metric finds
    only inside a word or a number of the other, as "1" in "12", is another answer.
    """

    def __init__(self, metric: Metric, answer: Any) -> None:
        """`answer` is the right answer as the user gave it, or None. The metric's scale is checked at once."""
        self._metric, self._answer = metric, answer
        self.grades: dict[Any, Grade] = {}
        self._failures: dict[Any, Reply] = {}
        found = None if answer is None else self._tried(answer, answer)
        if found is not None and not 0 <= round(found, 6) <= 1:
            raise PermlabError(f"the metric gives {found} for the right answer itself; {_SCALE}")

    def graded(self, calls: Sequence[Call]) -> tuple[Call, ...]:
        """Add the new replies to `grades`. A call whose reply the metric cannot judge is returned as a failure."""
        values = {call.reply.value for call in calls if not call.reply.problem}
        new = values - self.grades.keys() - self._failures.keys()
        for value in sorted(new, key=lambda value: (len(label(value)), content_key(value))):
            try:
                score = None if self._answer is None else self._score(value)
            except Exception as error:  # The calls are paid for, so the run goes on.
                detail = f"the metric failed on {label(value)[:60]!r}: {raised(error).detail}"
                self._failures[value] = Reply(None, MALFORMED, detail)
                continue
            firsts = (first for first, grade in self.grades.items() if grade == (first, score))
            same_as = next((first for first in firsts if score == 1 or self._are_same(value, first)), value)
            self.grades[value] = Grade(same_as, score)
        return tuple(Call(order, self._failures.get(reply.value, reply)) for order, reply in calls)

    def _score(self, value: Any) -> float:
        found = unwrapped_value(self._metric(value, self._answer))
        if not isinstance(found, Real) or not 0 <= round(float(found), 6) <= 1:
            raise ValueError(f"it gave {found!r}, but {_SCALE}")
        return 1.0 if found > 1 - 1e-6 else max(0.0, float(found))  # type: ignore[operator]

    def _are_same(self, one: Any, other: Any) -> bool:
        if any(isinstance(value, str) and not any(map(str.isalnum, value)) for value in (one, other)):
            return False  # An empty text is part of every other one.
        scores = (self._tried(one, self._as_answer(other)), self._tried(other, self._as_answer(one)))
        matches = [score is not None and round(score, 6) == 1 for score in scores]
        return all(matches) or (any(matches) and not _is_inside_a_word(one, other))

    def _as_answer(self, value: Any) -> Any:
        """If the right answer is a list of its spellings, the metric expects a list."""
        has_spellings = isinstance(unwrapped_value(self._answer), list | tuple | set | frozenset)
        return [value] if has_spellings and not isinstance(value, tuple) else value

    def _tried(self, reply: Any, answer: Any) -> float | None:
        """The metric's number. A metric need not take a reply in the place of an answer, and then it is None."""
        try:
            return float(self._metric(reply, answer))
        except Exception:
            return None


def _is_inside_a_word(one: Any, other: Any) -> bool:
    """Whether one text is a part of the other, but not as whole words and numbers."""
    if not isinstance(one, str) or not isinstance(other, str):
        return False
    short, long = sorted((one.casefold().strip(), other.casefold().strip()), key=len)
    short_words, long_words = (f" {' '.join(_WORD.findall(text))} " for text in (short, long))
    return short in long and short_words not in long_words
