"""The seven poolings of Balan's talk. test_models.py has their invariance and their padding."""

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

from permlab import Sets, identity_and_ones, orbit_variance, train
from permlab.datasets import qm9
from permlab.datasets.augmentation import orders_of_copies
from permlab.pooling.kernels import KernelPooling
from permlab.pooling.last_column import LastColumnPooling
from permlab.pooling.ordering import OrderingPooling
from permlab.pooling.set2set import Set2SetPooling
from permlab.training.settings import Settings
from support import randn, random_batch, refused

INVARIANT = ["ordering", "kernels", "sum-pooling", "sort-pooling", "set2set"]
SEVEN = [*INVARIANT, "identity", "augmented"]


def test_sort_pooling_depends_on_order_at_a_tie_and_ordering_does_not():
    tied, apart = torch.tensor([[[1.0, 5], [2, 5], [3, 0]]]), torch.tensor([[[1.0, 5], [2, 5.001], [3, 0]]])
    ordering = OrderingPooling(identity_and_ones(2))
    assert orbit_variance(LastColumnPooling(), tied).mean > 0.1
    assert orbit_variance(LastColumnPooling(), apart).mean < 1e-20
    assert orbit_variance(ordering, tied).mean < 1e-20
    assert (
        (LastColumnPooling()(tied) - LastColumnPooling()(apart)).norm()
        > 1
        > 0.01
        > (ordering(tied) - ordering(apart)).norm()
    )


def test_kernels_follow_their_formula_in_chunks_too(monkeypatch):
    monkeypatch.setattr("permlab.pooling.kernels._VALUES_AT_ONCE", 20)
    pool, x = KernelPooling(torch.randn(7, 3)).double(), randn(2, 4, 3).requires_grad_()
    assert_close(pool(x), (-torch.cdist(x, pool.centres).square()).exp().sum(1))
    assert torch.autograd.gradcheck(pool, x)
    assert len(Settings.of("qm9", "kernels", centres=0, width=10).build_model().network.pool.centres) == 5 * 29 * 10


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_set2set_agrees_with_pytorch_geometric():
    from torch_geometric.nn.aggr import Set2Set

    ours, theirs, batch = Set2SetPooling(3).double(), Set2Set(3, 3).double(), random_batch("sets", 3, [2, 5], 6)
    weights = {"weight_ih_l0": ours.gates.weight, "bias_ih_l0": ours.gates.bias, "weight_hh_l0": ours.recurrence.weight}
    theirs.lstm.load_state_dict(weights | {"bias_hh_l0": torch.zeros(12)})
    assert_close(ours(batch.x, batch.mask), theirs(batch.x[batch.mask], batch.mask.nonzero()[:, 0]))


def test_augmentation_has_a_fixed_number_of_copies():
    sets = Sets(torch.arange(9.0).expand(200, 9), (torch.arange(9) < 8).expand(200, 9))
    orders = orders_of_copies(sets.mask.sum(1), 9, torch.zeros(200).long(), torch.arange(200) % 5, seed=0)
    seen = sets.permute(orders).x.unique(dim=0)
    assert len(seen) == 5
    assert seen[0].tolist() == list(range(9))
    assert (seen[:, -1] == 8).all()


def test_qm9_has_the_published_counts_and_its_bonds_are_rdkits():
    chemistry, table = pytest.importorskip("rdkit.Chem"), qm9.read_table()
    assert len(table) == qm9.MOLECULES
    assert table["HOMO_LUMO_gap_au"].mean() * qm9.EV_PER_HARTREE == pytest.approx(6.858, abs=1e-3)
    unlike_json = table[table["XYZ_Ang"].str.contains(r"\d\.[,\]]") | table["Mulliken_pop"].str.contains(r"\d\.[,\]]")]
    for rows, share in ((table.iloc[::400], 0.99), (unlike_json, 0.9)):
        graphs = qm9.as_graphs(rows)
        assert graphs.x[..., 3].sum(1).abs().max() < 1e-4  # the molecules are neutral
        same = []
        for index, smiles in enumerate(rows["SMILES"]):
            bonds = chemistry.GetAdjacencyMatrix(chemistry.AddHs(chemistry.MolFromSmiles(smiles)))
            same.append(
                nx.faster_could_be_isomorphic(
                    *map(nx.from_numpy_array, (bonds, graphs[index].trimmed().adj[0].numpy()))
                )
            )
        assert sum(same) >= share * len(same)


def test_without_qm9pack_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr(qm9, "find_spec", lambda name: None)
    with refused("pip install qm9pack"):
        qm9.read_table.__wrapped__()


@pytest.mark.parametrize("model", SEVEN)
@pytest.mark.parametrize("task", ["proteins", "qm9"])
@pytest.mark.sampled(every=7)
def test_each_pooling_learns_and_reports_three_figures(task, model, request, monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    monkeypatch.setattr("permlab.training.evaluation.FINAL_EXAMPLES", 300)
    if task == "proteins":
        request.getfixturevalue("proteins")
    options = {"steps": 60, "batch_size": 16} if task == "proteins" else {"steps": 120, "molecules": 3000}
    metrics = train(task, model, width=10, **options).metrics
    gain = metrics["train"] / metrics["validation_constant"]
    assert gain > 1.05 if task == "proteins" else gain < 0.95
    if task == "qm9" or model in INVARIANT:
        assert (metrics["test"] == pytest.approx(metrics["test_permuted"], rel=1e-4)) == (model in INVARIANT)


@pytest.mark.parametrize("width", [1, 10, 50, 100])
def test_every_width_of_the_talk_gives_a_gradient_to_the_first_layer(width):
    graphs = random_batch("graphs", qm9.FEATURES, [3, 9, 6], 9)
    for model in SEVEN:
        network = Settings.of("qm9", model, width=width).build_model().network.double()
        graphs.feed(network).square().sum().backward()
        assert 0 < network.gcn.layers[0].weight.grad.norm() < torch.inf
