"""Training on a user's file: in the library, on the command line and in the background."""

import json
import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from permlab import load_run, read_data, train
from permlab._core import bundled
from permlab.cli import app
from permlab.runs import jobs
from permlab.runs.store import describe_run
from permlab.training.examples import held_out_examples
from permlab.training.settings import Settings, as_task, models_for
from support import refused, wait_until

SHAPES, NETWORKS = (bundled("data") / "samples" / name for name in ("shapes.csv", "networks.csv"))


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)


def command(*words):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in words else result.stdout


def table(labels, size=3):
    sets = np.arange(len(labels)).repeat(size)
    return pd.DataFrame({"set": sets, "x": np.sin(np.arange(len(sets))), "label": np.array(labels)[sets]})


def test_a_run_learns_and_predicts_where_its_file_is_gone(tmp_path):
    file = shutil.copy(SHAPES, tmp_path / "<b>*my* shapes.csv")
    run = train(file, "deepsets", steps=60)
    assert run.metrics["test"] > 0.9
    assert run.settings.title == "deepsets on b-my-shapes.csv"
    run.save(tmp_path / "run")
    file.unlink()
    loaded = load_run(tmp_path / "run")
    assert loaded.settings == run.settings
    turn = torch.arange(10) * 0.628
    ring, cross = torch.stack([turn.cos(), turn.sin()], 1), torch.linspace(-1, 1, 5)[:, None, None] * torch.eye(2)
    answers = loaded.predict(torch.stack([ring, cross.view(10, 2)]))
    assert [loaded.task.classes[answer] for answer in answers] == ["ring", "cross"]
    with refused("the examples of .* are not in"):
        held_out_examples(loaded.settings)


def test_new_rows_are_matched_by_the_names_of_their_columns_and_need_no_target():
    frame = table([0, 1] * 5).assign(colour=["red", "blue", "green"] * 10)
    run = train(frame, "deepsets", steps=2)
    red = frame[frame.colour == "red"]
    expected = run.scores(torch.tensor([[[x, 0, 0, 1]] for x in red.x]))
    assert torch.equal(run.scores(red[["colour", "x", "set"]].rename(columns=str.upper)), expected)
    with refused("not trained on the features 'colour=pink'"):
        run.predict(red.assign(colour="pink"))
    with refused("unknown feature 'x'"):
        run.predict(red.drop(columns="x"))


def test_graphs_without_features_are_learned_and_read_as_networkx_gives_them():
    data, edges = read_data(NETWORKS), pd.read_csv(NETWORKS)
    run = train(data, "gin", steps=80, layers=2)
    assert run.metrics["test"] > 0.8
    run = train(data, "identity", steps=2)  # it would notice another order of the nodes
    graphs = [nx.from_pandas_edgelist(rows) for _, rows in edges.groupby("graph")]
    assert torch.equal(run.scores(graphs), run.scores(NETWORKS))
    some = torch.tensor([3, 77, 159])
    assert torch.allclose(run.scores(data.subset(some)), run.scores(data.inputs)[some], atol=1e-6)


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.slow
def test_every_model_trains_on_five_examples(graphs):
    frame = pd.read_csv(NETWORKS).query("graph <= 5") if graphs else table([0.5, 0.5, 0.5, 0.5, 2.5])[1:]
    task = as_task(read_data(frame, problem="classification" if graphs else "regression"))
    for model in models_for(task):
        run = train(task, model, steps=1)
        assert np.isfinite(list(run.metrics.values())).all(), model
        assert "figures are rough" in run.note


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (table(["a"] * 12), "every set has the target 'a'"),
        (table([0, 1] * 2), "4 sets, and training needs 5"),
        (table([0, 1] * 6).drop(columns="label"), "no target"),
        (table([0, 1] * 6, size=1), "every set has one element"),
        (table(list("abcdef")), "a class of its own"),
    ],
)
def test_data_that_nothing_can_be_learned_from_is_refused(frame, message):
    with refused(message):
        train(frame, "deepsets")


def test_the_split_is_a_partition_that_keeps_the_shares_of_the_classes():
    task = as_task(table([0] * 80 + [1] * 20))
    data = task.load(0)
    parts = (data.train, data.validation, data.test)
    assert sorted(torch.cat(parts).tolist()) == list(range(100))
    assert [data.targets[part].bincount().tolist() for part in parts] == [[48, 12], [16, 4], [16, 4]]
    assert set(task.load(1).test.tolist()) != set(data.test.tolist())


@pytest.mark.slow
def test_a_background_job_needs_no_file_and_gives_the_same_run():
    settings = Settings.of(table([0.5 * k for k in range(12)]), "deepsets", steps=3)
    folder = jobs.start(settings, "cpu")
    wait_until(lambda: not describe_run(folder.name, folder).live)
    run, direct = load_run(folder), train(settings.definition, "deepsets", steps=3, device="cpu")
    assert (run.metrics, run.note) == (pytest.approx(direct.metrics, rel=1e-4), direct.note)


def test_only_a_run_on_a_file_has_an_entry_for_it_and_a_stored_name_opens_no_file():
    stored = Settings.of("max", "mlp").to_json()
    assert list(stored) == ["task", "model", "seed", "penalty", "options"]
    with refused("unknown task"):
        Settings.from_json(stored | {"task": str(SHAPES)})


@pytest.mark.parametrize("matters", [True, False])
@pytest.mark.sampled(every=2)
def test_inspect_says_that_order_matters_for_the_first_sign_and_not_for_a_sum_that_arrives_sorted(tmp_path, matters):
    x = np.random.default_rng(0).normal(size=(400, 4))
    np.savez(tmp_path / "a.npz", x=x if matters else np.sort(x), y=(x[:, 0] if matters else x.sum(1)) > 0)
    found = command("inspect", tmp_path / "a.npz", "--strengths", "0 16", "--steps", 100, "--json")
    assert (found["order_matters"], found["count"]) == (matters, 400)
    assert [sorting["by"] for sorting in found["sorted_by"]] == ([] if matters else ["x"])


def test_the_commands_take_a_file_and_print_its_names_as_they_are(tmp_path):
    file = tmp_path / "[bold]a.csv"
    table([0, 1] * 6).rename(columns={"x": "[red]x", "label": "=1+1"}).assign(other=3).to_csv(file, index=False)
    assert all(name in command("inspect", file, "--no-sweep") for name in ("[bold]a.csv", "'[red]x'", "'=1+1'"))
    flags = ("--target", "=1+1", "--problem", "regression", "--feature", "[red]x", "-o", "steps=2", "--json")
    result = command("train", file, "sort", *flags)
    assert (result["data"]["features"], result["metric"]) == (["[red]x"], "mean absolute error")
    assert "rough" in result["note"]
    assert command("strength", file, "--strengths", "0 1", *flags)["order_matters"] is None
