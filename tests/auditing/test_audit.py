import json
import random
from functools import cache

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Data, HeteroData

from audited import Net, adjacency, graphs, mlp
from elsewhere import DEVICE, Elsewhere
from permlab import Graphs, Sets, assert_equivariant, assert_invariant, audit
from permlab.auditing.gallery import GALLERY
from support import orders, refused

MARKUP = "<img src=x onerror=alert(1)>[red]"


def recurrent(name="gru"):
    return Net(lambda s, x, *mask: getattr(s, name)(x)[1][0], **{name: nn.GRU(4, 3, batch_first=True)})


def coverage(report):
    return {each.probe: each for each in report.coverage}


def test_the_model_and_the_random_state_are_left_untouched():
    @cache
    def table(n):
        return torch.ones(n, 4)

    def forward(self, x):
        self.calls, self.last = self.calls + 1, x
        self.log.append(torch.rand(1, generator=self.generator) + torch.rand(1) + np.random.rand() + random.random())
        self.seen += 1
        self.phi[0].weight.data.clamp_(-0.1, 0.1)
        return (self.phi(x.mul_(2)) * table(x.shape[1]))[:, 0]

    phi = nn.Sequential(nn.Linear(4, 4), nn.Dropout().eval())
    model, x = Net(forward, phi=phi, calls=0, log=[], generator=torch.Generator()), torch.randn(2, 4, 4)
    model.register_buffer("seen", torch.zeros(()))
    phi.register_forward_hook(lambda *_: None)

    def state():
        tensors = [*model.state_dict().values(), x, model.generator.get_state(), torch.get_rng_state()]
        attributes = [{key: repr(value) for key, value in vars(module).items()} for module in model.modules()]
        numbers = [(each.dtype, each.tolist()) for each in tensors], [each.data_ptr() for each in model.parameters()]
        return attributes, numbers, np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()

    before = state()
    assert audit(lambda x: model(x), x).findings[0].kind == "order"
    assert state() == before
    assert model(x).dtype == torch.float32, "a cache out of sight holds no float64"
    assert state() != before


def test_probes_keep_to_the_examples_tokens_and_pad_where_the_batch_does():
    seen = []

    def model(ids, mask):
        seen.append((ids, mask))
        return (ids * mask).sum(1)

    assert audit(model, Sets(torch.tensor([[7, 3, 5], [3, 9, 7]]), [[1, 1, 1], [0, 1, 1]])).passed
    assert {ids.dtype for ids, _ in seen} == {torch.long}
    assert {token for ids, _ in seen for token in ids.unique().tolist()} == {3, 5, 7, 9}
    assert all((mask.int().diff() >= 0).all() for _, mask in seen), "the padding stays on the left"


def test_a_pass_says_what_was_covered_and_what_could_not_run():
    covered = coverage(audit(lambda x: x.view(-1, 4, 2).sum(1), torch.randn(2, 4, 2)))
    assert (covered["order"].trials, covered["order"].exhaustive) == (len(orders(4)) - 1, True)
    assert covered["sizes"].trials == 0
    assert "RuntimeError" in covered["sizes"].summary
    assert covered["padding"].summary == "not run: the inputs have no mask"
    assert not coverage(audit(lambda x: x.sum(1), torch.randn(2, 9)))["order"].exhaustive

    x = torch.arange(4.0)[None]
    report = audit(lambda given: x.sum(1) / (1.0 if given.equal(x.to(given)) else np.nan), x)
    assert (report.passed, report.findings) == (False, [])
    assert "NaN" in coverage(report)["order"].reason


@pytest.mark.parametrize(("pool", "word"), [(torch.amax, "multiplicities"), (torch.mean, "counts"), (torch.sum, None)])
def test_what_a_pooling_cannot_see_is_a_note(pool, word):
    report = assert_invariant(lambda x: pool(x.tanh(), 1), torch.randn(2, 3, 2))
    assert [word in note for note in report.notes] == ([True] if word else [])


def test_message_passing_confuses_csl_graphs_and_counting_triangles_does_not():
    inputs = Graphs(torch.randn(1, 4, 2), adjacency(4)[None])
    assert "CSL" in assert_invariant(lambda x, adj: (adj @ (adj @ x).tanh()).sum(1), inputs).notes[0]
    assert not assert_invariant(lambda x, adj: (((adj @ adj) * adj) @ x + x).sum(1), inputs).notes


def test_assertions_name_the_witness_and_the_layer():
    model, x = recurrent(), torch.randn(2, 4, 4)
    with pytest.raises(AssertionError, match=r"(?s)gru \(GRU\).*swap elements 0 and 1 of a set of 2 elements"):
        assert_invariant(model, x)
    with pytest.raises(AssertionError, match=r"gru \(GRU\)"):
        assert_equivariant(lambda x: model.gru(x)[0], x)
    with pytest.raises(AssertionError, match="perhaps you mean output='equivariant'"):
        assert_invariant(torch.tanh, x)
    assert assert_equivariant(torch.tanh, x).passed


def test_a_witness_replays_until_the_model_is_mended():
    exhibit = GALLERY["A mean over the padded length"]
    (finding,) = audit(*exhibit.build()).findings
    assert finding.witness.replay(exhibit.build()[0]) == finding.size > 0.01
    assert finding.witness.replay(exhibit.build(mended=True)[0]) < 1e-12


@pytest.mark.slow
def test_the_gallery_shows_every_kind_and_each_repair_mends_its_witness():
    kinds = set()
    for exhibit in GALLERY.values():
        (finding,) = exhibit.audit().findings
        assert finding.witness.replay(exhibit.build(mended=True)[0]) < 1e-12
        kinds.add(finding.kind)
    assert kinds == {"order", "edge-order", "ties", "padding", "batch", "random", "rotation"}


def test_a_graph_batched_by_hand_is_taken_apart():
    batch = graphs(3, 4)
    by_hand = Data(x=batch.x, edge_index=batch.edge_index, batch=batch.batch, y=torch.tensor([0, 1]))
    report = audit(lambda g: pyg.aggr.SortAggregation(2)(g.x, g.batch) + g.y[:, None], by_hand)
    assert (report.inputs, [each.kind for each in report.findings]) == ("2 graphs of 3 to 4 nodes", ["ties"])


def test_a_model_on_another_device_is_audited_there():
    with Elsewhere():
        model = Net(lambda s, x: s.pool(s.phi(x)), phi=mlp(4, 4), pool=Net(lambda s, h: h[:, 0])).to(DEVICE)
        (finding,) = audit(model, torch.randn(1, 3, 4).to(DEVICE)).findings
        assert (finding.layer, finding.witness.before.device) == ("pool", DEVICE)


def test_a_report_saves_itself_and_markup_stays_text(tmp_path):
    report = audit(recurrent(MARKUP), torch.randn(1, 3, 4))
    (saved,) = json.loads(report.save(tmp_path / "a.json").read_text(encoding="utf-8"))["findings"]
    assert saved["layer"] == MARKUP
    assert saved["witness"]["before"]["x"][0] == saved["witness"]["after"]["x"][0][::-1]
    for page in (report.save(tmp_path / "a.html").read_text(encoding="utf-8"), report._repr_html_()):
        assert "<img src=x" not in page
        assert "&lt;img src=x" in page
    with refused(r"end it in \.html or \.json"):
        report.save(tmp_path / "a.pdf")
    with refused("cannot write"):
        report.save(tmp_path / "missing" / "a.json")


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        ("gru", [[1.0, 2.0]], "cannot be called"),
        (torch.tanh, [1.0, 2.0], r"pass x\[None\]"),
        (torch.tanh, [[1.0, np.nan]], "NaN at index"),
        (torch.tanh, {"x": [[1.0]]}, "hold no tensor"),
        (torch.tanh, Sets([[1.0]], [[0]]), "no element"),
        (torch.tanh, HeteroData(), "no element"),
        (torch.tanh, torch.ones(5000, 2), "limit of 4,096"),
        (lambda x, y: x, [[1.0, 2.0]], r"called as model\(x\)"),
        (lambda x: x.sum(0), torch.ones(2, 3), "examples on the first axis"),
        (lambda x: (-x).sqrt(), [[1.0, 2.0]], "NaN from finite input"),
        (lambda x: None, [[1.0, 2.0]], "have it return a tensor"),
    ],
)
def test_what_cannot_be_audited_is_refused(model, inputs, message):
    with refused(message):
        audit(model, inputs)


@pytest.mark.parametrize("by_place", [True, False])
def test_weights_that_follow_the_order_of_the_edge_types_are_placed_in_their_layer(by_place):
    relations = [("author", "writes", "paper"), ("author", "reviews", "paper")]

    def messages(layer, features, edges):
        places = {kind: place for place, kind in enumerate(edges if by_place else relations)}
        return sum(layer.lifts[places[kind]](features["author"][index[0]]).sum(0) for kind, index in edges.items())

    layer = Net(messages, lifts=nn.ModuleList(nn.Linear(2, 2) for _ in relations))
    model = Net(lambda s, graph: s.layer(graph.x_dict, graph.edge_index_dict)[None], layer=layer)
    graph = HeteroData({kind: {"x": torch.randn(3, 2)} for kind in ("author", "paper")})
    for relation in relations:
        graph[relation].edge_index = torch.randint(3, (2, 4))
    findings = [(each.kind, each.layer) for each in audit(model, graph).findings]
    assert findings == ([("edge-order", "layer")] if by_place else [])
