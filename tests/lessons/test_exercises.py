"""Each check against the notebook's own solution, the students' blank, and mistakes that students make."""

import itertools
import math
import statistics
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from permlab.lessons.editions import SOLUTION, course
from permlab.lessons.exercises import CHECKS, check, judge
from permlab.lessons.exercises.lists import parallel_mask, parallel_positions
from support import orders, refused


def exercises(edition):
    sources = ("".join(cell["source"]) for notebook in course(edition).values() for cell in notebook["cells"])
    return {source.rpartition('\ncheck("')[2].partition('"')[0]: source for source in sources if "\ncheck(" in source}


SOLVED, BLANK = exercises("solved"), exercises("students")


def verdict_of(source):
    verdicts = []
    names = {"torch": torch, "itertools": itertools, "math": math}
    exec(source, names | {"check": lambda *arguments: verdicts.append(judge(*arguments))})
    return verdicts[0]


def one_round(matrix):
    rows = matrix / matrix.sum(1, keepdim=True)
    return rows / rows.sum(0)


def subsets_only(f, x, k):
    return torch.stack([f(x[list(chosen)]) for chosen in itertools.combinations(range(len(x)), k)]).mean()


def about_z(angle):
    return torch.tensor(Rotation.from_euler("z", angle).as_matrix()).float()


TRIANGLES = [[1, -1], [-1, 0], [0, 1]], [[1, 0], [-1, 1], [0, -1]]
MISTAKES = [
    ("1.1", "but x[order] is", lambda order: torch.eye(len(order))[:, order]),
    ("1.2", "not equivariant", lambda x: x - x[0]),
    ("1.2", "It is random", lambda x: x.mean(0) + torch.randn_like(x)),
    ("1.2", "It is random", lambda x: torch.nn.Linear(2, 2)(x - x.mean(0))),
    ("1.2", "not finite", lambda x: x / 0 + x.sum(0)),
    ("3.3", "It is random", lambda x: x[torch.randperm(len(x))]),
    ("9.1", "two lists of three pairs", lambda: [[0, 1], [1, 0]]),
    ("10.1", "Add .values", lambda h, mask: h[mask].max(0)),
    ("1.2", "do not hear from each other", lambda x: 2 * x),
    ("1.3", "in all 2 orders", lambda f, x: torch.stack([f(x[order]) for order in orders(len(x))]).var()),
    ("2.1", "whose variance is", lambda x: [x, x * x], lambda total: total[1] / 2 - (total[0] / 2) ** 2),
    ("2.2", "sums of squares", lambda: ([1, 2, 3], [0, 2, 4])),
    ("2.2", "the same set", lambda: ([-1, 0, 1], [1, 0, -1])),
    ("2.3", "weights are", lambda x, query: (x @ query) @ x),
    ("3.1", "ordered choices", subsets_only),
    ("3.2", "but the variance is", lambda a, b: (a - b) ** 2),
    ("3.3", "the same set listed as", lambda x: x[x[:, 0].argsort()]),
    ("3.3", "Keep rows whole", lambda x: x.sort(0).values),
    ("4.1", "600 times", lambda x: x[:, torch.randperm(x.shape[1])]),
    ("4.1", "keep its own rows", lambda x: x[torch.randperm(len(x))]),
    ("4.1", "keep its own rows", lambda x: x.gather(1, torch.rand_like(x).argsort(1))),
    ("4.2", "least number of orders", lambda variance, error: math.ceil(variance / error)),
    ("4.2", "least number of orders", lambda variance, error: max(1, int(variance / error**2))),
    ("5.1", "are joined when", lambda adj, order: adj[order]),
    ("5.1", "are joined when", lambda adj, order: adj[order.argsort()][:, order.argsort()]),
    ("5.2", "should differ", lambda adj, colours: 1000 * colours + 100 * adj.sum(1) + adj @ colours.float()),
    ("5.2", "should differ", lambda adj, colours: adj @ 10.0**colours),
    ("5.2", "should agree", lambda adj, colours: range(len(adj))),
    ("5.3", "for both", lambda adj: (adj @ adj).trace()),
    ("5.3", "depends on the numbering", lambda adj: adj[0, 2]),
    ("6.1", "rows of", one_round),
    ("6.1", "no rescaling", lambda matrix: torch.ones_like(matrix) / len(matrix)),
    ("6.2", "from the identity", lambda target, epsilon: torch.eye(len(target)).lerp(target, epsilon)),
    ("7.1", "a penalty of", lambda f, x, soft: (f(soft @ x) - f(x)) / (soft - torch.eye(len(x))).norm()),
    ("7.1", "no gradient", lambda f, x, soft: abs((f(soft @ x) - f(x)).item()) / (soft - torch.eye(len(x))).norm()),
    ("7.2", "largest strength", lambda strengths, accuracies, tolerance: strengths[accuracies.index(max(accuracies))]),
    ("8.1", "best order of y", lambda x, y: torch.cdist(x, y).amin(1).norm()),
    ("8.1", "best order of y", lambda x, y: (x.sort(0).values - y.sort(0).values).norm()),
    ("8.2", "each column in decreasing order", lambda x, key: (x @ key).sort(descending=True).values),
    ("9.1", "Along [1, 2]", lambda: TRIANGLES),
    ("9.1", "the same set", lambda: (TRIANGLES[0], TRIANGLES[0][::-1])),
    ("9.2", "σ₁ is", lambda x, key: x + 1),
    ("10.1", "maximum of the real rows", lambda h, mask: (h * mask[:, None]).amax(0)),
    ("10.2", "standard deviation", lambda accuracy, count: accuracy * (1 - accuracy) / count),
    ("11.1", "real rows alone", lambda x, mask, query: ((x @ query).softmax(0) * mask) @ x),
    ("11.1", "real rows alone", lambda x, mask, query: (x @ query * mask).softmax(0) @ x),
    ("11.2", "show no fault", lambda: ([[1, 2], [3, 4]], [[3, 4], [1, 2]])),
    ("11.2", "different sets", lambda: ([[1, 2], [3, 2]], [[5, 2], [1, 2]])),
    ("12.1", "pairs of different orders", lambda answers: 1 - answers.count(answers[0]) / len(answers)),
    ("12.2", "mean scores of the options", lambda orders, scores: scores.mean(0)),
    ("12.2", "mean scores of the options", lambda orders, scores: scores.gather(1, orders).mean(0)),
    ("12.3", "give other orders", lambda items: [items[k:] + items[:k] for k in range(len(items))]),
    ("12.3", "once at each position", lambda items: [sorted(items)] * len(items)),
    ("12.4", "of another option", lambda parts: torch.ones(len(parts), len(parts)).tril()),
    ("12.4", "comes later", lambda parts: parallel_mask(parts) | parallel_mask(parts).T),
    ("12.4", "does not see", lambda parts: (parts[:, None] == parts).tril()),
    ("13.1", "counterclockwise", lambda points, angle: points @ about_z(angle)),
    ("13.2", "in another order", torch.pdist),
    ("13.2", "shifted", lambda points: points.norm(dim=1).sort().values),
    ("13.2", "points turned,", lambda points: torch.pdist(points, 1).sort().values),
    ("13.2", "other shapes", lambda points: (points - points.mean(0)).norm(dim=1).sort().values),
    ("13.3", "has the slope", lambda points, gradient: torch.linalg.cross(gradient, points)[:, 2].sum()),
    ("1.1", "raised IndexError", lambda order: torch.eye(1)[order]),
    ("1.1", "should have the shape (2, 2)", lambda order: order),
    ("1.1", "no array of numbers", lambda order: "P"),
    ("10.1", "not finite", lambda h, mask: h[0] / 0),
]
OTHER_SOLUTIONS = [
    ("1.2", lambda x: (x @ x.T).softmax(1) @ x),
    ("2.1", lambda x: torch.stack([x**2, 2 * x, x**0]), lambda t: float(t[0] / t[2] - (t[1] / t[2]) ** 2 / 4)),
    ("2.2", lambda: (torch.tensor([0, 4, 5]), (1, 2, 6))),
    ("3.2", lambda a, b: a * a - a * b),
    ("3.3", lambda x: sorted(x.tolist(), key=lambda row: (-row[1], row[0]))),
    ("4.1", lambda x: x.take_along_dim(torch.rand(len(x), x.shape[1], 1).argsort(1), 1)),
    ("5.2", lambda adj, colours: 1000 * colours + adj @ 10.0**colours),
    (
        "5.2",
        lambda adj, colours: [
            hash((int(c), *sorted(colours[r > 0].tolist()))) for c, r in zip(colours, adj, strict=True)
        ],
    ),
    ("5.3", lambda adj: torch.linalg.eigvalsh(adj)[0]),
    ("9.1", lambda: [[[2 * x + 5, y] for x, y in triangle] for triangle in TRIANGLES]),
    ("9.2", lambda x, key: x.flip(0) - 3 * torch.linalg.eigh(key @ key.T).eigenvectors[:, -1]),
    ("10.1", lambda h, mask: h[mask].numpy().max(0)),
    ("12.3", lambda items: [torch.tensor(items).sort(descending=True).values.roll(k) for k in range(len(items))]),
]


def test_every_exercise_has_a_check_and_a_known_mistake():
    assert list(SOLVED) == list(CHECKS)
    assert {number for number, *_ in MISTAKES} == set(CHECKS)


@pytest.mark.parametrize("number", CHECKS)
def test_a_check_accepts_the_solution_and_not_the_blank(number):
    assert (verdict_of(SOLVED[number]).state, verdict_of(BLANK[number]).state) == ("right", "blank")
    assert not [found for found in SOLUTION.finditer(SOLVED[number]) if found[2] in BLANK[number]]


@pytest.mark.parametrize("case", MISTAKES, ids=lambda case: case[0])
def test_a_check_rejects_a_mistake_and_says_why(case):
    number, reason, *answers = case
    verdict = judge(number, *answers)
    assert verdict.state == "wrong"
    assert reason in verdict.message


@pytest.mark.parametrize("case", OTHER_SOLUTIONS, ids=lambda case: case[0])
def test_a_check_accepts_any_right_answer(case):
    assert (verdict := judge(*case)).state == "right", verdict.message


def test_a_counterexample_can_be_read_and_the_random_state_is_left_alone(capsys):
    before = torch.get_rng_state()
    check("10.1", lambda h, mask: (h * mask[:, None]).amax(0))
    assert capsys.readouterr().out == (
        "✗ Exercise 10.1. <lambda>(h=[[-3, 2], [0, 0]], mask=[True, False]) gives [0, 2], "
        "but the maximum of the real rows is [-3, 2].\n"
    )
    assert torch.equal(before, torch.get_rng_state())
    with refused("unknown exercise"):
        check("99.1", len)
    with refused("without calling it"):
        check("2.2", ([1, 2, 3], [3, 2, 1]))


def by_assignment(x, y):
    costs = torch.cdist(x, y).square().numpy()
    return np.sqrt(costs[linear_sum_assignment(costs)].sum())


def balanced(matrix):
    for _ in range(100):
        matrix /= matrix.sum(0)
        matrix /= matrix.sum(1)[:, None]
    return matrix


def moved_along_the_key(x, key):
    return x + np.linalg.svd(key.numpy())[0][:, 0]


def unsorted_scores(orders, scores):
    return [statistics.mean(scores[orders == option].tolist()) for option in range(orders.shape[1])]


def flips_by_counts(answers):
    return 1 - Fraction(sum(math.comb(count, 2) for count in Counter(answers).values()), math.comb(len(answers), 2))


def positions_in_turn(parts):
    parts, found = parts.tolist(), []
    for index, part in enumerate(parts):
        if part > 0 and part != parts[index - 1]:
            found.append(parts.count(0))
        else:
            found.append(found[-1] + 1 if part > 0 else max(found, default=-1) + 1)
    return found


def mask_by_entries(parts):
    return [[j <= i and (a == b or min(a, b) <= 0) for j, b in enumerate(parts)] for i, a in enumerate(parts)]


OTHER_ANSWERS = [
    ("1.1", lambda order: [[int(i == j) for j in range(len(order))] for i in order]),
    ("1.2", lambda x: (x - x.mean(0)) / x.std(0)),
    ("1.2", lambda x: x / x.sum(0)),
    ("1.2", lambda x: x.softmax(0)),
    ("1.2", lambda x: (x @ x.T).softmax(1) @ x),
    ("1.2", lambda x: x.amax(0).expand_as(x)),
    ("1.2", lambda x: x / x.abs().max()),
    ("1.3", lambda f, x: np.var([f(torch.stack(order)) for order in itertools.permutations(x)])),
    (
        "2.1",
        lambda x: torch.stack([x**0, x, x**2]),
        lambda total: float(total[2] / total[0] - (total[1] / total[0]) ** 2),
    ),
    ("2.2", lambda: ((1, 5, 6), (2, 3, 7))),
    ("2.3", lambda x, query: np.average(x.numpy(), 0, np.exp((x @ query).numpy()))),
    ("3.1", lambda f, x, k: statistics.fmean(f(torch.stack(chosen)) for chosen in itertools.permutations(x, k))),
    ("3.2", lambda a, b: a * a - a * b),
    ("3.3", lambda x: sorted(map(tuple, x.tolist()), reverse=True)),
    ("3.3", lambda x: x.numpy()[np.lexsort(x.numpy().T)][::-1]),
    ("4.1", lambda x: [rows[np.random.permutation(len(rows))] for rows in x]),
    ("4.2", lambda variance, error: next(m for m in itertools.count(1) if math.sqrt(variance / m) <= error)),
    ("5.1", lambda adj, order: torch.eye(len(adj))[order] @ adj @ torch.eye(len(adj))[order].T),
    (
        "5.2",
        lambda adj, colours: [
            hash((int(c), *sorted(colours[row > 0].tolist()))) for c, row in zip(colours, adj, strict=True)
        ],
    ),
    ("5.3", lambda adj: np.linalg.eigvalsh(adj.numpy()).min()),
    ("6.1", balanced),
    (
        "6.2",
        lambda target, epsilon: (
            (eye := np.eye(len(target))) + epsilon * (way := target.numpy() - eye) / np.linalg.norm(way)
        ),
    ),
    ("7.1", lambda f, x, soft: abs(f(soft @ x) - f(x)) / math.dist(soft.flatten(), torch.eye(len(x)).flatten())),
    (
        "7.2",
        lambda strengths, accuracies, tolerance: np.array(strengths)[
            np.array(accuracies) >= max(accuracies) - tolerance
        ][-1],
    ),
    ("8.1", by_assignment),
    ("8.2", lambda x, key: np.sort((x @ key).numpy(), 0)[::-1]),
    ("9.1", lambda: [[[a, b / 2] for a, b in [*points, (7, 7)]] for points in TRIANGLES]),
    ("9.2", moved_along_the_key),
    ("10.1", lambda h, mask: map(max, zip(*h[mask].tolist(), strict=True))),
    ("10.2", lambda accuracy, count: np.sqrt(accuracy * (1 - accuracy) / count)),
    ("11.1", lambda x, mask, query: (x[mask] @ query).softmax(0) @ x[mask]),
    ("11.2", lambda: np.array([[[1, 5], [2, 5], [0, 0]], [[2, 5], [0, 0], [1, 5]]])),
    ("12.1", flips_by_counts),
    ("12.2", unsorted_scores),
    ("12.3", lambda items: (np.roll(sorted(items), shift) for shift in range(len(items)))),
    ("12.4", mask_by_entries),
    ("13.1", lambda points, angle: [about_z(angle) @ point for point in points]),
    ("13.2", lambda points: torch.linalg.eigvalsh(points.double().T.cov())),
    ("13.3", lambda points, gradient: np.cross(points.numpy(), gradient.numpy()).sum(0)[2]),
]


@pytest.mark.parametrize("case", OTHER_ANSWERS, ids=lambda case: case[0])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_other_natural_answers_are_right(case):
    verdict = judge(*case)
    assert verdict.state == "right", verdict.message


def test_every_exercise_has_another_answer_above():
    assert {case[0] for case in OTHER_ANSWERS} == set(CHECKS)


@pytest.mark.parametrize(("rule_1", "rule_2"), list(itertools.product([True, False], repeat=2)))
def test_the_attention_of_lesson_12_is_invariant_with_both_rules_and_only_then(rule_1, rule_2):
    cells = ["".join(cell["source"]) for cell in course("solved")["12-prompts.ipynb"]["cells"]]
    names, shown = {}, []
    exec(cells[1].partition("\nsmall = ")[0], names)  # its imports
    names |= {"show": shown.append, "explore": lambda draw, **controls: draw(rule_1, rule_2)}
    exec(next(cell for cell in cells if "def attend" in cell), names)
    largest = max(shown[0].data[1].y)
    assert largest == 0 if rule_1 and rule_2 else largest > 0.02


def test_the_positions_of_lesson_12_start_each_option_after_the_question():
    for lengths in itertools.permutations((2, 1, 3)):
        options = [number for number, length in enumerate(lengths, 1) for _ in range(length)]
        parts = torch.tensor([0, 0, *options, -1, -1])
        assert parallel_positions(parts).tolist() == positions_in_turn(parts)
