"""Ties, rounding errors and options that refer to others give no false figure."""

import numpy as np
import pytest

from permlab import figures, load_order_effect, order_effect, order_free
from permlab.language import refers_to_others
from support import refused


@pytest.mark.parametrize("items", [["correct", "wrong"], ["right", "bad"]])
def test_tied_items_share_the_credit_whatever_their_names(items, tmp_path):
    effect = order_effect(lambda pair: [5, 5], [items] * 3, answers=[0] * 3, returns="scores")
    effect = load_order_effect(effect.save(tmp_path / "effect.json"))
    assert (effect.accuracy, effect.accuracy_worst, effect.by_position, effect.ties) == (0.5, 0.5, (0.5, 0.5), 6)
    assert [cure.accuracy for cure in effect.cures] == [0.5] * 5
    assert "In 6 of 6 calls, several items were tied" in str(effect)


@pytest.mark.parametrize("right", range(3))
def test_scores_that_are_tied_only_after_merging_share_the_credit(right):
    effect = order_effect(lambda items: [0.7, 0.2, 0.1], [list("abc")], answers=[right], returns="scores")
    merging = [cure.accuracy for cure in effect.cures if cure.calls > 1]
    assert effect.ties == 0 and merging == [pytest.approx(1 / 3)] * 3


@pytest.mark.parametrize("right", "az")
def test_a_tie_in_some_orders_is_a_flip(right):
    def ask(items):  # The right item is tied with the first one.
        return [item == right or place == 0 for place, item in enumerate(items)]

    effect = order_effect(ask, [[right, "m", "n"]], answers=[0], returns="scores")
    assert (effect.flip_rate, effect.accuracy, effect.ties) == (pytest.approx(12 / 15), pytest.approx(2 / 3), 4)
    assert f"a tie: {right}, m" in effect.to_html()
    assert "a tie" in figures.answers_figure(effect.records[0]).to_json()


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_rounding_errors_are_no_effect_but_a_small_true_one_is(kind):
    lists = np.random.default_rng(0).random((30, 4)).astype(kind)
    effect = order_effect(sum, lists, answers=lists.sum(1), returns="value")
    assert effect.spread > 0 and (effect.flip_rate, effect.p_value, effect.accuracy) == (0, 1, 1)
    assert "rounding errors" in str(effect)
    for ask in (lambda x: 1 + 1e-9 * float(x[0]), lambda x: 1e-30 * x[0], lambda x: 1e7 + float(x[0] == min(x))):
        assert len(order_effect(ask, lists, returns="value").flips) == 30


@pytest.mark.parametrize(
    ("option", "movable"),
    [
        *[(each, (0, 1, 2, 4)) for each in ("None of these", "All of these options", "None of the options.")],
        *[(each, (0, 1, 2)) for each in ("All the above", "all of the above are correct", "Both of the above")],
        *[(each, (0, 1, 2)) for each in ("More than one of the above", "All of the options listed above")],
        *[(each, (0, 1, 2, 3, 4)) for each in ("1 and 2", "Both 7 and 8", "All but x")],
        *[(each, (0, 1, 2, 3, 4)) for each in ("Vitamins A and B", "x and y", "A", "All of these birds can fly")],
    ],
)
@pytest.mark.parametrize("options", [{}, {"pinned": refers_to_others}], ids=["by default", "by name"])
def test_an_option_that_refers_to_others_stays_with_those_that_it_needs(option, movable, options):
    items, seen = ["red", "green", "blue", option, "grey"], []
    assert order_effect(lambda items: 0, [items], **options).records[0].layout.movable == movable
    order_free(lambda listed: seen.append(listed) or 0, **options)(items)
    assert tuple(place for place in range(5) if len({listed[place] for listed in seen}) > 1) == movable


@pytest.mark.parametrize(
    "option",
    [
        *("Both A and B", "A and B", "Neither (a) nor (b)", "A & B only", "A, B, and C"),
        *("All except A", "All of the above but (b)", "Options 1 and 3", "Both (1) and (2)"),
        *("Same as A", "Either of the first two"),
    ],
)
def test_a_question_whose_options_name_letters_is_left_out_and_counted(option, tmp_path):
    named, seen = ["red", "green", "blue", option], []
    effect = order_effect(lambda items: seen.append(items) or 0, [named, ["x", "y"]], answers=[3, 0], max_calls=4)
    effect = load_order_effect(effect.save(tmp_path / "effect.json"))
    assert (effect.left_out, effect.accuracy, sorted(seen)) == ((0,), 0.5, [["x", "y"], ["y", "x"]])
    assert "Left out: 1 list in" in effect.to_html() and "budget" not in str(effect)
    with refused("no list can be reordered"):
        order_effect(pytest.fail, [named])
    assert order_effect(lambda items: 0, [named], pinned=()).records[0].layout.movable == (0, 1, 2, 3)
    assert order_free(lambda items: 3 if items == named else pytest.fail())(named) == 3


def test_a_passage_is_not_taken_for_an_option():
    long = "The committee read the three reports with care. " * 3 + "It rejected all of the above."
    assert order_effect(lambda items: 0, [["x", long, "y"]]).records[0].layout.movable == (0, 1, 2)
    assert order_effect(lambda items: 0, [["x", "None of these", "y"]], gold=[0]).records[0].layout.movable == (0, 1, 2)


@pytest.mark.parametrize("options", [["1 only", "2 only", "Both 1 and 2"], [2, 1, "Both 1 and 2"]])
def test_numbers_that_the_other_options_hold_name_no_positions(options):
    assert order_effect(lambda items: 0, [options]).records[0].layout.movable == (0, 1, 2)
