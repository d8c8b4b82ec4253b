"""Random questions are written in every layout and format, and must be read back exactly."""

import csv
import gzip
import json
import random

import pandas as pd
import pytest

from permlab import read_questions
from permlab.language import Questions

PIECES = [
    "True, False", '"so"', "it's", "1,5", "007", "1e3", "-2.50", "NA", "None", "null", "nan", "[1, 2]", "{x}", "a;b",
    "x|y", "# no", "one\ntwo", "one\n\nthree", "tab\there", "é中λ", "\\n", "=1+1", "2024-01-02", "50%", "Total", "B",
]  # fmt: skip
LETTERS = "ABCDE"


def text(rng, most=3):
    return rng.choice([" ", ", ", "\n"]).join(rng.choices(PIECES, k=rng.randint(1, most)))


def random_questions(rng, sizes):
    """Tuples of a passage, a question, its options and the position of the right one. Both ends are right once."""
    questions = []
    for number in range(rng.randint(4, 9)):
        options, size = [], max(sizes) if number < 2 else rng.choice(sizes)
        while len(options) < size:
            options = list(dict.fromkeys([*options, text(rng)]))
        right = (0, size - 1)[number] if number < 2 else rng.randrange(size)
        questions.append((f"Read {text(rng)}", f"{text(rng)} or {text(rng)}?", options, right))
    return questions


def columns(names, options):
    return dict(zip(names, [*options, *[None] * len(names)], strict=False))


def scores(options, right):
    return [int(place == right) for place in range(len(options))]


def lettered(options, form):
    return [form.format(letter, option) for letter, option in zip(LETTERS, options, strict=False)]


def right_first(options, right):
    return [options[right], *options[:right], *options[right + 1 :]]


FLAT = {
    "letters": lambda p, q, o, r: {"question": q, **columns(LETTERS, o), "answer": LETTERS[r]},
    "row numbers": lambda p, q, o, r: {"Q": 7, "n": 1, "X": 2, "Question": q, **columns(LETTERS, o), "Answer": o[r]},
    "choice0": lambda p, q, o, r: {"question": q, **columns([f"choice{i}" for i in range(5)], o), "answer": r},
    "option 1": lambda p, q, o, r: {"question": q, **columns([f"Option {i + 1}" for i in range(5)], o), "gold": r + 1},
    "context": lambda p, q, o, r: {"question": q, "context": p, **columns(LETTERS, o), "label": f"({LETTERS[r]})"},
    "medmcqa": lambda p, q, o, r: {"question": q, **columns([f"op{k}" for k in "abcde"], o), "cop": r, "exp": p},
    "swag": lambda p, q, o, r: {
        "startphrase": q,
        "sent1": q[:-1],
        **columns([f"ending{i}" for i in range(5)], o),
        "label": r,
    },
    "gpqa": lambda p, q, o, r: {
        "Question": q,
        **columns(["Correct Answer", *(f"Incorrect Answer {i}" for i in range(1, 5))], right_first(o, r)),
        "Explanation": p,
    },
    "pairs": lambda p, q, o, r: {"input": q, "output_1": o[0], "output_2": o[1], "label": r + 1},
    "arena": lambda p, q, o, r: {"prompt": q, "response_a": o[0], "response_b": o[1], "winner": f"model_{'ab'[r]}"},
    "preferences": lambda p, q, o, r: {"prompt": q, "chosen": o[r], "rejected": o[1 - r]},
    "inline": lambda p, q, o, r: {
        "input": "\n".join([q, "Options:", *lettered(o, "({}) {}")]),
        "target": f"({LETTERS[r]})",
    },
}
NESTED = {
    "mmlu": lambda p, q, o, r: {"question": q, "subject": "law", "choices": o, "answer": r},
    "mmlu-pro": lambda p, q, o, r: {"question": q, "options": o, "answer": LETTERS[r], "answer_index": r},
    "agieval": lambda p, q, o, r: {
        "passage": p,
        "question": q,
        "options": lettered(o, "({}){}"),
        "label": LETTERS[r],
        "answer": None,
    },
    "lettered": lambda p, q, o, r: {
        "question": q,
        "options": lettered(o, "{}. {}"),
        "answer": lettered(o, "{}. {}")[r],
    },
    "hellaswag": lambda p, q, o, r: {"ind": 4, "ctx_a": p, "ctx": q, "label": str(r), "endings": o},
    "arc": lambda p, q, o, r: {
        "question": {"stem": q, "choices": [{"text": t, "label": k} for k, t in zip(LETTERS, o, strict=False)]},
        "answerKey": LETTERS[r],
    },
    "arc on the hub": lambda p, q, o, r: {
        "question": q,
        "choices": {"text": o, "label": list(("12345" if len(o) % 2 else LETTERS)[: len(o)])},
        "answerKey": ("12345" if len(o) % 2 else LETTERS)[r],
    },
    "medqa": lambda p, q, o, r: {
        "question": q,
        "answer": o[r],
        "options": dict(zip(LETTERS, o, strict=False)),
        "answer_idx": LETTERS[r],
    },
    "keys and values": lambda p, q, o, r: {
        "question": q,
        "options": [{"key": key, "value": value} for key, value in zip(LETTERS, o, strict=False)],
        "answer_idx": LETTERS[r],
    },
    "big-bench": lambda p, q, o, r: {"input": q, "target_scores": dict(zip(o, scores(o, r), strict=True))},
    "truthfulqa on the hub": lambda p, q, o, r: {"question": q, "mc1_targets": {"choices": o, "labels": scores(o, r)}},
    "trivia": lambda p, q, o, r: {"question": q, "correct_answer": o[r], "incorrect_answers": right_first(o, r)[1:]},
}
LAYOUTS = FLAT | NESTED | {"no header": lambda p, q, o, r: dict(enumerate([q, *o, LETTERS[r]]))}
SIZES = {"pairs": [2], "arena": [2], "preferences": [2], "no header": [4]}
WITH_PASSAGE, RIGHT_FIRST = {"context", "agieval"}, {"gpqa", "preferences", "trivia"}


def write_table(file, records, delimiter=",", **dialect):
    with file.open("w", newline="", encoding="utf-8") as opened:
        writer = csv.writer(opened, delimiter=delimiter, **dialect)
        writer.writerows([] if 0 in records[0] else [records[0]])
        for record in records:
            writer.writerow(json.dumps(cell) if isinstance(cell, list | dict) else cell for cell in record.values())


def write_parquet(file, records):
    import pyarrow
    from pyarrow import parquet

    if "target_scores" in records[0]:
        scored = pyarrow.map_(pyarrow.string(), pyarrow.int8())
        schema = pyarrow.schema([("input", pyarrow.string()), ("target_scores", scored)])
        return parquet.write_table(pyarrow.Table.from_pylist(records, schema), file)
    return parquet.write_table(pyarrow.Table.from_pylist(records), file)


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


TABLES = {
    "commas.csv": write_table,
    "semicolons.csv": lambda file, records: write_table(file, records, ";", lineterminator="\n"),
    "quoted.csv": lambda file, records: write_table(file, records, quoting=csv.QUOTE_ALL),
    "tabs.tsv": lambda file, records: write_table(file, records, "\t"),
}
OBJECTS = {
    "lines.jsonl": lambda file, records: file.write_text(as_lines(records)),
    "packed.jsonl.gz": lambda file, records: file.write_bytes(gzip.compress(as_lines(records).encode())),
    "array.json": lambda file, records: file.write_text(json.dumps(records, indent=1)),
    "under a key.json": lambda file, records: file.write_text(
        json.dumps({"name": "toy", "keywords": ["a", "b"], "examples": records})
    ),
    "by identifier.json": lambda file, records: file.write_text(
        json.dumps({f"id-{number}": record for number, record in enumerate(records)})
    ),
    "pandas.json": lambda file, records: pd.DataFrame(records).to_json(file),
    "hub.parquet": write_parquet,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_was_written_is_read_back(layout, tmp_path):
    formats = TABLES if layout == "no header" else TABLES | OBJECTS
    for seed in range(8):
        questions = random_questions(random.Random(f"{layout} {seed}"), SIZES.get(layout, [2, 3, 4, 5]))
        if layout == "inline":  # There, an option is one line.
            questions = [(p, q, [each.replace("\n", "/") for each in o], r) for p, q, o, r in questions]
        wanted = Questions(
            [right_first(o, r) if layout in RIGHT_FIRST else o for _, _, o, r in questions],
            [f"{p}\n\n{q}" if layout in WITH_PASSAGE else q for p, q, _, _ in questions],
            [0 if layout in RIGHT_FIRST else r for *_, r in questions],
        )
        for name, write in formats.items():
            write(tmp_path / name, [LAYOUTS[layout](*question) for question in questions])
            assert read_questions(tmp_path / name) == wanted, f"{name}, seed {seed}"


def test_the_comparison_sees_a_changed_cell(tmp_path):
    write_table(tmp_path / "a.csv", [FLAT["letters"]("", "Which?", ["007", "1,5"], 1)])
    assert read_questions(tmp_path / "a.csv") == Questions([["007", "1,5"]], ["Which?"], [1])
    assert read_questions(tmp_path / "a.csv") != Questions([["7", "1,5"]], ["Which?"], [1])
