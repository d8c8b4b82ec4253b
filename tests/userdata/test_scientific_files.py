"""Files of chemistry, geometry and multiple-instance learning, against what each format's own writer was given."""

import io
import sys

import ase
import ase.io
import networkx as nx
import numpy as np
import pytest
import scipy.io
import trimesh
from ase.calculators.singlepoint import SinglePointCalculator
from rdkit import Chem
from scipy import sparse

from first_readers import hidden_sheet, numbered_graphs
from forms import FORMS, SMILES, points, saved, zipped
from permlab import read_data
from permlab.userdata import limits
from support import refused, require_file

BAGS = [np.array(points(k)) for k in range(12)]
LABELS = [0, 1] * 6


def assert_holds_the_bags(data):
    assert data.x.tolist() == np.concatenate(BAGS).tolist()
    assert (data.sizes.tolist(), data.targets.tolist()) == ([len(bag) for bag in BAGS], LABELS)


def test_extended_xyz_gives_elements_and_positions_and_leaves_the_forces_out(read):
    generator, file, molecules = np.random.default_rng(0), io.StringIO(), []
    for k, formula in enumerate(["OH2", "CH4", "CO2"]):
        atoms = ase.Atoms(formula, cell=[9, 9, 9], info={"angle": k, "config_type": "at 300 K"})
        atoms.positions = generator.normal(size=(len(atoms), 3)).round(4)
        atoms.calc = SinglePointCalculator(atoms, energy=-k - 0.5, forces=generator.normal(size=(len(atoms), 3)))
        molecules.append(atoms)
    ase.io.write(file, molecules, format="extxyz")
    data = read(file.getvalue(), "a.xyz")
    assert data.outline.features == ("element=C", "element=H", "element=O", "x", "y", "z")
    assert ["CHO"[place] for place in data.x[:, :3].argmax(1)] == [atom.symbol for each in molecules for atom in each]
    assert data.x[:, 3:].numpy() == pytest.approx(np.concatenate([each.positions for each in molecules]))
    assert (data.outline.target, data.targets.tolist()) == ("energy", [-0.5, -1.5, -2.5])
    assert "'forces1', 'forces2' and 'forces3'" in " ".join(data.notes)
    chosen = read(file.getvalue(), "a.extxyz", features=["forces"], target="angle", problem="regression")
    assert chosen.x.numpy() == pytest.approx(np.concatenate([each.get_forces() for each in molecules]), abs=1e-6)


@pytest.mark.parametrize(
    "frame",
    [
        "2\nenergy = {}\n8 0.1 0.2 0.3\n1 1 2 4\n",
        "2\nenergy={} Properties=id:I:1:pos:R:3:Z:I:1\n1 0.1 0.2 0.3 8\n2 1 2 4 1\n\n",
        "2\n{}\nO 0.1 0.2 0.3 -0.8\nH 1 2 4 0.4\n",
        "2\n i = 1, energy = {}, it is water\nO 1.0*^-1 0.2 0.3\nH 1 2 4\n",
    ],
)
def test_other_spellings_of_xyz(read, frame):
    data = read("".join(frame.format(-k - 0.5) for k in range(3)), "a.xyz")
    assert data.x[:2].numpy() == pytest.approx(np.array([[0, 1, 0.1, 0.2, 0.3], [1, 0, 1, 2, 4]]))
    assert data.targets.tolist() == [-0.5, -1.5, -2.5]


def test_two_energies_are_two_targets(read):
    text = "".join(f"2\ndft-energy={k * k}.5 mp2-energy={k * k}.25\nO 0 0 0\nH 1 2 {k}\n" for k in range(3))
    with refused("'dft-energy' and 'mp2-energy' could be the target"):
        read(text, "a.xyz")
    assert read(text, "a.xyz", target="mp2-energy").targets.tolist() == [0.25, 1.25, 4.25]


def test_the_files_of_qm9_have_their_properties_and_no_charges(read):
    def molecule(k):
        properties = "\t".join(str(10 * k + place + 0.5) for place in range(15))
        atoms = "O\t0.1\t0.2\t3.*^-1\t-0.6\nH\t1\t2\t4\t0.3\n"
        return (
            f"2\ngdb {k}\t{properties}\t\n{atoms}1671.4\t3803.6\t3907.7\nO\tO\nInChI=1S/H2O/h1H2\tInChI=1S/H2O/h1H2\n"
        )

    data = read(zipped({f"{k}.xyz": molecule(k) for k in (1, 2, 3)}), "a.zip", target="gap")
    assert (data.targets.tolist(), data.outline.columns) == ([17.5, 27.5, 37.5], ("element", "x", "y", "z"))
    assert data.x[0].tolist() == pytest.approx([0, 1, 0.1, 0.2, 0.3])


@pytest.mark.parametrize("name", ["molecules.sdf", "molecules.smi"])
def test_files_of_molecules_give_every_molecule(read, name):
    data = read(FORMS[name][0](), name)
    assert list(map(Chem.CanonSmiles, data.chemistry.smiles)) == list(map(Chem.CanonSmiles, SMILES))
    assert data.targets.tolist() == [k * k + 0.5 for k in range(12)]
    assert data.names[1] in ("m1", "test substance b")


@pytest.mark.parametrize("line", ["{}", "{} m{}", "{}\tm {}", "{} 1,2-di m{}", "{},m{}", "m{1} {0}"])
@pytest.mark.parametrize("header", ["", "SMILES\n"])
def test_no_line_of_smiles_is_lost(read, line, header):
    text = header * (line == "{}") + "\n".join(line.format(text, k) for k, text in enumerate(SMILES))
    data = read(text, "a.smi")
    assert (data.chemistry.smiles, data.targets) == (SMILES, None)


def test_a_broken_record_is_counted_and_never_shifts_given_targets(read):
    text = FORMS["molecules.sdf"][0]().decode().replace(" N   0", " Qq  0", 1)
    data = read(text, "a.sdf")
    assert (len(data), "m6" in data.names) == (11, False) and "The first is in record 7" in data.notes[0]
    with refused("In record 7, RDKit finds no valid molecule"):
        read(text, "a.sdf", targets=range(12))


@pytest.mark.parametrize("options", [{"file_type": "off"}, {"file_type": "ply"}, {"encoding": "ascii"}])
def test_a_mesh_is_the_set_of_its_vertices(read, options):
    mesh, options = trimesh.creation.icosahedron(), {"file_type": "ply"} | options
    mesh.visual.vertex_colors = [9, 9, 9, 255]
    data = read(mesh.export(**options), f"a.{options['file_type']}")
    assert data.x.numpy() == pytest.approx(mesh.vertices, abs=1e-6)
    assert ("'red'" in " ".join(data.notes)) == (options["file_type"] == "ply")


def test_a_header_of_modelnet_has_its_counts_beside_its_name(read):
    assert read(FORMS["mesh.off"][0]().replace(b"OFF\n", b"OFF"), "a.off").x.tolist() == points(2)


@pytest.mark.parametrize("name", ["a.mtx", "a.edges", "a.txt"])
@pytest.mark.parametrize("form", [sparse.coo_array, np.array])
def test_matrix_market_keeps_isolated_nodes_and_its_sizes_are_no_edge(read, name, form):
    graph = nx.disjoint_union(nx.path_graph(4), nx.empty_graph(1))
    data = read(saved(scipy.io.mmwrite, form(nx.to_numpy_array(graph)), symmetry="symmetric"), name)
    assert (data.sizes.tolist(), data.edges.tolist(), data.notes) == ([5], [[0, 1], [1, 2], [2, 3]], ())


@pytest.mark.parametrize("quote", ['"', "'"])
def test_the_bags_of_weka(read, quote):
    data = read(FORMS["bags.arff"][0]().decode().replace('"', quote), "a.arff")
    assert_holds_the_bags(data)
    assert data.names == list("abcdefghijkl")


def test_arff_without_bags_is_a_table(read):
    header = "@relation r\n@attribute bag real\n@attribute size {1,2}\n@attribute class {no,yes}\n@data\n"
    data = read(header + "1,1,no\n1,2,?\n2,2,yes\n2,2,yes\n", "a.arff")
    assert (data.x.tolist(), data.outline.classes) == ([[1, 0], [0, 1], [0, 1], [0, 1]], ("no", "yes"))


def cells(*columns):
    array = np.empty((12, len(columns)), object)
    for row, values in enumerate(zip(*columns, strict=True)):
        for place, value in enumerate(values):
            array[row, place] = value
    return array


OWNERS = np.repeat(range(12), [len(bag) for bag in BAGS])
MATLAB = {
    "a target for each bag": {"X": np.concatenate(BAGS), "bag": OWNERS + 1, "y": LABELS},
    "sparse": {"features": sparse.csc_array(np.concatenate(BAGS)), "bag_ids": OWNERS + 1.0, "labels": OWNERS % 2},
    "cells": {"bags": cells(BAGS).T, "labels": LABELS},
    "cells with words": {"data": cells(BAGS, ["no", "yes"] * 6)},
    "padded": {"x": [np.resize(bag, (4, 3)) for bag in BAGS], "sizes": list(map(len, BAGS)), "y": LABELS},
}


@pytest.mark.parametrize("layout", MATLAB)
def test_the_bags_of_matlab(read, layout):
    assert_holds_the_bags(read(saved(scipy.io.savemat, MATLAB[layout]), "a.mat"))


def test_the_files_of_a_zip_are_in_natural_order_which_is_shown(read):
    data = read(numbered_graphs(), "a.zip", targets=range(2, 14), problem="regression")
    assert data.sizes.tolist() == data.targets.tolist()
    assert "g1.gml, g2.gml, g3.gml, ..., g11.gml, g12.gml" in data.notes[0]


def test_a_hidden_sheet_is_read_only_if_it_is_chosen(read):
    assert (len(read(hidden_sheet(), "a.xlsx")), len(read(hidden_sheet(), "a.xlsx", sheet="hidden"))) == (6, 12)


TEXTS = [
    "frames.extxyz",
    "molecules.sdf",
    "molecules.smi",
    "mesh.ply",
    "mesh.off",
    "graph.mtx",
    "bags.arff",
    "bids.csv",
]
VARIANTS = {
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "carriage returns": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "empty lines at the end": lambda text: text + "\n \n\n",
    "spaces at line ends": lambda text: text.replace("\n", " \n"),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_variant_gives_the_clean_result_or_names_its_cause(read, name):
    text = FORMS[name][0]().decode()
    clean = read(text, name).outline.checksum
    for variant, change in VARIANTS.items():
        assert read(change(text), name).outline.checksum == clean, variant
    with refused("it is not UTF-8 text|no line 'end_header'"):
        read(text.encode("utf-16-le"), name)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("frames.extxyz", "2\n", "1000000000\n", "1,000,000,000 points in the frame on line 1, and the limit is 6,000"),
        ("frames.extxyz", "forces:R:3", "forces:R:1000000000", "1,000,000,004 columns"),
        ("frames.extxyz", "2\n", "3\n", "line 1 announces 3 points, but 2 lines follow"),
        ("frames.extxyz", "2\n", "1\n", "line 1 announces 1 points, but 2 lines follow"),
        ("frames.extxyz", "C 0.25", "C zero", "line 4 holds 'C', 'zero'"),
        ("mesh.ply", "vertex 4", "vertex 1000000000", "1,000,000,000 vertices, and the limit is 6,000"),
        ("mesh.ply", "face 1", "face 1000000000", "1,000,000,004 vertices and faces"),
        ("mesh.ply", "vertex 4", "vertex 5", "announces 6 vertices and faces, but 5 lines follow"),
        ("mesh.off", "4 1 0", "1000000000 1 0", "1,000,000,000 vertices"),
        ("mesh.off", "4 1 0", "5 1 0", "announces 6 vertices and faces, but 5 lines follow"),
        ("graph.mtx", "3 3 2", "1000000000 1000000000 2", "1,000,000,000 nodes"),
        ("graph.mtx", "3 3 2", "3 3 1000000000", "1,000,000,000 entries"),
        ("graph.mtx", "3 3 2", "3 3 5", "Truncated file"),
        ("graph.mtx", "3 3 2", "3 4 2", r"shape \(3, 4\); save the square matrix"),
        ("bags.arff", "x numeric", "x string", "StringToNominal"),
        ("bags.arff", "0.0,-1.5,0.0", "0.0,?,0.0", "element 1 of column 'y' has no value"),
    ],
)
def test_a_wrong_or_huge_header_is_refused(read, name, old, new, message):
    with refused(message):
        read(FORMS[name][0]().decode().replace(old, new, 1), name)


def test_sizes_are_checked_before_anything_is_unpacked(read, monkeypatch):
    with refused("1,000,000,000,000 numbers"):
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        read(saved(np.lib.format.write_array_header_1_0, header), "a.npy")
    with refused("12,000,000,000 cells"):
        read(saved(scipy.io.savemat, {"x": cells([sparse.csc_array((10**6, 1000))] * 12)}), "a.mat")
    for name, value in {"MAX_MEGABYTES": 1, "MAX_MOLECULES": 5, "MAX_CELLS": 100}.items():
        monkeypatch.setattr(limits, name, value)
    with refused("2 MB or more when unpacked"):
        read(saved(scipy.io.savemat, {"x": cells([np.zeros((10**4, 10))] * 12)}, do_compression=True), "a.mat")
    for name, what in {"molecules.sdf": "12 molecules", "molecules.smi": "12 lines", "bags.arff": "cells"}.items():
        with refused(f"{what}, and the limit is"):
            read(FORMS[name][0](), name)


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("frames.extxyz", "ase.io.extxyz"),
        ("mesh.ply", "trimesh.exchange.ply"),
        ("mesh.off", "trimesh.exchange.off"),
        ("molecules.sdf", "rdkit"),
    ],
)
def test_a_missing_library_is_named_with_the_line_that_installs_it(read, monkeypatch, name, module):
    content = FORMS[name][0]()
    monkeypatch.setitem(sys.modules, module, None)
    with refused(f"run pip install {module.split('.')[0]}$"):
        read(content, name)
    assert len(read("2\nwater\nO 0 0 0\nH 1 0 0\n", "plain.xyz")) == 1


def test_public_files_equal_what_their_own_libraries_read():
    path = require_file("public/acac.xyz")
    data, frames = read_data(path), ase.io.read(path, ":")
    assert data.targets.tolist() == [frame.get_potential_energy() for frame in frames]
    assert data.x[:, 3:].numpy() == pytest.approx(np.concatenate([frame.positions for frame in frames]), abs=1e-6)

    path = require_file("public/cdk2.sdf")
    data, molecules = read_data(path, target="Cluster", problem="regression"), list(Chem.SDMolSupplier(str(path)))
    assert data.targets.tolist() == [float(molecule.GetProp("Cluster")) for molecule in molecules]
    assert data.sizes.tolist() == [molecule.GetNumHeavyAtoms() for molecule in molecules]

    path = require_file("public/bunny.ply")
    assert read_data(path).x.numpy() == pytest.approx(np.loadtxt(path, skiprows=13, max_rows=453)[:, :3])
    dolphins = read_data(require_file("public/soc-dolphins.mtx"))
    assert (dolphins.sizes.tolist(), len(dolphins.edges)) == ([62], 159)
