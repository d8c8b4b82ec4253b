"""The figures of `order_effect`, against closed forms and against a plain loop over all pairs of orders."""

import json
import math
import random
from collections import Counter
from itertools import combinations, permutations
from statistics import fmean, pstdev

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from permlab import load_order_effect, order_effect
from support import refused

LISTS = [list("ab"), list("cde"), list("fghi"), list("jkkl")]
RIGHT = [1, 0, 2, 1]


def first(items):
    return 0


def erratic(items):
    """Scores that are fixed by the order, and have no pattern."""
    generator = random.Random("".join(items))
    return [generator.random() for _ in items]


def flip_rate(answers):
    return fmean(one != other for one, other in combinations(answers, 2))


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_always_taking_the_first_item_has_the_figures_of_its_closed_form(n):
    effect = order_effect(first, [list(range(n))], answers=[n - 1], orders="all", deterministic=True)
    orders = math.factorial(n)
    assert effect.flip_rate == pytest.approx(1 - (orders / n - 1) / (orders - 1), abs=1e-15)
    assert effect.by_position == effect.accuracy_by_position == (1, *[0] * (n - 1))
    assert (effect.accuracy, effect.accuracy_worst, effect.accuracy_best, effect.accuracy_as_given) == (1 / n, 0, 1, 0)
    assert (effect.calls, effect.noise_rate, effect.failures) == (orders, None, {})


def test_a_function_that_ignores_order_shows_no_effect_even_with_equal_items_and_tied_scores():
    for ask, returns in [(lambda items: items.index(max(items)), "choice"), (lambda items: [1] * len(items), "scores")]:
        effect = order_effect(ask, [*LISTS, list("zz"), ["alone"]], returns=returns)
        assert (effect.flip_rate, effect.p_value, effect.flips, effect.interval[0]) == (0, 1, (), 0)
        assert "No answer changed in any order" in str(effect)


@pytest.mark.parametrize("returns", ["choice", "scores", "ranking", "value"])
def test_every_figure_equals_that_of_a_plain_loop(returns):
    def best(items):
        return int(np.argmax(erratic(items)))

    ask = {
        "choice": best,
        "scores": lambda items: torch.tensor(erratic(items), dtype=torch.float64),
        "ranking": lambda items: np.argsort(erratic(items))[::-1],
        "value": lambda items: items[best(items)],
    }[returns]
    right = [items[position] for items, position in zip(LISTS, RIGHT, strict=True)]
    effect = order_effect(ask, LISTS, answers=right if returns == "value" else RIGHT, returns=returns)

    chosen = [[order[best(order)] for order in permutations(items)] for items in LISTS]
    correct = [[answer == wanted for answer in answers] for answers, wanted in zip(chosen, right, strict=True)]
    assert effect.flip_rates == pytest.approx([flip_rate(answers) for answers in chosen])
    assert effect.flip_rate == pytest.approx(fmean(map(flip_rate, chosen))) and effect.flip_rate > 0.3
    found = effect.accuracy, effect.accuracy_worst, effect.accuracy_best, effect.accuracy_as_given
    assert found == pytest.approx([fmean(map(of, correct)) for of in (fmean, min, max, lambda each: each[0])])
    if returns != "value":
        counts = Counter(best(order) for items in LISTS for order in permutations(items))
        assert effect.by_position == pytest.approx([counts[position] / 56 for position in range(4)])
        assert effect.expected_by_position == pytest.approx([15 / 56, 15 / 56, 14 / 56, 12 / 56])
    assert {flip.index for flip in effect.flips} == {index for index in range(4) if len(set(chosen[index])) > 1}
    for flip in effect.flips:
        listed = [[LISTS[flip.index][item] for item in order] for order in flip.orders]
        assert len({items[best(items)] for items in listed}) == 2


def test_scores_and_numbers_get_their_spread_and_rankings_their_agreement():
    bonus = [3.0, 1.0, -1.0]
    scores = order_effect(lambda items: np.add(items, bonus), [[5, 6, 9]], returns="scores")
    assert scores.spread == pytest.approx(pstdev(bonus))
    assert scores.score_by_position == pytest.approx([2, 0, -2])
    assert order_effect(lambda items: items[0], [[1, 2, 6]], returns="value").spread == pytest.approx(pstdev([1, 2, 6]))

    ranked = order_effect(lambda items: np.argsort(erratic(items)), [list("abcd")], returns="ranking")
    by_item = [[erratic(order)[order.index(item)] for item in "abcd"] for order in permutations("abcd")]
    assert ranked.agreement == pytest.approx(spearmanr(by_item, axis=1).statistic[np.triu_indices(24, 1)].mean())
    assert order_effect(np.argsort, [list("abcd")], returns="ranking").agreement == 1


def test_noise_is_told_from_an_effect_of_order():
    replies = iter([0, 1, 1, 1])  # Both orders are asked once, and then again: a, a, and then b, a.
    effect = order_effect(lambda items: next(replies), [list("ab")], repeats=2)
    assert (effect.noise_rate, effect.flip_rate) == (0.5, 0.5)
    patternless = order_effect(erratic, LISTS, returns="scores", repeats=2)
    assert patternless.noise_rate == 0 and patternless.p_value < 0.01


@pytest.mark.parametrize("orders", ["auto", "cyclic"])
@pytest.mark.parametrize("n", [5, 7, 30])
def test_each_item_stands_at_each_position_equally_often_and_pinned_items_stay(n, orders):
    seen = []
    items = ["start", *range(n), "none of these"]
    order_effect(lambda listed: seen.append(listed), [items], orders=orders, pinned=lambda item: isinstance(item, str))
    assert len({tuple(listed) for listed in seen}) == len(seen) >= n
    assert {(listed[0], listed[-1]) for listed in seen} == {("start", "none of these")}
    counts = Counter(pair for listed in seen for pair in enumerate(listed[1:-1]))
    assert len(counts) == n * n and set(counts.values()) == {len(seen) // n}


def test_items_may_be_any_objects_and_reach_the_function_as_they_are():
    items = [object(), {"a": [1]}, np.zeros(3), lambda: 0]
    effect = order_effect(
        lambda listed, wanted: [id(each) for each in listed].index(wanted), [items], contexts=[id(items[3])]
    )
    assert (effect.flip_rate, effect.calls, effect.flips) == (0, 24, ())


def simulated(seed, bias, repeats):
    """The function takes the first item with the chance `bias`, and otherwise draws one by the items' weights."""
    generator = random.Random(seed)
    lists = [[generator.random() ** 3 for _ in range(generator.choice([2, 3, 3, 4]))] for _ in range(12)]

    def ask(items):
        return 0 if generator.random() < bias else generator.choices(range(len(items)), items)[0]

    return order_effect(
        ask, lists, orders="cyclic" if repeats > 1 else "auto", repeats=repeats, seed=seed, progress=False
    )


@pytest.mark.parametrize(
    ("seeds", "repeats"), [(40, 2), *(pytest.param(400, r, marks=pytest.mark.slow) for r in (1, 3))]
)
def test_on_noise_the_test_rarely_rejects_and_the_interval_covers_the_truth(seeds, repeats):
    weights = [np.random.default_rng(n).random((100_000, n)) ** 3 for n in (2, 3, 3, 4)]
    truth = fmean(1 - ((each**2).sum(1) / each.sum(1) ** 2).mean() for each in weights)
    effects = [simulated(seed, 0, repeats) for seed in range(seeds)]
    rejected = fmean(effect.p_value < 0.05 for effect in effects)
    covered = fmean(effect.interval[0] <= truth <= effect.interval[1] for effect in effects)
    print(f"rejected {rejected:.3f}, covered {covered:.3f}")
    margin = 2.5 * math.sqrt(0.05 * 0.95 / seeds)
    assert rejected <= 0.05 + margin
    assert covered == pytest.approx(0.95, abs=margin)
    assert fmean(simulated(seed, 0.5, repeats).p_value < 0.05 for seed in range(10)) >= 0.8


@pytest.mark.parametrize("returns", ["scores", "value"])
def test_a_saved_result_is_strict_json_and_has_the_same_figures(returns, tmp_path):
    effect = order_effect(
        lambda items, _: [*erratic(items)[1:], -math.inf], LISTS, contexts=list("wxyé"), returns=returns
    )
    file = effect.save(tmp_path / "effect.json")
    json.loads(file.read_bytes(), parse_constant=pytest.fail)
    assert load_order_effect(file).figures() == effect.figures()
    assert load_order_effect(file).replay(["b", "a"], "w") == (erratic("ba")[1], -math.inf)
    with refused("was not asked"):
        effect.replay(["a", "z"], "w")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"permlab"', '"other"', "something else"),
        ('"format": 1', '"format": 2', "newer permlab"),
        ('"order": [1, 0]', '"order": [1, 1]', "no order of its list"),
        ('"ranks": [0, 1]', '"ranks": [0]', "do not fit"),
        ('"items"', '"things"', "lacks the field 'items'"),
        ("}", "", "not a saved result"),
    ],
)
def test_a_damaged_result_is_refused_with_its_cause(old, new, cause, tmp_path):
    (tmp_path / "effect.json").write_text(order_effect(first, LISTS[:1]).to_json().replace(old, new))
    with refused(cause):
        load_order_effect(tmp_path / "effect.json")


def test_users_text_stays_text_in_the_page_in_jupyter_and_in_a_terminal(tmp_path):
    markup = "<script>\x1b[2J\ud800"

    def ask(items, context):
        if items[0] == "c":
            raise ValueError(markup)
        return 0

    effect = order_effect(ask, [[markup, "b", "c"]], contexts=[markup], name=markup)
    for html in (effect.save(tmp_path / "effect.html").read_text(encoding="utf-8"), effect._repr_html_()):
        assert html.count("&lt;script&gt;") >= 4 and "<script" not in html and "http" not in html
    assert all(character.isprintable() for character in str(effect).replace("\n", ""))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"lists": ["ab", "cd"]}, r"lists\[0\] is of type str"),
        ({"lists": []}, "lists is empty"),
        ({"lists": [[]]}, r"lists\[0\] is empty"),
        ({"answers": [0]}, "4 lists but 1 answers"),
        ({"answers": [2, 0, 0, 0]}, "from 0 to 1"),
        ({"returns": "score"}, "did you mean 'scores'"),
        ({"orders": 0}, "orders is 0"),
        ({"pinned": [3]}, "pinned position in a list of 2"),
        ({"max_calls": 1}, "must allow two orders"),
        ({"cache": True}, "path of a file"),
        ({"lists": [list(range(50))], "orders": "all"}, "sample the orders"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(arguments, cause):
    with refused(cause):
        order_effect(pytest.fail, **{"lists": LISTS} | arguments)
