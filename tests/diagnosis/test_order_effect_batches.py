"""Objects that say how they are best called: through `batch`, and without a test of noise."""

from permlab import load_order_effect, order_effect, order_free

LISTS, QUESTIONS = [list("abc"), list("de"), list("fghi"), list("jk"), list("lm")], list("vwxyz")


class Batched:
    batch_size, deterministic = 10, True

    def __init__(self):
        self.batches = []

    def __call__(self, items, question):
        return 0

    def batch(self, lists, questions):
        self.batches.append("".join(questions))
        return [0] * len(lists)


def test_the_method_batch_gets_the_orders_of_a_list_together():
    ask = Batched()
    effect = order_effect(ask, LISTS, contexts=QUESTIONS)
    assert ask.batches == ["vvvvvvww", "x" * 10, "x" * 10, "xxxxyyzz"]
    assert effect.records == order_effect(ask.__call__, LISTS, contexts=QUESTIONS).records


def test_an_argument_overrides_the_size_of_the_batches():
    ask = Batched()
    order_effect(ask, LISTS[:2], contexts=QUESTIONS[:2], batch_size=4)
    assert ask.batches == ["vvvv", "vvww"]


def test_order_free_uses_the_method_too_and_stays_deterministic():
    ask = Batched()
    steady = order_free(ask)
    assert steady(list("cab"), "v") == steady(list("cab"), question="v") == 1
    assert ask.batches == ["vvvvvv"] and steady.deterministic


def test_a_layer_that_is_named_batch_is_not_taken_for_the_method():
    ask = Batched()
    ask.batch = Batched()
    assert order_effect(ask, LISTS, contexts=QUESTIONS).failures == {}


def test_one_flip_of_a_deterministic_function_is_proof(tmp_path):
    def ask(items):
        return items.index("b" if items == list("cbad") else "a")

    effect = order_effect(ask, [list("abcd")], deterministic=True)
    assert (effect.p_value, effect.calls) == (0, 24) and "Order matters" in str(effect)
    assert str(load_order_effect(effect.save(tmp_path / "effect.json"))) == str(effect)
    assert order_effect(lambda items: items.index("a"), [list("abcd")], deterministic=True).p_value == 1


def test_noise_that_was_measured_overrules_the_claim_of_determinism():
    replies = iter("abba")
    effect = order_effect(lambda items: next(replies), [[1, 2]], returns="value", repeats=2, deterministic=True)
    assert effect.p_value > 0.05
