"""Checks on graphs, and on comparing models. A check's docstring is what a right answer is told."""

from collections.abc import Iterator
from itertools import combinations

import torch
from torch import Tensor

from permlab.lessons.exercises.probing import Answer, Wrong, called, close, expect, repeatable, result, text
from permlab.symmetry import all_orders


def relabel(answer: Answer) -> None:
    """Every edge follows its two nodes."""
    for adj in _graphs(3, 4):
        for order in all_orders(len(adj)):
            because = "new nodes i and j are joined when old nodes order[i] and order[j] are, which gives"
            expect(answer, adj, order, wanted=adj[order][:, order], because=because)


def refinement(answer: Answer) -> None:
    """Two nodes share a new colour exactly when they share the old one and their neighbours' colours."""
    for adj in _graphs(3, 4, 5, 6, 7):
        for colours in (torch.zeros(len(adj)).long(), *torch.randint(3, (6, len(adj)))):
            new = result(answer, adj, colours, shape=(len(adj),))
            views = [(int(own), sorted(colours[row > 0].tolist())) for own, row in zip(colours, adj, strict=True)]
            for i, j in combinations(range(len(adj)), 2):
                if (views[i] == views[j]) != bool(new[i] == new[j]):
                    raise Wrong(
                        f"{called(answer, adj, colours)} gives {text(new)}. Node {i} has colour {views[i][0]} and "
                        f"neighbours {views[i][1]}; node {j} has colour {views[j][0]} and neighbours {views[j][1]}. "
                        f"So their new colours should {'agree' if views[i] == views[j] else 'differ'}."
                    )


def tell_apart(answer: Answer) -> None:
    """It ignores the numbering in every order tried, and sees what colour refinement cannot."""
    values = []
    for skip in (2, 3):
        adj = sum((torch.eye(11).roll(step, 0) for step in (-1, skip, -skip)), torch.eye(11).roll(1, 0))
        values.append(repeatable(answer, adj, shape=()))
        for order in (torch.randperm(11) for _ in range(30)):
            if not close(moved := result(answer, adj[order][:, order], shape=()), values[-1]):
                raise Wrong(
                    f"It depends on the numbering: CSL(11, {skip}) gives {text(values[-1])}, and {text(moved)} "
                    f"once it is relabelled by the order {text(order)}."
                )
    if close(*values):
        raise Wrong(f"It gives {text(values[0])} for both CSL(11, 2) and CSL(11, 3).")


def standard_error(answer: Answer) -> None:
    """It is the standard deviation of a share of that many independent answers."""
    for accuracy, count in ((0.5, 4), (0.5, 100), (0.75, 200), (0.9, 9), (1.0, 10)):
        variance = accuracy * (1 - accuracy)
        because = f"one answer has variance {variance:g}, so the mean of {count} has the standard deviation"
        expect(answer, accuracy, count, wanted=(variance / count) ** 0.5, because=because)


def _graphs(*sizes: int) -> Iterator[Tensor]:
    for n in sizes:
        for _ in range(5):
            upper = (torch.rand(n, n) < 0.5).triu(1).float()
            yield upper + upper.T
