"""How the audit reads several inputs, their axes and their padding."""

import re

import pytest
import torch
from torch import nn
from torch_geometric.data import Batch, Data

import permlab
from audited import Net, adjacency
from permlab import Index, Lengths, Mask, Sets, audit, orbit_variance, repair, sensitivity
from permlab.calling import Example, Schema, Structure
from support import orders, refused

MASK = torch.arange(5) < torch.tensor([[5], [2], [3]])


def kinds(report):
    return [finding.kind for finding in report.findings]


def masked_sum(x, mask):
    return (x.tanh() * mask[..., None]).sum(1)


def pasted(report):
    return eval(f"dict({report.reading})", {"permlab": permlab})


@pytest.mark.parametrize(
    ("model", "inputs", "axes"),
    [
        (masked_sum, lambda x: (x, MASK), ("b n _", Mask("b n"))),
        (lambda x, padding: masked_sum(x, ~padding), lambda x: (x, ~MASK), ("b n _", Mask("b n", real=False))),
        (
            lambda frames, lengths: masked_sum(frames.transpose(0, 1), torch.arange(len(frames)) < lengths[:, None]),
            lambda x: {"frames": x.transpose(0, 1), "lengths": MASK.sum(1)},
            {"frames": "n b _", "lengths": Lengths("b", of="n")},
        ),
        (
            lambda x, edge_index: x[edge_index[0]].mul(x[edge_index[1]].tanh()).sum(0),
            lambda x: (x[0], torch.tensor([[0, 1, 2, 4, 1, 3], [1, 2, 0, 3, 0, 2]])),
            ("n _", Index("_ e", into="n")),
        ),
    ],
)
@pytest.mark.sampled(every=2)
def test_the_axes_are_inferred_and_the_report_opens_with_a_line_that_can_be_pasted(model, inputs, axes):
    inputs = inputs(torch.randn(3, 5, 4) * MASK[..., None])
    report = audit(model, inputs, max_calls=100)
    assert report.passed, report
    assert pasted(report)["axes"] == axes
    assert report.reading in str(report).splitlines()[1]
    assert audit(model, inputs, max_calls=100, **pasted(report)).reading == report.reading


def test_where_the_axes_are_in_doubt_each_line_offered_can_be_pasted():
    inputs = torch.randn(10, 4), torch.randint(2, (10,)), torch.randn(5, 4)

    def nearest(x, y, queries):
        return (-torch.cdist(queries, x)).softmax(1) @ y.to(x)

    with pytest.raises(permlab.PermlabError, match="cannot tell how to read") as refusal:
        audit(nearest, inputs)
    lines = [eval(line, {"permlab": permlab}) for line in re.findall(r"\n  axes=(.*)", str(refusal.value))]
    assert lines[0] == ("n _", "n", "b _")
    assert audit(nearest, inputs, axes=lines[0], max_calls=100).passed


def test_another_axis_that_passes_is_named_and_one_that_fails_is_not():
    convolution, points = nn.Conv1d(3, 4, 1), torch.randn(2, 3, 7)
    assert (
        'passes the orders tried with axes="b _ n"'
        in audit(lambda x: convolution(x).amax(2), points).findings[0].repair
    )
    assert "axes=" not in audit(lambda x: convolution(x)[..., 0], points).findings[0].repair


@pytest.mark.parametrize("mask", [MASK, MASK.flip(1), MASK[:, [4, 0, 3, 1, 2]]], ids=["right", "left", "holes"])
def test_padding_stays_where_the_batch_has_it(mask):
    def layouts(masks):
        rows = {"".join("x" if real else "-" for real in row) for each in masks for row in each.tolist()}
        return {
            name
            for row in rows
            for name, pattern in (("left", "^-"), ("right", "-$"), ("holes", "x-+x"))
            if re.search(pattern, row)
        }

    seen = []
    model = lambda x, mask: seen.append(mask) or masked_sum(x, mask)  # noqa: E731
    assert audit(model, Sets(torch.randn(3, 5, 2), mask), ordered=True).passed
    assert layouts(seen) == layouts([mask])


def test_a_sequence_is_never_reordered_and_its_advice_keeps_its_positions():
    model = Net(lambda s, x, mask: masked_sum(s.gru(x)[0], mask), gru=nn.GRU(2, 2, batch_first=True))
    x = torch.randn(3, 5, 2)
    assert audit(model, Sets(x, MASK), ordered=True).passed
    assert kinds(audit(model, Sets(x, MASK.flip(1)), ordered=True)) == ["padding"]
    (finding,) = audit(model, Sets(x, MASK), max_calls=100).findings
    assert 'change nothing, and pass ordered="n"' in finding.repair


def test_zeros_without_a_mask_are_padding():
    x = torch.ones(3, 5, 2) * MASK[..., None]
    report = audit(lambda x: x.mean(1), x, checks="padding")
    assert kinds(report) == ["padding"] and "padded without a mask" in report.inputs
    report = audit(lambda x: x.sum(1), x, checks="padding")
    assert report.passed and not report.warnings


def test_a_list_of_tensors_is_said_to_be_stacked():
    assert "pass a tuple" in audit(lambda x: x.sum(1), [torch.randn(3, 2), torch.randn(3, 2)], max_calls=20).warnings[0]


@pytest.mark.parametrize("sparse", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.sampled(every=2)
def test_a_sparse_adjacency_reaches_the_model_sparse(sparse):
    def model(x, adj):
        assert adj.layout == sparse(torch.eye(2)).layout
        return torch.sparse.mm(adj, x).tanh()

    inputs = torch.randn(5, 2), sparse(adjacency(5))
    assert audit(model, inputs, max_calls=100).passed
    assert kinds(audit(lambda x, adj: model(x, adj).cumsum(0), inputs, max_calls=100)) == ["order"]


@pytest.mark.slow
def test_an_attribute_that_cannot_be_placed_is_named_and_the_model_is_not_blamed():
    def graph(n):
        return Data(x=torch.randn(n, 2), edge_index=adjacency(n).nonzero().T, paths=torch.arange(n * n) % n)

    graphs = Batch.from_data_list([graph(3), graph(4)])

    def pooled(batch):
        return torch.zeros(batch.num_graphs, 2).index_add(0, batch.batch, batch.x)

    reads = audit(lambda batch: pooled(batch) + 0 * batch.paths.sum(), graphs)
    assert (reads.findings, reads.passed) == ([], False)
    assert 'reads "paths"' in reads.warnings[0]
    assert audit(pooled, graphs).passed


def test_a_new_kind_of_input_is_one_class(monkeypatch):
    monkeypatch.setattr(Structure, "kinds", list(Structure.kinds))

    class Bags(list):
        """Sets of different sizes, without padding."""

    class BagStructure(Structure):
        packed = True

        @classmethod
        def accepts(cls, inputs):
            return isinstance(inputs, Bags)

        def __init__(self, inputs, options):
            schema = Schema.of({"x": "n _"}, options.ordered)
            super().__init__(
                [Example.of(name, schema, {"x": x}) for name, x in enumerate(inputs)], None, inputs[0].device
            )

        def join(self, examples):
            return Bags(example.tensors["x"].clone() for example in examples)

    bags = Bags([torch.randn(3, 2), torch.randn(4, 2)])
    assert audit(lambda bags: torch.stack([x.sum(0) for x in bags]), bags, max_calls=100).passed
    assert kinds(audit(lambda bags: torch.stack([x[0] for x in bags]), bags, max_calls=100)) == ["order"]


def test_orbit_variance_and_sensitivity_take_the_same_inputs():
    def model(points, weights, mask):
        return (points.cumsum(2).square() * weights[:, None] * mask[:, None]).sum((1, 2))

    points, weights = torch.randn(3, 2, 5, dtype=torch.float64), torch.rand(3, 5, dtype=torch.float64)
    inputs, axes = (points, weights, MASK), ("b _ n", "b n", Mask("b n"))
    direct = torch.cat([model(points[2:, :, order], weights[2:, order], MASK[2:, :3]) for order in orders(3)])
    assert orbit_variance(model, inputs, axes=axes).values[2].item() == pytest.approx(float(direct.var(correction=0)))
    assert orbit_variance(model, inputs, axes=axes, samples=400).values[2].item() == pytest.approx(
        float(direct.var(correction=0)), rel=0.3
    )
    assert sensitivity(model, inputs, axes=axes, example=2).worst_change == pytest.approx(
        float((direct - direct[0]).abs().max())
    )
    assert orbit_variance(lambda points, weights, mask: points.tanh(), inputs, axes=axes).mean < 1e-20


@pytest.mark.parametrize("method", ["canonical", "janossy"])
@pytest.mark.slow
def test_a_repair_takes_two_sets_and_keeps_the_form_of_the_outputs(method):
    def model(queries, keys, mask):
        return {"rows": queries.cumsum(1) * keys[:, :1], "pooled": keys[:, -1]}

    inputs = {"queries": torch.randn(3, 2, 4), "keys": torch.randn(3, 3, 4), "mask": MASK[:, :3]}
    axes = {"queries": "b m _", "keys": "b n _", "mask": Mask("b n")}
    mended = repair(model, inputs, method, axes=axes, max_size=3, max_calls=100)
    assert (mended.before.passed, mended.after.passed) == (False, True)
    keys = inputs["keys"][1, :2]
    expected = keys.mean(0) if method == "janossy" else keys[keys[:, 0].argmax()]
    torch.testing.assert_close(mended.model(**inputs)["pooled"][1], expected)
    assert mended.model(**inputs)["rows"].shape == (3, 2, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"axes": "b n _"}, "give one entry for each"),
        ({"axes": ("b n", Mask("b n"))}, "write 3 names"),
        ({"axes": ("b _ n", Mask("b n"))}, "has length 4 in x but 5 in mask"),
        ({"ordered": 3}, "names of axes"),
        ({"axes": ("b n _", Mask("b n")), "ordered": "t"}, "axis 't', which no input has"),
        ({"returns": "b m"}, "no input has the axis m"),
        ({"checks": ("paddings",)}, "padding"),
        ({"checks": ()}, "name at least one"),
        ({"max_calls": 0}, "max_calls"),
    ],
)
def test_a_wrong_declaration_is_refused(arguments, message):
    with refused(message):
        audit(masked_sum, (torch.randn(3, 5, 4), MASK), **arguments)
