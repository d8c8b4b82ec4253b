"""Whether one of our figures matches the published one."""

from collections.abc import Iterable, Mapping
from typing import Any

from permlab.datasets import TASKS

DEVIATIONS, SCORE_MARGIN, ERROR_MARGIN = 2, 0.02, 0.1
RULE = (
    "A figure is matched if ours is better than the published one, or worse by no more than two published standard "
    "deviations, 0.02 in an accuracy, AUC or F1, or 10% in an error. Figures on training data and variances of the "
    "encoding do not count."
)
_NOT_COUNTED = ("training", "encoding variance")
_ROUNDING = 1e-9  # A mean that lies exactly on the margin is matched, however the floats round.


def is_matched(row: Mapping[str, Any]) -> bool | None:
    """Judge a row of a reproduced table by `RULE`. None if it does not count, or either figure is missing.

    >>> is_matched({"task": "csl", "figure": "test", "mean": 0.99, "published": 1.0, "published_sd": 0.0})
    True
    """
    ours, published = row.get("mean"), row.get("published")
    if ours is None or published is None or row["figure"] in _NOT_COUNTED:
        return None
    if TASKS[row["task"]].metric.higher_is_better:
        shortfall, margin = published - ours, SCORE_MARGIN
    else:
        shortfall, margin = ours - published, ERROR_MARGIN * published
    return bool(shortfall <= max(margin, DEVIATIONS * (row["published_sd"] or 0)) + _ROUNDING)


def count_matches(rows: Iterable[Mapping[str, Any]]) -> tuple[int, int]:
    """How many of the rows are matched, and how many count."""
    verdicts = [verdict for verdict in map(is_matched, rows) if verdict is not None]
    return sum(verdicts), len(verdicts)
