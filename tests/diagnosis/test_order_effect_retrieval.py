"""The curve, the measures of rankings and the metric, against closed forms, plain loops and scikit-learn."""

import json
import math
import random
from itertools import permutations
from statistics import fmean, pstdev

import numpy as np
import pytest
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score

from permlab import load_order_effect, order_effect
from support import refused


def reopened(effect, folder):
    found = load_order_effect(effect.save(folder / "effect.json"))
    assert (found.records, str(found)) == (effect.records, str(effect))
    return found


def contains(reply, answer):
    return answer.lower() in reply.lower()


def test_the_curve_of_a_reader_that_loses_the_middle_takes_n_calls_a_list(tmp_path):
    def read(passages):
        return next((f"It is {each}." for each in passages[:2] + passages[-1:] if each.isalpha()), "I cannot tell.")

    lists = [[*map(str, range(gold)), "paris", *map(str, range(gold, 6))] for gold in range(7)]
    effect = order_effect(read, lists, answers=["Paris"] * 7, gold=range(7), metric=contains, deterministic=True)
    effect = reopened(effect, tmp_path)
    assert effect.calls == 7 * 7 and effect.records[3].gold == (3,)
    assert [(each.position, each.accuracy, each.lists) for each in effect.curve] == [
        (position, position in (0, 1, 6), 7) for position in range(7)
    ]
    assert effect.accuracy_by_position == (1, 1, 0, 0, 0, 0, 1)
    assert effect.curve[3].interval[1] < effect.curve[0].interval[0]
    assert "position of the relevant item" in effect.to_html()


def test_the_intervals_of_the_curve_cover_the_truth():
    generator, truth, covered = random.Random(0), (0.9, 0.5, 0.7), []

    def read(passages):
        return generator.random() < truth[passages.index(0)]

    for _ in range(100):
        effect = order_effect(
            read, [[0, 1, 2]] * 20, answers=[True] * 20, gold=[0] * 20, returns="value", deterministic=True
        )
        covered += [each.interval[0] <= truth[each.position] <= each.interval[1] for each in effect.curve]
    assert 0.92 < fmean(covered) < 1


def test_any_relevant_item_is_a_right_choice_and_each_counts_at_its_position():
    effect = order_effect(lambda items: 0, [list("abcd"), list("efg"), list("hi")], gold=[[0, 1], 2, None])
    assert [(each.accuracy, each.lists) for each in effect.curve] == [(1, 2), (0.25, 2), (0, 2), (0.5, 1)]
    assert effect.accuracy == pytest.approx((2 / 4 + 1 / 3) / 2)


def coarse(items):
    """Scores that depend on the order, and have many ties."""
    generator = random.Random("".join(items))
    return [generator.randrange(3) for _ in items]


def reciprocal_rank(gains, scores):
    """The mean over all the rankings that the scores allow."""
    allowed = [each for each in permutations(range(len(gains))) if sorted(scores)[::-1] == [scores[i] for i in each]]
    return fmean(1 / (1 + [gains[item] > 0 for item in each].index(True)) for each in allowed)


@pytest.mark.parametrize("gold", [{1: 1}, {0: 1, 3: 1}, {0: 3, 1: 1, 2: 2}])
def test_ndcg_and_reciprocal_rank_of_tied_scores_equal_a_plain_loop(gold, tmp_path):
    effect = reopened(order_effect(coarse, [list("abcd")], gold=[gold], returns="scores", orders="all"), tmp_path)
    asked = [([gold.get(i, 0) for i in order], coarse(["abcd"[i] for i in order])) for order in permutations(range(4))]
    ndcgs, ranks = (
        [ndcg_score([gains], [scores]) for gains, scores in asked],
        [reciprocal_rank(*each) for each in asked],
    )
    assert (effect.ndcg, effect.ndcg_spread) == pytest.approx((fmean(ndcgs), pstdev(ndcgs)))
    assert (effect.reciprocal_rank, effect.reciprocal_rank_spread) == pytest.approx((fmean(ranks), pstdev(ranks)))
    assert effect.ndcg_spread > 0.01


def test_a_ranking_by_content_has_no_spread_and_agrees_with_scikit_learn():
    effect = order_effect(np.argsort, [list("cadb")], answers=[0], returns="ranking")
    assert effect.reciprocal_rank == pytest.approx(
        label_ranking_average_precision_score([[1, 0, 0, 0]], [[2, 4, 1, 3]])
    )
    assert (effect.ndcg, effect.ndcg_spread, effect.reciprocal_rank_spread) == (pytest.approx(1 / 2), 0, 0)


def test_an_item_that_a_ranking_leaves_out_and_a_failed_call_earn_nothing():
    top = order_effect(lambda items: np.argsort(items)[:1], [list("abc")] * 2, gold=[[0, 2], 1], returns="ranking")
    assert (top.ndcg, top.reciprocal_rank) == pytest.approx((1 / (1 + 1 / math.log2(3)) / 2, 1 / 2))
    failing = order_effect(lambda items: [0, 1] if items[0] == "a" else None, [list("ab")], gold=[0], returns="ranking")
    assert (failing.ndcg, failing.reciprocal_rank) == pytest.approx((0.5, 0.5))
    assert order_effect(lambda items: [0, -math.inf][: len(items)], [["x"]], gold=[0], returns="scores").ndcg == 1


def replying(replies, **options):
    """The effect of a function that gives one of these replies in each rotation."""
    lists = [range(len(replies))]
    return order_effect(lambda items: replies[items[0]], lists, returns="value", orders="cyclic", **options)


@pytest.mark.parametrize("answers", [None, ["Paris"], ["Rome"]])
def test_the_metric_says_which_replies_are_the_same_answer(answers, tmp_path):
    replies = ["Paris", "paris", "It is Paris."]
    effect = reopened(replying(replies, answers=answers, metric=contains), tmp_path)
    assert (effect.flip_rate, effect.accuracy) == (0, answers and answers == ["Paris"])
    assert replying(replies, answers=answers).flip_rate == 1


def test_neither_an_empty_nor_a_vague_reply_joins_different_answers():
    effect = replying(
        ["", "Rome", "Oslo", "Rome or Oslo", "Paris, France", "In Paris"], answers=["Paris"], metric=contains
    )
    assert [answer for (answer,) in effect.records[0].answers.values()] == [
        "",
        "Rome",
        "Oslo",
        "Oslo",
        *["In Paris"] * 2,
    ]


@pytest.mark.parametrize("answers", [None, ["7"]])
def test_a_reply_that_is_part_of_a_word_or_number_is_another_answer(answers):
    for replies in (["1", "12", "21", "1.5", "-1", "1,000"], ["No", "Norway", "I do not know"]):
        assert replying(replies, answers=answers, metric=contains).flip_rate == 1
    for replies in (["1", "It is 1.", "1, I think"], ["巴黎", "是巴黎"]):
        assert replying(replies, answers=answers, metric=contains).flip_rate == 0
    assert replying(["1", "1.0"], answers=answers, metric=lambda *pair: len(set(map(float, pair))) == 1).flip_rate == 0


def test_a_cosine_may_exceed_one_by_rounding():
    effect = replying(["a", "b"], answers=["a"], metric=lambda reply, answer: 1.0000001 * (reply == answer))
    assert effect.accuracy == 0.5


def test_a_metric_may_take_several_spellings_and_give_partial_credit():
    def any_of(reply, spellings):
        return np.float32(any(each in reply for each in spellings) / (1 + reply.endswith("?")))

    effect = replying(["UK", "Britain", "UK?", "Iran", "Iraq", "Iraq!"], answers=[["UK", "Britain"]], metric=any_of)
    assert len({answer for (answer,) in effect.records[0].answers.values()}) == 4
    assert effect.accuracy == pytest.approx(2.5 / 6)


def test_a_reply_that_the_metric_cannot_judge_is_a_failure_and_the_run_is_kept():
    effect = replying(["1", "1.0", "one", "7"], answers=[1], metric=lambda reply, answer: float(reply) / float(answer))
    assert (effect.failures, effect.accuracy, effect.flip_rate) == ({"malformed": 2}, 0.5, 0)
    assert "the metric failed on" in str(effect)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gold": [3]}, "a position in gold"),
        ({"gold": [[0, 1, 0]]}, "not a mask"),
        ({"gold": [[False, True]]}, "a position in gold"),
        ({"gold": ["b"]}, "a position in gold"),
        ({"gold": [{0: -1}]}, "0 or more"),
        ({"gold": [0, 1]}, "one for each list"),
        ({"gold": [0], "returns": "value"}, "pass answers too"),
        ({"gold": [0], "answers": ["Lima"]}, "a metric or returns='value'"),
        ({"metric": "f1"}, "pass a function"),
        ({"metric": contains, "returns": "scores"}, "returns='value'"),
        ({"metric": lambda reply, answer: 100, "answers": ["a"]}, "from 0 for a wrong reply to 1"),
    ],
)
def test_bad_input_costs_no_call(options, cause):
    with refused(cause):
        order_effect(pytest.fail, [list("abc")], **options)


@pytest.mark.parametrize(
    "edit",
    [{"grades": [["x", "x", 1]]}, {"grades": [["a", "a", 7]]}, {"gains": [1] * 9}, {"repeated": [{"order": [1, 0]}]}],
)
def test_a_damaged_file_is_refused(edit, tmp_path):
    stored = json.loads(replying(["a"], answers=["a"], metric=contains).to_json())
    stored["lists"][0] |= edit
    (tmp_path / "effect.json").write_text(json.dumps(stored))
    with refused("not a saved result"):
        load_order_effect(tmp_path / "effect.json")
