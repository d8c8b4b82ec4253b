"""A repair must not change what is right. The reference is the original model's own output, padding included."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close
from torch_geometric.utils import to_dense_batch

import audited.numerical
import audited.reported
import audited.structural  # noqa: F401
from architectures.registry import CORRECT
from as_called import PAIRS
from audited import CASES, Net, graphs
from permlab import Index, Sets, janossy, repair
from permlab.calling import Subject
from permlab.calling.outputs import cpu_leaves
from rotations import PAIRS as GEOMETRIC_PAIRS
from support import orders, refused

MASK = torch.arange(4) < torch.tensor([[3], [1], [2]])
WITHOUT_A_MEAN = ("GreedyMatching", "Contrastive", "ListNet", "Subsampling", "ConnectionistLoss")
NOT_COMPARED = {
    "numpy_input_to_a_module": "the original does not run on its inputs as they are",
    "norms_that_amplify_rounding": "its output in float32 is all rounding",
    "tokens_without_positions": "its dropout is on, inside a closure",
    "edge_features_and_positions": "a lazy module is refused",
    "every_order_averaged_in_python": "a list of Python numbers is refused",
}
LEFT_OUT = {"NextTokenLoss": ("loss",), "BalanceLoss": (1,)}
"""The path of a loss that a model returns beside its answers. It has no mean for each example."""
QUICK = {"checks": ["order"], "max_calls": 20, "max_size": 4, "progress": False}


def ranker(x, mask):
    return x.sum(-1).masked_fill(~mask, -torch.inf).log_softmax(1)


def unpacked(x, mask):
    return pad_packed_sequence(pack_padded_sequence(x, mask.sum(1), True, False), True, padding_value=-1)[0]


LAYOUTS = {
    "-inf": ranker,
    "-1e9": lambda x, mask: x[..., 0].masked_fill(~mask, -1e9),
    "NaN": lambda x, mask: x.masked_fill(~mask[..., None], torch.nan),
    "labels": lambda x, mask: (x[..., 0] > 0).long().masked_fill(~mask, -100),
    "selected rows": lambda x, mask: x[mask].tanh(),
    "flat rows": lambda x, mask: x.flatten(0, 1),
    "up to the longest": unpacked,
    "channels first": lambda x, mask: x.masked_fill(~mask[..., None], 7).mT,
    "pairs": lambda x, mask: (x @ x.mT).masked_fill(~mask[:, None], -torch.inf),
    "several": lambda x, mask: {"scores": ranker(x, mask), "sum": (x * mask[..., None]).sum(1)},
    "in place": lambda x, mask: x.masked_fill_(~mask[..., None], 7),
}


@pytest.mark.parametrize("f", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("form", [Sets, lambda *inputs: inputs], ids=["Sets", "tuple"])
def test_an_output_keeps_its_layout_and_its_values_at_the_padding(f, form):
    x = torch.randn(3, 4, 2)
    expected, given = f(x.clone(), MASK), x.clone()
    repaired = repair(f, form(x, MASK), "janossy", **QUICK)
    assert repaired.before.passed and repaired.after.passed
    assert_close(repaired.model(x, MASK), expected, equal_nan=True)
    assert_close(janossy(f, (x, MASK)), expected, equal_nan=True, check_dtype=False)
    assert x.equal(given)


@pytest.mark.parametrize("form", [Sets, lambda *inputs: inputs], ids=["Sets", "tuple"])
def test_a_numpy_function_keeps_its_values_at_the_padding(form):
    f, x = lambda x, mask: np.where(mask, x[..., 0], -np.inf), torch.randn(3, 4, 2).numpy()
    found = repair(f, form(x, MASK.numpy()), **QUICK).model(x, MASK.numpy())
    assert isinstance(found, np.ndarray) and np.array_equal(found, f(x, MASK.numpy()))


def test_a_repair_with_a_group_keeps_the_values_at_the_padding():
    def f(pos, mask):
        return pos.norm(dim=-1).masked_fill(~mask, -torch.inf)

    pos = torch.randn(3, 4, 3)
    assert_close(repair(f, (pos, MASK), group="O3", checks="rotation").model(pos, MASK), f(pos, MASK))


def test_pairs_of_nodes_from_different_graphs_keep_their_values():
    def f(data):
        return (data.x @ data.x.T).masked_fill(data.batch[:, None] != data.batch, -torch.inf)

    batch = graphs(3, 2)
    assert_close(janossy(f, batch), f(batch))


def test_a_second_set_of_the_same_length_keeps_its_scores_and_their_gradients():
    table = nn.Embedding(50, 3, padding_idx=0)

    def f(history, candidates):
        return (table(candidates) * table(history).sum(1)[:, None]).sum(-1)

    inputs = torch.randint(1, 50, (3, 4)) * MASK, torch.randint(1, 50, (3, 4))
    found, expected = repair(f, inputs, **QUICK).model(*inputs), f(*inputs)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(each.sum(), table.weight) for each in (found, expected)))


@pytest.mark.parametrize("form", [Sets, lambda *inputs: inputs], ids=["Sets", "tuple"])
def test_nan_in_the_padding_reaches_no_gradient(form):
    model, x = Net(lambda s, x, mask: s.linear(x).tanh(), linear=nn.Linear(2, 1)), torch.randn(3, 4, 2)
    repaired, weight = repair(model, form(x, MASK), **QUICK).model, model.linear.weight
    spoiled = x.masked_fill(~MASK[..., None], torch.nan)
    found, plain, expected = (
        torch.autograd.grad(each[MASK].sum(), weight)[0]
        for each in (repaired(spoiled, MASK), model(spoiled, MASK), model(x, MASK))
    )
    assert plain.isnan().all()
    assert_close(found, expected)


def test_a_batch_norm_learns_nothing_from_the_padding():
    model = Net(lambda s, x, mask: s.norm(x.mT).mT, norm=nn.BatchNorm1d(2, momentum=1.0))
    x, mask = torch.randn(1, 4, 2) + 100 * ~MASK[:1, :, None], MASK[:1]
    janossy(model, (x, mask))
    assert_close(model.norm.running_mean, x[mask].mean(0))


@pytest.mark.parametrize("form", [Sets, lambda *inputs: inputs], ids=["Sets", "tuple"])
def test_the_padding_gets_zeros_where_the_model_does_not_run_on_it(form):
    def f(x, mask):
        assert x.isfinite().all()
        return x + 1

    x = torch.randn(3, 4, 2)
    found = repair(f, form(x, MASK), **QUICK).model(x.masked_fill(~MASK[..., None], torch.nan), MASK)
    assert_close(found, (x + 1) * MASK[..., None])


def test_an_output_whose_size_differs_between_examples_is_refused():
    for returns in (None, "b _ _"):
        with refused("class token"):
            janossy(lambda x, mask: pad(x, (0, 0, 1, 0)), (torch.randn(3, 4, 2), MASK), returns=returns)
    with refused(r"shape \(3, 4\) for one example and \(2, 4\) for another.*to_dense_batch"):
        janossy(lambda data: to_dense_batch(data.x, data.batch)[0], graphs(3, 2))


@pytest.mark.parametrize("method", ["canonical", "janossy"])
def test_the_rows_of_a_bare_array_go_back_to_their_elements(method):
    tagger, x = Net(lambda s, x: s.lstm(x)[0], lstm=nn.LSTM(2, 5, batch_first=True)), torch.randn(1, 4, 2)
    assert_close(repair(lambda x: x.sum(-1), x, method, **QUICK).model(x), x.sum(-1))
    used = map(torch.as_tensor, orders(4)) if method == "janossy" else [x[0, :, 0].argsort()]
    expected = torch.stack([tagger(x[:, order])[:, order.argsort()] for order in used]).mean(0)
    assert_close(repair(tagger, x, method, **QUICK).model(x), expected)


def test_a_repair_asks_for_axes_where_the_model_may_be_misread():
    pointnet = nn.Sequential(nn.Conv1d(3, 8, 1), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten())
    x = torch.randn(4, 3, 6)
    for method in ("canonical", "birkhoff"):
        with refused('\n  axes="b _ n"  # .*\n  axes="b n _"  # '):
            repair(pointnet, x, method)
    assert_close(repair(pointnet, x, axes="b _ n", **QUICK).model(x), pointnet(x))
    for inputs, axes in ((x, "b n _"), (Sets(x), None)):
        sorting = repair(pointnet, inputs, axes=axes, checks="order")
        assert sorting.after.passed and not sorting.before.passed


def test_a_repair_asks_whether_an_input_holds_positions():
    def f(x, target):
        return cross_entropy(x.sum(-1), target, reduction="none")

    inputs = torch.randn(4, 5, 6), torch.tensor([3, 1, 2, 0])
    with refused(r'permlab.Index\("b", into="n"\)'):
        repair(f, inputs)
    assert_close(repair(f, inputs, axes=("b n _", Index("b", into="n")), **QUICK).model(*inputs), f(*inputs))


def test_a_model_that_takes_other_numbers_of_elements_is_not_asked_for_axes():
    x = torch.randn(4, 5, 3)
    repaired = repair(lambda x: x[:, 0].sum(-1), x, "janossy", checks="order")
    assert repaired.before.findings[0].remedy.startswith("pass axes=")
    assert_close(repaired.model(x), x.sum(-1).mean(1))


def outputs_of(model, inputs):
    return cpu_leaves(Subject(model, inputs).call(inputs))


def correct_models():
    """Models that pass the audit, as the tests of each collection show. Each comes with its owner's inputs."""
    yield from (pytest.param(case.build, dict, id=case.name) for case in CORRECT if not case.equal_distances)
    cases = ((name, case) for name, case in CASES.items() if not case.expected and name not in NOT_COMPARED)
    yield from (pytest.param(case.build, dict, id=name) for name, case in cases)
    yield from (pytest.param(partial(pair.build, faulty=False), pair.arguments, id=pair.__name__) for pair in PAIRS)


@pytest.mark.parametrize(("build", "arguments"), list(correct_models()))
@pytest.mark.sampled(every=8)
def test_a_correct_model_keeps_its_outputs(build, arguments, request):
    (model, inputs), name = build(), request.node.callspec.id
    model, options = model.eval() if isinstance(model, nn.Module) else model, {**arguments(), "max_calls": 12}
    if name in WITHOUT_A_MEAN:
        with refused("not a loss, a mask or a subsampled sequence"):
            repair(model, inputs, **options)
        return
    for method in ("canonical", "janossy"):
        repaired = repair(model, inputs, method, samples=2, **options)
        found, expected = outputs_of(repaired.model, inputs), outputs_of(model, inputs)
        expected.pop(LEFT_OUT.get(name), None)
        assert_close(found, expected, rtol=1e-3, atol=2e-2 if "16" in name else 1e-4, equal_nan=True)


@pytest.mark.parametrize("pair", GEOMETRIC_PAIRS, ids=lambda pair: pair.__name__)
@pytest.mark.sampled(every=8)
def test_a_model_that_has_the_symmetry_keeps_its_outputs(pair):
    model, inputs = pair.build(faulty=False)
    samples = 3 if pair.__name__ == "WrongLayout" else None  # It has no points, and so no frames.
    repaired = repair(model, inputs, group=pair.group, samples=samples, **{**pair.arguments(), "max_calls": 12})
    assert_close(outputs_of(repaired.model, inputs), outputs_of(model, inputs), rtol=1e-3, atol=1e-4)
