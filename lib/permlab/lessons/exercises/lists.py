"""The exercises of lesson 12, on functions of a list."""

from itertools import combinations, permutations

import torch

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
