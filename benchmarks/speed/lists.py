"""What `order_effect` adds to the time of the function that it calls."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from typing import Any

from list_tables import arc_cache, arc_questions, effect_on

from permlab import OptionScorer, order_effect
from speed.timing import Row, duration

MODEL = "google/flan-t5-small"


def overhead() -> Iterator[Row]:
    yield _language_model()
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder) / "replies.jsonl"
        yield _trivial("A trivial function", None)
        yield _trivial("The same, writing a cache", cache)
        yield _trivial("The same, answered by that cache", cache)


def _language_model() -> Row:
    """The clock is read around every call, so the model and permlab are timed in the same run."""
    scorer, questions, inside = OptionScorer(MODEL, device="cpu"), arc_questions(), []

    def timed(*arguments: Any) -> list[list[float]]:
        started = process_time()
        scores = scorer.batch(*arguments)
        inside.append(process_time() - started)
        return scores

    arc_cache(MODEL).unlink(missing_ok=True)  # Every call must be made.
    started = process_time()
    effect = effect_on(questions, timed, name=scorer.name, batch_size=24, cache=arc_cache(MODEL))
    measured = process_time()
    effect.to_json(), effect.to_html(), str(effect)
    ended = process_time()
    share = 1 - sum(inside) / (ended - started)
    row = _row(f"`{MODEL}` on 60 questions of ARC, writing a cache", effect.calls, measured - started, ended - measured)
    return row | {"Outside the function": f"{share:.1%}"}


def _trivial(work: str, cache: Path | None) -> Row:
    """It always takes the first item, so every list flips and the test of significance has the most to do."""
    lists = [[f"item {index}.{item}" for item in range(5)] for index in range(1000)]
    started = process_time()
    effect = order_effect(lambda items: 0, lists, orders=100, cache=cache)
    measured = process_time()
    effect.to_json(), effect.to_html(), str(effect)
    row = _row(work, effect.calls + effect.cached, measured - started, process_time() - measured)
    return row | {"Outside the function": "nearly all"}


def _row(work: str, replies: int, asking: float, reporting: float) -> Row:
    times = {"`order_effect`": duration(asking), "Every figure and report": duration(reporting)}
    return {"Work": work, "Replies": f"{replies:,}", **times}
