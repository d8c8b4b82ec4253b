"""The recorded answers against the code that makes them."""

from random import Random

import pytest
import record_prompts

from permlab.language import RECORDED_DECODER, SCORINGS, recorded_effect, recorded_retrieval


def test_the_recorded_passages_follow_from_the_seed_and_only_the_relevant_one_holds_the_answer():
    generator = Random(record_prompts.SEED)
    for record in recorded_retrieval().records:
        assert record_prompts.towns(generator) == (list(record.items), record.context, record.right)
        assert tuple(item for item, text in enumerate(record.items) if record.right in text) == record.gold


@pytest.mark.slow
@pytest.mark.parametrize("scoring", SCORINGS)
def test_the_decoders_recorded_replies_are_those_of_the_real_model(scoring):
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(RECORDED_DECODER, "model.safetensors"), str):
        pytest.skip(f"needs {RECORDED_DECODER} on this machine")
    scorer = record_prompts.EveryOrder(RECORDED_DECODER, scoring=scoring, device="cpu")
    for record in recorded_effect(RECORDED_DECODER, scoring).records[5::20]:
        order, reply = record.calls[7]
        options = record.in_order(order)
        assert scorer.batch([options], [record.context]) == [pytest.approx(reply.value, abs=1e-4)]
        assert scorer(options, record.context) == pytest.approx(reply.value, abs=1e-4)  # as users call it
