"""`order_free` gives one answer in all orders, and that answer is the mean, the vote or the merged ranking."""

import random
from collections import namedtuple
from itertools import permutations
from statistics import fmean

import numpy as np
import pandas as pd
import pytest

from permlab import order_effect, order_free


def scores(items):
    """They are fixed by the order, have no pattern, and often tie."""
    generator = random.Random(repr(list(items)))
    return [float(generator.randrange(3)) for _ in items]


ASK = {
    "choice": lambda items: int(np.argmax(scores(items))),
    "scores": scores,
    "ranking": lambda items: np.argsort(scores(items)).tolist(),
    "value": lambda items: scores(items)[0],
}
LISTS = [["x"], list("ba"), list("abb"), list("cadb"), [2, "two", None, (2.5,)]]


def about_the_items(reply, items, returns):
    """The whole reply, in a form that does not mention positions."""
    if returns == "scores":
        return repr(items[int(np.argmax(reply))]), *sorted(zip(map(repr, items), reply, strict=True))
    if returns == "ranking":
        return tuple(items[position] for position in reply)
    return items[reply] if returns == "choice" else reply


@pytest.mark.parametrize("orders", ["auto", "all", "cyclic", 1, 3])
@pytest.mark.parametrize("returns", ASK)
@pytest.mark.parametrize("lists", [LISTS, pytest.param([list("ebdac")], marks=pytest.mark.slow)], ids=["short", "five"])
def test_every_order_gives_one_answer(lists, returns, orders):
    def answers(ask, items):
        return {about_the_items(ask(list(order)), order, returns) for order in permutations(items)}

    steady = order_free(ASK[returns], returns=returns, orders=orders)
    assert [len(answers(steady, items)) for items in lists] == [1] * len(lists)
    assert len(answers(ASK[returns], lists[-1])) > 1


@pytest.mark.parametrize("orders", ["auto", "cyclic", 7])
def test_a_long_list_leads_to_the_same_calls_however_it_is_shuffled(orders):
    def calls(seed):
        seen = []
        steady = order_free(lambda items: seen.append(items), orders=orders, pinned=[0])
        items = ["pinned", *random.Random(seed).sample(range(9), 9)]
        assert steady(items) is None and steady.count_calls(items) == len(seen)
        return seen

    assert calls(0) == calls(1) and {items[0] for items in calls(2)} == {"pinned"}


def test_the_answer_is_the_mean_or_the_vote_over_all_orders():
    items, every = list("cadb"), list(permutations("cadb"))
    means = [fmean(scores(order)[order.index(item)] for order in every) for item in items]
    assert order_free(scores, returns="scores")(items) == pytest.approx(means)
    assert order_free(ASK["value"], returns="value")(items) == pytest.approx(fmean(map(ASK["value"], every)))
    votes = [order[ASK["choice"](order)] for order in every]
    assert items[order_free(ASK["choice"])(items)] == max(sorted(items), key=votes.count)
    places = {item: sum(ASK["ranking"](order).index(order.index(item)) for order in every) for item in sorted(items)}
    ranking = order_free(ASK["ranking"], returns="ranking")(items)
    assert [items[position] for position in ranking] == sorted(places, key=places.get)


Guess = namedtuple("Guess", "digit confidence")


@pytest.mark.parametrize(
    ("replies", "merged"),
    [
        ([(7, 0.9), (2, 0.9), (2, 0.9)], (2, 0.9)),
        ([Guess(7, 1.0), Guess(2, 0.25), Guess(7, 1.0)], Guess(7, 0.75)),
        ([{"is": "b", "p": [1.0]}, {"p": [0.25], "is": "a"}, {"is": "b", "p": [1.0]}], {"is": "b", "p": [0.75]}),
        ([{0: 1.0}, {0: 0.25}, {0: 1.0}], {0: 0.75}),
        ([(True, 1.0), (False, 0.25), (True, 1.0)], (True, 0.75)),
        ([[0, 1.5], [0.75, 1.5], [0, 0.0]], [0.25, 1.0]),
        ([[1.0], [0.5], [9.0, 9.0]], [0.75]),
        ([np.float32([[1, 2]]), np.float32([[3, 2]]), np.float32([[5, 2]])], np.float32([[3, 2]])),
        ([pd.Series({"a": 3.0, "b": 0.0}), *[pd.Series({"b": 3.0, "a": 0.0})] * 2], pd.Series({"b": 2.0, "a": 1.0})),
    ],
)
def test_only_floats_are_averaged_and_a_value_keeps_its_shape(replies, merged):
    def ask(items):
        return replies[items[0]]

    assert repr(order_free(ask, returns="value", orders="cyclic")([0, 1, 2])) == repr(merged)
    assert order_effect(ask, [[0, 1, 2]], answers=[merged], returns="value").cures[-1].accuracy == 1


def test_rotations_cancel_a_bonus_for_a_position_and_a_tie_goes_to_the_item_that_sorts_first():
    steady = order_free(lambda items, bonus: np.add(items, bonus), returns="scores", orders="cyclic")
    assert steady([3, 1, 2], bonus=[9, 0, 0]) == [6, 4, 5]
    assert [order_free(lambda items: 0)(items) for items in (["pear", "fig"], ["fig", "pear"])] == [1, 0]


@pytest.mark.parametrize("returns", ["choice", "scores", "ranking"])
def test_the_table_of_cures_says_what_each_method_would_really_give(returns):
    lists, right = [list(word) for word in ("cadb", "hgef", "kijl", "pmno", "sqr", "vtut")], [0, 1, 2, 3, 0, 1]
    cures = order_effect(ASK[returns], lists, answers=right, returns=returns).cures
    assert [(cure.orders, round(6 * cure.calls)) for cure in cures] == [
        *[(None, 6), (None, 23)],
        *[(1, 6), ("cyclic", 23), ("all", 126)],
    ]
    assert cures[0].flip_rate > 0 and cures[1].flip_rate > 0  # Rotations of the given order are not enough.
    for cure in cures[2:]:
        steady = order_free(ASK[returns], returns=returns, orders=cure.orders)
        if returns == "scores":  # Rounding restores the ties that order_free settles, so their items share the credit.
            steady = lambda items, ask=steady: [round(score, 12) for score in ask(items)]  # noqa: E731
        after = order_effect(steady, lists, answers=right, returns=returns, orders="cyclic")
        assert (cure.accuracy, cure.flip_rate) == (after.accuracy, after.flip_rate)


def test_failed_orders_are_left_out_with_a_warning_and_an_error_in_all_is_raised():
    steady = order_free(lambda items: [1, 1][items[0]])
    with pytest.warns(RuntimeWarning, match="left out 1 of 2 orders; the first: IndexError"):
        assert steady([5, 0]) == 0
    assert steady.failures == {"raised": 1}
    with pytest.raises(IndexError):
        steady([5, 6])


def test_the_list_may_be_passed_under_the_name_of_its_parameter():
    steady = order_free(lambda options, question: options.index(question))
    assert steady(options=["b", "a", "c"], question="a") == steady(question="a", items=["b", "a"]) == 1
