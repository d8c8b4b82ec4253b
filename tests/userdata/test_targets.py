"""What integer targets mean, and which columns only repeat the target."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from permlab import load_run, read_data, train
from permlab.training.settings import as_task
from support import refused

RNG = np.random.default_rng(0)
COUNT, SIZE = 400, 3
X = RNG.normal(size=(COUNT, SIZE))
PRICES, KINDS = RNG.uniform(100, 900, COUNT).round(2), RNG.integers(3, size=COUNT)


def table(target, **of_examples):
    columns = {"set": np.arange(COUNT), "target": target, **of_examples}
    return pd.DataFrame({"x": X.ravel()} | {name: np.repeat(values, SIZE) for name, values in columns.items()})


@pytest.mark.parametrize(
    ("targets", "classes"),
    [
        (100 * RNG.integers(7, size=COUNT), ()),
        (RNG.integers(10, size=(COUNT, 3)).sum(1), ()),
        (RNG.integers(100, size=(COUNT, 5)).sum(1), ()),
        (RNG.integers(-2000, 2000, size=COUNT), ()),
        (KINDS, ("0", "1", "2")),
        (RNG.choice([-1, 1], COUNT), ("-1", "1")),
        (RNG.choice([101, 205, 307], COUNT), ("101", "205", "307")),
    ],
)
def test_integer_targets_get_the_guess_of_a_file(targets, classes):
    task = as_task((X, targets))
    assert task.classes == as_task(table(targets)).classes == classes
    read = task.load(0).targets.tolist()
    assert ([int(classes[index]) for index in read] if classes else read) == targets.tolist()


def test_a_module_with_one_output_learns_counts():
    x = torch.randint(2, (COUNT, 6))
    run = train((x + torch.rand(x.shape) / 1000, 100 * x.sum(1)), nn.Linear(6, 1), steps=200, learning_rate=10)
    assert run.task.metric.name == "mean absolute error" and run.metrics["test"] < 20


def test_many_labels_are_classes_as_in_a_column_named_label():
    labels = RNG.integers(40, size=COUNT)
    named = table(labels).rename(columns={"target": "label"})
    assert as_task((X, labels)).classes == as_task(named).classes == tuple(map(str, range(40)))


def test_a_module_with_a_logit_for_each_label_gets_classes_however_uneven_they_are():
    labels = np.where(np.arange(COUNT) < 20, np.arange(COUNT), 10)
    assert as_task((X, labels)).classes == ()
    assert train((X, labels), nn.Linear(SIZE, 20), steps=1).task.classes == tuple(map(str, range(20)))


def test_categorical_targets_are_classes_and_a_stored_run_keeps_their_names(tmp_path):
    train((X, pd.Categorical(100 * (np.arange(COUNT) % 5))), "deepsets", steps=1, width=2).save(tmp_path)
    assert load_run(tmp_path).task.classes == ("0", "100", "200", "300", "400")


@pytest.mark.parametrize(
    ("target", "copies"),
    [
        (PRICES, {"cost": PRICES}),
        (PRICES, {"thousands": (PRICES / 1000).round(3)}),
        (PRICES, {"left": 1000 - 1.19 * PRICES, "logarithm": np.log(PRICES).astype(np.float32)}),
        (PRICES, {"stated": np.where(KINDS > 0, PRICES, np.nan)}),
        (KINDS, {"code": np.array([7, 2, 5])[KINDS], "word": np.array(["cat", "dog", "eel"])[KINDS]}),
        (np.array(["cat", "dog", "eel"])[KINDS], {f"is {kind}": 1 * (kind == KINDS) for kind in range(3)}),
    ],
)
def test_a_copy_of_the_target_is_left_out(target, copies):
    data = read_data(table(target, **copies))
    assert data.outline.columns == ("x",)
    assert "for repeating the target" in " ".join(data.notes)


def test_a_copy_that_the_user_names_is_kept():
    assert read_data(table(PRICES, cost=PRICES), features=["x", "cost"]).outline.columns == ("x", "cost")


@pytest.mark.parametrize(
    ("target", "features"),
    [
        (X.max(1), {}),
        (X[:, 0], {}),
        (PRICES + X.sum(1), {"base": PRICES}),  # Their correlation is above 0.9999.
        (PRICES, {"weight": RNG.normal(size=COUNT)}),  # No value repeats, so the two match one to one.
        (KINDS, {"hint": np.where(X[:, 0] > 2, 0, KINDS), "is cat": 1 * (KINDS == 0)}),
        (1 * (PRICES > 500), {"price": PRICES}),
    ],
)
def test_a_real_feature_is_kept_however_well_it_predicts(target, features):
    assert read_data(table(target, **features)).outline.columns == ("x", *features)


def test_a_copy_among_the_features_of_an_array_is_left_out(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.stack([X, PRICES[:, None].repeat(SIZE, 1)], 2), y=PRICES)
    assert read_data(tmp_path / "a.npz").x.shape[1] == 1


def test_complex_inputs_are_refused_and_not_cut_to_their_real_part():
    with refused("the inputs are complex"):
        as_task((torch.randn(COUNT, SIZE, dtype=torch.complex64), torch.randn(COUNT)))


@pytest.mark.parametrize("labels", [(20, 70), (-1, 1), (1, 2)])
def test_predictions_are_the_users_own_integer_labels_also_after_loading(labels, tmp_path):
    targets = torch.tensor(np.where(X.sum(1) > 0, *labels))
    run = train((X, targets), "deepsets", steps=200, width=8)
    run.save(tmp_path / "run")
    assert (load_run(tmp_path / "run").predict(X) == targets).float().mean() > 0.9 and run.metrics["test"] > 0.9
