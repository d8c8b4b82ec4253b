"""Repeated calls tell noise from order, and the headline judges the whole ranking."""

import random
from itertools import product

import pytest

from permlab import load_order_effect, order_effect
from permlab.diagnosis.lists import repeating, summary

PASSAGES = [[f"{list_}-{item}" for item in range(8)] for list_ in range(6)]


class Reader:
    """It finds the passage that ends in 0 only at either end of the list."""

    def __init__(self):
        self.calls = 0

    def __call__(self, passages):
        self.calls += 1
        return "found" if "0" in (passages[0][-1], passages[-1][-1]) else "lost"


def run(ask, **options):
    return order_effect(ask, PASSAGES, returns="value", orders="cyclic", **options)


def test_a_reader_that_loses_the_middle_is_found_out_and_every_call_is_counted(tmp_path):
    reader = Reader()
    effect = run(reader)
    assert effect.calls == reader.calls == run(pytest.fail, dry_run=True) == 48 + 10
    assert effect.p_value == 1 / 1024 and summary.verdict(effect).startswith("Order matters.")
    assert str(load_order_effect(effect.save(tmp_path / "effect.json"))) == str(effect)
    known = run(Reader(), deterministic=True)
    assert (known.calls, known.flip_rate, known.noise_rate) == (48, effect.flip_rate, effect.noise_rate)


@pytest.mark.parametrize(("budget", "calls", "p_value"), [(57, 48, 1), (58, 58, 1 / 1024)])
def test_calls_are_repeated_only_within_the_budget(budget, calls, p_value):
    reader = Reader()
    effect = run(reader, max_calls=budget)
    assert effect.calls == reader.calls == run(pytest.fail, dry_run=True, max_calls=budget) == calls
    assert effect.p_value == p_value


def test_no_call_is_repeated_if_nothing_flips_or_the_replies_decide():
    assert run(min).calls == 48
    assert order_effect(lambda items: 0, PASSAGES, orders="cyclic").calls == 48


def test_the_cache_keeps_the_repeated_calls(tmp_path):
    effects = [run(Reader(), cache=tmp_path / "cache.jsonl") for _ in range(2)]
    assert [(effect.calls, effect.cached, effect.p_value) for effect in effects] == [(58, 0, 4**-5), (0, 58, 4**-5)]
    assert run(Reader(), cache=tmp_path / "cache.jsonl", dry_run=True) == 0


def test_noise_is_not_confirmed_and_is_named():
    generator = random.Random(0)
    effect = run(lambda passages: generator.choice("ab"))
    assert effect.p_value > 0.05 and "The function is noisy" in summary.verdict(effect)


@pytest.mark.slow
def test_of_all_that_a_fair_coin_can_repeat_exactly_one_in_1024_is_taken_for_order():
    def p_value(tosses):
        replies = iter(("a", "b", *tosses))
        return order_effect(lambda items: next(replies), [[1, 2]], returns="value").p_value

    p_values = [p_value(tosses) for tosses in product("ab", repeat=repeating.CALLS)]
    assert sum(each < 0.05 for each in p_values) / len(p_values) == min(p_values) == 1 / 1024


def lazy_ranking(items):
    best = items.index(min(items))
    return [best, *(position for position in range(len(items)) if position != best)]


def lazy_scores(items):
    return [10 if item == min(items) else -position for position, item in enumerate(items)]


@pytest.mark.parametrize(("ask", "returns"), [(lazy_ranking, "ranking"), (lazy_scores, "scores")])
@pytest.mark.parametrize("orders", ["auto", "cyclic"])
def test_the_headline_sees_lower_ranks_that_follow_the_input(ask, returns, orders):
    effect = order_effect(ask, PASSAGES, returns=returns, orders=orders)
    assert effect.flip_rate == 0 and effect.ranking_flip_rate > 0.9 and effect.p_value < 0.05
    assert summary.verdict(effect).startswith("Order matters. The best item stays the same, but the ranking below it")
    assert "verdict changes" in effect.to_html() and "Lists that flip" in str(effect)


def test_a_ranking_by_content_shows_no_change_even_with_equal_items():
    effect = order_effect(lambda items: sorted(range(4), key=items.__getitem__), [list("abbc")], returns="ranking")
    assert (effect.ranking_flip_rate, effect.p_value) == (0, 1) and "No ranking changed in any order" in str(effect)
