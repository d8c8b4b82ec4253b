"""Common signatures need no `axes`, and each function gets the types that its owner gave."""

import re
from collections import UserDict

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv, GINEConv, global_add_pool

import permlab
from permlab import Index, Mask, audit
from permlab.calling import Subject, read_inputs

MASK = torch.arange(5) < torch.tensor([[5], [2], [3]])
OWNERS = torch.tensor([0, 0, 0, 1, 1, 2, 2, 2, 2])


def kinds(model, inputs, **options):
    report = audit(model, inputs, max_calls=100, **options)
    assert report.passed or report.findings, report
    return [finding.kind for finding in report.findings]


def test_tokens_are_a_sequence_unless_the_user_says_otherwise():
    def model(input_ids, attention_mask=None):
        return input_ids[:, :1].double()

    ids = torch.randperm(15).view(3, 5)
    for inputs in (ids, {"input_ids": ids}, {"input_ids": ids, "attention_mask": MASK.long()}):
        assert not kinds(model, inputs)
        assert "read as a sequence" in read_inputs(inputs, model=model).notes[0]
    assert kinds(model, {"input_ids": ids}, ordered=False) == ["order"]
    assert kinds(model, {"input_ids": ids}, axes={"input_ids": "b n"}) == ["order"]


def test_a_decoder_has_its_own_axis():
    ids = torch.randperm(15).view(3, 5)
    structure = read_inputs({"input_ids": ids, "attention_mask": MASK, "decoder_input_ids": ids, "labels": ids})
    assert list(structure.declared.values()) == ["b t", Mask("b t"), "b s", "b s"]
    assert all(axis.ordered for axis in structure.schema.axes.values())


@pytest.mark.parametrize(
    ("inputs", "axes"),
    [
        (lambda x: {"z": OWNERS.flip(0), "pos": x, "batch": OWNERS}, ["n", "n _", Index("n", into="b")]),
        (lambda x: {"x": x.view(3, 3, 3), "batch_labels": OWNERS[1:4]}, ["b n _", "b"]),
        (lambda x: {"y_true": x[:, 0] > 0, "y_score": x[:, 1]}, ["n", "n"]),
        (lambda x: {"input": x, "target": OWNERS}, ["n _", "n"]),
        (lambda x: {"values": torch.randn(3, 5), "loss_mask": MASK.float()}, ["b n", Mask("b n")]),
        (lambda x: {"x": torch.randn(3, 5), "loss_mask": MASK, "mask": MASK}, ["b n", "b n", Mask("b n")]),
        (lambda x: {"input_ids": torch.randperm(15).view(3, 5), "loss_mask": MASK}, ["b t", "b t"]),
        (
            lambda x: {"x": x, "edge_index": torch.tensor([[0, 3], [1, 4]]), "edge_attr": x[:2], "batch": OWNERS},
            ["n _", Index("_ e", into="n"), "e _", Index("n", into="b")],
        ),
    ],
)
def test_a_common_signature_needs_no_axes(inputs, axes):
    assert list(read_inputs(inputs(torch.randn(9, 3))).declared.values()) == axes


def test_every_offer_finds_the_fault():
    def centred(a, b, c):  # The mean is over the whole batch.
        return torch.zeros(int(c.max()) + 1, 3).index_add(0, c, a[:, None] * (b - b.mean(0)))

    inputs = torch.rand(9), torch.randn(9, 3), OWNERS
    with pytest.raises(permlab.PermlabError, match="cannot tell how to read") as refusal:
        audit(centred, inputs)
    lines = [eval(line, {"permlab": permlab}) for line in re.findall(r"\n  axes=(.*)", str(refusal.value))]
    assert lines == [("n", "n _", Index("n", into="b"))]
    assert kinds(centred, inputs, axes=lines[0]) == ["batch"]


def test_a_list_of_sets_reaches_the_function_as_such_a_list():
    def areas(boxes):
        assert isinstance(boxes, list) and all(isinstance(each, np.ndarray) for each in boxes)
        return [each.prod(1) for each in boxes]

    boxes = [np.random.default_rng(n).random((n, 4)) for n in (3, 1, 5)]
    assert not kinds(lambda boxes: np.array([each.sum() for each in areas(boxes)]), boxes)
    assert not kinds(areas, boxes)
    assert kinds(lambda boxes: [each.cumsum() for each in areas(boxes)], boxes) == ["order"]
    assert not kinds(lambda boxes: [{"large": np.sort(each[each > 0.02])} for each in areas(boxes)], boxes)


def test_the_targets_of_a_detector_move_together():
    images = [torch.rand(3, size, size) for size in (4, 6)]
    targets = [{"boxes": torch.rand(n, 4), "labels": torch.arange(n), "file": f"{n}.png"} for n in (3, 2)]
    structure = read_inputs((images, targets))
    first, second = structure.examples
    new_images, new_targets = structure.join((second, first.reordered("n", torch.tensor([2, 0, 1]))))
    torch.testing.assert_close(new_images, images[::-1])
    assert [each["file"] for each in new_targets] == ["2.png", "3.png"]
    assert new_targets[1]["boxes"].equal(targets[0]["boxes"][new_targets[1]["labels"]])
    assert new_targets[1]["labels"].tolist() == [2, 0, 1]
    assert read_inputs((images, targets), structure.declared).description == structure.description


FRAME = pd.DataFrame(
    {
        "name": list("edcba"),
        "team": pd.Categorical(list("xyxyx")),
        "score": np.array([0.3, 0.1, 0.9, 0.5, 0.7], "float32"),
        "votes": pd.array([1, None, 3, 1, 2], "Int64"),
        "day": pd.to_datetime([f"2020-01-0{day}" for day in (1, 2, 2, 4, 5)]),
        7: [True, False, True, True, False],
    },
    index=pd.Index([50, 10, 30, 20, 40], name="row"),
)


@pytest.mark.parametrize("table", [FRAME, FRAME.set_index("name"), FRAME.set_index(["team", "name"]), FRAME["score"]])
def test_a_table_keeps_its_types_and_its_index_moves_with_its_rows(table):
    structure, order = read_inputs(table), [3, 0, 4, 1, 2]
    moved = structure.join((structure.examples[0].reordered("n", torch.tensor(order)),))
    same = pd.testing.assert_frame_equal if table.ndim == 2 else pd.testing.assert_series_equal
    same(moved, table.iloc[order])


def test_rows_that_the_audit_adds_have_names_of_their_own():
    def best(frame):
        assert frame.index.is_unique and frame["name"].is_unique
        return frame.sort_values(["score", "name"]).tail(2)

    report = audit(best, FRAME)
    assert report.passed and "raised" not in str(report), report
    assert kinds(lambda frame: frame.head(2)[["name"]], FRAME) == ["order"]


def test_a_table_beside_an_array_and_a_table_with_a_row_for_each_row():
    inputs = FRAME, np.arange(10.0).reshape(5, 2)
    assert not kinds(lambda frame, x: frame.assign(more=frame["score"] * x.sum(1)), inputs)
    assert kinds(lambda frame, x: frame["score"].cumsum() * x.sum(1), inputs) == ["order"]


@pytest.mark.parametrize("library", ["numpy", "jax.numpy"])
def test_arrays_in_a_mapping_reach_the_function_as_they_were_given(library):
    xp = pytest.importorskip(library)
    inputs = UserDict(x=xp.arange(6.0).reshape(1, 3, 2), mask=xp.ones((1, 3), bool))

    def model(x, mask):
        assert type(x) is type(mask) is type(inputs["x"])
        return {"sum": x.sum(1)}

    subject = Subject(model, inputs)
    assert subject.leaves(subject.given)[("sum",)].tolist() == [[6, 9]]
    assert type(subject.structure.in_own_types(subject.given, subject.conversions[0])["x"]) is type(inputs["x"])


def test_a_graph_is_given_to_a_layer_tensor_by_tensor():
    edges = torch.tensor([[0, 1, 2, 1], [1, 2, 0, 0]])
    graphs = [Data(x=torch.randn(n, 2), edge_index=edges, edge_attr=torch.randn(4, 2)) for n in (3, 5)]
    assert not kinds(GINEConv(torch.nn.Linear(2, 2)), Batch.from_data_list(graphs))
    assert not kinds(global_add_pool, graphs[0])
    assert "order" in kinds(GCNConv(2, 2, cached=True), graphs[0])
