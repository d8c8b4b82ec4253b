"""The table of language models in docs/measured.md. Their replies are cached under `PERMLAB_HOME`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tables import Rows

from permlab import OptionScorer, PermlabError, order_effect, order_free, read_questions
from permlab._core import data_folder, home
from permlab.diagnosis.lists import OrderEffect
from permlab.language import RECORDED_MODELS, Questions

ARC = "questions/ARC-Challenge-Dev.jsonl"
DECODERS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2")


def arc_questions(count: int | None = 60) -> Questions:
    folder = data_folder()
    if folder is None or not (folder / ARC).is_file():
        raise PermlabError(f"this table needs {ARC}; put it in the folder that PERMLAB_DATA names")
    return read_questions(folder / ARC).first(count, options=4)


def arc_cache(model: str) -> Path:
    return home() / "replies" / f"arc-{model.partition('/')[2]}.jsonl"


def effect_on(questions: Questions, ask: Callable[..., Any], **options: Any) -> OrderEffect:
    return order_effect(
        ask, questions.lists, contexts=questions.contexts, answers=questions.answers, returns="scores", **options
    )


def language_models() -> Rows:
    """Language models on ARC

    Each model reads the first 60 questions with four options of [ARC-Challenge's development set](../data/README.md),
    in all 24 orders, through `OptionScorer`. In the rows with `order_free`, the wrapped model is also given all 24
    orders, and the calls inside it are answered from the same replies. So every figure is exact for these questions.
    The interval is the 95% interval for other questions like them. Guessing has an accuracy of 0.25, and the standard
    error of an accuracy on 60 questions is about 0.06.
    """
    questions = arc_questions()
    for model in RECORDED_MODELS:
        plain = effect_on(questions, OptionScorer(model).batch, batch_size=24, cache=arc_cache(model))
        yield _row(f"`{model}`", 1, plain)
        for orders in (1, "cyclic", "all"):
            steady = order_free(plain.replay, returns="scores", orders=orders)
            yield _row(
                f"with `orders={orders!r}`", steady.count_calls(questions.lists[0]), effect_on(questions, steady)
            )


def _row(title: str, calls: int, effect: OrderEffect) -> dict[str, object]:
    assert effect.interval and effect.by_position and not effect.failures
    low, high = effect.interval
    return {
        "Model, alone and in `order_free`": title,
        "Calls for an answer": calls,
        "Flip rate": f"{effect.flip_rate:.3f}" + (f" ({low:.2f} to {high:.2f})" if effect.flips else ""),
        "Questions that change": len(effect.flips),
        "Share of A, B, C, D": ", ".join(f"{share:.3f}" for share in effect.by_position),
        "Accuracy as given": f"{effect.accuracy_as_given:.3f}",
        "Over all orders": f"{effect.accuracy:.3f}",
        "In the worst": f"{effect.accuracy_worst:.3f}",
        "In the best": f"{effect.accuracy_best:.3f}",
    }


TABLES = (language_models,)
