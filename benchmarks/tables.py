"""The measurements behind docs/measured.md. Each function's docstring is its table's method."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from permlab import Birkhoff, Run, design_key, fan, lipschitz, random_key, sample_ratios, sweep_strength, train
from permlab.sorting.bounds import proven_lower_bound
from permlab.sorting.keys import parse_key
from permlab.training.settings import models_for

Rows = Iterator[dict[str, Any]]


def extremes(values: Sequence[float]) -> str:
    return f"{min(values):.3g} to {max(values):.3g}" if len(values) > 1 else f"{values[0]:.3g}"


def figures(runs: Sequence[Run], **columns: str) -> dict[str, str]:
    return {title: extremes([run.metrics[name] for run in runs]) for title, name in columns.items()}


def timed(task: str, model: str, **settings: Any) -> tuple[Run, int]:
    """A run, and its seconds of CPU time, which other work on the machine changes little."""
    started = time.process_time()
    return train(task, model, **settings), round(time.process_time() - started)


def defaults() -> Rows:
    """Default runs on sets

    Test figures of `train(task, model)` at seed 0, in the task's metric. Seconds are of CPU time, and include all
    evaluation.
    """
    for task in ("max", "digits", "variance", "first-large"):
        for model in models_for(task):
            if (task, model) == ("variance", "gru"):
                continue  # It takes minutes, and docs/results.md has a shorter run.
            run, seconds = timed(task, model)
            scores = figures([run], given="test", shuffled="test_permuted")
            yield {"task": task, "model": model, "steps": run.steps, **scores, "seconds": seconds}


def ethanol() -> Rows:
    """Rotations on ethanol

    Mean absolute error in hartree on 1,000 test molecules, upright and in uniformly random rotations. Each row gives
    the least and the largest of three seeds, after 6,000 steps. With `rotations=True`, a prediction is the mean over 20
    random rotations. "Constant" is the validation error of the best constant answer. Seconds are of CPU time.
    """
    for model, rotations in (("offsets", False), ("offsets", True), ("distances", False)):
        runs, seconds = zip(*(timed("ethanol", model, seed=s, rotations=rotations) for s in range(3)), strict=True)
        scores = figures(runs, upright="test", rotated="test_rotated", constant="validation_constant")
        yield {"model": model, "rotations": str(rotations), **scores, "seconds": max(seconds)}


def birkhoff_max() -> Rows:
    """The penalty on max

    Mean absolute error on 2,000 test sets, after 1,500 steps on ascending sets only. A row with several seeds gives
    the least and the largest error. The defaults of `Birkhoff()` are tuned for `transformer` on the validation data of
    seed 100, and no other row is tuned. [The default runs](#default-runs-on-sets) have the errors without a penalty,
    and [Results](results.md#breg-max) has those of TangentProp beside Murphy's.
    """
    schemes = ("center", "permutation", "sinkhorn", "stick-breaking")
    changes: list[dict[str, Any]] = [*({"scheme": name} for name in schemes), {"epsilon": 2}, {"measure": "latent"}]
    cases = [("transformer", {}, 5), *(("transformer", change, 1) for change in changes)]
    cases += [("transformer", {"on": "input"}, 1), ("mlp", {}, 5), ("mlp", {"on": "input"}, 1)]
    for model, change, seeds in cases:
        runs = [train("max", model, seed=seed, penalty=Birkhoff(**change)) for seed in range(seeds)]
        arguments = ", ".join(f"{name}={value!r}" for name, value in change.items())
        yield {
            "model": model,
            "penalty": f"`Birkhoff({arguments})`",
            "seeds": extremes(range(seeds)),
            **figures(runs, ascending="test", descending="test_reversed", shuffled="test_permuted"),
        }


def strength() -> Rows:
    """Sweeps over the strength

    The validation figures of `sweep_strength(task, "transformer")` at seed 0, with the default budgets. Bold marks the
    chosen λ, and its row has the sweep's verdict. Murphy (2021) has 0.25 for `first-large` and 16 for `max`, with
    TangentProp and other units, so only the ratio between those two is comparable. It has no sweep on `half-range`.
    The figures are accuracies for `first-large`, and mean absolute errors for the other two tasks.
    """
    for task in ("first-large", "half-range", "max"):
        sweep = sweep_strength(task, "transformer")
        for value, run in zip(sweep.strengths, sweep.runs, strict=True):
            yield {
                "task": task,
                "λ": f"**{value:g}**" if run is sweep.run else f"{value:g}",
                **figures([run], given="validation", shuffled="validation_permuted"),
                "`order_matters`": sweep.order_matters if run is sweep.run else "",
            }


def constants() -> Rows:
    """Lipschitz constants of named keys

    `lipschitz(key, n)` and the least of `sample_ratios(key, n)`, both at seed 0 with their default budgets. Seconds
    are of CPU time, for the search, the proof and its check. The last column is what is proven with `proof_nodes=0`.
    """
    cases = {"[I 1]": (2, 3), "Fan 3": (2,), "Fan 4": (3, 4), "Fan 5": (3, 4, 5), "Fan 6": (4,), "Fan 8": (3, 4)}
    cases |= {"Fan 12": (5,), "1 0 0 1 3 -2; 0 1 0 2 -1 5; 0 0 1 4 2 1": (3,)}
    for name, n in ((name, n) for name, sizes in cases.items() for n in sizes):
        started, result = time.process_time(), lipschitz(parse_key(name), n)
        yield {
            "key": name,
            "n": n,
            "seconds": f"{time.process_time() - started:.1f}",
            "σ₁": f"{result.upper:.4f}",
            "least of 10,000, sampled": f"{sample_ratios(parse_key(name), n).least:.2f}",
            "witnessed": f"{result.lower_witnessed:.6g}",
            "proven": f"{result.lower_proven:.6g}",
            "by a formula": f"{proven_lower_bound(parse_key(name), n)[0]:.6g}",
        }


def search() -> Rows:
    """The search against a longer one

    The default search's ratio, over the best of it and of one with five times the starts and another seed. Keys are
    Gaussian, from seed 2026, and are held out from the tuning of the search. Skewed rows, or uneven columns, shrink
    evenly to a fiftieth. Keys with few columns are the hardest.
    """
    generator = torch.Generator().manual_seed(2026)
    for n, d, columns in ((3, 2, 5), (4, 2, 5), (5, 2, 6), (3, 3, 7), (4, 3, 8), (5, 3, 11), (5, 3, 9)):
        row: dict[str, Any] = {"n": n, "d": d, "D": columns}
        for kind in ("plain", "skewed", "uneven", "a zero and a parallel column"):
            key = torch.randn(d, columns, generator=generator, dtype=torch.float64)
            if kind == "skewed":
                key *= torch.logspace(0, -1.7, d)[:, None]
            elif kind == "uneven":
                key *= torch.logspace(0, -1.7, columns)
            elif kind != "plain":
                key = torch.cat([key, 0 * key[:, :1], -2 * key[:, :1]], 1)
            usual, longer = lipschitz(key, n, proof_nodes=0), lipschitz(key, n, starts=1280, seed=1, proof_nodes=0)
            row[kind] = f"{usual.lower_witnessed / min(usual.lower_witnessed, longer.lower_witnessed):.3f}"
        yield row


def search_spread() -> Rows:
    """The search at four seeds

    The witnessed ratio over σ₁ for `random_key(3, D)` and five points. With so few columns, a great many choices of
    matchings nearly collide. The search is tuned on keys that include those with 7 and 8 columns. Seconds are
    of CPU time, for one search.
    """
    for columns in range(7, 12):
        started = time.process_time()
        results = {f"seed {seed}": lipschitz(random_key(3, columns), 5, seed=seed, proof_nodes=0) for seed in range(4)}
        ratios = {name: f"{result.lower_witnessed / result.upper:.3e}" for name, result in results.items()}
        yield {"D": columns, **ratios, "seconds": round((time.process_time() - started) / 4)}


def design() -> Rows:
    """Designed keys

    The witnessed distortion b/a of `design_key(n, d, D)` at seed 0, of its random start, and of the fan. The true
    distortion of the designed key lies between its witnessed and its proven one.
    """
    for n, d, columns in ((3, 2, 5), (4, 2, 4), (5, 2, 5), (3, 3, 7)):
        result = design_key(n, d, columns)
        keys = {"start": result.start_constants, "designed": result.constants}
        row = {name: f"{constants.distortion:.3g}" for name, constants in keys.items()}
        yield {
            "n": n,
            "d": d,
            "D": columns,
            **row,
            "designed, proven": f"{result.distortion_proven:.3g}",
            "fan": f"{lipschitz(fan(columns), n, proof_nodes=0).distortion:.3g}" if d == 2 else "",
        }


TABLES = [
    defaults,
    ethanol,
    birkhoff_max,
    strength,
    constants,
    search,
    search_spread,
    design,
]
