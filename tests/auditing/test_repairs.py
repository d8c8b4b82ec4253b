import copy
import statistics

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Batch, Data

from audited import Net, adjacency, masked_mean, ragged
from permlab import Graphs, Sets, orbit_variance, repair
from permlab.auditing.gallery import GALLERY
from support import orders, refused


def recurrent():
    return Net(lambda s, x, *mask: s.gru(x)[1][0], gru=nn.GRU(4, 3, batch_first=True))


def star(n):
    spokes = torch.stack([torch.arange(1, n), torch.zeros(n - 1, dtype=torch.long)])
    return Data(x=torch.randn(n, 4), edge_index=torch.cat([spokes, spokes.flip(0)], 1))


def test_averaging_and_sorting_repair_order_and_padding():
    model, sets = recurrent(), ragged(3, 2)
    averaged, canonical = repair(model, sets, "janossy"), repair(model, sets, "canonical")
    assert [each.kind for each in averaged.before.findings] == ["order", "padding"]
    assert (averaged.after.passed, canonical.after.passed) == (True, True)
    x = sets.x[:1]
    torch.testing.assert_close(averaged.model(x), torch.stack([model(x[:, order]) for order in orders(3)]).mean(0))
    torch.testing.assert_close(canonical.model(x), model(torch.tensor([sorted(x[0].tolist())])))


def test_a_canonical_order_repairs_a_model_on_graphs():
    inputs = Graphs(torch.randn(1, 3, 2), adjacency(3)[None])
    mended = repair(lambda x, adj: (adj @ x).view(len(x), 6), inputs)
    assert (mended.before.passed, mended.after.passed) == (False, True)


def test_fine_tuning_shrinks_the_fault_and_keeps_the_answers():
    model, x = GALLERY["Parameters tied to position"].build()[0], torch.randn(32, 5, 3)
    weights = [each.clone() for each in model.parameters()]
    mended = repair(model, x, "birkhoff", steps=100)
    assert all(map(torch.equal, weights, model.parameters()))
    before, after = (orbit_variance(each, x).values.mean() for each in (model, mended.model))
    assert after < before / 5
    assert (mended.model(x) - model(x)).square().mean() < model(x).var(0).mean() / 2
    with refused("needs an nn.Module"):
        repair(lambda x, mask: masked_mean(x, mask) + x[:, 0], ragged(2, 2), "birkhoff")


@pytest.mark.parametrize("output", ["equivariant", "Equivariant"])
@pytest.mark.parametrize("method", ["canonical", "janossy"])
def test_a_model_with_a_row_for_each_element_is_made_equivariant(method, output):
    mended = repair(lambda x, mask: x.cumsum(1), ragged(3, 2), method, output=output)
    assert (mended.before.passed, mended.after.passed) == (False, True)
    x, mask = torch.tensor([[[5.0], [1], [1], [1]]]), torch.tensor([[True, True, True, False]])
    expected = {"canonical": [7, 1.5, 1.5, 8], "janossy": [6, 4, 4, 8]}[method]  # The model gives 8 at the padding.
    assert mended.model(x, mask).flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("output", ["invariant", "equivariant"])
@pytest.mark.slow
def test_a_canonical_order_repairs_a_pyg_model_that_reads_its_edges_in_sequence(output):
    def forward(s, graphs):
        rows = s.conv(graphs.x, graphs.edge_index)
        return rows if output == "equivariant" else pyg.global_add_pool(rows, graphs.batch)

    model = Net(forward, conv=pyg.SAGEConv(4, 4, aggr="lstm"))
    graphs = Batch.from_data_list([star(4), star(3)])
    mended = repair(model, graphs, output=output)
    assert "edge-order" in [each.kind for each in mended.before.findings]
    assert mended.after.passed, mended.after
    mended.model(graphs).sum().backward()
    assert model.conv.lin_l.weight.grad.any()


@pytest.mark.slow
def test_averaging_a_single_pyg_graph_gives_the_mean_over_its_orders():
    graph = star(3)
    mended = repair(lambda graph: graph.x[0], graph, "janossy")
    assert (mended.before.passed, mended.after.passed) == (False, True)
    torch.testing.assert_close(mended.model(graph), graph.x.mean(0))
    with refused("janossy repair cannot run: a graph of 9 nodes needs more than 720 orders.*samples=20"):
        repair(lambda graph: graph.x[0], star(9), "janossy")


@pytest.mark.parametrize("name", ["lengths", "key_padding_mask"])
def test_a_repaired_model_takes_the_padding_in_the_form_of_the_original(name):
    def by_lengths(x, lengths, scale=1):
        return scale * x[torch.arange(len(x)), lengths - 1]

    def by_mask(x, key_padding_mask, scale=1):
        return by_lengths(x, (~key_padding_mask).sum(1), scale)

    sets = ragged(3, 2)
    mended = repair(by_lengths if name == "lengths" else by_mask, sets, "janossy", checks="order")
    assert (mended.before.passed, mended.after.passed) == (False, True)
    told, means = sets.mask.sum(1) if name == "lengths" else ~sets.mask, masked_mean(sets.x, sets.mask)
    torch.testing.assert_close(mended.model(sets.x, told), means)
    torch.testing.assert_close(copy.deepcopy(mended.model)(x=sets.x, scale=2, **{name: told}), 2 * means)


@pytest.mark.parametrize("form", [lambda x: x, lambda x: (x,), lambda x: {"x": x}], ids=["array", "tuple", "mapping"])
def test_a_repair_leaves_out_padding_that_has_no_mask(form):
    sets = ragged(4, 2, 1).zeroed()
    mended = repair(lambda x: x[:, 0], form(sets.x), "janossy", max_calls=60)
    assert (mended.before.passed, mended.after.passed) == (False, True), mended.after
    means = masked_mean(sets.x, sets.mask)
    torch.testing.assert_close(mended.model(sets.x), means)
    torch.testing.assert_close(mended.model(x=sets.x[1:2, :3]), means[1:2])  # One blank row is no evidence by itself.


@pytest.mark.slow
def test_a_repaired_pyg_layer_takes_tensors():
    layer, graphs = pyg.SAGEConv(4, 4, aggr="lstm"), Batch.from_data_list([star(4), star(3)])
    graphs.edge_index = graphs.edge_index[:, graphs.edge_index[1].argsort(stable=True)]
    graphs = Data(graphs.x, graphs.edge_index, batch=graphs.batch)
    mended = repair(layer, graphs, max_calls=25)
    assert (mended.before.passed, mended.after.passed) == (False, True), mended.after
    rows, order = mended.model(graphs.x, graphs.edge_index), torch.tensor([6, 0, 4, 2, 1, 5, 3])
    torch.testing.assert_close(mended.model(graphs.x[order], order.argsort()[graphs.edge_index]), rows[order])
    leaves = [1, 2, 3]  # Each has one neighbour, so the original is right there.
    torch.testing.assert_close(rows[leaves], layer(graphs.x, graphs.edge_index)[leaves])
    first = lambda x, edge_index, batch: torch.stack([x[batch == each][0] for each in batch.unique()])  # noqa: E731
    for inputs, batch in ((graphs, graphs.batch), (star(3), torch.zeros(3, dtype=torch.long))):
        averaged = repair(first, inputs, "janossy", max_calls=20).model(inputs.x, inputs.edge_index, batch)
        torch.testing.assert_close(averaged, pyg.global_mean_pool(inputs.x, batch))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["tuple", "mapping", "PyG", "rows"])
def test_fine_tuning_takes_what_the_shuffling_penalty_takes(form):
    x, mask = torch.randn(16, 3, 4), torch.ones(16, 3, dtype=torch.bool)
    forward, inputs = {
        "tuple": (lambda s, x, mask: s.linear(x.flatten(1)), (x, mask)),
        "mapping": (None, {"input": x}),
        "PyG": (lambda s, graphs: s.linear(graphs.x.view(-1, 12)), Batch.from_data_list([*map(Data, x)])),
        "rows": (lambda s, x: x * s.linear(x.flatten(1))[:, None, :1], x),
    }[form]
    model, output = Net(forward, linear=nn.Linear(12, 2)), "equivariant" if form == "rows" else None
    model = model if forward else nn.Sequential(nn.Flatten(), nn.Linear(12, 2))
    mended = repair(model, inputs, "birkhoff", output=output, steps=80, checks="order", max_calls=20)
    before, after = (orbit_variance(each, inputs).mean for each in (model, mended.model))
    assert after < before / 5


def test_fine_tuning_trains_a_layer_behind_a_closure_in_the_copy_alone():
    class Closed(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(3, 1)
            self.read = lambda x: self.layer(x)

        def forward(self, x):
            return self.read(x)

    model = Closed()
    tuned = repair(model, torch.randn(8, 3), "birkhoff", steps=3).model
    assert model.layer.weight.grad is None and not tuned.layer.weight.equal(model.layer.weight)


def counted(values):
    """The most frequent value, and in a tie the lowest."""
    return min(statistics.multimode(values))


@pytest.mark.parametrize("form", [lambda x: x, lambda x: (x,), lambda x: x.numpy()], ids=["array", "tuple", "numpy"])
def test_classes_are_voted_on_and_scores_are_averaged(form):
    def model(x):
        return {"class": 2 * (x[:, 0, 0] > 0), "is_high": x[:, 0, 0] > 0, "score": x[:, 0, 0]}

    x = torch.tensor([[1.0, -1.0, 2.0], [-1.0, -2.0, 3.0]])[..., None]
    repaired = repair(model, form(x), "janossy", checks=["order"], max_calls=20)
    assert repaired.after.passed and not repaired.before.passed
    tied = torch.tensor([[3.0, -1.0]])[..., None]
    for sets, classes in ((x, [2, 0]), (tied, [0])):
        result = repaired.model(*form(sets)) if isinstance(form(sets), tuple) else repaired.model(form(sets))
        result = {key: torch.as_tensor(each) for key, each in result.items()}
        assert result["class"].tolist() == classes == [counted((2 * (each > 0)).tolist()) for each in sets[..., 0]]
        assert (result["class"].dtype, result["is_high"].dtype) == (torch.int64, torch.bool)
        torch.testing.assert_close(result["score"], sets[..., 0].mean(1))


@pytest.mark.parametrize("method", ["janossy", "canonical"])
def test_a_class_for_each_element_follows_its_element(method):
    def model(x, mask=None):
        return 5 * (x[..., 0].cumsum(1) > 0)

    x, mask = torch.tensor([[1.0, -4.0, 1.0, 2.5], [-1.0, 2.0, 7.0, 7.0]])[..., None], torch.ones(2, 4).bool()
    mask[1, 2:] = False
    repaired = repair(model, Sets(x, mask), method, output="equivariant", checks=["order"], max_calls=20)
    classes = repaired.model(x, mask)
    assert repaired.after.passed and classes.dtype == torch.int64 and set(classes.flatten().tolist()) == {0, 5}
    if method == "janossy":
        votes = torch.stack([model(x[:1, order])[0, torch.as_tensor(order).argsort()] for order in orders(4)])
        assert classes[0].tolist() == [counted(each) for each in votes.T.tolist()]


@pytest.mark.parametrize("form", [lambda x: x, lambda x: (x,)], ids=["array", "tuple"])
def test_a_ranking_of_classes_wins_as_a_whole(form):
    def best_three(x):
        return x[:, 0].topk(3).indices

    x = torch.randn(8, 4, 5)
    repaired = repair(best_three, form(x), "janossy", checks=["order"], max_calls=20)
    assert repaired.after.passed
    assert repaired.model(x).tolist() == [list(counted(map(tuple, each.topk(3).indices.tolist()))) for each in x]


def test_each_pixel_has_its_own_vote():
    def labels(image):
        return (image + torch.tensor([[9.0, 0.0], [0.0, 0.0]]) > 0).long()

    images = torch.tensor([[[-1.0, -2.0], [-3.0, -4.0]], [[-1.0, 2.0], [-3.0, -4.0]]])
    repaired = repair(labels, images, group="C4", checks=["rotation"], output="equivariant")
    assert repaired.after.passed and repaired.model(images).equal((images > 0).long())


def test_a_class_is_voted_on_over_the_turns_of_an_image():
    images = torch.tensor([[[1.0, 2.0], [3.0, -4.0]], [[1.0, -2.0], [-3.0, -4.0]]])
    repaired = repair(lambda image: 2 * (image[:, 0, 0] > 0), images, group="C4", checks=["rotation"])
    assert repaired.after.passed and repaired.model(images).tolist() == [2, 0]


def test_fine_tuning_refuses_a_model_that_returns_only_classes():
    with refused("no gradient"):
        repair(
            Net(lambda s, x: s.f(x[:, 0]).argmax(1), f=nn.Linear(2, 3)), torch.randn(4, 3, 2), "birkhoff", max_calls=9
        )
