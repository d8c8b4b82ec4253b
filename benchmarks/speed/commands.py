"""How long a user waits for each command, from the start of its process to the end."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from permlab import bundled
from speed.timing import Comparison, Row

STORED_RUNS, ROUNDS = 20, 3
OWN_CODE = """
def model():
    import torch

    return lambda x: x.sum(1), torch.randn(4, 5, 2)

def choose(options, question):
    return 0
"""
MAKE_RUNS = f"""
import permlab
from permlab.training.storage import runs_folder

for seed in range({STORED_RUNS}):
    permlab.train("max", "mlp", steps=1, seed=seed).save(runs_folder() / f"run-{{seed}}")
"""
QUICK = (
    "--version",
    "--help",
    "train --help",
    "reproduce",
    "notebooks course --no-lab",
    "runs",
    "runs show run-{round}",
    "runs export run-{round}",
    "runs rename run-{round} mine-{round}",
    "runs delete mine-{round} --yes",
)
"""These compute nothing. `{round}` counts the rounds, so that each has its own run."""
COMPUTING = (
    "order-effect questions.csv --function mine.py:choose",
    "inspect shapes.csv --no-sweep",
    "doctor",
    "runs import run-0.zip",
    "runs repeat run-0",
    "train max mlp --steps 1",
    "strength max mlp --strengths '0 1' -o steps=1",
    "sweep -t max -m mlp --seeds 1 -o steps=1 --workers 1",
    "audit mine.py:model",
    "lipschitz I1 -n 2",
)


def commands() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "mine.py").write_text(OWN_CODE)
        for sample in ("prompts/questions.csv", "samples/shapes.csv"):
            (folder / Path(sample).name).write_bytes((bundled("data") / sample).read_bytes())
        yield _row("runs", "typer", ROUNDS, folder, ", on an empty store")
        _seconds(["-c", MAKE_RUNS], folder)
        yield _row("runs", "torch", 1, folder, ", the first time after Python has saved runs")
        for command in QUICK:
            yield _row(command, "typer", ROUNDS, folder)
        for command in COMPUTING:
            yield _row(command, "torch", 1, folder)


def _row(command: str, library: str, rounds: int, folder: Path, remark: str = "") -> Row:
    """The baseline is a Python process that only imports `library`."""
    times = [
        [_seconds(words, folder) for words in (["-c", f"import {library}"], ["-m", "permlab", *shlex.split(line)])]
        for line in (command.format(round=number) for number in range(rounds))
    ]
    row = Comparison(np.array(times)).as_long(f"`permlab {command.format(round=0)}`{remark}")
    return row | {"Baseline": f"`import {library}`: {row['Baseline']}"} | ({} if rounds > 1 else {"Quartiles": ""})


def _seconds(arguments: list[str], folder: Path) -> float:
    paths = [str(Path(path).absolute()) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment = os.environ | {"PERMLAB_HOME": str(folder / "home"), "PYTHONPATH": os.pathsep.join(paths)}
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started
