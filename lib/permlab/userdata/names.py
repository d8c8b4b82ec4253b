"""The names that people give to columns, and text as they type it."""

import re
import unicodedata
from collections.abc import Iterable

from permlab._core import PermlabError, one_of

SETS = ("set", "bag", "group", "graph", "cloud", "event", "sample", "example", "molecule", "sequence", "id")
TARGETS = ("target", "label", "class", "y", "outcome", "response")
ENDS = (
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("node1", "node2"),
    ("id1", "id2"),
    ("u", "v"),
    ("fromnode", "tonode"),
)
GRAPH6 = ("graph6", "g6")
SMILES = ("smiles",)
KNOWN = frozenset((*SETS, *TARGETS, *GRAPH6, *SMILES, *(end for pair in ENDS for end in pair)))
ITEM_NAMES = ("item", "items", "product", "products", "sku", "skus", "token", "tokens", "tags")
"""In such a column, a whole number names a thing, and is no quantity."""
ITEM_COLUMN = re.compile(r"(item|product)[\W_]*\d+", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?)(\d{1,6})(\D*)")
PARTS = ("train", "training", "test", "testing", "val", "valid", "validation", "dev")
"""The parts of a split, which are neither sets nor classes."""


def tidy(cell: object) -> str:
    r"""One spelling of a text: composed accents, single spaces, and no control characters.

    >>> tidy(" dark\tgreen\0")
    'dark green'
    """
    text = unicodedata.normalize("NFC", str(cell))
    return " ".join((text if text.isprintable() else re.sub(r"[\x00-\x1f\x7f-\x9f\ufeff]", " ", text)).split())


def plain(name: str) -> str:
    """What is left of a column's name without its case, its punctuation, and an ending such as `id`.

    >>> plain("Set ID"), plain("graph_labels"), plain("id")
    ('set', 'label', 'id')
    """
    letters = re.sub(r"[\W_]+", "", name.casefold())
    letters = re.sub(r"(?<=.)(id|index|idx|name|number)$", "", letters)
    return re.sub(r"^(?:set|bag|graph|class)?(label|target)s?$", r"\1", letters)


def called(columns: Iterable[str], names: Iterable[str]) -> list[str]:
    """The columns that have one of the names, in the order of the names."""
    spelt = {column: plain(column) for column in columns}
    return [column for name in names for column in spelt if spelt[column] == name]


def edge_columns(columns: Iterable[str]) -> tuple[str, ...]:
    """The two columns whose names say that they hold the ends of edges, if there are such."""
    columns = list(columns)
    return next((tuple(found) for pair in ENDS if len(found := called(columns, pair)) == 2), ())


def numbered_columns(columns: Iterable[str]) -> dict[str, list[str]]:
    """The families of columns whose names differ only in consecutive numbers, under what the names have in common.

    >>> numbered_columns(["Bid 1", "Bid 2", "x1", "PM10", "PM25", "label"])
    {'Bid': ['Bid 1', 'Bid 2']}
    """
    families: dict[str, dict[str, int]] = {}
    for name in columns:
        if parts := _NUMBERED.fullmatch(name):
            stem = f"{parts[1].strip(' _.-#[(')} {parts[3].strip(' _.-])')}".strip()
            known = next((each for each in families if each.casefold() == stem.casefold()), stem)
            families.setdefault(known if len(stem) > 1 else stem, {})[name] = int(parts[2])
    return {
        stem: sorted(family, key=family.__getitem__)
        for stem, family in families.items()
        if len(family) > 1
        and len(set(family.values())) == len(family) == 1 + max(family.values()) - min(family.values())
    }


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A key that sorts the numbers in names by their values.

    >>> sorted(["g10", "g9", "a"], key=natural_order)
    ['a', 'g9', 'g10']
    """
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))], name


def find(what: str, name: object, columns: Iterable[str]) -> str:
    """The column that a user means."""
    columns = list(columns)
    return name if isinstance(name, str) and name in columns else one_of(what, tidy(name), columns)


def as_in_training(what: str, name: str, offered: Iterable[str]) -> str:
    """A new file's spelling of the column or sheet that a model was trained with.

    >>> as_in_training("set column", "patient", ["Patient", "dose"])
    'Patient'
    """
    offered = list(offered)
    try:
        return find(what, name, offered)
    except PermlabError:
        raise PermlabError(
            f"the model was trained with the {what} {name!r}, but this file has only {listed(offered)}; "
            f"give its {what} that name"
        ) from None


def listed(names: Iterable[object], most: int = 6) -> str:
    """
    >>> listed("abc", 2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(str(name)[:40]) for name in names]
    shown = quoted if len(quoted) <= most else [*quoted[:most], f"{len(quoted) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
