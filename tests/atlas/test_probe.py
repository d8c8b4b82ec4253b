"""The direct probe finds the faults that were put into small models on purpose, and passes their repairs."""

import ast
from pathlib import Path

import atlas.probe
import numpy as np
import pytest
import torch
from atlas.probe.graphs import Graphs
from atlas.probe.rankings import Ranking
from atlas.probe.sequences import Packed, Padded
from atlas.probe.verdict import change, probe
from torch import nn
from torch_geometric.utils import scatter, to_dense_batch


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


class Reader(nn.Module):
    """Each token gets the sum of the earlier tokens of its own document, unless there is a fault."""

    def __init__(self, fault):
        super().__init__()
        self.fault, self.words, self.places = fault, nn.Embedding(20, 4), nn.Embedding(40, 4)

    def forward(self, input_ids, attention_mask=None, position_ids=None, labels=None):
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        if position_ids is None:
            counted = torch.ones_like(mask) if self.fault == "positions count the padding" else mask
            position_ids = (counted.cumsum(1) - 1).clamp(min=0)
        x = self.words(input_ids) + self.places(position_ids)
        documents = ((position_ids == 0) * mask).cumsum(1)
        sees = mask[:, None] * torch.ones(x.shape[1], x.shape[1]).tril()
        if self.fault != "documents leak":
            sees = sees * (documents[:, None] == documents[..., None])
        logits = sees.to(x.dtype) @ x
        if self.fault == "reads the first row":
            logits = logits + 1e-4 * x[0, -1]
        logits = nn.functional.dropout(logits, 0.5, training=self.fault == "dropout")
        total = (logits.sum(-1) * mask).sum()
        return {
            "loss": total / (mask.numel() if self.fault == "loss counts the padding" else mask.sum()),
            "logits": logits,
        }


def texts():
    return [torch.randint(1, 20, (n,)) for n in (5, 2, 3)]


@pytest.mark.parametrize(
    ("fault", "left", "kinds"),
    [
        (None, True, []),
        (None, False, []),
        ("positions count the padding", True, ["padding"]),
        ("positions count the padding", False, []),
        ("loss counts the padding", False, ["padding"]),
        ("reads the first row", True, ["batch"]),
        ("dropout", False, ["random"]),
    ],
)
def test_padded_sequences(fault, left, kinds):
    examples, others = ([{"input_ids": x, "attention_mask": torch.ones_like(x)} for x in texts()] for _ in range(2))
    fills = {"input_ids": 0, "attention_mask": 0}
    batch = Padded(examples, others, fills, left=tuple(fills) if left else (), output_left=left)
    assert probe(Reader(fault), batch).kinds == kinds


@pytest.mark.parametrize(("fault", "kinds"), [(None, []), ("documents leak", ["batch"]), ("dropout", ["random"])])
def test_packed_documents(fault, kinds):
    assert probe(Reader(fault), Packed(texts(), texts())).kinds == kinds


def test_a_model_whose_positions_never_meet_does_not_pass():
    examples, others = ([{"input_ids": x} for x in texts()] for _ in range(2))
    with pytest.raises(ValueError, match="hardly depends"):
        probe(lambda input_ids: {"logits": input_ids}, Padded(examples, others, {"input_ids": 0}))


def paths(*sizes):
    def path(n):
        forward = torch.stack([torch.arange(n - 1), torch.arange(1, n)])
        edges = torch.cat([forward, forward.flip(0)], 1)
        return {"x": torch.randn(n, 3), "edge_index": edges, "edge_attr": torch.randn(edges.shape[1], 1)}

    return [path(n) for n in sizes]


def messages(g):
    return scatter(g.x[g.edge_index[0]] * g.edge_attr, g.edge_index[1], dim_size=len(g.x))


def first_message(g):
    return g.x[g.edge_index[0, scatter(torch.arange(g.num_edges), g.edge_index[1], reduce="min")]]


def best_node(g):
    x, _ = to_dense_batch(g.x, g.batch, fill_value=-100)
    return x[torch.arange(len(x)), x[..., 1].argmax(1)]


@pytest.mark.parametrize(
    ("model", "per_node", "kinds"),
    [
        (messages, True, []),
        (lambda g: scatter(messages(g), g.batch), False, []),
        (lambda g: g.x[g.ptr[:-1]], False, ["order"]),
        (first_message, True, ["edge-order"]),
        (best_node, False, ["ties"]),
        (lambda g: g.x - g.x.mean(0) + 1, True, ["batch"]),
        (lambda g: nn.functional.dropout(g.x), True, ["random"]),
    ],
)
def test_graphs(model, per_node, kinds):
    assert probe(model, Graphs(paths(4, 6, 5), paths(3, 7), per_node)).kinds == kinds


@pytest.mark.parametrize(
    ("model", "kinds"),
    [(lambda x, adj, mask: (adj @ x).sum(1), []), (lambda x, adj, mask: (adj @ x).mean(1), ["padding"])],
)
def test_padded_adjacency_matrices(model, kinds):
    assert probe(model, Graphs(paths(4, 6, 5), paths(3, 7), per_node=False, dense=True)).kinds == kinds


@pytest.mark.parametrize(
    ("metric", "kinds"),
    [
        (lambda labels, scores: labels[scores == scores.max()].mean(), []),
        (lambda labels, scores: labels.flat[scores.argmax()], ["ties"]),
        (lambda labels, scores: scores[..., 0].sum(), ["order"]),
        (lambda labels, scores: scores[0].max(), ["batch"]),
    ],
)
def test_rankings(metric, kinds):
    lists = Ranking(np.array([[1, 0, 0, 1], [1, 1, 0, 0]]), np.array([[0.1, 0.9, 0.3, 0.2], [0.4, 0.5, 0.7, 0.6]]))
    assert probe(metric, lists).kinds == kinds


def test_a_change_is_relative_and_neither_a_masked_score_nor_nan_can_hide_it():
    assert change([torch.tensor([4.0, -1e9])], [torch.tensor([3.0, -1e9])]) == 0.25
    with pytest.raises(FloatingPointError):
        change([torch.tensor([torch.nan])], [torch.tensor([1.0])])


def test_the_probe_imports_nothing_that_leads_to_permlab():
    imported = set()
    for path in Path(atlas.probe.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {node.module} if isinstance(node, ast.ImportFrom) else {name.name for name in node.names}
    assert "torch" in imported
    assert {name for name in imported if name.startswith(("permlab", "atlas"))} == {
        "atlas.probe.verdict",
        "atlas.probe.graphs",
    }
