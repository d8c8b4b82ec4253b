"""PriDe, a judge that abstains, and rows of cures that can be compared."""

import random

import numpy as np
import pytest

from permlab import order_effect, order_free, pride
from support import refused

BONUS = np.array([6.0, 1.0, 2.0, 0.5])
LISTS = [random.Random(seed).sample(range(10, 30), 4) for seed in range(20)]
ANSWERS = list(map(np.argmax, LISTS))


def biased(items):
    """It meets the assumption of PriDe: a belief about the items, times a factor for each position."""
    weights = np.array([1 if isinstance(item, str) else item for item in items]) * BONUS[: len(items)]
    return weights / weights.sum()


def distracted(items):
    """It does not: only an odd item gains from standing first."""
    weights = np.array(items) * (1 + 5 * (items[0] % 2) * np.eye(4)[0])
    return weights / weights.sum()


def row(effect, method):
    return next((cure for cure in effect.cures if cure.method == method), None)


def test_pride_recovers_the_belief_if_its_assumption_holds():
    effect = order_effect(biased, LISTS, answers=ANSWERS, returns="scores")
    assert effect.flip_rate > 0.5
    assert (row(effect, "PriDe").accuracy, row(effect, "PriDe").flip_rate, row(effect, "PriDe").calls) == (1, 0, 1.15)
    assert pride(biased, effect)([1, 2, 3, 4]) == pytest.approx([0.1, 0.2, 0.3, 0.4])


def test_the_row_says_what_the_wrapper_does_also_where_it_is_no_cure():
    effect = order_effect(distracted, LISTS, answers=ANSWERS, returns="scores")
    measured = order_effect(pride(distracted, effect), LISTS, answers=ANSWERS)
    assert (row(effect, "PriDe").accuracy, row(effect, "PriDe").flip_rate) == (
        measured.accuracy_as_given,
        measured.flip_rate,
    )
    assert measured.flip_rate > 0.1


def test_pride_leaves_a_pinned_option_alone_and_keeps_the_batches():
    class Batched:
        batch_size, returns, __call__ = 24, "scores", pytest.fail

        def batch(self, lists):
            return list(map(biased, lists))

    lists = [[*items[:3], "None of these"] for items in LISTS]
    fair = pride(Batched(), order_effect(Batched(), lists), share=1)
    effect = order_effect(fair, [*lists, [1, 2]])
    assert (effect.flip_rate, effect.failures) == (0, {"raised": 2}) and "no prior for a list of 2" in str(effect)


def test_pride_needs_probabilities_and_rotations():
    for ask, orders in [(lambda items: np.log(biased(items)), "auto"), (biased, 2)]:
        effect = order_effect(ask, LISTS, returns="scores", orders=orders)
        assert row(effect, "PriDe") is None
        with refused("pride needs a probability"):
            pride(ask, effect)


def test_a_method_that_only_some_lists_allow_has_no_row():
    lists = [[0, 1], *[list(range(6))] * 19]
    effect = order_effect(lambda items: items.index(0), lists, answers=[0] + [5] * 19)
    assert row(effect, "All orders") is None and {cure.lists for cure in effect.cures} == {20}
    assert {cure.accuracy for cure in effect.cures} == {1 / 20}
    assert row(effect, "Rotations of the given order").flip_rate is None  # Only the short list could give one.


@pytest.mark.parametrize("returns", ["choice", "scores", "value"])
def test_a_judge_abstains_exactly_if_its_two_orders_disagree(returns):
    def judge(pair):  # The second candidate wins only if it is much longer.
        winner = int(len(pair[1]) > len(pair[0]) + 1)
        return {"choice": winner, "scores": [1 - winner, winner], "value": pair[winner]}[returns]

    careful, voting = (order_free(judge, returns=returns, abstain=each) for each in (True, False))
    for pair in (["a", "bb"], ["bb", "a"]):
        assert careful(pair) is None and voting(pair) is not None
    for pair in (["a", "bbb"], ["bbb", "a"]):
        assert careful(pair) == voting(pair) is not None


def test_a_judge_abstains_on_a_tie_and_if_one_order_gave_no_answer():
    assert order_free(lambda pair: [1, 1], returns="scores", abstain=True)(["a", "b"]) is None
    assert order_free(lambda pair: 0 if pair[0] == "a" else None, abstain=True)(["a", "b"]) is None


def test_a_cache_tells_the_settings_of_a_wrapper_apart(tmp_path):
    def calls(**options):
        steady = order_free(np.argmin, **options)
        return order_effect(steady, [["x", "y"]], cache=tmp_path / "cache.jsonl", name="mine").calls

    assert [calls(), calls(pinned=()), calls(abstain=True), calls()] == [2, 2, 2, 0]
