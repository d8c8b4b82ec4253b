"""`train` on data that comes as a module's own arguments."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv, global_add_pool

from permlab import Birkhoff, Sets, load_run, train
from permlab.training import Settings, Trainer
from support import refused

DRAW = torch.Generator().manual_seed(0)
LENGTHS = 1 + torch.arange(40) % 5
REAL = torch.arange(5) < LENGTHS[:, None]
X = torch.randn(40, 5, 2, generator=DRAW) * REAL[..., None]
TARGETS = X.sum((1, 2))


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    torch.manual_seed(0)


class Summed(nn.Linear):
    def total(self, x, real):
        return (nn.Linear.forward(self, x).tanh() * real[..., None]).sum(1)


def summed(forward):
    torch.manual_seed(0)
    return type("Summed", (Summed,), {"forward": forward})(2, 1)


FORMS = {
    "a mask": (lambda self, x, mask: self.total(x, mask), (X, REAL)),
    "NumPy": (lambda self, x, mask: self.total(x, mask), (X.numpy(), REAL.numpy())),
    "lists": (lambda self, x, mask: self.total(x, mask), {"x": X.tolist(), "mask": REAL.tolist()}),
    "an opposite mask first": (lambda self, mask, x: self.total(x, ~mask), (~REAL, X)),
    "lengths": (lambda self, x, lengths: self.total(x, torch.arange(5) < lengths[:, None]), (X, LENGTHS)),
    "a mapping": (
        lambda self, x, scale=None, attention_mask=None: {"logits": self.total(x, 1 - (1 - attention_mask)), "x": x},
        {"attention_mask": REAL.long(), "x": X},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_trains_the_same_weights_and_predicts_from_that_form(form, tmp_path):
    forward, inputs = FORMS[form]
    options = {"steps": 3, "penalty": Birkhoff.shuffling()}
    run = train((inputs, TARGETS), summed(forward), **options)
    plain = train((Sets(X, REAL), TARGETS), summed(FORMS["a mask"][0]), **options)
    assert_close(run.module.weight, plain.module.weight)
    assert not torch.equal(run.module.weight, summed(forward).weight)
    run.save(tmp_path / "run")
    loaded = load_run(tmp_path / "run", module=summed(forward))
    assert loaded.settings == run.settings
    assert_close(loaded.predict(inputs), run.module.total(X, REAL)[:, 0])
    assert_close(loaded.predict((X[4], X[1, :2])), run.module.total(X, REAL)[[4, 1], 0])


def test_a_mask_that_no_experiment_explains_is_passed_as_its_owner_gave_it():
    module = summed(lambda self, x, mask: nn.Linear.forward(self, x.sum(1)) + mask.sum(1, keepdim=True))
    run = train(((X, ~REAL), TARGETS), module, steps=2)
    assert_close(run.predict((X, ~REAL)), run.module(X, ~REAL)[:, 0])


def test_token_ids_with_an_attention_mask_train():
    class Bag(nn.Embedding):
        def forward(self, input_ids, attention_mask):
            return (super().forward(input_ids) * attention_mask[..., None]).sum(1)

    inputs = {"input_ids": torch.randint(1, 9, (40, 5)) * REAL, "attention_mask": REAL.long()}
    run = train((inputs, LENGTHS > 2), Bag(9, 2), steps=2)
    assert_close(run.scores(inputs), run.module(**inputs))


def test_inputs_that_would_be_lost_or_misplaced_are_refused():
    with refused("cannot keep the input y"):
        train(({"x": X, "y": X, "mask": REAL}, TARGETS), summed(lambda self, x, y, mask: x), steps=1)
    with refused("let it take the elements first"):
        train(({"y": X, "mask": REAL}, TARGETS), summed(lambda self, x=None, y=None, mask=None: y), steps=1)


def graphs(**changed):
    found = []
    for x, n in zip(X, LENGTHS.tolist(), strict=True):
        edges = (torch.rand(n, n, generator=DRAW) < 0.5).nonzero().T
        weights = torch.rand(edges.shape[1], generator=DRAW).round(decimals=1)  # Some edges have the weight 0.
        found.append(Data(**{"x": x[:n], "edge_index": edges, "edge_weight": weights} | changed))
    return found


class OnTensors(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = GCNConv(2, 1)

    def forward(self, x, edge_index, edge_weight, batch):
        return global_add_pool(self.layer(x, edge_index, edge_weight), batch)


class OnGraphs(OnTensors):
    def forward(self, data):
        return super().forward(data.x, data.edge_index, data.edge_weight, data.batch)


@pytest.mark.parametrize("kind", [OnTensors, OnGraphs])
def test_a_module_for_pyg_gets_pyg_graphs(kind, tmp_path):
    data, module = graphs(), kind()
    run, whole = train((data, TARGETS), module, steps=3, penalty=Birkhoff()), Batch.from_data_list(data)
    expected = OnTensors.forward(run.module, whole.x, whole.edge_index, whole.edge_weight, whole.batch)[:, 0]
    assert not torch.equal(run.module.layer.lin.weight, module.layer.lin.weight)
    run.save(tmp_path / "run")
    assert_close(load_run(tmp_path / "run", module=kind()).predict(whole), expected)
    assert_close(run.predict(data[3]), expected[3:4])


def test_graphs_that_a_dense_matrix_cannot_hold_are_refused():
    with refused("the graphs have edge_index, edge_weight, pos, x"):
        train((graphs(pos=torch.ones(1, 3)), TARGETS), OnGraphs(), steps=1)
    with refused("lists an edge twice"):
        train((graphs(edge_index=torch.zeros(2, 2).long(), edge_weight=None), TARGETS), OnGraphs(), steps=1)
    with refused("cannot read graphs that are blended"):
        train((graphs(), TARGETS), OnGraphs(), steps=1, penalty=Birkhoff(epsilon=0.01))


def test_a_model_of_the_catalogue_takes_pyg_graphs():
    data = graphs(edge_weight=None)
    assert train((data, TARGETS), "gin", steps=1, width=4).predict(data).shape == (40,)


class Reader(nn.Module):
    """It reads the padding's value, its side and its length."""

    def __init__(self):
        super().__init__()
        self.embedding, self.gru, self.last = nn.Embedding(10, 4), nn.GRU(4, 4, batch_first=True), nn.Linear(4, 1)
        nn.init.zeros_(self.last.weight)

    def forward(self, input_ids, attention_mask, token_type_ids=None):
        return self.last(self.gru(self.embedding(input_ids))[0][:, -1]) + 0 * attention_mask[:, :1]


IDS = torch.randint(1, 9, (40, 6), generator=DRAW)
RIGHT = torch.arange(6) < LENGTHS[:, None]


@pytest.mark.parametrize("real", [RIGHT, RIGHT.flip(1)], ids=["right", "left"])
@pytest.mark.parametrize(
    ("token", "options"),
    [(0, {}), (9, {"pi_sgd": True, "penalty": Birkhoff.shuffling()}), (9, {"penalty": Birkhoff(1, 2, on="embedding")})],
)
def test_the_module_gets_the_padding_on_the_side_and_with_the_value_that_were_given(real, token, options, tmp_path):
    ids = IDS.where(real, token)
    tokens, module, seen = {"input_ids": ids, "attention_mask": real.long(), "token_type_ids": 0 * ids}, Reader(), []
    trainer = Trainer(Settings.of((tokens, TARGETS), module, steps=3, **options))
    trainer.run.module.embedding.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    trainer.step(3)
    assert {tuple(row) for row in (torch.cat(seen) != token).tolist()} == {tuple(row) for row in real.tolist()}
    trainer.finish().save(tmp_path / "run")
    loaded = load_run(tmp_path / "run", module=module)
    assert ("padded on the left" in loaded.note) == (not real[:, 0].all())
    assert_close(loaded.scores(tokens), trainer.run.module(**tokens)[:, 0])
    assert_close(loaded.scores(Sets(ids, real)[:1]), trainer.run.module(**tokens)[:1, 0])


@pytest.mark.parametrize("inputs", [Sets(IDS, RIGHT), Sets(IDS, RIGHT.roll(1, 1)).zeroed()], ids=["values", "sides"])
def test_padding_that_cannot_be_rebuilt_is_refused_only_if_the_module_reads_it(inputs):
    class Bag(nn.Embedding):
        def forward(self, ids, mask):
            return (super().forward(ids) * mask[..., None]).sum(1)

    with refused("other outputs for your inputs"):
        train((inputs, TARGETS), Reader(), steps=1)
    assert train((inputs, TARGETS), Bag(10, 1), steps=1).settings.module.convention.width == 0
