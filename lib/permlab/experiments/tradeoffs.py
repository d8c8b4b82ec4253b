"""What Janossy pooling's two approximations cost and gain: the number of sampled orders, and k."""

import math
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from permlab._core import PermlabError, as_generator, whole_number
from permlab.datasets.examples import in_chunks
from permlab.training import Run, Settings

MAX_SAMPLED_ORDERS, MAX_ARITIES = 256, 8


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """The task's metric on validation data, and a cost, at each value of one setting."""

    values: tuple[int, ...]
    figures: tuple[Tensor, ...]
    """For each value, one figure from each independent repeat."""
    milliseconds: tuple[float, ...]
    """The measured time to score `examples` of them."""
    examples: int


def order_tradeoff(run: Run, most: int = 32, *, examples: int = 200, seed: int = 0) -> Tradeoff:
    """Score the mean of 1, 2, 4, … `most` sampled orders.

    Twice `most` orders are drawn once and shared out, so a count m has 2·most/m independent repeats. Each count
    is then timed on its own, three times.
    """
    most, data = whole_number("the number of orders", most, 1, MAX_SAMPLED_ORDERS), run.settings.load_data()
    rows, generator = data.validation[: whole_number("examples", examples, 2, 20_000)], as_generator(seed)
    chunks = list(in_chunks(data.inputs, rows))
    scores = torch.cat([run.shuffled_scores(batch, 2 * most, generator) for _, batch in chunks], 1)
    targets = data.targets[rows[torch.cat([places for places, _ in chunks])]]

    def figures(count: int) -> Tensor:
        means = (part.mean(0) for part in scores.split(count) if len(part) == count)
        return torch.stack([run.task.metric.score(run.task.objective.decide(mean), targets).double() for mean in means])

    def score(count: int) -> list[Tensor]:
        return [run.shuffled_scores(batch, count, 0) for _, batch in chunks]

    counts = tuple(2**power for power in range(int(math.log2(most)) + 1))
    times = _least_milliseconds([partial(score, count) for count in counts], rounds=3)
    return Tradeoff(counts, tuple(map(figures, counts)), times, len(rows))


def arity_settings(base: Settings, arities: Sequence[float]) -> list[Settings]:
    """The runs of a sweep over k, which differ from `base` in nothing else."""
    if "k" not in base.options:
        raise PermlabError(f"{base.model} has no k; choose k-ary, cnn-dfs, rnn-dfs or graphsage")
    if not 1 <= len(arities) <= MAX_ARITIES or not all(float(k).is_integer() for k in arities):
        raise PermlabError(f"the values of k are {list(arities)}; pass 1 to {MAX_ARITIES} whole numbers, such as 1 2 3")
    plan = []
    for k in sorted({whole_number("k", int(k), 1, 1000) for k in arities}):
        plan.append(base.with_options({name: k for name in ("k", "k2") if name in base.options}))
        plan[-1].build_model()  # a k that is out of reach is refused before any run starts
    return plan


def arity_tradeoff(runs: Sequence[Run], *, examples: int = 200) -> Tradeoff:
    """The final validation figure of finished runs that differ in k, and the least of five timings of one pass."""
    ordered, data = sorted(runs, key=lambda run: run.settings.options["k"]), runs[0].settings.load_data()
    rows = data.validation[:examples]
    chunks = [batch for _, batch in in_chunks(data.inputs, rows)]

    def score(run: Run) -> list[Tensor]:
        return [run.batch_scores(batch, 1, 0) for batch in chunks]

    return Tradeoff(
        tuple(run.settings.options["k"] for run in ordered),
        tuple(torch.tensor([run.metrics["validation"]]) for run in ordered),
        _least_milliseconds([partial(score, run) for run in ordered], rounds=5),
        len(rows),
    )


def _least_milliseconds(calls: Sequence[Callable[[], object]], rounds: int) -> tuple[float, ...]:
    """The least time of each call. The calls take turns, so that a busy moment does not slow one of them alone."""
    times = [[timeit.timeit(call, number=1) for call in calls] for _ in range(rounds)]
    return tuple(1000 * min(each) for each in zip(*times, strict=True))
