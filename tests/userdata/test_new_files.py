"""`predict` reads a new file with the choices that were made for the training file."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from permlab import load_run, read_data, train
from support import refused

SETS, SIZE = 20, 3
COUNTS = 1001 + 37 * np.arange(SETS * SIZE)
"""With a mark before their last three digits, these could be whole numbers or decimals."""


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)


def patients(x=COUNTS):
    patient = np.arange(SETS).repeat(SIZE)
    return pd.DataFrame({"patient": patient, "group": patient // 5, "x": x, "label": patient % 2})


def with_mark(mark):
    return patients([f"{count // 1000}{mark}{count % 1000:03}" for count in COUNTS])


def saved(frame, path):
    frame.to_csv(path, sep=";", index=False)
    return path


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return path


def stored_run(file, folder, **choices):
    data = read_data(file, set_column="patient", features=["x"], **choices)
    train(data, "deepsets", steps=2).save(folder / "run")
    return load_run(folder / "run")


def reads_as(run, file, values):
    return torch.equal(run.scores(file), run.scores(torch.tensor(values).float().view(SETS, SIZE, 1)))


@pytest.mark.parametrize(
    ("decimal", "mark", "values"), [("comma", ".", COUNTS), ("point", ",", COUNTS), ("comma", ",", COUNTS / 1000)]
)
def test_the_chosen_decimal_mark_is_used_again(tmp_path, decimal, mark, values):
    file = saved(with_mark(mark).assign(dose="0.5"), tmp_path / "trial.csv")
    run = stored_run(file, tmp_path, decimal=decimal)
    assert reads_as(run, file, values)
    assert not reads_as(run, file, values * 1000)


def test_the_mark_of_the_training_file_settles_only_what_a_new_file_leaves_open(tmp_path):
    run = stored_run(saved(with_mark(".").assign(dose="0,5"), tmp_path / "german.csv"), tmp_path)
    assert reads_as(run, saved(with_mark("."), tmp_path / "open.csv"), COUNTS)
    assert reads_as(run, saved(with_mark(".").assign(dose="0.5"), tmp_path / "english.csv"), COUNTS / 1000)


def test_the_chosen_sheet_is_used_again(tmp_path):
    fuller = patients(-COUNTS).assign(remark="old")
    file = workbook(tmp_path / "trial.xlsx", draft=fuller, final=patients())
    run = stored_run(file, tmp_path, sheet="Final")
    assert reads_as(run, file, COUNTS)
    assert reads_as(run, workbook(tmp_path / "one.xlsx", Sheet1=fuller), -COUNTS)
    assert reads_as(run, saved(fuller, tmp_path / "trial.csv"), -COUNTS)
    with refused("trained with the sheet 'Final', but this file has only 'first' and 'second'"):
        run.predict(workbook(tmp_path / "two.xlsx", first=fuller, second=patients()))


def test_sets_are_grouped_by_the_column_of_training_alone(tmp_path):
    run = stored_run(patients(), tmp_path)
    assert reads_as(run, patients().rename(columns=str.upper), COUNTS)
    with refused("trained with the set column 'patient', but this file has only 'group', 'x' and 'label'"):
        run.predict(patients().drop(columns="patient"))


def test_graphs_are_grouped_by_the_column_of_training_unless_the_table_needs_none():
    edges = patients().drop(columns="x").assign(source=[0, 1, 2] * SETS, target=[1, 2, 3] * SETS)
    # The first graph is a path of four nodes. Training needs others too.
    edges.loc[SIZE : 5 * SIZE - 1, "source"] = [0, 0, 0, 2, 3, 1, 4, 5, 6, 0, 4, 4]
    run = train(read_data(edges, set_column="patient", target="label"), "gin", steps=2, layers=1)
    assert len(run.predict(edges.rename(columns=str.upper))) == SETS
    with refused("trained with the graph column 'patient'"):
        run.predict(edges.drop(columns="patient"))
    path_of_four = run.scores(edges)[:1]
    assert torch.allclose(run.scores(edges[["source", "target"]].head(SIZE)), path_of_four, atol=1e-6)
    assert torch.allclose(run.scores(pd.DataFrame({"graph6": ["Ch"]})), path_of_four, atol=1e-6)


def test_a_run_that_was_stored_without_these_choices_reads_files_as_it_did(tmp_path):
    file = saved(with_mark("."), tmp_path / "trial.csv")
    stored_run(file, tmp_path, decimal="comma")

    def without_choices(entries):
        return {key: value for key, value in entries.items() if key not in ("sheet", "decimal", "shown_decimal")}

    for path in (tmp_path / "run").glob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text(), object_hook=without_choices)))
    assert reads_as(load_run(tmp_path / "run"), file, COUNTS / 1000)


@pytest.mark.parametrize(("trained", "given"), [("%", ""), ("", "%"), (" kg", " g")])
def test_numbers_on_another_scale_are_refused(trained, given):
    def with_unit(unit):
        return patients([f"{count / 100}{unit}" for count in COUNTS])

    run = train(read_data(with_unit(trained), set_column="patient"), "deepsets", steps=1, width=2)
    assert len(run.predict(with_unit(trained))) == len(run.predict(patients(0 * COUNTS))) == SETS
    with refused("column 'x' .* in training"):
        run.predict(with_unit(given))
