"""What a run remembers of a user's file."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from permlab._core import MARKS, one_of, whole_number
from permlab.userdata import limits, store

PARTS_OF = {"sets": "elements", "graphs": "nodes", "molecules": "atoms"}


@dataclass(frozen=True)
class Outline:
    """All that a model needs to know of a file, and none of its rows."""

    name: str
    """The file's name."""
    kind: str
    """`sets`, `graphs` or `molecules`."""
    count: int
    """The number of examples."""
    largest: int
    """The number of elements of the largest example."""
    set_column: str | None
    """The column that says which example a row belongs to."""
    columns: tuple[str, ...]
    """The columns that the features come from."""
    features: tuple[str, ...]
    """The name of each feature."""
    target: str | None
    """The column to predict."""
    classes: tuple[str, ...]
    """The name of each class; empty for regression."""
    checksum: str = ""
    """A checksum of the numbers and of their meaning."""
    _: KW_ONLY
    vocabularies: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The name and the items of each feature that is embedded. It holds an item's number, counted from 1."""
    units: tuple[tuple[str, str], ...] = ()
    """The name and the unit of each column whose numbers are written with one."""
    decimal: str | None = None
    """The decimal mark that the user chose. `predict` reads new files with it."""
    sheet: str | None = None
    """The sheet that the user chose. `predict` reads new files with it."""
    shown_decimal: str | None = None
    """The decimal mark that the file's own numbers show, if they show one."""
    one_set_a_line: bool = False
    """Whether each line of the file holds one whole set."""
    row_columns: tuple[str, ...] = ()
    """In a table with a set in each row, the columns that hold its elements, or what their numbered names share."""
    reader_version: int = 0
    """Which version of the readers read the file. `predict` reads new files with the same one."""

    def holds(self, column: str) -> Literal["numbers", "categories"] | None:
        """How a column of this name, in any letter case, was read."""
        spellings = {name.casefold(): name for name in self.columns}
        name = column if column in self.columns else spellings.get(column.casefold())
        if name is None:
            return None
        return "numbers" if name in self.features and name not in dict(self.vocabularies) else "categories"

    @property
    def label(self) -> str:
        """The name in letters, digits and dashes, so that it is safe as a folder's name and means nothing as markup.

        >>> Outline("<b>My</b> sets.CSV", "sets", 1, 1, None, (), (), None, ()).label
        'b-My-b-sets.csv'
        """
        stem, suffix, *_ = [*re.split(r"(\.[A-Za-z0-9]{1,8})$", self.name), ".data"]
        stem = re.sub(r"[\W_]+", "-", stem)[:40].strip("-")
        return (stem if stem.lower() not in ("", "www") else "data") + suffix.lower()

    @property
    def copy_path(self) -> Path:
        """Where the numbers are kept for other processes."""
        return store.copy_path(self.checksum)

    def to_json(self) -> dict[str, Any]:
        """A field that most files do not need is stored only if it is used. A sweep finds its runs by this text."""
        unused = [field.name for field in fields(self) if field.kw_only and not getattr(self, field.name)]
        return {name: value for name, value in asdict(self).items() if name not in unused}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Outline":
        if not store.CHECKSUM.fullmatch(stored["checksum"]):
            raise ValueError("the checksum of its data is not one")
        names: dict[str, Any] = {name: stored[name] and str(stored[name]) for name in ("set_column", "target")}
        names |= {name: tuple(map(str, stored[name])) for name in ("columns", "features", "classes")}
        return cls(
            name=str(stored["name"]),
            kind=one_of("kind of data", stored["kind"], PARTS_OF),
            count=whole_number("the count of examples", stored["count"], 1, limits.MAX_CELLS),
            largest=whole_number("the largest size", stored["largest"], 1, limits.MAX_ELEMENTS),
            checksum=stored["checksum"],
            vocabularies=tuple((str(name), tuple(map(str, items))) for name, items in stored.get("vocabularies", ())),
            units=tuple((str(name), str(unit)) for name, unit in stored.get("units", ())),
            decimal=stored.get("decimal") and one_of("decimal mark", stored["decimal"], MARKS),
            sheet=stored.get("sheet") and str(stored["sheet"]),
            shown_decimal=stored.get("shown_decimal") and one_of("decimal mark", stored["shown_decimal"], MARKS),
            one_set_a_line=bool(stored.get("one_set_a_line")),
            row_columns=tuple(map(str, stored.get("row_columns", ()))),
            reader_version=whole_number("the version of the reader", stored.get("reader_version", 0), 0, 1000),
            **names,
        )
