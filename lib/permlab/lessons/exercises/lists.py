"""The exercises of lesson 12, on functions of a list."""

from collections import Counter
from itertools import combinations, permutations

import torch
from torch import Tensor

from permlab.lessons.exercises.probing import Answer, Wrong, called, expect, result, text


def flip_rate(answer: Answer) -> None:
    """It is the share of the pairs of different orders whose answers differ."""
    for answers in ([0, 1], [2, 2], [0, 0, 1], [0, 1, 2], [1, 0, 1, 0], [3, 0, 0, 0, 1, 3]):
        differ = [one != other for one, other in combinations(answers, 2)]
        because = f"{sum(differ)} of the {len(differ)} pairs of different orders disagree, which is"
        expect(answer, answers, wanted=sum(differ) / len(differ), because=because)


def mean_scores(answer: Answer) -> None:
    """Each score goes back to the option that received it, wherever that option stood."""
    for orders in ([[0, 1], [1, 0]], [[1, 2, 0]], [[0, 1, 2], [1, 2, 0], [2, 0, 1]], [[3, 0, 1, 2], [2, 1, 3, 0]]):
        scores = torch.randint(10, (len(orders), len(orders[0]))).float()
        scores[:, 0] += 10
        pairs = list(zip(orders, scores, strict=True))
        means = [sum(row[order.index(option)] for order, row in pairs) / len(pairs) for option in range(len(orders[0]))]
        expect(answer, torch.tensor(orders), scores, wanted=means, because="the mean scores of the options are")


def sorted_rotations(answer: Answer) -> None:
    """Each item stands once at each position, and every listing of the items gives the same orders."""
    for items in ([4, 7], [2, 5, 9], [1, 3, 6, 8]):
        n, first = len(items), None
        for listing in map(list, permutations(items)):
            orders = result(answer, listing, shape=(n, n))
            if any(sorted(line) != items for line in orders.tolist() + orders.T.tolist()):
                raise Wrong(
                    f"{called(answer, listing)} gives {text(orders)}. Each order should hold every item, and each "
                    "item should stand once at each position."
                )
            first = first or sorted(orders.tolist())
            if sorted(orders.tolist()) != first:
                raise Wrong(
                    f"{called(answer, listing)} gives {text(orders)}, but the same items listed as {text(items)} "
                    f"give other orders: {text(first)}."
                )


def parallel_positions(parts: Tensor) -> Tensor:
    """The position of each token, if all options start just after the question and the ending follows the longest.

    `parts` has shape `(length,)`. It is 0 in the question, a positive number in each option, and -1 in the ending.

    >>> parallel_positions(torch.tensor([0, 0, 1, 2, 2, -1])).tolist()
    [0, 1, 2, 2, 3, 4]
    """
    lengths = Counter(parts.tolist())
    longest = max(length for part, length in lengths.items() if part > 0)
    starts = dict.fromkeys(lengths, lengths[0]) | {0: 0, -1: lengths[0] + longest}
    return torch.cat([starts[part] + torch.arange(length) for part, length in lengths.items()])


def parallel_mask(parts: Tensor) -> Tensor:
    """Shape `(length, length)`. Entry `[i, j]` says whether token i sees token j, if no option sees another.

    >>> parallel_mask(torch.tensor([0, 1, 2, -1])).int().tolist()
    [[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1]]
    """
    return ((parts[:, None] == parts) | (parts == 0) | (parts[:, None] == -1)).tril()


def side_by_side(mask: Answer) -> None:
    """In every order of the options, each token sees the same tokens."""
    for question, lengths, ending in ((1, (1, 1), 1), (2, (1, 2), 1), (3, (2, 1, 3), 2)):
        for order in permutations(lengths):
            options = [number for number, length in enumerate(order, 1) for _ in range(length)]
            parts = torch.tensor([0] * question + options + [-1] * ending)
            found, wanted = result(mask, parts, shape=(len(parts), len(parts))) != 0, parallel_mask(parts)
            if mistakes := (found != wanted).nonzero().tolist():
                token, seen = mistakes[0]
                raise Wrong(f"In {called(mask, parts)}, {_mistake_in_mask(token, seen, wanted)}")


def _mistake_in_mask(token: int, seen: int, wanted: Tensor) -> str:
    if wanted[token, seen]:
        return f"token {token} does not see token {seen}. Hide only later tokens, and the options from each other."
    if seen > token:
        return f"token {token} sees token {seen}, which comes later. A token sees only itself and earlier tokens."
    return f"token {token} sees token {seen} of another option. In another order it would not, so the order matters."
