"""Padding without a mask is recognised, and ordinary data is not taken for it."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

from permlab import Index, Sets, audit
from permlab.calling import read_inputs
from permlab.calling.ends import alike_ends

REAL = torch.arange(8) < torch.tensor([[8], [3], [5]])


def real_of(inputs, axis="n", **options):
    return torch.stack([each.real[axis] for each in read_inputs(inputs, **options).examples])


def kinds(model, inputs, **options):
    return [finding.kind for finding in audit(model, inputs, max_calls=120, **options).findings]


@pytest.mark.parametrize("real", [REAL, REAL.flip(1)], ids=["right", "left"])
@pytest.mark.parametrize(
    ("data", "mark"),
    [
        (lambda: torch.randn(3, 8, 4), 0),
        (lambda: torch.randn(3, 8, 4).relu() + torch.eye(4)[0], 0),
        (lambda: torch.randn(3, 8, 1), -0.0037),
        (lambda: torch.randn(3, 8, 1), torch.tensor([0.1, 0.2, 0.3])[:, None, None]),
        (lambda: torch.randn(3, 8, 2), torch.nan),
        (lambda: torch.randn(3, 8, 1), -torch.inf),
        (lambda: torch.randint(2, 50, (3, 8, 1)), 1),
        (lambda: torch.randint(1, 20, (3, 8, 1)), 0),
    ],
    ids=["zeros", "relu", "constant", "own constants", "nan", "infinity", "token", "token 0"],
)
def test_a_run_of_one_value_is_padding_and_the_model_gets_it_back(data, mark, real):
    x = data().where(real[..., None], mark)
    structure = read_inputs(x)
    assert real_of(x).equal(real)
    assert structure.schema.axes["n"].unmasked and "read as padding" in structure.notes[0]
    torch.testing.assert_close(structure.join(structure.examples), x, equal_nan=True)


ORDINARY = {
    "small integers": lambda shape: torch.randint(5, shape),
    "digits": lambda shape: torch.randint(10, shape),
    "binary labels": lambda shape: (torch.rand(shape) < 0.2).float(),
    "sorted labels": lambda shape: torch.randint(4, shape).sort(descending=True).values,
    "counts": lambda shape: torch.poisson(torch.full(shape, 1.5)),
    "one ReLU": lambda shape: torch.randn(shape).relu(),
    "three ReLUs": lambda shape: torch.randn(*shape, 3).relu(),
    "one-hot": lambda shape: one_hot(torch.randint(3, shape), 3).float(),
    "from the origin": lambda shape: (x := torch.randn(*shape, 3)) - x[:, :1],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_data_is_hardly_ever_taken_for_padding(name):
    batches = [ORDINARY[name](shape) for shape in [(1, 6), (3, 5), (4, 12), (16, 4)] * 25]
    assert sum(read_inputs(x).schema.axes["n"].padded for x in batches) <= 1


def text(shape):
    """Tokens as frequent as words are, between a start token and an end token."""
    words = 10 + torch.multinomial(1 / torch.arange(1, 2001), shape[0] * shape[1], replacement=True).view(shape)
    return nn.functional.pad(nn.functional.pad(words, (1, 0), value=1), (0, 1), value=2)


UNPADDED = ORDINARY | {
    "text": text,
    "encoded text": lambda shape: torch.randn(2010, 4)[text(shape)] + torch.randn(shape[1] + 2, 4),
    "normalised": lambda shape: nn.functional.layer_norm(torch.randn(*shape, 8), (8,)),
    "a grid": lambda shape: torch.randint(-3, 4, (*shape, 2)) / 2.37,
    "twice each": lambda shape: torch.randn(*shape, 2).repeat(2, 1, 1),
}


@pytest.mark.parametrize("name", UNPADDED)
def test_the_ends_of_ordinary_data_are_hardly_ever_alike(name):
    batches = [UNPADDED[name](shape) for shape in [(1, 6), (3, 5), (4, 12), (16, 4), (64, 8)] * 20]
    assert sum(alike_ends(x[..., None].flatten(2).double()).any() for x in batches) <= 2


def test_padding_at_both_ends():
    real = torch.stack([row.roll(2) for row in REAL])
    assert real_of(torch.randn(3, 8, 4) * real[..., None]).equal(real)


def test_a_doubtful_run_stays_data_with_a_warning():
    structure = read_inputs(torch.tensor([[412, 77, 905, 3], [18, 260, 3, 0]]))
    assert not structure.schema.axes["n"].padded and "If it is padding, pass a mask" in structure.warnings[0]


def test_a_mask_of_all_true_says_that_it_is_data():
    x = torch.randn(3, 8, 4) * REAL[..., None]
    assert kinds(lambda x: x.mean(1), x) == ["padding"]
    assert not kinds(
        lambda x, mask: (x * mask[..., None]).sum(1) / mask.sum(1, True), Sets(x, torch.ones(3, 8, dtype=torch.bool))
    )


def test_padding_along_two_declared_axes():
    tokens = torch.randint(4, 25, (2, 5, 9))
    tokens[1, 2:] = tokens[1, :, 7:] = 1
    example = read_inputs(tokens, "b r c").examples[1]
    assert example.trimmed().tensors["x"].equal(tokens[1, :2, :7])


def test_edges_from_node_0_to_itself_are_padding_in_every_order_of_the_nodes():
    sources = torch.randint(6, (3, 8))
    edges = torch.stack([sources, (sources + torch.randint(1, 6, (3, 8))) % 6], 2) * REAL[..., None]
    inputs, axes = (torch.randn(3, 6, 2), edges), ("b n _", Index("b e _", into="n"))

    def messages(x, edges):
        return x[torch.arange(len(x))[:, None, None], edges].prod(2)

    assert real_of(inputs, "e", axes=axes).equal(REAL)
    assert list(kinds(lambda x, edges: messages(x, edges).sum(1), inputs, axes=axes)) == ["padding"]
    assert not kinds(lambda x, edges: (messages(x, edges) * edges.any(2, keepdim=True)).sum(1), inputs, axes=axes)


@pytest.mark.parametrize("turn", [lambda edges: edges, lambda edges: edges.mT], ids=["pairs", "two rows"])
@pytest.mark.parametrize("nodes", [6, 8])
def test_a_list_of_edges_for_each_example_needs_no_axes(turn, nodes):
    sources = torch.randint(nodes, (3, 8))
    edges = torch.stack([sources, (sources + torch.randint(1, nodes, (3, 8))) % nodes], 2) * REAL[..., None]
    inputs = {"x": torch.randn(3, nodes, 3), "edge_index": turn(edges)}

    def total(x, edge_index, edge_mask=None):
        messages = x[torch.arange(len(x))[:, None, None], turn(edge_index)].prod(2)
        return (messages if edge_mask is None else messages * edge_mask[..., None]).sum(1)

    assert kinds(total, inputs) == ["padding"]
    assert real_of(inputs | {"num_edges": REAL.sum(1)}, "e").equal(REAL)
    assert audit(total, inputs | {"edge_mask": REAL}, max_calls=120).passed


def test_a_node_with_blank_features_and_a_neighbour_is_real():
    x = torch.randn(3, 8, 4) * REAL[..., None]
    assert real_of({"x": x, "adj": torch.ones(3, 8, 8)}).all()
    assert real_of({"x": x, "adj": (REAL[:, None] & REAL[..., None]).float()}).equal(REAL)


def test_the_ignored_labels_of_a_prompt_are_not_padding():
    ids = torch.randint(1, 50, (3, 8))
    assert real_of({"input_ids": ids, "labels": ids.where(REAL.flip(1), -100)}, "t").all()


@pytest.mark.parametrize("time", [1, 2])
def test_a_spectrogram_has_its_time_on_either_axis(time):
    features = torch.randn(3, 8, 20).where(REAL[..., None], -0.6).movedim(1, time)
    assert real_of({"input_features": features}, "t").equal(REAL)


@pytest.mark.parametrize("layout", ["b n _", "b _ n"])
@pytest.mark.parametrize(
    "encoded",
    [
        lambda ids: (torch.randn(3, 8, 4) * REAL[..., None] - torch.arange(4)) / 3,
        lambda ids: torch.randn(5, 4)[ids],
        lambda ids: one_hot(ids, 5).float(),
    ],
    ids=["standardised", "embedded", "one-hot"],
)
def test_a_repeated_vector_is_padding_and_new_padding_is_that_vector(encoded, layout):
    x = encoded((1 + torch.arange(24).view(3, 8) % 4) * REAL)
    turned = (lambda x: x) if layout == "b n _" else (lambda x: x.mT)
    assert real_of(turned(x), axes=layout).equal(REAL)
    assert kinds(lambda x: turned(x).mean(1), turned(x), axes=layout) == ["padding"]
    mark = x[1, -1]
    assert not kinds(lambda x: (turned(x) * (turned(x) != mark).any(2, keepdim=True)).sum(1), turned(x), axes=layout)


def test_one_row_of_zeros_among_one_hot_rows_is_padding():
    real = torch.arange(6) < torch.tensor([[6], [5]])
    assert real_of(one_hot(torch.randint(3, (2, 6)), 3) * real[..., None]).equal(real)


@pytest.mark.parametrize("ignored", [-100, -1])
def test_a_loss_that_counts_ignored_labels_depends_on_padding(ignored):
    def losses(logits, labels):
        return cross_entropy(logits.mT, labels, ignore_index=ignored, reduction="none")

    inputs = torch.randn(3, 8, 5), torch.randint(5, (3, 8)).where(REAL, ignored)
    assert kinds(lambda logits, labels: losses(logits, labels).mean(), inputs) == ["padding"]
    assert not kinds(lambda logits, labels: losses(logits, labels).sum() / (labels >= 0).sum(), inputs)


def test_tokens_after_the_last_one_to_predict_are_not_padding():
    ids = torch.randint(5, 50, (3, 8))
    assert real_of({"input_ids": ids, "labels": ids.where(torch.arange(8) == 3, -100)}, "t").all()


@pytest.mark.parametrize(
    ("pad", "end", "tokens", "real"),
    [
        (9, 2, [[1, 5, 6, 2], [1, 7, 2, 9]], [[1, 1, 1, 1], [1, 1, 1, 0]]),
        (9, 2, [[1, 5, 6, 7], [9, 1, 7, 8]], [[1, 1, 1, 1], [0, 1, 1, 1]]),
        (None, 2, [[1, 5, 6, 7], [2, 2, 1, 8]], [[1, 1, 1, 1], [0, 0, 1, 1]]),
        (2, 2, [[1, 5, 6, 2], [1, 7, 2, 2]], [[1, 1, 1, 1], [1, 1, 1, 0]]),
        (2, 2, [[1, 5, 6, 2], [1, 7, 8, 2]], [[1, 1, 1, 1], [1, 1, 1, 1]]),
        (9, 2, [[1, 5, 6, 7], [1, 7, 8, 2]], [[1, 1, 1, 1], [1, 1, 1, 1]]),
        (9, 2, [[9, 5, 6, 7], [9, 7, 8, 3]], [[1, 1, 1, 1], [1, 1, 1, 1]]),
    ],
)
def test_the_model_says_which_token_is_padding(pad, end, tokens, real):
    model = nn.Embedding(10, 2)
    model.config = SimpleNamespace(pad_token_id=pad, eos_token_id=end)
    assert real_of(torch.tensor(tokens), model=model).long().tolist() == real


def test_an_embedding_behind_a_function_says_so_too():
    tokens, embedding = torch.tensor([[1, 5, 6, 2], [1, 7, 2, 9]]), nn.Embedding(10, 2, padding_idx=9)
    assert kinds(lambda x: embedding(x).mean(1), tokens) == ["padding"]
    assert not kinds(lambda x: embedding(x).sum(1), tokens)


@pytest.mark.parametrize(
    "inputs",
    [
        lambda: {"x": torch.randint(5, 50, (3, 8)).where(torch.arange(8) > 2, 3)},
        lambda: {"z": torch.randint(6, 9, (3, 8)).where(REAL, 1), "pos": torch.randn(3, 8, 3)},
        lambda: {"x": torch.randn(2, 8, 3)[:, [0, 1, 2, 3, 4, 4, 4, 4]]},
    ],
    ids=["a common prefix", "hydrogen atoms", "a repeated last row"],
)
def test_a_long_run_that_may_well_be_data_gets_a_warning(inputs):
    structure = read_inputs(inputs())
    assert not structure.schema.axes["n"].padded and "If it is padding, pass a mask" in structure.warnings[0]
