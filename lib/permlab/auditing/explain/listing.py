"""The two inputs of a witness as short lines of text, which show where they differ."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from permlab.auditing.probes.trials import Trial
from permlab.calling import Example, Examples, Geometric

_EXAMPLES, _TENSORS, _ROWS, _FEATURES = 2, 4, 8, 4
"""How many of each are shown."""


@dataclass(frozen=True)
class _Window:
    """Where the part that is shown begins."""

    example: int = 0
    tensor: int = 0
    row: int = 0
    feature: int = 0
    edge: int = 0
    digits: int = 3


def listing(trial: Trial, axis: str, counted_from: int) -> tuple[str, str]:
    """The text of each side. It starts at the beginning, unless the two would then look alike."""
    moved = _at_the_first_difference(trial, axis)
    texts = [
        (_listed(trial.before, axis, window, counted_from), _listed(trial.after, axis, window, counted_from))
        for window in (_Window(), moved, replace(moved, digits=17))
    ]
    return next((pair for pair in texts if pair[0] != pair[1]), texts[0])


def _tables(example: Example, axis: str) -> dict[str, Tensor]:
    """The tensors of data with a row for each element first, and the square ones last. Else the elements' names."""
    fields = sorted(example.schema.fields.items(), key=lambda named: named[1].is_square)
    keys = [key for key, field in fields if field.is_data and axis in field.dims]
    turning = (key for key, field in fields if isinstance(field.spec, Geometric))
    whole = {key: torch.atleast_2d(example.tensors[key]).flatten(0, -2) for key in turning}  # such as an image
    return {key: example.rows(key, axis) for key in keys} or whole or {"": example.slots[axis]}


def _at_the_first_difference(trial: Trial, axis: str) -> _Window:
    for place, pair in enumerate(zip(trial.before, trial.after, strict=False)):
        if pair[0].width(axis) != pair[1].width(axis):
            return _Window(place, row=max(0, min(each.width(axis) for each in pair) - _ROWS // 2))
        tables = [list(_tables(each, axis).values()) for each in pair]
        for tensor, (old, new) in enumerate(zip(*tables, strict=True)):
            if old.shape == new.shape and not old.equal(new):
                row, feature = (old != new).reshape(len(old), -1).nonzero()[0].tolist()
                return _Window(place, tensor, row, feature)
        old_links, new_links = (each.links(axis) for each in pair)
        if old_links is not None and new_links is not None and old_links.shape == new_links.shape:
            for edge in (old_links != new_links).any(0).nonzero()[:1, 0].tolist():
                return _Window(place, edge=edge)
    return _Window()


def _some(items: list[str], start: int, total: int) -> str:
    return ", ".join(["…"] * (start > 0) + items + ["…"] * (start + len(items) < total))


def _listed(examples: Examples, axis: str, window: _Window, counted_from: int) -> str:
    def row(values: Tensor) -> str:
        start = window.feature if window.feature < values.numel() else 0
        numbers = values.flatten()[start : start + _FEATURES].tolist()
        texts = [f"{each}" if isinstance(each, int) else f"{each:z.{window.digits}g}" for each in numbers]
        return f"[{_some(texts, start, values.numel())}]" if values.ndim else texts[0]

    def table(values: Tensor, real: Tensor) -> str:
        places = range(len(values))[window.row : window.row + _ROWS]
        rows = [("pad " if each < len(real) and not real[each] else "") + row(values[each]) for each in places]
        return f"[{_some(rows, window.row, len(values))}]"

    def one(example: Example) -> str:
        tables, fields = list(_tables(example, axis).items()), example.schema.fields
        shown = tables[window.tensor : window.tensor + _TENSORS]
        shown = shown[:1] + [(key, values) for key, values in shown[1:] if not fields[key].is_square]
        is_named = len(shown) > 1 or window.tensor > 0
        text = ", ".join(f"{key} " * is_named + table(values, example.real[axis]) for key, values in shown)
        if (links := example.links(axis)) is not None:
            ends = links[:, window.edge : window.edge + _ROWS].T + counted_from
            edges = [f"{source}→{target}" for source, target in ends.tolist()]
            text += f" with edges {_some(edges, window.edge, links.shape[1])}" if edges else " with no edges"
        return text

    texts = [one(example) for example in examples[window.example : window.example + _EXAMPLES]]
    return " beside ".join(texts + [f"{len(examples) - len(texts)} more"] * (len(examples) > len(texts)))
