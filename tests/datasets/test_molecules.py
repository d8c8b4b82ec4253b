"""Molecules from SMILES, and the models that read them."""

import gzip

import networkx as nx
import pytest
import torch
from rdkit import Chem
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

from permlab import load_run, train
from permlab.datasets import moleculenet
from permlab.datasets.metrics import MEAN_AUC
from permlab.datasets.smiles import read_smiles
from permlab.datasets.tasks import TASKS
from permlab.training.settings import Settings, models_for
from support import refused, require_data

ASPIRIN, ASPIRIN_BACKWARD = "CC(=O)Oc1ccccc1C(=O)O", "OC(=O)c1ccccc1OC(C)=O"


@pytest.fixture
def small_screen(tmp_path, monkeypatch):
    """A table in the layout of Tox21. Molecules with chlorine are active, and a third of the labels are empty."""
    chains = [f"{'C' * a}{middle}{'C' * b}" for a in range(1, 7) for b in range(1, 7) for middle in ("O", "N")]
    texts = [chain + end for chain in chains for end in ("Cl", "F")] + ["C1CC", "", "C(C)(C)(C)(C)C"]
    lines = [",".join([*moleculenet.TOX21.targets, "mol_id", "smiles"])]
    for row, text in enumerate(texts):
        lines.append(",".join([*("" if (row + j) % 3 == 0 else str(int("Cl" in text)) for j in range(12)), "M", text]))
    (tmp_path / "moleculenet").mkdir()
    (tmp_path / "moleculenet" / "tox21.csv.gz").write_bytes(gzip.compress("\r\n\r\n".join(lines).encode()))
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)


def test_the_graph_is_that_of_rdkit_whatever_its_place_in_a_batch():
    texts = [ASPIRIN, "[Na+].[Cl-]", "C#N", "C"]
    batch = read_smiles(texts)[torch.tensor([2, 0, 3, 1])]
    for row, text in zip([1, 3, 0, 2], texts, strict=True):
        graph, molecule = batch[row].trimmed(), Chem.MolFromSmiles(text)
        assert graph.adj[0, ..., 0].tolist() == Chem.GetAdjacencyMatrix(molecule).tolist()
        orders = graph.adj[0, ..., 1:5] @ torch.tensor([1, 2, 3, 1.5])
        assert orders.tolist() == Chem.GetAdjacencyMatrix(molecule, useBO=True).tolist()
        assert graph.x[0, :, 0].tolist() == [atom.GetSymbol() == "C" for atom in molecule.GetAtoms()]


def test_oversampling_repeats_the_active_training_molecules_and_no_others(small_screen):
    plain, repeated = (TASKS["tox21"].load(0, molecules=1000, oversampling=times) for times in (1, 5))
    is_active = torch.tensor(["Cl" in text for text in plain.texts])
    before, after = (data.train.bincount(minlength=len(is_active)) for data in (plain, repeated))
    assert torch.equal(after, before * torch.where(is_active, 5, 1))
    assert torch.equal(repeated.validation, plain.validation) and torch.equal(repeated.test, plain.test)


@pytest.mark.parametrize("model", models_for("tox21"))
@pytest.mark.sampled(every=4)
def test_each_model_learns_where_the_chlorine_is(small_screen, model, tmp_path):
    run = train("tox21", model, steps=40, batch_size=32, width=32, learning_rate=0.02)
    assert run.metrics["test"] > 0.9
    assert run.note.startswith("3 of 147 SMILES strings could not be parsed")
    run.save(tmp_path / "run")
    again = load_run(tmp_path / "run")
    chlorine, fluorine = again.predict(["CCOCCCl", "CCOCCF"])
    assert chlorine.shape == (12,)
    assert (fluorine > 0).all() and (fluorine < chlorine).all() and (chlorine <= 1).all()
    assert again.note == run.note
    assert torch.allclose(*run.scores([ASPIRIN, ASPIRIN_BACKWARD]), atol=1e-5, rtol=0) == (model == "duvenaud")


def test_a_missing_label_reaches_neither_the_loss_nor_the_metric(small_screen):
    run, outputs = train("tox21", "duvenaud", steps=1, width=4), torch.randn(40, 12, requires_grad=True)
    targets = torch.randint(2, (40, 12)).float().masked_fill(torch.rand(40, 12) < 0.3, torch.nan)
    targets[:, 5] = torch.nan
    run.task.objective.loss(outputs, targets, run.model.units).backward()
    assert torch.equal(outputs.grad == 0, targets.isnan())
    pairs = [(y[~y.isnan()], score[~y.isnan()]) for y, score in zip(targets.T, outputs.detach().T, strict=True)]
    expected = [roc_auc_score(*pair) for pair in pairs if len(pair[0])]
    assert MEAN_AUC.score(outputs.detach(), targets) == pytest.approx(sum(expected) / 11)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("C1CC", "cannot be parsed as SMILES .check its brackets, ring numbers"),
        (["CCO", "C(C)(C)(C)(C)C", None], "2 of 3 strings cannot be read, at index 1, 2.*valence"),
        (["CC O"], "holds a space"),
        (["C" * 1001], "1,001 atoms"),
        ([nx.path_graph(3)], "pass a list of SMILES strings"),
    ],
)
def test_what_is_no_molecule_is_named(inputs, message):
    with refused(message):
        TASKS["tox21"].read(inputs)


def test_tox21_is_read_whole_and_the_cache_gives_the_same():
    require_data("tox21")
    data = Settings.of("tox21", "duvenaud").load_data()
    assert data.note.startswith("8 of 7,831")
    assert torch.cat([data.train, data.validation, data.test]).sort().values.tolist() == list(range(7823))
    moleculenet._split.cache_clear()
    cached, rows = Settings.of("tox21", "duvenaud").load_data(), data.test[:20]
    assert_close(cached.inputs[rows].values, read_smiles([data.texts[row] for row in rows])[torch.arange(20)].values)


@pytest.mark.slow
def test_duvenaud_reaches_its_target_on_tox21(monkeypatch):
    require_data("tox21")
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    assert train("tox21", "duvenaud", steps=600).metrics["test"] >= 0.78


@pytest.mark.parametrize(
    ("task", "options", "expected"),
    [
        ("hiv", {}, True),
        ("hiv", TASKS["hiv"].live, False),
        ("muv", {"oversampling": 40}, False),
        ("tox21", TASKS["tox21"].live, True),
        ("digits", {}, True),
    ],
)
def test_only_training_on_the_true_share_of_actives_gives_probabilities(task, options, expected):
    assert TASKS[task].gives_probabilities(options) is expected


@pytest.mark.parametrize(
    "options",
    [{"molecules": 100}, {"oversampling": 9}, {"molecules": 200, "oversampling": 3}],
)
def test_a_model_that_favours_actives_predicts_their_true_share(options, tmp_path, monkeypatch):
    """All the molecules are alike, so the only right answer is the share of actives in the table, a tenth."""
    (tmp_path / "moleculenet").mkdir()
    table = "smiles,HIV_active\n" + "CCO,1\n" * 50 + "CCO,0\n" * 450
    (tmp_path / "moleculenet" / "HIV.csv.gz").write_bytes(gzip.compress(table.encode()))
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    run = train("hiv", "duvenaud", steps=60, width=4, layers=1, learning_rate=0.05, **options)
    assert run.predict(["CCO"]).item() == pytest.approx(0.1, abs=0.02)
    run.save(tmp_path / "run")
    assert torch.equal(load_run(tmp_path / "run").predict(["CCO"]), run.predict(["CCO"]))
