"""Which axes of each tensor that a model returns run over the elements: none, its rows, or its columns too."""

from contextlib import suppress
from itertools import combinations

import torch
from torch import Tensor

from permlab.auditing.inputs.examples import Examples
from permlab.auditing.probes.trials import size_of
from permlab.auditing.runtime.outputs import Axes, apparent_axes
from permlab.auditing.runtime.subject import NotRun, Subject


def find_axes(subject: Subject, equivariant: bool) -> list[Axes]:
    """They are the axes that shorten with the input. Where a model insists on its size, those that follow an order."""
    given, sparse = subject.given, subject.form.sparse
    found = apparent_axes(subject.answer, given, equivariant, sparse)
    if not equivariant:
        return found
    if max(example.width for example in given) > 2:
        narrower = tuple(example.first(max(1, example.width - 1)) for example in given)
        with suppress(NotRun, ValueError):
            again = apparent_axes(subject.call(narrower), narrower, True, sparse)
            kept = [old and tuple(a for a in old if a in (new or ())) for old, new in zip(found, again, strict=True)]
            if any(kept):
                return kept
    rolled = tuple(example.reordered(torch.arange(example.size).roll(1)) for example in given)
    with suppress(NotRun, ValueError):
        pairs = zip(found, subject.call(rolled), strict=True)
        followed = [axes and _followed(subject, place, axes, leaf, rolled) for place, (axes, leaf) in enumerate(pairs)]
        if any(followed):
            return followed
    return [axes and axes[:1] for axes in found]


def _followed(subject: Subject, place: int, axes: tuple[int, ...], leaf: Tensor, rolled: Examples) -> Axes:
    """The simplest choice among `axes` under which the tensor has stayed about as equal as under any."""
    sizes = {}
    for choice in (chosen for count in (1, 2, 0) for chosen in combinations(axes, count)):
        with suppress(NotRun):
            before = subject.parts(subject.answer[place], subject.given, choice, place)
            sizes[choice] = size_of(before, subject.parts(leaf, rolled, choice, place))
    enough = 10 * max(min(sizes.values()), 100 * subject.rounding)
    return next(choice for choice, size in sizes.items() if size <= enough)
