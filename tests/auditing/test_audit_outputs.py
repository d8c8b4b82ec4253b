"""The audit reads outputs as real models return them. Each case is correct until one layer adds a position."""

import pytest
import torch
from torch import nn

import permlab


class Position(nn.Module):
    def __init__(self, strength):
        super().__init__()
        self.strength = strength

    def forward(self, x):
        return x + self.strength * torch.arange(x.shape[-2]).sin()[:, None]


class Model(nn.Module):
    def __init__(self, head, strength):
        super().__init__()
        self.embed, self.position, self.head = nn.Linear(3, 6), Position(strength), head

    def forward(self, x):
        return self.head(self.position(self.embed(x)).tanh())


class Mapped(Model):
    def forward(self, x):
        return torch.vmap(lambda one: self.position(self.embed(one)).tanh().sum(0))(x)


class Complex(Model):
    def forward(self, x):
        return self.position(torch.exp(1j * self.embed(x))).square().mean(1)


def legal_only(h):
    return h.mean(1).masked_fill(torch.arange(6) > 3, -1e9)


HEADS = {
    "rows beside a pooled vector": ("equivariant", lambda h: (h, h.mean(1))),
    "channels first": ("equivariant", lambda h: h[..., :4].mT),
    "as many features as elements": ("equivariant", lambda h: h),
    "attention maps with heads": ("equivariant", lambda h: torch.stack([h @ h.mT, (h @ h.mT).softmax(-1)], 1)),
    "a loss beside the logits": ("invariant", lambda h: {"loss": h.square().mean(), "logits": h.mean(1)}),
    "a distribution": ("invariant", lambda h: torch.distributions.Normal(h.mean(1), h.amax(1).exp())),
    "scores masked with -1e9": ("invariant", legal_only),
}


def audited(build, output="invariant"):
    """The findings without the fault, and with it."""
    found = []
    for strength in (0.0, 0.1):
        torch.manual_seed(0)
        report = permlab.audit(build(strength), torch.randn(4, 6, 3), output=output)
        found.append([(finding.kind, finding.layer) for finding in report.findings])
    return found


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.sampled(every=4)
def test_each_form_of_output_passes_when_correct_and_names_the_layer_when_not(name):
    output, head = HEADS[name]
    assert audited(lambda strength: Model(head, strength), output) == [[], [("order", "position")]]


@pytest.mark.parametrize("kind", [Mapped, Complex])
def test_a_layer_is_named_inside_vmap_and_among_complex_numbers(kind):
    assert audited(lambda strength: kind(None, strength)) == [[], [("order", "position")]]


def test_a_number_for_the_whole_batch_is_said_to_be_left_out():
    report = permlab.audit(lambda x: (x.sum(1), x[:, 0].sum()), torch.randn(4, 6, 3))
    assert report.passed and any("whole batch" in warning for warning in report.warnings)


def test_nan_is_blamed_on_the_padding_only_when_it_comes_from_there():
    mask = torch.arange(6) < torch.tensor([[6], [2], [4]])
    sets = permlab.Sets((1 + torch.rand(3, 6, 3)) * mask[..., None], mask)
    with pytest.raises(permlab.PermlabError, match="padding reaches the output"):
        permlab.audit(lambda x, mask: (x / x.norm(dim=2, keepdim=True) * mask[..., None]).sum(1), sets)
    with pytest.raises(permlab.PermlabError, match=r"NaN from finite input$"):
        permlab.audit(lambda x, mask: (-1 - x).log().sum(1), sets)
