"""The recorded answers that the Prompts page and lesson 12 open on. `tools/record_prompts.py` writes them."""

from pathlib import Path

from permlab._core import bundled, one_of
from permlab.diagnosis.lists import OrderEffect, load_order_effect

RECORDED_MODELS = ("google/flan-t5-small", "google/flan-t5-base")


def recorded_file(model: str) -> Path:
    return bundled("data") / "prompts" / f"{model.partition('/')[2]}.json"


def recorded_effect(model: str = RECORDED_MODELS[0]) -> OrderEffect:
    """What one of `RECORDED_MODELS` answered to forty questions, in all 24 orders of their four options.

    >>> effect = recorded_effect()
    >>> len(effect.replay(["Venus", "Mars", "Mercury", "Jupiter"], "Which planet is known as the red planet?"))
    4
    """
    return load_order_effect(recorded_file(one_of("recorded model", model, RECORDED_MODELS)))
