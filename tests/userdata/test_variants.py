"""The usual variants of a file give the clean file's result, or a message that names the cause."""

import re

import pytest
from rdkit import Chem

from permlab import train
from support import refused

POINTS = "0.5 0.25 0.75\n1.5 0.0 2.0\n3.0 1.5 4.0\n3 0 1 2\n"
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
    f"element face 1\nproperty list uchar int vertex_indices\nend_header\n{POINTS}"
)
OFF = f"OFF\n3 1 0\n{POINTS}"
MATRIX = "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 0.5\n3 2 1.5\n"
SMI = "CCO 1.5\nCC 2.25\nc1ccccc1 -0.5\nCCN 3.75\n"
BIDS = "Bid1,Bid2,Bid3,target\n" + "".join(
    f"{k}.5,{k + 2}.25,{f'{k}.75' if k % 3 else ''},{k * k}.5\n" for k in range(12)
)


def with_commas(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text)


def titled(text):
    return f"My data, week 3\n{text}"


@pytest.mark.parametrize("variant", [str, str.upper, str.lower, str.title, titled])
def test_keywords_are_read_in_any_case_and_below_a_title(read, variant):
    for text, name in ((PLY, "a.ply"), (OFF, "a.off")):
        assert read(variant(text), name).x.tolist() == [[0.5, 0.25, 0.75], [1.5, 0, 2], [3, 1.5, 4]]
    assert read(variant(MATRIX), "a.mtx").edges.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("layout", ["Species:S:1:pos:R:3", "SPECIES:S:1:POS:R:3", "species:s:1:pos:r:3"])
def test_the_columns_of_extended_xyz_are_found_in_any_case(read, layout):
    data = read(f"2\nProperties={layout}\nO 0 0 0\nH 3 2 4\n", "a.xyz")
    assert data.outline.features == ("element=H", "element=O", "x", "y", "z")


@pytest.mark.parametrize("v3000", [False, True])
@pytest.mark.parametrize(
    "variant",
    [
        titled,
        with_commas,
        lambda text: text.replace("\n", "\n\n"),
        lambda text: "  " + text.replace("\n", "\n  "),
    ],
)
def test_an_sdf_file_loses_no_molecule(read, variant, v3000):
    molecules = [Chem.MolFromSmiles(smiles) for smiles in ("C[C@H](N)O", "C/C=C/C", "CC", "CCN", "CO", "C")]
    blocks = [Chem.MolToMolBlock(molecule, forceV3000=v3000) for molecule in molecules]
    data = read(variant("".join(f"{block}> <y>\n{k}.5\n\n$$$$\n" for k, block in enumerate(blocks))), "a.sdf")
    assert data.sizes.tolist() == [4, 4, 2, 3, 2, 1]
    assert data.targets.tolist() == [k + 0.5 for k in range(6)]


def test_smiles_with_a_header_may_have_spaces_and_decimal_commas(read):
    assert read(f"smiles value\n{with_commas(SMI)}CO\n", "a.smi").targets.tolist() == [1.5, 2.25, -0.5, 3.75]


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        (with_commas(PLY), "a.ply", "'0,5 0,25 0,75' has a decimal comma"),
        (with_commas(OFF), "a.off", "'0,5 0,25 0,75' has a decimal comma"),
        (OFF.replace(" ", ";"), "a.off", "'3;1;0' has .* another separator"),
        (OFF + OFF, "a.off", "announces 4 vertices and faces, but 10 lines"),
        (MATRIX.replace("2 1 0.5", "2,1,0.5"), "a.mtx", "'2,1,0.5' has .* another separator"),
        (PLY.replace("vertex_indices", "vertex_"), "a.ply", "lack the property 'vertex_indices'"),
        ("SMILES list\n" + SMI.replace(" ", " name "), "a.smi", "line 2 has more cells than line 1.* a title"),
        (with_commas(BIDS), "a.csv", "row 2 has more cells than the header.*decimal commas"),
        (BIDS.replace(",", " "), "a.txt", "row 2 has too few cells"),
        (BIDS.replace(",", " ").replace("\n", " \n"), "a.txt", "row 2 has too few cells"),
    ],
)
def test_a_refusal_names_the_cause(read, text, name, cause):
    with refused(cause):
        read(text, name)


def test_a_short_row_is_refused_in_a_new_file_too(read, tmp_path):
    whole = BIDS.replace(",,", ",nan,").replace(",", " ")
    assert read(whole, "a.txt").targets.tolist() == [k * k + 0.5 for k in range(12)]
    assert len(read(whole + "1.5 2.5 3.5 \n", "a.txt").sizes) == 12  # The last space shows which cell is empty.
    (file := tmp_path / "new.txt").write_text(whole + "1.5 2.5 3.5\n")
    with refused("row 14 has too few cells"):
        train(read(whole, "a.txt"), "deepsets", steps=1, width=4).predict(file)
