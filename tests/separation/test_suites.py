import hashlib
import zipfile

import networkx as nx
import pytest
import torch
from torch_geometric.nn import GIN

from permlab import expressivity
from permlab.datasets.pairs import CONFUSED_MOLECULES
from permlab.datasets.smiles import parse_smiles
from permlab.datasets.suites import BREC, GRAPH8C, SR25, parts_of
from permlab.separation.networks import RandomGIN
from support import refused, require_file


def test_the_checksums_are_those_of_the_published_files():
    for file in (SR25, GRAPH8C):
        assert [hashlib.sha256(require_file(file.path).read_bytes()).hexdigest()] == list(file.checksums.values())
    with zipfile.ZipFile(require_file(BREC.path)) as archive:
        assert {name: hashlib.sha256(archive.read(name)).hexdigest() for name in archive.namelist()} == BREC.checksums


@pytest.mark.parametrize(
    ("suite", "file", "pairs", "refinement"),
    [
        ("csl", None, 45, (0, 45, 45)),
        ("molecules", None, 4, (0, 4, 4)),
        ("sr25", SR25, 105, (0, 0, 105)),
        ("brec/basic", BREC, 60, (0, 60, 60)),
        pytest.param("brec/distance-regular", BREC, 20, (0, 0, 18), marks=pytest.mark.slow),
        pytest.param("graph8c/hard", GRAPH8C, 312, (0, 312, 312), marks=pytest.mark.slow),
        pytest.param("brec", BREC, 400, (0, 251, 378), marks=pytest.mark.exhaustive),
    ],
)
def test_gin_separates_none_of_the_pairs_that_need_ids(suite, file, pairs, refinement):
    if file:
        require_file(file.path)
    result = expressivity(GIN(1, 8, 3), suite)
    assert (result.pairs, result.distinguished, result.refinement) == (pairs, 0, refinement)
    assert not result.doubtful
    assert len(result.smallest_confused[0]) == min(len(group[0]) for part in parts_of(suite) for group in part.groups)


@pytest.mark.exhaustive
def test_gin_confuses_in_graph8c_what_refinement_confuses():
    require_file(GRAPH8C.path)
    torch.manual_seed(0)
    result = expressivity(RandomGIN(), "graph8c")
    assert (result.pairs, result.pairs - result.distinguished) == (11_117 * 11_116 // 2, 312)
    assert result.refinement == (result.distinguished, result.pairs, result.pairs)


@pytest.mark.parametrize(("ids", "expected"), [("none", 0), ("one", 4)])
def test_the_untrained_networks_are_as_strong_as_refinement_on_the_molecules(ids, expected):
    torch.manual_seed(0)
    result = expressivity(RandomGIN(ids), "molecules")
    assert (result.distinguished, result.depends_on_order) == (expected, False)


def test_the_molecules_are_isomers_with_the_rings_that_their_names_say():
    from rdkit.Chem.rdMolDescriptors import CalcMolFormula

    formulas = [{CalcMolFormula(parse_smiles(smiles)) for smiles in pair.values()} for pair in CONFUSED_MOLECULES]
    assert formulas == [{"C10H18"}, {"C6H10"}, {"C8H14"}, {"C8H8"}]
    graphs = [graph for pair in parts_of("molecules")[0].groups for graph in pair]
    rings = [sorted(map(len, nx.minimum_cycle_basis(graph))) for graph in graphs]
    assert rings == [[6, 6], [5, 5], [4, 4], [3, 3], [5, 5], [4, 4], [4] * 5, [3, 3, 4, 4, 5]]


@pytest.mark.parametrize("content", [b"", b"not a graph\n", b"C\nC\n"])
def test_a_damaged_file_is_named(tmp_path, monkeypatch, content):
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))
    (tmp_path / "expressivity").mkdir()
    for suite, file in {"sr25": SR25, "brec": BREC}.items():
        (tmp_path / file.path).write_bytes(content)
        with refused("is damaged"):
            parts_of(suite)
