"""How `train` calls a user's module, and how it reads the outputs."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import Birkhoff, Graphs, Sets, load_run, train, train_many
from support import refused

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture
def seeded(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    torch.manual_seed(0)


def padded_sets():
    real = torch.arange(5) < torch.randint(1, 6, (40, 1))
    x = torch.randn(40, 5, 2) * real[..., None]
    return Sets(x, real), x[..., 0].sum(1)


class Summed(nn.Module):
    """Each subclass takes the padding in another form. `formula` is what all of them mean."""

    def __init__(self):
        super().__init__()
        self.phi, self.rho = nn.Linear(2, 4), nn.Linear(4, 1)

    def formula(self, x, real):
        return self.rho((self.phi(x).tanh() * real[..., None]).sum(1))


class KeyPadding(Summed):
    def forward(self, x, key_padding_mask):
        return self.formula(x, ~key_padding_mask)


class PaddingCalledMask(Summed):
    def forward(self, x, mask=None):
        return self.formula(x, ~mask)


class RealCalledPadding(Summed):
    def forward(self, x, padding_mask):
        return self.formula(x, padding_mask)


class ByKeyword(Summed):
    def forward(self, x, *, mask=None):
        return self.formula(x, mask)


class Third(Summed):
    def forward(self, x, scale=1.0, mask=None):
        return self.formula(x * scale, mask)


class First(Summed):
    def forward(self, mask, x):
        return self.formula(x, mask)


class Lengths(Summed):
    def forward(self, x, lengths):
        return self.formula(x, torch.arange(x.shape[1]) < lengths[:, None])


class Additive(Summed):
    def forward(self, x, bias):
        return self.formula(x, (bias + torch.zeros(())).exp())


class AfterAnotherTensor(Summed):
    def forward(self, x, shift=None, m=None):
        return self.formula(x if shift is None else x + shift[..., None], m)


FORMS = [KeyPadding, PaddingCalledMask, ByKeyword, Third, First, Lengths, Additive, AfterAnotherTensor]


@pytest.mark.parametrize("kind", [*FORMS, RealCalledPadding])
def test_a_module_gets_the_padding_in_the_form_that_it_reads(kind, tmp_path):
    sets, targets = padded_sets()
    run = train((sets, targets), kind(), steps=2)
    expected = run.module.formula(sets.x, sets.mask)[:, 0]
    assert_close(run.predict(sets), expected)
    assert_close(run.model(sets.x.flip(1), sets.mask.flip(1)), expected)  # The padding comes first here.
    run.save(tmp_path / "run")
    assert_close(load_run(tmp_path / "run", module=kind()).predict(sets), expected)


def test_the_polarity_is_found_inside_a_module_whose_mean_reads_the_padding():
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(2, 1, 4, dropout=0, batch_first=True, norm_first=True)

        def forward(self, x, mask):
            return self.layer(x, src_key_padding_mask=mask).mean((1, 2))

    sets, targets = padded_sets()
    run = train((sets, targets), Attention(), steps=2)
    assert_close(run.predict(sets), run.module(sets.x, ~sets.mask))
    assert "mask gets True at the padding" in run.note


class Counting(nn.Linear):
    """It only counts its marks, so no experiment can tell what they mean."""

    def counted(self, x, marks):
        return super().forward(x.sum(1))[:, 0] + (0 if marks is None else marks.sum(1))


def counting(forward):
    return type("Counting", (Counting,), {"forward": forward})(2, 1)


@pytest.mark.parametrize(
    ("forward", "marks_real"),
    [
        (lambda self, x, src_key_padding_mask: self.counted(x, src_key_padding_mask), False),
        (lambda self, x, attention_mask: self.counted(x, attention_mask), True),
        (lambda self, x, mask: self.counted(x, mask), True),
        (lambda self, x, padding_mask: self.counted(x, None), True),
    ],
)
def test_where_no_experiment_tells_a_conventional_name_declares_the_form(forward, marks_real):
    sets, targets = padded_sets()
    run = train((sets, targets), counting(forward), steps=2)
    assert_close(run.predict(sets), run.module(sets.x, sets.mask == marks_real))


def test_a_name_that_is_used_in_both_senses_is_refused_where_there_is_padding():
    (sets, targets), module = padded_sets(), counting(lambda self, x, padding_mask=None: self.counted(x, padding_mask))
    with refused("what True means in the padding_mask.*call it key_padding_mask"):
        train((sets, targets), module, steps=2)
    run = train((sets.x, targets), module, steps=2)
    assert_close(run.predict(sets.x), run.module(sets.x))


def test_several_seeds_from_one_module_say_that_they_share_its_weights():
    for model, share in ((KeyPadding(), True), (KeyPadding, False)):
        runs = train_many(padded_sets(), model, seeds=2, steps=1, learning_rate=1e-9)
        assert torch.allclose(*(run.module.phi.weight for run in runs)) == share
        assert [("same initial weights" in run.note) for run in runs] == [share, share]


def test_a_mask_may_stand_before_the_adjacency():
    class Neighbours(Summed):
        def forward(self, x, mask, adj):
            return self.formula(adj @ x, mask)

    sets, targets = padded_sets()
    graphs = Graphs(sets.x, torch.rand(40, 5, 5), sets.mask).zeroed()
    run = train((graphs, targets), Neighbours(), steps=2)
    assert_close(run.predict(graphs), run.module(graphs.x, graphs.mask, graphs.adj)[:, 0])


def test_a_parameter_that_is_no_mask_never_gets_one():
    class Optional(Summed):
        def forward(self, x, shift=None):
            return self.rho(self.phi(x if shift is None else x + shift[..., None]).sum(1))

    class Required(Optional):
        def forward(self, x, shift):
            return super().forward(x, shift)

    sets, targets = padded_sets()
    with refused("takes no mask"):
        train((sets, targets), Optional(), steps=2)
    with refused("needs shift, which does not act as a mask"):
        train((sets.x, targets), Required(), steps=2)
    full = Sets(sets.x, torch.ones(40, 5, dtype=torch.bool))
    run = train((full, targets), Optional(), steps=2)
    assert_close(run.predict(full), run.module(sets.x)[:, 0])


class Classifier(nn.Module):
    def __init__(self, outputs, end=lambda logits: logits, ends_in_training=True):
        super().__init__()
        torch.manual_seed(1)
        self.linear, self.end, self.ends_in_training = nn.Linear(4, outputs), end, ends_in_training

    def forward(self, x):
        logits = self.linear(x)
        return logits if self.training and not self.ends_in_training else self.end(logits)


ENDINGS = {
    "Sigmoid": (1, nn.Sigmoid()),
    "written-out": (1, lambda logits: 1 / (1 + (-logits).exp())[:, 0]),
    "LogSigmoid": (1, nn.LogSigmoid()),
    "Softmax": (3, nn.Softmax(1)),
    "softmax-in-evaluation": (3, lambda logits: logits.softmax(1), False),
    "log_softmax": (3, lambda logits: logits.log_softmax(1)),
    "sigmoid-for-each-class": (3, torch.sigmoid),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_module_that_returns_probabilities_trains_as_it_would_without_its_last_step(ending, tmp_path):
    outputs, x = ENDINGS[ending][0], torch.randn(200, 4)
    data = x, x[:, : max(2, outputs)].argmax(1)
    modules = Classifier(outputs), Classifier(*ENDINGS[ending])
    plain, run = (train(data, module, steps=25, learning_rate=0.1) for module in modules)
    assert_close(run.scores(x).softmax(1), plain.scores(x).softmax(1), atol=1e-4, rtol=0)
    assert run.metrics["test"] == plain.metrics["test"] > 0.8
    run.save(tmp_path / "run")
    assert torch.equal(load_run(tmp_path / "run", module=Classifier(*ENDINGS[ending])).scores(x), run.scores(x))


def test_logits_that_start_between_0_and_1_are_still_logits():
    module, x = Classifier(1), torch.randn(40, 4)
    nn.init.zeros_(module.linear.weight)
    nn.init.constant_(module.linear.bias, 0.5)
    run = train((x, x[:, 0] > 0), module, steps=2)
    assert_close(run.scores(x)[:, 1], run.module(x)[:, 0])


def test_an_output_that_can_only_say_yes_is_refused():
    x = torch.randn(40, 4)
    with refused("never negative, and it is no probability"):
        train((x, x[:, 0] > 0), Classifier(1, nn.Softplus()), steps=2)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_a_module_keeps_its_type_and_learns_as_in_float32(dtype, tmp_path):
    x = torch.randn(100, 4)
    data, options = (x, x.sum(1)), {"steps": 40, "learning_rate": 0.1, "penalty": Birkhoff.shuffling(strength=0.1)}
    plain, run = (train(data, Classifier(1).to(each), **options) for each in (torch.float32, dtype))
    assert run.module.linear.weight.dtype == dtype
    assert_close(run.module.linear.weight.float(), plain.module.linear.weight, atol=0.05, rtol=0)
    run.save(tmp_path / "run")
    assert torch.equal(load_run(tmp_path / "run", module=Classifier(1).to(dtype)).predict(x), run.predict(x))


def test_a_module_whose_types_do_not_fit_together_runs_in_float32():
    module, x = Classifier(1), torch.randn(40, 4)
    module.linear.bias.data = module.linear.bias.data.double()
    run = train((x, x.sum(1)), module, steps=2)
    assert_close(run.predict(x), run.module(x)[:, 0])
