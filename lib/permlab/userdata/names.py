"""The names that people give to columns, and text as they type it."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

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
_NUMBER = re.compile(r"(\d{1,9})(?:(?:st|nd|rd|th)(?![a-z]))?", re.IGNORECASE)
_ELEMENT_WORDS = ("e", "el", "elem", "element", "item", "member", "instance", "point", "pt", "atom", "node", "particle")
_FEATURE_WORDS = ("f", "feat", "feature", "dim", "coord", "axis", "attr", "attribute")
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


def numbered_columns(columns: Iterable[str], by_order: bool = False) -> dict[str, list[str]]:
    """The families of columns whose names differ only in consecutive numbers, under what the names have in common.

    Of several numbers in a name, the words before them say which one counts the elements. If they do not, or with
    `by_order`, it is the one that changes least often from column to column.

    >>> numbered_columns(["Bid 1", "Bid 2", "x1", "PM10", "PM25", "label"])
    {'Bid': ['Bid 1', 'Bid 2']}
    >>> numbered_columns(["e1_f1", "e1_f2", "e2_f1", "e2_f2"])
    {'e f1': ['e1_f1', 'e2_f1'], 'e f2': ['e1_f2', 'e2_f2']}
    """
    numbers = {name: list(_NUMBER.finditer(name)) for name in columns}
    families: dict[str, dict[str, int]] = {}
    for names in _alike(numbers):
        changes = _changes(names)
        named = [] if by_order else _named_as_elements(names[0], changes)
        counting = min(reversed(named or range(len(changes))), key=lambda place: changes[place] or len(names))
        for name in names:
            number = numbers[name][counting]
            stem = f"{name[: number.start()].strip(' _.-#[(')} {name[number.end() :].lstrip(' _.-])')}".strip(" _.-")
            known = next((each for each in families if each.casefold() == stem.casefold()), stem)
            families.setdefault(known if len(stem) > 1 else stem, {})[name] = int(number[1])
    for stem, family in families.items():  # The first may have no number: pandas writes Bid, Bid.1, and people Bid 2.
        if stem in numbers and (f"{stem}.1" in family or (len(family) > 1 and min(family.values()) == 2)):
            family[stem] = min(family.values()) - 1
    return {
        stem: sorted(family, key=family.__getitem__)
        for stem, family in families.items()
        if len(family) > 1
        and len(set(family.values())) == len(family) == 1 + max(family.values()) - min(family.values())
    }


def hides_its_elements(columns: Iterable[str]) -> bool:
    """Whether the first number of the names and the order of the columns disagree on what counts the elements.

    >>> hides_its_elements(["x1_1", "x2_1", "x1_2", "x2_2"]), hides_its_elements(["x1_1", "x1_2", "x2_1", "x2_2"])
    (True, False)
    """
    for names in _alike(columns):
        changes = _changes(names)
        varying = list(filter(None, changes))
        if varying and varying[0] > min(varying) and not _named_as_elements(names[0], changes):
            return True
    return False


def _alike(columns: Iterable[str]) -> list[list[str]]:
    """The groups of names that differ only in their numbers."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in filter(_NUMBER.search, columns):
        groups.setdefault(tuple(_NUMBER.split(name)[::2]), []).append(name)
    return list(groups.values())


def _changes(names: list[str]) -> list[int]:
    """For each place of a number in the names, how often it changes from one name to the next."""
    places = zip(*map(_NUMBER.findall, names), strict=True)
    return [sum(one != other for one, other in pairwise(place)) for place in places]


def _named_as_elements(name: str, changes: list[int]) -> list[int]:
    """The places of the changing numbers that count elements, as far as the words before them tell."""
    words = {place: plain(word) for place, word in enumerate(_NUMBER.split(name)[:-1:2]) if changes[place]}
    others = [place for place, word in words.items() if word not in _FEATURE_WORDS]
    return [place for place in others if words[place] in _ELEMENT_WORDS] or (others if len(others) == 1 else [])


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


def listed(names: Iterable[object], most: int = 6, longest: int = 40) -> str:
    """
    >>> listed("abc", 2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(str(name)[:longest]) for name in names]
    shown = quoted if len(quoted) <= most else [*quoted[:most], f"{len(quoted) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
