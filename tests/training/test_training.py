"""The tuned defaults reach their targets. docs/measured.md has the same figures over more seeds."""

import itertools

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

from permlab import Birkhoff, Sets, csl_graph, train
from permlab.datasets.csl import SKIPS
from permlab.datasets.examples import take
from permlab.training.loop import Trainer
from permlab.training.settings import Settings, default_options
from support import PAIRS, refused, require_data


@pytest.mark.slow
def test_a_transformer_learns_the_order_and_the_penalty_takes_it_away():
    sets = torch.randint(99, (1000, 10))
    plain, penalised = (train("max", "transformer", penalty=penalty) for penalty in (None, Birkhoff()))

    def error(run, x):
        return (run.predict(x) - x.amax(1)).abs().mean().item()

    others = sets, sets.sort(descending=True).values
    assert error(plain, sets.sort().values) < 0.5
    assert max(error(penalised, x) for x in others) <= 0.289
    assert max(error(plain, x) for x in others) >= 5 * max(error(penalised, x) for x in others)
    assert penalised.steps <= 3000
    assert plain.metrics["test_permuted"] == pytest.approx(error(plain, sets), rel=0.2)
    for name in ("encoding_variance", "max_prediction_variance", "orbit_variance"):
        assert penalised.history[-1][name] < plain.history[-1][name] / 10


@pytest.mark.parametrize("model", ["deepsets", "sort"])
@pytest.mark.slow
def test_invariant_models_read_held_out_digits(model):
    run = train("digits", model)
    data = run.settings.load_data()
    accuracy = (run.predict(data.inputs[data.test]) == data.targets[data.test]).double().mean()
    assert accuracy >= 0.9
    assert run.metrics["test"] == run.metrics["test_permuted"] == pytest.approx(accuracy)


def as_networkx(data, row, labels=None):
    example = take(data.inputs, row[None])
    graph = nx.from_numpy_array(example.adj[0].numpy())
    nx.set_node_attributes(graph, dict(enumerate(example.x[0].numpy())), "x")
    return nx.relabel_nodes(graph, dict(enumerate(torch.randperm(len(graph)).tolist()))) if labels else graph


@pytest.mark.slow
def test_ordering_classifies_proteins_whatever_their_labelling_and_identity_does_not(proteins, monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    runs = [train("proteins", "ordering", seed=seed) for seed in range(3)]
    assert sum(run.metrics["test"] for run in runs) / 3 >= 0.7

    data, control = runs[0].settings.load_data(), train("proteins", "identity")
    given, relabelled = ([as_networkx(data, row, labels) for row in data.test] for labels in (False, True))
    assert (runs[0].predict(given) == data.targets[data.test]).double().mean() == runs[0].metrics["test"]
    assert torch.equal(runs[0].predict(given), runs[0].predict(relabelled))
    assert_close(runs[0].scores(given), runs[0].scores(relabelled), atol=1e-3, rtol=1e-3)
    assert not torch.equal(control.predict(given), control.predict(relabelled))


@pytest.mark.slow
def test_rp_gin_classifies_freshly_relabelled_csl_graphs_and_gin_cannot(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    graphs = [nx.relabel_nodes(csl_graph(41, skip), dict(enumerate(torch.randperm(41).tolist()))) for skip in SKIPS * 3]
    relational, plain = train("csl", "rp-gin"), train("csl", "gin")
    assert relational.predict(graphs).tolist() == list(range(10)) * 3
    assert relational.steps <= 1000
    assert len(plain.predict(graphs).unique()) == 1
    assert (relational.metrics["test"], plain.metrics["test"]) == (1, 0.1)


@pytest.mark.parametrize(
    ("task", "oracle"),
    [
        ("sum", sum),
        ("range", lambda x: max(x) - min(x)),
        ("unique-sum", lambda x: sum(set(x))),
        ("unique-count", lambda x: len(set(x))),
    ],
)
def test_the_arithmetic_tasks_ask_what_they_say_and_accuracy_rounds(task, oracle):
    run = train(task, "k-ary", steps=1)
    data = run.settings.load_data()
    sets = data.inputs.x[data.test, :, 0].long()
    assert data.targets[data.test].tolist() == [oracle(x) for x in sets.tolist()]
    answers = run.predict(sets)
    assert not torch.equal(answers, answers.round())
    assert run.metrics["test"] == pytest.approx((answers.round() == data.targets[data.test]).double().mean())


@pytest.mark.parametrize(("task", "model"), PAIRS)
@pytest.mark.sampled(every=5)
def test_every_pair_learns_a_batch_by_heart(task, model):
    require_data(task)
    options = {"steps": 8, "width": 8, "learning_rate": 3e-3, "jitter": 0.0, "pi_sgd": False}
    options |= {
        name: value for name, value in (("molecules", 300), ("dropout", 0.0)) if name in default_options(task, model)
    }
    trainer = Trainer(Settings.of(task, model, **options))
    trainer.batches = itertools.repeat(trainer.data.train[:4])
    for _ in range(8):
        trainer.step()
    assert trainer.losses[-1] < trainer.losses[0]


def test_gin_sees_the_degrees_of_graphs_without_features():
    path, star = train("cycles", "gin", steps=3).scores([nx.path_graph(6), nx.star_graph(5)])
    assert not torch.allclose(path, star)


def test_a_seed_fixes_the_run_and_the_global_generator_is_left_alone():
    state = torch.get_rng_state()
    first, again, other = (train("max", "mlp", steps=5, seed=s, penalty=Birkhoff(), device="cpu") for s in (1, 1, 2))
    assert first.history == again.history != other.history
    assert torch.equal(state, torch.get_rng_state())


def test_a_raw_target_is_learned_in_its_own_units_and_only_regression_offers_that():
    raw, usual = (train("max", "mlp", steps=1, standardize_target=flag, device="cpu") for flag in (False, True))
    assert raw.history[0]["loss"] == pytest.approx(raw.metrics["train"], rel=0.05)  # Both are mean absolute errors.
    assert usual.history[0]["loss"] < usual.metrics["train"] / 4
    assert "standardize_target" not in usual.settings.to_json()["options"]  # Stored sweeps keep their folders.
    with refused("standardize_target"):
        train("first-large", "mlp", standardize_target=False)


def test_pi_sgd_predicts_with_the_mean_over_sampled_orders():
    run, x = train("variance", "gru", steps=20, n=3, width=8), torch.tensor([[1, 50, 99]])
    every_order = run.scores(x[0, torch.tensor([[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]])])
    assert_close(run.predict(x), run.scores(x, orders=20))
    assert_close(run.scores(x), every_order[:1])
    assert (run.scores(x, orders=2000) - every_order.mean()).abs() < 0.1 * every_order.std()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train("maxx", "mlp"), "unknown task 'maxx' .did you mean 'max'"),
        (lambda: train("max", "ordering"), "reads graphs but max is a task on sets"),
        (lambda: train("max", "mlp", stepz=3), "did you mean 'steps'"),
        (lambda: train("max", "mlp", steps=0), "whole number from 1"),
        (lambda: train("max", "mlp", penalty="yes"), r"Birkhoff\(\) or None"),
        (lambda: train("max", "mlp", device="cuda:99"), "GPU"),
        (lambda: train("max", "sort", key=[[float("nan")]]), "NaN"),
        (lambda: train("max", "mlp", steps=20, learning_rate=1e30), "lower the learning_rate"),
        (lambda: train("max", "mlp", steps=1).predict(torch.ones(2, 7)), "pass exactly 10 elements"),
        (lambda: train("max", "mlp", steps=1).predict(torch.ones(10)), r"shape \(batch, n\)"),
        (lambda: train("max", "mlp", steps=1).model(torch.ones(2, 12)), "weights for 10 positions"),
        (lambda: train("digits", "sort", steps=1).predict(Sets(torch.ones(1, 5, 2))), r"\(batch, n, 3\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with refused(message):
        call()
