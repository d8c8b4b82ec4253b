"""The recorded answers that the Prompts page and lesson 12 open on. `tools/record_prompts.py` writes them."""

from pathlib import Path

from permlab._core import bundled, one_of
from permlab.diagnosis.lists import OrderEffect, load_order_effect
from permlab.language.prompts import SCORINGS

RECORDED_MODELS = ("google/flan-t5-small", "google/flan-t5-base")
"""Two models with an encoder and a decoder. They are recorded with letter scoring."""
RECORDED_DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
"""A decoder, which is recorded with every scoring."""
RECORDED_SCORINGS: dict[str, tuple[str, ...]] = {RECORDED_DECODER: SCORINGS} | dict.fromkeys(
    RECORDED_MODELS, ("letter",)
)


def recorded_file(model: str, kind: str = "letter") -> Path:
    """`kind` is a scoring, or `retrieval`."""
    name = model.partition("/")[2]
    return bundled("data") / "prompts" / (f"{name}.json" if kind == "letter" else f"{name}-{kind}.json")


def recorded_effect(model: str = RECORDED_MODELS[0], scoring: str = "letter") -> OrderEffect:
    """Load what a model answered to forty questions, in all 24 orders of their four options.

    Args:
        model: One of `RECORDED_MODELS`, or `RECORDED_DECODER`.
        scoring: `"letter"`, or for the decoder also `"cloze"` or `"parallel"`, as in `OptionScorer`.

    >>> effect = recorded_effect()
    >>> len(effect.replay(["Venus", "Mars", "Mercury", "Jupiter"], "Which planet is known as the red planet?"))
    4
    >>> recorded_effect(RECORDED_DECODER, "parallel").flip_rate
    0.0
    """
    model = one_of("recorded model", model, RECORDED_SCORINGS)
    return load_order_effect(recorded_file(model, one_of("recorded scoring", scoring, RECORDED_SCORINGS[model])))


def recorded_retrieval() -> OrderEffect:
    """Load what flan-t5-small answered from ten passages, with the relevant one at each position.

    The passages give facts about towns that are drawn at random, so the model cannot know an answer without reading it.

    >>> len(recorded_retrieval().curve)
    10
    """
    return load_order_effect(recorded_file(RECORDED_MODELS[0], "retrieval"))
