"""The least number of columns of a universal key: the table of Balan (2022), and a map over n and D."""

from typing import Any

from permlab.sorting.universality import universality

COLUMNS: dict[int, list[tuple[int, ...]]] = {
    2: [(1, 0), (0, 1), (1, 1), (37, 101), (-53, 211), (307, -89), (401, 173), (-139, 563)],
    3: [
        (1, 0, 0),
        (0, 1, 0),
        (0, 0, 1),
        (1, 2, 4),
        (3, -1, 2),
        (-2, 5, 1),
        (37, 101, -53),
        (211, -89, 307),
        (173, 401, 139),
    ],
}
"""For each d, columns in no special position. The first D of them are the key that is tried."""
LARGEST_N = {2: 7, 3: 4}
BALAN_2022 = {2: "3", 3: "4", 4: "4", 5: "5", 6: "at least 6"}
CITED_LOWER_BOUNDS = {5: 5}
"""For d = 2, from Lester and Sørensen (2026). They concern every key, so no search on one key can show them."""


def key_of(d: int, columns: int) -> list[list[int]]:
    return [list(row) for row in zip(*COLUMNS[d][:columns], strict=True)]


def never_universal_up_to(n: int, d: int) -> int:
    """Published: no key with at most (d − 1)(⌊log₂ n⌋ + 1) columns is universal."""
    return (d - 1) * n.bit_length()


def always_universal_from(n: int, d: int) -> int:
    """Published: every key of full spark with at least n(d − 1) + 1 columns is universal."""
    return n * (d - 1) + 1


def universality_map(d: int) -> list[dict[str, Any]]:
    """The exact verdict on the first D of `COLUMNS[d]`, for each D and n. None is undecided."""
    cells = []
    for columns in range(d, len(COLUMNS[d]) + 1):
        result = universality(key_of(d, columns), LARGEST_N[d])
        for n in range(2, LARGEST_N[d] + 1):
            cells.append({"n": n, "columns": columns, "universal": True if n <= result.cleared else result.universal})
    return cells


def least_columns() -> list[dict[str, Any]]:
    """For each n, how many columns are enough for n points in the plane, and how many are needed.

    Up to a change of basis and of scale, the plane has one key of two different directions and one of three.
    So a collision for each of those rules out every key of that size. From four columns on, keys truly differ.
    """
    cleared = {columns: universality(key_of(2, columns), LARGEST_N[2]) for columns in range(2, 7)}
    rows = []
    for n in range(2, LARGEST_N[2] + 1):
        enough = min(columns for columns, result in cleared.items() if result.cleared >= n)
        proven = 1 + max(c for c in (2, 3) if cleared[c].universal is False and cleared[c].cleared < n)
        cited = max((bound for size, bound in CITED_LOWER_BOUNDS.items() if size <= n), default=0)
        needed = max(proven, cited)
        row = {
            "n": n,
            "least D": str(enough) if needed == enough else f"{needed} to {enough}",
            "enough": f"{enough}, proved",
            "needed": f"{needed}, {'proved' if proven >= cited else 'cited'}",
            "the talk": BALAN_2022.get(n, "none"),
        }
        rows.append(row)
    return rows
