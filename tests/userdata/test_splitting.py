"""Equal examples stay in one part of the split, so that no score comes from memory."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from permlab import Graphs, Sets, read_data, train
from permlab.training.settings import Settings, as_task
from permlab.userdata.facts import facts_of
from support import dense, refused

SPLIT_OF_VERSION_0_1 = [[1, 6, 5, 4, 9, 0], [8, 7], [2, 3]]
"""Of ten examples with alternating classes, with seed 0."""


def parts_of(task, seed=0):
    data = as_task(task).load(seed)
    return [part.tolist() for part in (data.train, data.validation, data.test)]


def assert_kept_together(task, origins):
    """`origins` says which original each example repeats."""
    task = as_task(task)
    for seed in range(3):
        parts = parts_of(task, seed)
        assert all(parts) and sorted(itertools.chain(*parts)) == list(range(len(origins)))
        assert sum(len({int(origins[row]) for row in part}) for part in parts) == len(set(map(int, origins)))


def as_table(x, labels):
    owners = np.arange(len(x)).repeat(x.shape[1])
    return pd.DataFrame({"set": owners, "x": x.flatten().numpy(), "label": labels.numpy()[owners]})


def in_random_orders(x):
    return x.gather(1, torch.rand(x.shape).argsort(1))


def relabelled(graph, rng):
    return nx.relabel_nodes(graph, dict(zip(graph, rng.permutation(len(graph)).tolist(), strict=True)))


def as_edge_table(graphs, labels):
    rows = [(place, *edge, labels[place]) for place, graph in enumerate(graphs) for edge in sorted(graph.edges)]
    return pd.DataFrame(rows, columns=["graph", "source", "target", "label"])


def test_random_labels_of_repeated_sets_cannot_be_learned():
    origins = torch.arange(150).repeat(6)
    x, labels = torch.randn(150, 2, 16)[origins], torch.randint(2, (150,))[origins]
    assert train((x, labels), "deepsets", steps=150, learning_rate=0.01).metrics["test"] < 0.75


@pytest.mark.parametrize("form", ["file", "tensors", "padding"])
@pytest.mark.parametrize("orders", [torch.clone, in_random_orders])
def test_a_set_stays_with_its_repeats_in_any_order_and_with_any_padding(form, orders):
    origins = torch.arange(20).repeat(4)
    x, labels = orders(torch.randn(20, 4)[origins]), torch.randint(2, (20,))[origins]
    mask = in_random_orders(torch.arange(7).expand(80, 7)) < 4
    padded = Sets(torch.randn(80, 7).masked_scatter(mask, x), mask)
    tasks = {"file": as_table(x, labels), "tensors": (x, labels), "padding": (padded, labels)}
    assert_kept_together(tasks[form], origins)


def test_repeated_measurements_stay_together_though_their_targets_differ():
    origins = torch.arange(20).repeat(4)
    assert_kept_together((torch.randn(20, 4)[origins], torch.randn(80)), origins)


@pytest.mark.parametrize("form", ["file", "tensors"])
@pytest.mark.parametrize("are_regular", [False, True])
def test_graphs_are_grouped_exactly_as_networkx_finds_them_isomorphic(form, are_regular):
    rng = np.random.default_rng(0)
    draw = (lambda k: nx.random_regular_graph(3, 10, k)) if are_regular else lambda k: nx.random_labeled_tree(8, seed=k)
    graphs = [relabelled(draw(seed), rng) for seed in range(40)]
    origins = [next(k for k, other in enumerate(graphs) if nx.is_isomorphic(graph, other)) for graph in graphs]
    labels = rng.integers(2, size=40)[origins]
    table = as_edge_table(graphs, labels)
    assert_kept_together(table if form == "file" else (dense(*graphs), labels), origins)
    assert facts_of(read_data(table)).repeated == 40 - len(set(origins))


def test_graphs_that_differ_only_in_a_direction_or_a_weight_are_no_repeats():
    x, adj = torch.tensor([0.0, 1.0]).expand(10, 2), torch.zeros(10, 2, 2)
    adj[:5, 0, 1] = adj[5:, 1, 0] = torch.arange(1.0, 6.0)
    assert parts_of((Graphs(x[..., None], adj), torch.arange(10) % 2)) == SPLIT_OF_VERSION_0_1


def test_a_molecule_stays_with_its_other_spellings():
    pytest.importorskip("rdkit")
    spellings = [("C" * k + "O", "O" + "C" * k, "C(O)" + "C" * (k - 1)) for k in range(1, 16)]
    origins = np.arange(15).repeat(3)
    assert_kept_together(pd.DataFrame({"smiles": np.ravel(spellings), "label": origins % 2}), origins)


def test_an_example_that_is_most_of_the_data_stays_in_training():
    origins = torch.cat([torch.zeros(500).long(), torch.arange(1, 11)])
    task = as_task((torch.randn(11, 3)[origins], origins % 2))
    assert_kept_together(task, origins)
    assert all(0 in parts_of(task, seed)[0] for seed in range(10))
    assert task.order_facts.validation_examples == 2


@pytest.mark.parametrize("form", ["file", "tensors"])
def test_too_few_different_examples_are_refused(form):
    origins = torch.arange(4).repeat(50)
    x, labels = torch.randn(4, 3)[origins], origins % 2
    with refused("repeats of 4 different"):
        as_task(as_table(x, labels) if form == "file" else (x, labels))


def test_orders_that_decide_the_target_are_different_examples():
    origins = torch.arange(120).repeat(2)
    x = torch.tensor(list(itertools.permutations(range(5))))[origins].float()
    task = as_task((x, (x[:, 0] < x[:, 1]).long()))
    assert_kept_together(task, origins)
    assert task.order_facts.validation_examples == 24


@pytest.mark.parametrize(("letters", "length"), [(2, 20), (2, 100), (4, 6), (4, 12), (4, 16), (6, 3), (6, 5), (5, 5)])
@pytest.mark.parametrize("target", ["sum", "weighted sum", "random"])
def test_short_sequences_over_a_small_alphabet_give_parts_that_stand_for_the_data(letters, length, target):
    x = torch.randint(letters, (2000, length)).float()
    weights = 1 + (target == "weighted sum") * 0.1 * torch.randn(length)
    sums = torch.randn(2000) if target == "random" else x @ weights
    labels = (sums > sums.median()).double()
    task = as_task((x, labels))
    assert_kept_together(task, x.unique(dim=0, return_inverse=True)[1])
    for seed in range(3):
        for part in parts_of(task, seed)[1:]:
            assert 330 < len(part) < 470
            assert abs(labels[part].mean() - labels.mean()) < 0.07
            assert len(x[part].sum(1).unique()) >= len(x.sum(1).unique()) / 2


@pytest.mark.parametrize("is_random", [False, True])
def test_held_out_scores_on_bits_are_those_on_new_examples(is_random):
    x = torch.randint(2, (6000, 20)).float()
    labels = torch.randint(2, (6000,)) if is_random else (x.sum(1) > 10).long()
    run = train((x[:2000], labels[:2000]), torch.nn.Linear(20, 2), steps=30)
    fresh = float((run.predict(x[2000:]) == labels[2000:]).float().mean())
    assert [run.metrics["validation"], run.metrics["test"]] == pytest.approx([fresh, fresh], abs=0.08)
    assert "do not stand" not in run.note


@pytest.mark.parametrize(("count", "copies", "letters", "length"), [(20, 50, 6, 5), (200, 10, 4, 12), (1000, 2, 4, 12)])
def test_shuffled_copies_stay_together_over_a_small_alphabet_too(count, copies, letters, length):
    origins = torch.arange(count).repeat(copies)
    x, labels = torch.randint(letters, (count, length)).float(), torch.randint(2, (count,))
    assert_kept_together((in_random_orders(x[origins]), labels[origins]), origins)


@pytest.mark.parametrize("are_classes", [False, True])
@pytest.mark.parametrize(
    ("count", "copied", "letters", "length"), [(200, 200, 2, 20), (200, 200, 6, 3), (1000, 100, 4, 12), (100, 30, 5, 5)]
)
def test_copies_stay_together_if_only_some_are_copied_or_chance_gives_all_an_equal(
    count, copied, letters, length, are_classes
):
    origins = torch.cat([torch.arange(count), torch.arange(copied).repeat(9)])
    x, targets = torch.randint(letters, (count, length)).float(), torch.randn(count)
    targets = (targets > 0).long() if are_classes else targets
    assert_kept_together((in_random_orders(x[origins]), targets[origins]), origins)


@pytest.mark.parametrize("target", ["majority", "noisy majority", "noisy parity"])
def test_bits_that_are_alike_or_have_an_irregular_target_are_not_taken_for_copies(target):
    x = (torch.rand(2000, 20) < (0.5 if "parity" in target else 0.2 + 0.6 * torch.rand(2000, 1))).float()
    ones = x.sum(1)
    labels = {
        "majority": ones > 10,
        "noisy majority": ones + 2 * torch.randn(2000) > 10,
        "noisy parity": (ones % 2 == 1) ^ (torch.rand(2000) < 0.1),
    }
    assert "equal as given" in as_task((torch.cat([x, x[:1]]), labels[target][torch.arange(2001) % 2000])).load(0).note


def test_the_orders_of_a_few_sets_stay_examples_if_they_decide_the_target():
    x = in_random_orders(torch.randn(8, 5).repeat(100, 1))
    assert "equal as given" in as_task((x, x[:, 0])).load(0).note


@pytest.mark.parametrize("form", ["file", "tensors"])
def test_a_part_that_cannot_stand_for_the_data_is_named(form):
    x = torch.randint(2, (2000, 20)).float().sort(1).values  # Only the number of ones differs.
    labels = (x.sum(1) > 10).long()
    task = as_task(as_table(x, labels) if form == "file" else (x, labels))
    assert all("do not stand for the data" in task.load(seed).note for seed in range(3))


def test_a_test_of_expressivity_trains_on_every_class():
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    graphs = [relabelled(nx.circulant_graph(11, [1, 2 + label]), rng) for label in labels]
    assert [set(labels[part]) for part in parts_of((dense(*graphs), labels))] == [{0, 1}] * 3


@pytest.mark.parametrize("form", ["file", "tensors"])
def test_data_without_repeats_and_stored_runs_keep_their_split(form):
    def task(x):
        return as_table(x, torch.arange(10) % 2) if form == "file" else (x, torch.arange(10) % 2)

    assert parts_of(task(torch.randn(10, 3))) == SPLIT_OF_VERSION_0_1
    settings = Settings.of(task(torch.randn(5, 3).repeat(2, 1)), "deepsets")
    settings.definition.keep_copy()
    stored = settings.to_json()
    assert parts_of(Settings.from_json(stored).definition) == parts_of(settings.definition) != SPLIT_OF_VERSION_0_1
    for entry in ("groups", "equal"):  # Version 0.1 stored neither.
        del stored["data" if form == "file" else "tensors"][entry]
    assert parts_of(Settings.from_json(stored).definition) == SPLIT_OF_VERSION_0_1
