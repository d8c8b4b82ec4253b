"""Tasks on the nodes of one graph, and GraphSAGE."""

import io
import json
import os
import pickle
import zipfile

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score
from torch.testing import assert_close

from permlab import Birkhoff, train
from permlab.models.graphsage import GraphSAGE
from permlab.models.layers import Shape
from permlab.training.settings import Settings
from support import randn, refused, require_data


@pytest.fixture(autouse=True)
def few_evaluations(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)


def labelled_graph(seed):
    """A node's labels are the signs of sums of its neighbours' features, which its own features do not reveal."""
    graph, x = nx.random_regular_graph(2, 1000, seed), np.random.default_rng(seed).normal(size=(1000, 50))
    nx.set_node_attributes(graph, dict(enumerate(x)), "x")
    return graph, x, (nx.to_numpy_array(graph, range(1000)) @ x[:, np.arange(121) % 3] > 0).astype(int)


@pytest.fixture
def small_ppi(tmp_path, monkeypatch):
    (tmp_path / "ppi").mkdir()
    with zipfile.ZipFile(tmp_path / "ppi" / "ppi.zip", "w") as archive:
        for seed, part in enumerate(("train", "valid", "test")):
            graph, x, labels = labelled_graph(seed)
            bare = nx.DiGraph(nx.Graph(graph.edges))
            archive.writestr(f"{part}_graph.json", json.dumps(nx.node_link_data(bare, edges="links")))
            for name, values in (("feats", x), ("labels", labels), ("graph_id", np.full(1000, seed))):
                np.save(content := io.BytesIO(), values)
                archive.writestr(f"{part}_{name}.npy", content.getvalue())
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))


@pytest.mark.parametrize("aggregator", ["lstm", "mean"])
@pytest.mark.sampled(every=2)
def test_graphsage_learns_labels_that_only_the_neighbours_hold(small_ppi, aggregator):
    run = train("ppi", "graphsage", aggregator=aggregator, steps=100, width=16, learning_rate=0.03, dropout=0.0)
    assert run.metrics["test"] > 0.8 > 0.7 > run.metrics["validation_constant"]
    graph, _, labels = labelled_graph(2)
    assert f1_score(labels, run.predict(graph), average="micro") == pytest.approx(run.metrics["test"], abs=0.02)
    graph.clear_edges()
    assert f1_score(labels, run.predict(graph), average="micro") < 0.7


@pytest.mark.parametrize("aggregator", ["lstm", "mean"])
def test_graphsage_equals_a_loop_over_nodes_and_only_the_mean_ignores_the_order_of_edges(aggregator):
    model, x = GraphSAGE(Shape(3, 2, 1), 4, aggregator, k=2, k2=3).double().eval(), randn(9, 3)
    edges = torch.randint(8, (2, 30))  # node 8 has no neighbour

    def apply(layer, h):
        rows = []
        for node in range(9):
            messages = layer.lift(h[edges[0, edges[1] == node][: layer.k]])
            pooled = layer.recurrent(messages)[0][-1] if layer.k and len(messages) else messages.mean(0).nan_to_num()
            rows.append(torch.cat([layer.lift(h[node]), pooled]).relu())
        return torch.stack(rows)

    expected, asked = model.readout(apply(model.second, apply(model.first, x))), torch.tensor([8, 2, 5, 2])
    assert_close(model(x, edges), expected)
    assert_close(model(x, edges, asked), expected[asked])
    assert torch.allclose(model(x, edges.flip(1)), expected) == (aggregator == "mean")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "edges", "training", "target"), [("cora", 10_556, 1208, 0.85), ("pubmed", 88_648, 18_217, 0.87)]
)
def test_graphsage_reaches_its_target_with_the_split_of_the_thesis(task, edges, training, target):
    require_data(task)
    run = train(task, "graphsage")
    data = run.settings.load_data()
    assert (data.inputs.edges.shape[1], len(data.train), len(data.validation)) == (edges, training, 500)
    assert len(torch.cat([data.train, data.validation, data.test]).unique()) == len(data.inputs)
    assert run.metrics["test"] >= target


def test_a_pickle_that_asks_for_code_is_refused(tmp_path, monkeypatch):
    class Command:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "planetoid").mkdir()
    with zipfile.ZipFile(tmp_path / "planetoid" / "cora.zip", "w") as archive:
        archive.writestr("ind.cora.test.index", "0\n1\n")
        archive.writestr("ind.cora.y", pickle.dumps(Command()))
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))
    with refused("is damaged .it asks for .*mkdir"):
        train("cora", "graphsage")
    assert not (tmp_path / "made").exists()


def test_the_penalty_is_refused_for_nodes():
    with refused("each example is one node; pass no penalty"):
        Settings.of("cora", "graphsage", penalty=Birkhoff())
