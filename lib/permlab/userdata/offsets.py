"""Numbers with a large offset, such as timestamps and total energies.

float32 has about seven digits. In such numbers, most of those digits are the same for all values, and few are left for
the differences. So they are kept in float64, and a task subtracts the offset before it casts them.
"""

import numpy as np

_LARGE = 1000
"""An offset of this many standard deviations leaves float32 four digits for the differences."""
_LARGEST_EXACT_INTEGER = 2**24


def large_offset(values: np.ndarray) -> float:
    """A round number near the mean, or 0 if float32 holds the values well as they are.

    >>> large_offset(np.array([1_700_000_012.0, 1_700_000_047.0])), large_offset(np.array([170.0, 183.0]))
    (1700000030.0, 0.0)
    """
    if not len(values):
        return 0.0
    mean = float(values.mean(dtype=np.float64))
    deviation = float(values.std(dtype=np.float64)) if values.min() < values.max() else 1.0
    loses_integers = abs(mean) > max(_LARGEST_EXACT_INTEGER, 10 * deviation) and not np.modf(values)[0].any()
    if abs(mean) <= _LARGE * deviation and not loses_integers:
        return 0.0
    return round(mean, -int(np.floor(np.log10(deviation))))


def narrowed(values: np.ndarray) -> np.ndarray:
    """The values in float32, unless they have a large offset."""
    return values.astype(np.float64 if large_offset(values) else np.float32)
