"""The least number of columns of a universal key: the table of Balan (2022), and a map over n and D."""

import json
import time
from typing import Any

from permlab._core import bundled
from permlab.sorting.products import never_universal_up_to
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
    5: [
        (1, 0, 0, 0, 0),
        (0, 1, 0, 0, 0),
        (0, 0, 1, 0, 0),
        (0, 0, 0, 1, 0),
        (0, 0, 0, 0, 1),
        (1, 1, 1, 1, 1),
        (3701, -5303, 2111, 8923, -3079),
        (4013, 1733, -1399, 5639, 7211),
        (-6173, 9001, 4447, -2837, 1051),
        (8537, -1229, -7753, 3331, 6607),
    ],
}
"""For each d, columns in no special position. The first D of them are the key that is tried."""
LARGEST_N = {2: 12, 3: 6, 5: 4}
QUICK_N = {2: 7, 3: 4, 5: 2}
"""Up to these sizes, a search takes about a second."""
LONG_SEARCHES = [(2, 6, 11, 9_000_000), (5, 10, 3, 3_000_000), (3, 8, 5, 7_000_000)]
"""The searches that take too long to repeat for every table, each as d, D, n and the budget in nodes."""
BALAN_2022 = {(2, 2): "3", (2, 3): "4", (2, 4): "4", (2, 5): "5", (2, 6): "at least 6"}
"""The least D that the talk gives for d and n."""


def key_of(d: int, columns: int) -> list[list[int]]:
    return [list(row) for row in zip(*COLUMNS[d][:columns], strict=True)]


def always_universal_from(n: int, d: int) -> int:
    """Published: every key of full spark with at least n(d − 1) + 1 columns is universal."""
    return n * (d - 1) + 1


def long_search(d: int, columns: int, n: int, budget: int) -> dict[str, Any]:
    """Run one of `LONG_SEARCHES`. `tools/search_keys.py` records the results."""
    started = time.process_time()
    result = universality(key_of(d, columns), n, budget=budget)
    found = {"universal": result.universal, "cleared": result.cleared, "nodes": result.nodes}
    seconds = round(time.process_time() - started, 1)
    return {"d": d, "columns": columns, "n": n, "budget": budget, **found, "cpu_seconds": seconds}


def _recorded(d: int) -> dict[int, int]:
    """For each D that had a long search, the size up to which it proved the key universal."""
    searches = json.loads((bundled("data") / "key-searches.json").read_bytes())
    return {search["columns"]: search["cleared"] for search in searches if search["d"] == d}


def universality_map(d: int) -> list[dict[str, Any]]:
    """The exact verdict on the first D of `COLUMNS[d]`, for each D and n. None is undecided.

    A cell is marked `recorded` if its proof is not the default search, but a long one or one on fewer columns.
    """
    cells, cleared, recorded = [], 0, _recorded(d)
    for columns in range(d, len(COLUMNS[d]) + 1):
        result = universality(key_of(d, columns), LARGEST_N[d])
        cleared = max(cleared, result.cleared, recorded.get(columns, 0))
        for n in range(2, LARGEST_N[d] + 1):
            collides = result.collision_size is not None and n >= result.collision_size
            cell = {"n": n, "columns": columns, "universal": True if n <= cleared else False if collides else None}
            cells.append(cell | {"recorded": True} if result.cleared < n <= cleared else cell)
    return cells


def least_columns() -> list[dict[str, Any]]:
    """For each d and n, how many columns are enough, and how many are needed.

    A search on one key shows what is enough. What is needed concerns every key, so it comes from `sorting.products`.
    """
    rows = []
    for d, largest in LARGEST_N.items():
        tried = range(2 * d - 1, never_universal_up_to(QUICK_N[d], d) + 2)
        searched = {columns: universality(key_of(d, columns), QUICK_N[d]).cleared for columns in tried}
        for n in range(2, largest + 1):
            proofs = {always_universal_from(n, d): "proved for every key of full spark"}
            proofs |= {columns: "proved by a recorded search" for columns, size in _recorded(d).items() if size >= n}
            proofs |= {columns: "proved" for columns, size in searched.items() if size >= n}
            needed, enough = never_universal_up_to(n, d) + 1, min(proofs)
            row = {
                "d": d,
                "n": n,
                "least D": str(enough) if needed == enough else f"{needed} to {enough}",
                "enough": f"{enough}, {proofs[enough]}",
                "needed": f"{needed}, proved",
                "the talk": BALAN_2022.get((d, n), "none"),
            }
            rows.append(row)
    return rows
