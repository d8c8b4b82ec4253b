"""The measurements on users' own files in docs/measured.md. A docstring is its table's method."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from tables import Rows

from permlab import read_data, train
from permlab.datasets.moleculenet import TOX21

_SEEDS = 3


def long_tailed_table(count: int, size: int, largest: int | None) -> pd.DataFrame:
    """Sets of Gaussian points, whose class says whether the mean of the first feature is positive."""
    generator = np.random.default_rng(0)
    owners = np.repeat(np.arange(count + 1), [size] * count + [largest or 0])
    points = pd.DataFrame(generator.normal(size=(len(owners), 2)), columns=["a", "b"]).assign(set=owners)
    return points.assign(label=(points.groupby("set")["a"].transform("mean") > 0).astype(int))


def _trained_on(count: int, size: int, largest: int | None) -> tuple[float, float, float]:
    """The mean accuracy, the processor seconds of a run, and the peak megabytes of this process."""
    started = time.process_time()
    data = read_data(long_tailed_table(count, size, largest))
    accuracies = [train(data, "deepsets", seed=seed).metrics["test"] for seed in range(_SEEDS)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return fmean(accuracies), (time.process_time() - started) / _SEEDS, peak


def long_tails() -> Rows:
    """One large set among many small ones

    `deepsets` with its default budget learns whether the mean of a feature is positive. Each row is a fresh process,
    which reads the table and trains seeds 0 to 2. Seconds are of CPU time, and the memory is that process's peak.
    """
    for count, size, largest in ((2000, 10, 1500), (100_000, 3, 400)):
        for extra in (None, largest):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                accuracy, seconds, megabytes = pool.submit(_trained_on, count, size, extra).result()
            sets = f"{count:,} of {size}" + (f", and one of {extra:,}" if extra else "")
            yield {"sets": sets, "accuracy": f"{accuracy:.3f}", "seconds": f"{seconds:.1f}", "MB": round(megabytes)}


def own_molecules() -> Rows:
    """A table of SMILES as a user's file

    Two columns of Tox21, `smiles` and one target, saved as a CSV file and trained with `duvenaud` and the default
    budget at seed 0. Molecules without that label are left out. The figure is the AUC on the test fifth.
    """
    table = pd.read_csv(TOX21.file.fetch())
    for target in ("NR-AhR", "SR-MMP"):
        with tempfile.TemporaryDirectory() as folder:
            table[["smiles", target]].to_csv(file := Path(folder) / "screen.csv", index=False)
            data = read_data(file)
        run = train(data, "duvenaud")
        yield {"target": target, "molecules": f"{len(data):,}", "steps": run.steps, "AUC": f"{run.metrics['test']:.3f}"}


TABLES = (long_tails, own_molecules)
