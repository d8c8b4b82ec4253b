"""Which cells and strings are classes or categories."""

import numpy as np
import pandas as pd
import pytest
import torch

from permlab import read_data, train
from permlab.training.settings import as_task
from support import refused

SETS = np.arange(120).repeat(3)
X = np.random.default_rng(0).normal(size=len(SETS))
CHROMOSOMES = [*map(str, range(1, 23)), "X"]


@pytest.fixture
def read(tmp_path):
    """Reads a file in which the sets take the labels in turn."""

    def read_with(labels=("a", "b"), column=None, **choices):
        table = pd.DataFrame({"set": SETS, "x": X, "target": np.array(labels)[SETS % len(labels)]})
        (table if column is None else table.assign(c=column)).to_csv(tmp_path / "sets.csv", index=False)
        return read_data(tmp_path / "sets.csv", **choices)

    return read_with


def names_of(data):
    return [data.outline.classes[index] for index in data.targets]


@pytest.mark.parametrize(
    "codes", [["250.1", "250.10", "401.9"], ["01", "1", "001"], ["90071992547409920", "90071992547409921", "7"]]
)
def test_codes_that_are_one_number_are_different_classes(read, codes):
    data = read(codes, problem="classification")
    assert len(data.outline.classes) == 3 and data.targets.tolist() == data.targets[:3].tolist() * 40
    assert names_of(data) == codes * 40 and "different classes" in " ".join(data.notes)


@pytest.mark.parametrize("problem", [None, "classification"])
def test_the_ways_in_which_programs_write_a_whole_number_are_one_class(read, problem):
    data = read(["1", "1.0", "+1", "1.000000e+00", "0", "-0.0"], problem=problem)
    assert names_of(data) == list("111100") * 20 and "one class" in " ".join(data.notes)


def test_codes_that_may_be_one_class_are_not_guessed(read):
    with refused("'01' and '1' in column 'target' are the same number"):
        read(["01", "1", "2"])
    assert names_of(read(["01", "02", "10"])) == ["1", "2", "10"] * 40


def test_na_is_a_class_among_names_that_are_said_to_be_classes(read):
    assert names_of(read(["NA", "EU", "AS"], problem="classification")) == ["NA", "EU", "AS"] * 40
    guessed = read(["NA", "EU", "AS"])
    assert len(guessed) == 80 and "If it is a class, choose classification" in " ".join(guessed.notes)


@pytest.mark.parametrize("classes", [["0", "1"], ["no", "yes"], ["FALSE", "TRUE"]])
def test_na_is_missing_among_numbers_and_answers(read, classes):
    assert names_of(read(["NA", *classes], problem="classification")) == classes * 40


def test_na_is_missing_beside_the_label_of_its_own_set():
    labels = np.where(np.arange(len(SETS)) % 3, "NA", np.array(["EU", "AS"])[SETS % 2])
    data = read_data(pd.DataFrame({"set": SETS, "x": X, "target": labels}), problem="classification")
    assert names_of(data) == ["EU", "AS"] * 60


@pytest.mark.parametrize(
    "form",
    [list, tuple, np.array, pd.Series, lambda each: np.array(each, "S"), lambda each: np.array(each, object)[:, None]],
)
def test_strings_as_the_targets_of_tensors_are_classes(form):
    labels = ["dog", "cat", "NA"] * 40
    task = as_task((X.reshape(-1, 3), form(labels)))
    assert [task.classes[index] for index in task.load(0).targets] == labels


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a", "b", None] * 40, "missing"),
        (["a", "b", ""] * 40, "missing"),
        (["a"] * 120, "the only class is 'a'"),
        ([str(each) for each in X[:120]], "pass quantities as numbers"),
    ],
)
def test_strings_that_are_no_classes_are_refused(labels, cause):
    with refused(cause):
        as_task((X.reshape(-1, 3), labels))


@pytest.mark.parametrize("features", [None, ["x", "c"]])
def test_numbered_categories_with_a_name_among_them_are_categories(read, features):
    column = np.random.default_rng(0).choice(CHROMOSOMES, len(SETS))
    data = read(column=column, features=features)
    assert [data.outline.features[1 + place] for place in data.x[:, 1:].argmax(1)] == [f"c={each}" for each in column]
    run, table = train(data, "deepsets", steps=1, width=2), pd.DataFrame({"set": SETS, "x": X, "c": column})
    without_x = (column.reshape(-1, 3) != "X").all(1)
    torch.testing.assert_close(run.scores(table[without_x[SETS]]), run.scores(data)[without_x])


@pytest.mark.parametrize(("word", "times"), [("l", 1), ("#DIV/0!", 20), ("<5", 20), ("unknown", 20), ("c", 20)])
def test_a_mistake_among_whole_numbers_is_still_refused(read, word, times):
    column = np.random.default_rng(0).choice(CHROMOSOMES[:-1], len(SETS)).astype(object)
    column[:times] = word
    with refused("which is not a number"):
        read(column=column, features=["x", "c"])
