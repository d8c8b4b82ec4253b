"""What can be said of a user's data without training: sizes, ties, duplicates, and whether it arrives sorted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln
from scipy.stats import binom
from torch import Tensor

from permlab._core import plural
from permlab.userdata.data import OwnData
from permlab.userdata.names import listed
from permlab.userdata.outline import PARTS_OF

_UNLIKELY = 1e-4


@dataclass(frozen=True)
class Sorting:
    by: str
    direction: str
    share: float
    """Of the examples in which that feature varies."""
    chance: float
    """The fraction of the examples that would be sorted if their orders were random."""


@dataclass(frozen=True)
class Facts:
    """All are counted over the whole file."""

    smallest: int
    median: float
    largest: int
    edges: int
    with_ties: int
    """Examples in which two elements are equal in some feature."""
    with_duplicates: int
    """Examples in which two elements are equal in every feature."""
    repeated: int
    """Examples that equal an earlier one, in some order."""
    conflicting: int
    """Of those, the ones whose target differs from that of the earliest."""
    sorted_by: tuple[Sorting, ...]
    sorted_by_target: bool
    """Whether the examples themselves come in the order of their targets, or class by class."""


def facts_of(data: OwnData) -> Facts:
    sizes, x = data.sizes.numpy(), data.x.numpy() + 0.0  # −0 becomes 0
    owners = np.repeat(np.arange(len(sizes)), sizes)
    keys = dict(zip(data.outline.features, x.T, strict=True))
    measured = [values for name, values in keys.items() if name in data.outline.columns]
    with_duplicates = _has_equals(data.equality.elements, owners)
    with_ties = np.any([with_duplicates, *(_has_equals(values, owners) for values in measured)], 0)
    if data.outline.kind != "sets":
        keys["degree"] = np.bincount(data.edges.numpy().ravel(), minlength=len(x))

    codes = data.equality.in_any_order
    earliest = np.unique(codes, return_index=True)[1][codes]
    targets = np.zeros(len(sizes)) if data.targets is None else data.targets.numpy()
    steps = np.diff(pd.factorize(targets)[0] if data.outline.classes else targets)
    in_order = len(sizes) >= 10 and steps.any() and ((steps >= 0).all() or (steps <= 0).all())
    return Facts(
        *(int(sizes.min()), float(np.median(sizes)), int(sizes.max()), len(data.edges)),
        *(int(with_ties.sum()), int(with_duplicates.sum())),
        *(int((earliest != np.arange(len(sizes))).sum()), int((targets != targets[earliest]).sum())),
        tuple(found for name, values in keys.items() if (found := _sorting(name, values, owners, sizes))),
        bool(in_order),
    )


def sorting_key(data: OwnData) -> tuple[str | None, bool]:
    """A feature by which every example arrives sorted, and whether that settles the whole order of every set."""
    x, sizes = data.x.numpy(), data.sizes.numpy()
    owners = np.repeat(np.arange(len(sizes)), sizes)
    differ = (np.diff(owners) == 0) & np.diff(x, axis=0).any(1)
    keys = {
        name: data.outline.kind == "sets" and bool(np.diff(values)[differ].all())
        for name, values in zip(data.outline.features, x.T, strict=True)
        if (found := _sorting(name, values, owners, sizes)) and found.share == 1
    }
    return max(keys.items(), key=lambda key: key[1], default=(None, False))


def _has_equals(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    again = pd.DataFrame({"owner": owners, "value": values}).duplicated().to_numpy()
    return np.bincount(owners, again) > 0


def _sorting(name: str, values: np.ndarray, owners: np.ndarray, sizes: np.ndarray) -> Sorting | None:
    """Sorted, if most examples are, and random orders would hardly ever give so many.

    A random order of n values with multiplicities m₁, m₂, ... ascends with probability m₁! m₂! ... / n!.
    """
    steps = np.diff(values) * (np.diff(owners) == 0)
    rises, falls = (np.bincount(owners[1:], sign * steps > 0, len(sizes)) > 0 for sign in (1, -1))
    varies = rises | falls
    count, direction = max((int((rises & ~falls).sum()), "ascending"), (int((falls & ~rises).sum()), "descending"))
    if 2 * count <= varies.sum():
        return None
    equal = pd.DataFrame({"owner": owners, "value": values}).value_counts()
    ways = np.bincount(equal.index.get_level_values("owner"), gammaln(equal.to_numpy() + 1))
    chance = float(np.exp(ways - gammaln(sizes + 1))[varies].mean())
    is_luck = binom.sf(count - 1, varies.sum(), chance) > _UNLIKELY
    return None if is_luck else Sorting(name, direction, count / int(varies.sum()), chance)


def understanding(data: OwnData) -> dict[str, str]:
    """How the file was read, as a user should check it."""
    outline = data.outline
    if data.targets is None:
        target = "none"
    elif outline.classes:
        counts = [f"{name} ({count:,})" for name, count in zip(outline.classes, data.targets.bincount(), strict=True)]
        target = f"{outline.target!r}, classification: {', '.join(counts[:10])}{', ...' * (len(counts) > 10)}"
    else:
        target = f"{outline.target!r}, regression: from {_shown(data.targets.min())} to {_shown(data.targets.max())}"
    column = {f"{outline.kind[:-1].capitalize()} column": repr(outline.set_column)} if outline.set_column else {}
    return {"Holds": data.summary, **column, "Features": listed(outline.features, 8), "Target": target}


def in_words(facts: Facts, data: OwnData) -> dict[str, str]:
    noun, parts = data.outline.kind[:-1], PARTS_OF[data.outline.kind]
    sortings = [
        f"{s.share:.0%} arrive {s.direction} in {s.by!r} (by chance, {s.chance:.0%})" for s in facts.sorted_by[:3]
    ]
    varied = f"{facts.smallest:,} to {facts.largest:,} {parts}, median {facts.median:g}"
    return {
        "Sizes": (varied if facts.smallest < facts.largest else f"always {facts.largest:,} {parts}")
        + f"; {plural(facts.edges, 'edge')} in all" * (noun != "set"),
        "Ties": f"{plural(facts.with_ties, noun)} with two {parts} that share a feature's value",
        "Duplicates": f"{plural(facts.with_duplicates, noun)} with two {parts} that share all features",
        "Repeats": f"{plural(facts.repeated, noun)} equal to an earlier one in some order"
        + f", {facts.conflicting:,} of them with another target" * bool(facts.conflicting),
        "Sorted": ("; ".join(sortings) or f"{parts} are not sorted by any feature")
        + f"; the {noun}s come in the order of their targets" * facts.sorted_by_target,
    }


def first_rows(data: OwnData, count: int = 5, features: int = 6) -> list[list[str]]:
    """A header, and the first elements as a model will read them."""
    outline, owners = data.outline, np.repeat(np.arange(len(data)), data.sizes.numpy())[:count]
    rows = [[outline.set_column or outline.kind[:-1], *outline.features[:features], outline.target or ""]]
    vocabularies = [dict(outline.vocabularies).get(name) for name in outline.features[:features]]
    for owner, values in zip(owners, data.x[:count, :features], strict=True):
        target = None if data.targets is None else data.targets[owner]
        answer = "" if target is None else outline.classes[int(target)] if outline.classes else _shown(target)
        pairs = zip(values, vocabularies, strict=True)
        rows.append([data.names[owner], *(items[int(v) - 1] if items else _shown(v) for v, items in pairs), answer])
    return rows


def _shown(number: Tensor) -> str:
    """A number as text, with as many digits as its type holds."""
    return f"{number:.15g}" if number.element_size() == 8 else f"{number:.6g}"
