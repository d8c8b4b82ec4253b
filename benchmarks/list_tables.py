"""The tables of language models in docs/measured.md. The replies are cached under `PERMLAB_HOME`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from time import process_time
from typing import Any

from scipy.stats import ttest_rel
from tables import Rows

from permlab import OptionScorer, ParallelReader, PermlabError, order_effect, order_free, pride, read_questions
from permlab._core import data_folder, home
from permlab.diagnosis.lists import OrderEffect
from permlab.diagnosis.lists.measures import accuracy_by_order
from permlab.diagnosis.lists.significance import interval
from permlab.language import RECORDED_MODELS, SCORINGS, Questions, refers_to_others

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


def cures() -> Rows:
    """Cures for the order of options

    Each decoder answers the first 200 questions of [ARC-Challenge's development set](../data/README.md) that have four
    options, none of which refers to others. Each [cure](language.md) is given all 24 orders, and its accuracy is the
    mean over them. Guessing gives 0.25. The brackets hold 95% intervals for other questions like these. The change of
    accuracy is paired by question. PriDe takes its prior from the rotations of the first 10 questions, which its cost
    leaves out. The cost is that of one answer, in CPU time on one thread, as the mean over the first 5 questions.
    Nothing was tuned on any of these questions.
    """
    every = arc_questions(None)
    kept = [row for row, options in enumerate(every.lists) if not any(map(refers_to_others, options))][:200]
    lists, contexts = [every.lists[row] for row in kept], [every.contexts[row] for row in kept]
    answers = [every.answers[row] for row in kept]
    measured = partial(order_effect, lists=lists, contexts=contexts, answers=answers, returns="scores", pinned=())
    for model in DECODERS:
        letter, cloze, parallel = (OptionScorer(model, scoring=each, device="cpu") for each in SCORINGS)
        plain = measured(letter, cache=arc_cache(model))
        methods: dict[str, tuple[int, Any, OrderEffect]] = {
            "None": (1, letter, plain),
            "PriDe": (1, pride(letter, plain), measured(pride(plain.replay, plain))),
        }
        for title, orders, prompts in (("Rotations", "cyclic", 4), ("All orders", "all", 24)):
            steady = partial(order_free, returns="scores", orders=orders, pinned=())
            methods[title] = prompts, steady(letter), measured(steady(plain.replay))
        for title, scorer in (("Cloze", cloze), ("Parallel", parallel)):
            methods[title] = 1, scorer, measured(scorer, cache=arc_cache(model))
        for title, (prompts, ask, effect) in methods.items():
            cost = {"Prompts": prompts, "Seconds": f"{_seconds(ask, lists[:5], contexts[:5]):.2f}"}
            name = f"`{model.partition('/')[2]}`" if effect is plain else ""
            yield {"Model": name, "Cure": title, **_against(effect, plain), **cost}


def _against(effect: OrderEffect, plain: OrderEffect) -> dict[str, str]:
    assert effect.interval and not effect.failures
    right, before = ([fmean(accuracy_by_order(record).values()) for record in each.records] for each in (effect, plain))
    change = ""
    if effect is not plain:
        low, high = ttest_rel(right, before).confidence_interval()
        change = f"{fmean(right) - fmean(before):+.3f} ({low:+.2f} to {high:+.2f})"
    return {
        "Accuracy": _with_interval(fmean(right), interval(right)),
        "Change": change,
        "Flip rate": _with_interval(effect.flip_rate, effect.interval) if effect.flips else "0",
    }


def _seconds(ask: Callable[..., Any], lists: list[list[str]], contexts: list[str]) -> float:
    """The second round is timed, since the first may check the trees."""
    for _ in range(2):
        started = process_time()
        for options, question in zip(lists, contexts, strict=True):
            ask(options, question)
    return (process_time() - started) / len(lists)


def passages() -> Rows:
    """Passages side by side

    `HuggingFaceTB/SmolLM2-135M-Instruct` answers 40 made-up questions, drawn from seed 0, through
    [`ParallelReader`](language.md#passages-and-examples). Each has four passages such as "Ada lives in Lima.", in a
    random order, and asks where one person lives. An answer of up to 10 tokens is right if it names that city and no
    other. The passages are much alike, which makes it easy to mix them up. The brackets hold 95% intervals.
    """
    names = ["Ada", "Boris", "Chen", "Dana", "Emil", "Fatima", "Greta", "Hugo"]
    cities = ["Lima", "Oslo", "Nairobi", "Paris", "Tokyo", "Cairo", "Madrid", "Sydney"]
    read = ParallelReader(DECODERS[0], max_new_tokens=10, device="cpu")
    for title, ask in (("One after another", read.in_sequence), ("Side by side", read)):
        generator, right = Random(0), []
        for _ in range(40):
            homes = dict(zip(generator.sample(names, 4), generator.sample(cities, 4), strict=True))
            asked = generator.choice(list(homes))
            answer = ask([f"{name} lives in {city}." for name, city in homes.items()], f"Where does {asked} live?")
            right.append(float([city for city in cities if city in answer] == [homes[asked]]))
        yield {"Passages": title, "Accuracy": _with_interval(fmean(right), interval(right))}


def _with_interval(figure: float | None, ends: tuple[float, float]) -> str:
    return f"{figure:.3f} ({ends[0]:.2f} to {ends[1]:.2f})"


TABLES = (language_models, cures, passages)
