"""Columns that hold the target under another name. A model would read its answer from them."""

import numpy as np
import pandas as pd

from permlab.userdata.cells import Column
from permlab.userdata.grouping import is_constant
from permlab.userdata.splitting import FEWEST

_LEAST_CORRELATION, _FLOAT32_ERROR, _MOST_DECIMALS = 0.999, 2**-22, 12


def copies_of_target(columns: dict[str, Column], owners: np.ndarray, targets: np.ndarray) -> list[str]:
    """The columns that are the target itself, or the target rescaled, recoded or in one-hot form.

    A column that varies within an example is never one, even if the target is its maximum or its first value.

    Args:
        columns: The possible features, with one row for each element.
        owners: The example of each element.
        targets: The number or the class of each example, or NaN.
    """
    copies, indicators = [], {}
    for name, column in columns.items():
        if not is_constant(column.values, owners) or column.distinct < 2:
            continue
        of_examples = pd.Series(column.values).groupby(owners).first()
        pairs = pd.DataFrame({"value": of_examples, "target": targets}).dropna()
        if len(pairs) < FEWEST or 2 * len(pairs) < np.count_nonzero(~np.isnan(targets)):
            continue
        if _is_recoded(pairs) or (column.is_numeric and _is_rescaled(*pairs.to_numpy(float).T)):
            copies.append(name)
        elif (indicated := _indicated_class(pairs)) is not None:
            indicators[name] = indicated
    are_one_hot = len(set(indicators.values())) >= pd.Series(targets).nunique() - 1
    return copies + list(indicators) if are_one_hot else copies


def _is_recoded(pairs: pd.DataFrame) -> bool:
    """Whether values and targets match one to one. Any two columns do so if their values never repeat."""
    count = len(pairs.drop_duplicates())
    return 1 < count == pairs.value.nunique() == pairs.target.nunique() <= len(pairs) / 2


def _indicated_class(pairs: pd.DataFrame) -> float | None:
    """The class that has one of the column's two values, if all other classes have the other."""
    matches = pairs.drop_duplicates()
    if matches.value.nunique() != 2 or not matches.target.is_unique or len(matches) > len(pairs) / 2:
        return None
    return next(iter(matches.drop_duplicates("value", keep=False).target), None)


def _is_rescaled(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether one is a linear function of the other or of its logarithm, up to the rounding of both."""
    if not np.isfinite([values, targets]).all() or min(len(set(values)), len(set(targets))) < 3:
        return False
    for x, y in ((values, targets), (targets, values)):
        if _lie_on_a_line(x, y, _rounding(x), _rounding(y)):
            return True
        if x.min() > 0 and _lie_on_a_line(np.log(x), y, _rounding(x) / x.min(), _rounding(y)):
            return True
    return False


def _lie_on_a_line(x: np.ndarray, y: np.ndarray, x_error: float, y_error: float) -> bool:
    x, y = x - x.mean(), y - y.mean()
    if abs(x @ y) <= _LEAST_CORRELATION * np.linalg.norm(x) * np.linalg.norm(y):
        return False
    slope = x @ y / (x @ x)
    return bool(abs(y - slope * x).max() <= y_error + abs(slope) * x_error)


def _rounding(numbers: np.ndarray) -> float:
    """The unit of the last decimal place that the numbers use, and at least the error of float32."""
    places = (place for place in range(_MOST_DECIMALS) if np.allclose(numbers, numbers.round(place), 1e-14, 0))
    return max(10.0 ** -next(places, _MOST_DECIMALS), _FLOAT32_ERROR * abs(numbers).max())
