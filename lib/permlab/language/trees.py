"""Several texts in one row of tokens. A position for each token and a mask say which text it belongs to.

A transformer does not know where a token stands in the row. It knows only the position that it is told, and the tokens
that the mask lets it see. So texts can share their common beginning, and a list can be shown without an order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

Tokens = tuple[int, ...]


class SideBySide(NamedTuple):
    """The start of a prompt, and a list of items that all begin at the position after it."""

    head: Tokens = ()
    items: tuple[Tokens, ...] = ()

    @property
    def depth(self) -> int:
        """The position of the token that follows the list."""
        return len(self.head) + max(map(len, self.items), default=0)

    @property
    def size(self) -> int:
        """The number of tokens."""
        return len(self.head) + sum(map(len, self.items))

    def reversed(self) -> "SideBySide":
        return SideBySide(self.head, self.items[::-1])


NO_LIST = SideBySide()


@dataclass(frozen=True)
class Tree:
    """Texts as a tree of their prefixes, after an optional list of items. The row holds the tree in depth-first order.

    >>> tree = Tree.of([(7, 8, 1), (7, 8, 2), (7, 9)])
    >>> tree.tokens, tree.positions, tree.paths
    ([7, 8, 1, 2, 9], [0, 1, 2, 2, 1], [[0, 1, 2], [0, 1, 3], [0, 4]])
    >>> tree.visible()[3].tolist()  # The token 2 sees 7, 8 and itself.
    [True, True, False, True, False]
    """

    tokens: list[int]
    positions: list[int]
    ends: list[int]
    """For each token, the index at which its branch ends. The tokens up to there are its descendants."""
    root: int
    """The index at which the texts begin. They see everything before it."""
    paths: list[list[int]]
    """For each text, the indices of its tokens."""

    @classmethod
    def of(cls, texts: Sequence[Tokens], listed: SideBySide = NO_LIST) -> "Tree":
        tokens, positions = list(listed.head), list(range(len(listed.head)))
        ends = [listed.size] * len(tokens)
        for item in listed.items:
            tokens += item
            positions += range(len(listed.head), len(listed.head) + len(item))
            ends += [len(tokens)] * len(item)

        paths: dict[Tokens, list[int]] = {(): []}
        previous: Tokens = ()
        for text in sorted(set(texts)):  # Sorted texts that share a prefix are neighbours.
            shared = common_length(previous, text)
            paths[text] = paths[previous][:shared] + list(range(len(tokens), len(tokens) + len(text) - shared))
            tokens += text[shared:]
            positions += range(listed.depth + shared, listed.depth + len(text))
            ends += [0] * (len(text) - shared)
            for index in paths[text]:
                ends[index] = len(tokens)
            previous = text
        return cls(tokens, positions, ends, listed.size, [paths[text] for text in texts])

    @property
    def extent(self) -> tuple[int, ...]:
        """The number of positions, the number of tokens, and the number of those that stand before the texts."""
        return max(self.positions) + 1, len(self.tokens), self.root

    def visible(self, device: torch.device | None = None) -> Tensor:
        """A matrix of booleans, whose entry `[i, j]` says whether token `i` attends to token `j`."""
        j = torch.arange(len(self.tokens), device=device)
        i = j[:, None]
        is_ancestor = (j <= i) & (i < torch.tensor(self.ends, device=device))
        return is_ancestor | ((j < self.root) & (i >= self.root))


def common_length(*texts: Tokens) -> int:
    """The number of tokens with which all the texts begin."""
    first, last = min(texts), max(texts)
    return next((i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))


def groups(texts: Sequence[Tokens], budget: int) -> Iterator[list[int]]:
    """Divide the texts' indices among trees of at most `budget` tokens. A longer text gets a tree of its own.

    >>> list(groups([(7, 8, 1), (5, 5, 5), (7, 8, 2)], budget=4))
    [[1], [0, 2]]
    """
    group: list[int] = []
    size = 0
    for index in sorted(range(len(texts)), key=texts.__getitem__):
        size += len(texts[index]) - (common_length(texts[group[-1]], texts[index]) if group else 0)
        if group and size > budget:
            yield group
            group, size = [], len(texts[index])
        group.append(index)
    if group:
        yield group
