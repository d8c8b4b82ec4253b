"""The comparison of π-SGD and the penalty in docs/measured.md. A docstring is its table's method."""

from fractions import Fraction
from statistics import fmean, geometric_mean, stdev

import remedies
from own_architectures import CASES
from remedies import REAL_DATA, REMEDIES, Remedy, Result, chosen_strength
from tables import Rows

SEEDS = 3


def _results(name: str, remedy: Remedy) -> list[Result]:
    strength = chosen_strength(name, remedy)
    return [remedies.result(name, remedy, strength, seed) for seed in range(SEEDS)]


def equal_compute() -> Rows:
    """π-SGD and the penalty at equal compute

    Compute is counted in *passes*: one forward and one backward pass of a batch through the model. That count does not
    depend on the machine, and leaves out the cost of shuffling. A step of π-SGD is one pass. A step with
    `Birkhoff.shuffling` is two, or three for the two transformers, which have dropout. So a penalised run takes a half
    or a third of the steps, at the same batch size and peak learning rate.

    | Column | The loss sees | The penalty |
    |---|---|---|
    | π-SGD | Each example in a new random order | None |
    | penalty | The given order | Compares that order with a random one |
    | both | A new random order | Compares that order with a second random one, at the default λ of 1/2 |
    | both, rising | A new random order | Compares the same orders, with `warmup=1`: λ rises linearly from 0 |
    | π-SGD, half the passes | As in π-SGD | None. It has the steps of "both", except with dropout |

    The nine models of `benchmarks/own_architectures.py` get 600 passes of 64 new sets of eight, whose given order is
    sorted. Their error is the mean absolute error or the share of wrong classes, on 2,000
    test sets. On real data, `cnn` gets 1,000 passes of 64 digits, and `rp-duvenaud` gets 600 of 32 molecules, with
    `width=32` and `id_scheme="modulo"`. Their errors are 1 − accuracy and 1 − AUC, on the split of seed 0.

    Each figure is the test error of a single random order, as the mean ± the standard deviation over seeds 0 to 2. In
    brackets is the λ among 1/32, 1/8 and 1/2 that had the least error on shuffled validation data at seed 0.
    That is usually an end of this range, so a wider range might do better. The runs are short: in most rows, half
    the passes give a clearly larger error. Models that have finished learning may differ.
    """
    for name in (*CASES, *REAL_DATA):
        row = {"model; task; loss": name}
        for label, remedy in REMEDIES.items():
            errors = [each.test for each in _results(name, remedy)]
            row[label] = f"{fmean(errors):.3f} ± {stdev(errors):.3f}"
            if remedy.penalised and remedy.strength is None:
                row[label] += f" ({Fraction(chosen_strength(name, remedy))})"
        yield row


def variance_at_equal_compute() -> Rows:
    """The variance that is left at equal compute

    These are the runs of the table above. The orbit variance is that of the prediction, which for classes is the vector
    of probabilities. It is sampled from 8 orders of each of 200 new sets, or of each test example of the real data.
    The column of π-SGD has the mean variance. The others have the ratio to π-SGD at the same seed, as a geometric mean.
    In brackets are the least and the greatest value over the seeds.
    """
    for name in (*CASES, *REAL_DATA):
        variances = {label: [each.variance for each in _results(name, remedy)] for label, remedy in REMEDIES.items()}
        plain = variances.pop("π-SGD")
        row = {"model; task; loss": name, "π-SGD": f"{fmean(plain):.1e} ({min(plain):.1e} to {max(plain):.1e})"}
        for label, own in variances.items():
            ratios = [mine / other for mine, other in zip(own, plain, strict=True)]
            middle, least, greatest = (f"{float(f'{f(ratios):.2g}'):g}" for f in (geometric_mean, min, max))
            row[label] = f"{middle}× ({least} to {greatest})"
        yield row


TABLES = (equal_compute, variance_at_equal_compute)
