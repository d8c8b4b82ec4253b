"""`read_questions` against each format's own reader, which gives the cells and checks nothing."""

import gc
import json
import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import parquet

from permlab import read_questions
from speed.timing import Comparison, Row

SIZES = (100, 20_000)
READERS: dict[str, tuple[str, Callable[[Path], Any]]] = {
    "csv": ("pandas.read_csv", lambda file: pd.read_csv(file, dtype=str, keep_default_na=False)),
    "json": ("json.loads", lambda file: json.loads(file.read_bytes())),
    "jsonl": ("json.loads", lambda file: list(map(json.loads, file.read_text().splitlines()))),
    "parquet": ("pyarrow", lambda file: parquet.read_table(file, use_threads=False).to_pylist()),
}


def questions() -> Iterator[Row]:
    gc.freeze()  # Otherwise a collection walks all of torch, in whichever reader happens to start it.
    with tempfile.TemporaryDirectory() as folder:
        for suffix, (name, reader) in READERS.items():
            for count in SIZES:
                table, file = _random_questions(count), Path(folder) / f"questions.{suffix}"
                _write(table, file)
                found = read_questions(file)
                assert [found.contexts, found.lists, found.answers] == [list(table[column]) for column in table]
                work = f"{count:,} questions as `.{suffix}`, {file.stat().st_size / 1e6:.2g} MB, against `{name}`"
                yield Comparison.of(partial(reader, file), partial(read_questions, file), 7).as_long(work)
    gc.unfreeze()


def _random_questions(count: int) -> pd.DataFrame:
    """Each has 30 words, and four options of five words."""
    generator = random.Random(0)
    words = ["".join(generator.choices("abcdefghij", k=6)) + generator.choice(",    ").strip() for _ in range(5000)]

    def text(length: int) -> str:
        return " ".join(generator.choices(words, k=length))

    rows = [(text(30), [text(5) for _ in range(4)], number % 4) for number in range(count)]
    return pd.DataFrame(rows, columns=["question", "choices", "answer"])


def _write(table: pd.DataFrame, file: Path) -> None:
    if file.suffix == ".csv":
        options = pd.DataFrame(list(table["choices"]), columns=list("ABCD"))
        pd.concat([table["question"], options, table["answer"]], axis=1).to_csv(file, index=False)
    elif file.suffix == ".parquet":
        table.to_parquet(file)
    else:
        table.to_json(file, orient="records", lines=file.suffix == ".jsonl")
