"""The probabilities of tokens after many texts, in as few passes as the network and the memory allow."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.language.forward import plain_logits, tree_logits
from permlab.language.tree_checks import agree, obstacle, reach
from permlab.language.trees import NO_LIST, SideBySide, Tokens, Tree, groups

CPU_TOKENS, GPU_TOKENS = 1536, 4096
"""The usual size of a tree. A larger one shares more prefixes, but attention costs the square of the size."""
MAX_TOKENS = 16_384
"""The largest tree. Its mask takes 1 GB in float32."""
MAX_LOGITS = 2**26
"""So many logits are held at a time, unless one text alone needs more."""


class Query(NamedTuple):
    """Asks for the probability of each of the `targets`, as the token after the matching one of the `places`."""

    text: Tokens
    places: Tokens
    targets: Tokens
    source: Tokens = ()
    """What the encoder reads, if there is one."""


class Passes:
    def __init__(self, network: Any, name: str) -> None:
        self.network, self.name, self.reach = network, name, reach(network.config)
        self._checked: list[tuple[int, ...]] = []
        """The extents of the trees that gave the logits of plain passes."""
        self._checked_lists: list[tuple[int, ...]] = []
        """The extents of the lists that gave the same logits in the reverse order."""
        self._has_failed = False

    @cached_property
    def obstacle(self) -> str:
        """Why the network cannot take a tree, or an empty text."""
        with torch.inference_mode():
            return obstacle(self.network)

    def log_probabilities(self, queries: Sequence[Query]) -> list[Tensor]:
        """For each query, a number for each target. They are those of a plain pass, whether or not a tree is used."""
        found: dict[int, Tensor] = {}
        fitting = [number for number, query in enumerate(queries) if len(query.text) <= self.reach]
        if len({queries[number].text for number in fitting}) > 1 and not self.obstacle:
            for group in self._groups([queries[number] for number in fitting]):
                numbers = [fitting[each] for each in group]
                found |= zip(numbers, self._as_tree([queries[number] for number in numbers]), strict=False)

        alike = defaultdict(list)  # Only texts of equal length run together, so no padding can affect a score.
        for number, query in enumerate(queries):
            if number not in found:
                alike[len(query.source), len(query.text), tuple(sorted(set(query.places)))].append(number)
        for (source_length, length, places), numbers in alike.items():
            size = max(1, min(4 * self._budget // (source_length + length), self._most_places // len(places)))
            for start in range(0, len(numbers), size):
                batch = [queries[number] for number in numbers[start : start + size]]
                logits = plain_logits(self.network, [q.text for q in batch], places, [q.source for q in batch])
                for number, query, own in zip(numbers[start:], batch, logits.float().log_softmax(-1), strict=False):
                    found[number] = own[[places.index(place) for place in query.places], list(query.targets)]
        sizes = [len(query.targets) for query in queries]
        return list(torch.cat([found[n] for n in range(len(queries))]).cpu().double().split(sizes)) if queries else []

    def after_list(self, listed: SideBySide, queries: Sequence[Query]) -> list[Tensor]:
        """The same for texts that follow a list of items side by side."""
        found: dict[int, Tensor] = {}
        for group in self._groups(queries, listed):
            own = [queries[number] for number in group]
            self.require_room(listed, max(len(query.text) for query in own))
            tree = Tree.of([query.text for query in own], listed)
            indices, logits = self._logits(tree, own)
            self.require_invariance(listed, [query.text for query in own], indices, logits)
            found |= zip(group, _read(tree, own, indices, logits), strict=True)
        return [found[number].cpu().double() for number in range(len(queries))]

    def require_masks(self) -> None:
        if self.obstacle:
            raise self._not_exact(self.obstacle)

    def require_room(self, listed: SideBySide, following: int) -> None:
        """Refuse a list if it is too large, together with so many following tokens."""
        if (depth := listed.depth + following) > self.reach:
            raise self._not_exact(f"this needs {depth:,} positions, and its attention changes after {self.reach:,}")
        if (size := listed.size + following) > MAX_TOKENS:
            raise PermlabError(f"the prompt has {size:,} tokens, and one pass takes {MAX_TOKENS:,}; pass fewer items")

    def require_invariance(self, listed: SideBySide, texts: list[Tokens], indices: list[int], logits: Tensor) -> None:
        """If no list as large was tested yet, test that the reversed list gives these logits too."""
        tree = Tree.of(texts, listed.reversed())
        if len(set(listed.items)) > 1 and not _is_covered(tree, self._checked_lists):
            if not agree(self.network, tree_logits(self.network, tree, indices), logits):
                raise self._not_exact(f"in a prompt of {len(tree.tokens):,} tokens, it still sees their order")
            self._checked_lists.append(tree.extent)

    def _not_exact(self, cause: str) -> PermlabError:
        return PermlabError(
            f"{self.name} cannot read the items side by side, since {cause}; "
            "choose a decoder with full attention, or use cloze scoring or order_free"
        )

    @property
    def _budget(self) -> int:
        return CPU_TOKENS if self.network.device.type == "cpu" else GPU_TOKENS

    @cached_property
    def _most_places(self) -> int:
        return MAX_LOGITS // self.network.config.get_text_config(decoder=True).vocab_size

    def _groups(self, queries: Sequence[Query], listed: SideBySide = NO_LIST) -> Iterator[list[int]]:
        """The queries of each tree. Long texts get a larger tree, so that they too share their beginnings."""
        texts = [query.text for query in queries]
        budget = min(max(self._budget, 2 * max(map(len, texts)), listed.size), MAX_TOKENS - listed.size)
        for group in groups(texts, budget):
            size = max(1, self._most_places // max(len(set(queries[number].places)) for number in group))
            yield from (group[start : start + size] for start in range(0, len(group), size))

    def _as_tree(self, queries: Sequence[Query]) -> list[Tensor]:
        """It is empty if these queries need plain passes."""
        tree = Tree.of([query.text for query in queries])
        is_covered = _is_covered(tree, self._checked)
        if tree.extent[0] == tree.extent[1] or (self._has_failed and not is_covered):  # One text needs no mask.
            return []
        try:
            indices, logits = self._logits(tree, queries)
        except (RuntimeError, IndexError, ValueError):  # Some networks hold a mask of a fixed size, or memory is short.
            self._has_failed = True
            return []
        if not is_covered:
            # The last text stands furthest from its beginning. The longest and the shortest differ most in length.
            from_last = range(len(queries) - 1, -1, -1)
            lengths = [len(query.text) for query in queries].__getitem__
            for number in {from_last[0], max(from_last, key=lengths), min(from_last, key=lengths)}:
                place = max(queries[number].places)
                plain = plain_logits(self.network, [queries[number].text], [place])[0, 0]
                if not agree(self.network, logits[indices.index(tree.paths[number][place])], plain):
                    self._has_failed = True
                    return []
            self._checked.append(tree.extent)
        return _read(tree, queries, indices, logits)

    def _logits(self, tree: Tree, queries: Sequence[Query]) -> tuple[list[int], Tensor]:
        """The indices of the tokens that the queries ask about, and their logits."""
        indices = sorted({path[place] for path, q in zip(tree.paths, queries, strict=True) for place in q.places})
        return indices, tree_logits(self.network, tree, indices)


def _read(tree: Tree, queries: Sequence[Query], indices: list[int], logits: Tensor) -> list[Tensor]:
    row_of = {index: row for row, index in enumerate(indices)}
    rows = [row_of[path[place]] for path, query in zip(tree.paths, queries, strict=True) for place in query.places]
    targets = [target for query in queries for target in query.targets]
    return list(logits.float().log_softmax(-1)[rows, targets].split([len(query.targets) for query in queries]))


def _is_covered(tree: Tree, extents: Sequence[tuple[int, ...]]) -> bool:
    return any(all(map(operator.le, tree.extent, extent)) for extent in extents)
