"""Every published table that `permlab reproduce` recomputes, declared once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from permlab.experiments import universal_keys
from permlab.experiments.tables import arithmetic, breg, breg_variance, csl, graphsage, molecules, poolings
from permlab.experiments.tables.declaration import PublishedTable
from permlab.experiments.tables.measuring import measure


@dataclass(frozen=True)
class Entry:
    title: str
    compute: Callable[[], list[dict[str, Any]]]
    """The rows; for a table of trained models, at the quick budget."""
    notes: str
    table: PublishedTable | None = None
    """What to train. A table that is proved has none."""

    @property
    def subject(self) -> str:
        """The title without the source, which follows it in brackets."""
        return self.title.rpartition(" (")[0]


def _trained(table: PublishedTable) -> Entry:
    return Entry(table.title, lambda: measure(table, "quick")["rows"], table.method, table)


ENTRIES = {
    "arithmetic": _trained(arithmetic.TABLE),
    "csl": _trained(csl.TABLE),
    "molecules": _trained(molecules.TABLE),
    "graphsage": _trained(graphsage.TABLE),
    "breg-max": _trained(breg.MAX),
    "breg-first-large": _trained(breg.FIRST_LARGE),
    "breg-variance": _trained(breg_variance.TABLE),
    "proteins": _trained(poolings.PROTEINS),
    "qm9": _trained(poolings.QM9),
    "universal-keys": Entry(
        "The least number D of columns of a universal key for n points in d dimensions (Balan 2022)",
        universal_keys.least_columns,
        "Enough: one key of that size is universal, as a search decides here in exact arithmetic. In the plane its "
        "columns are the first D of "
        + " ".join(f"({a}, {b})" for a, b in universal_keys.COLUMNS[2][:6])
        + ". A recorded search is the same search with a larger budget, and is not repeated here. "
        "Needed: every key with fewer columns has a collision, by formulas that the manual proves under Mathematics. "
        'That includes the "at least 6" of Balan (2022). Where the least D is a range, the question is open.',
    ),
}
