"""Files as other programs and people write them give the numbers that were written, or a message with the cause."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
from rdkit import Chem

from forms import FORMS, SMILES, saved
from permlab import train
from support import refused

VALUES = [k * k + 0.25 for k in range(12)]
NUMBERS = np.random.default_rng(0).integers(1, 400, size=(12, 6)) / 4


def frames(comment, atoms="O 0 0 0\nH 3 2 4\n"):
    return "".join(f"2\n{comment(k, VALUES[k])}\n{atoms}" for k in range(12))


def with_comma(number):
    return str(number).replace(".", ",")


@pytest.mark.parametrize(
    "comment",
    [
        lambda k, value: f"energy={value:.6E}".replace("E", "D"),
        lambda k, value: f"{value:.6E}".replace("E", "d"),
        lambda k, value: f"energy={with_comma(value)} config_type={'ab'[k % 2]}",
        lambda k, value: f"{'energy' if k % 3 else 'Energy'}={value}",
        lambda k, value: f" energy: {value} gnorm: 0.0{k} xtb: 6.4.1 (afa7bdf)",
        lambda k, value: f"Coordinates from ORCA-job input E {value}",
        lambda k, value: f" i = {5 * k}, time = {k / 2}, E = {value}",
    ],
)
def test_the_energy_of_a_frame_is_its_target(read, comment):
    assert read(frames(comment), "a.xyz").targets.tolist() == VALUES


def test_a_number_in_a_comment_that_is_not_read_gets_a_note(read):
    assert "comments are not read" in read(frames(lambda k, value: f"it has {value} eV"), "a.xyz").notes[0]
    assert not read(frames(lambda k, value: "water"), "a.xyz").notes


def test_an_element_has_one_spelling(read):
    data = read(frames(lambda k, value: value, "CL 0 0 0\nCl 3 2 4\n") + "1\n7\nC 0 0 0\n", "a.xyz")
    assert data.outline.features[:-3] == ("element=C", "element=Cl")


@pytest.mark.parametrize("header", ["intensity z y x", "//Intensity,Z,Y,X", "scan\n# i z y x", "12\ni z y x"])
def test_a_header_names_the_columns_of_a_cloud(read, header):
    rows = pd.DataFrame(NUMBERS[:, :4]).to_csv(sep="," if "," in header else " ", header=False, index=False)
    assert read(f"{header}\n{rows}", "a.xyz", features=list("xyz")).x.tolist() == NUMBERS[:, 3:0:-1].tolist()


def sdf(field, values):
    blocks = (Chem.MolToMolBlock(Chem.MolFromSmiles(text)) for text in SMILES)
    return "".join(f"{block}> <{field}>\n{value}\n\n$$$$\n" for block, value in zip(blocks, values, strict=True))


def smi(rest, header=""):
    return header + "".join(f"{text} {rest(k)}\n" for k, text in enumerate(SMILES))


IDS = [(k * 5 % 12) ** 3 + 7 for k in range(12)]


@pytest.mark.parametrize(
    ("name", "text", "column"),
    [
        ("a.smi", smi(IDS.__getitem__), "column 2"),
        ("a.sdf", sdf("PUBCHEM_COMPOUND_CID", IDS), "PUBCHEM_COMPOUND_CID"),
        ("a.xyz", frames(lambda k, _: f"step={IDS[k]}"), "step"),
        ("a.xyz", frames(lambda k, _: f"Time={IDS[k]}.0"), "Time"),
    ],
    ids=["smi", "sdf", "step", "time"],
)
def test_an_identifier_or_a_time_is_the_target_only_if_it_is_chosen(read, name, text, column):
    data = read(text, name)
    assert data.targets is None and repr(column) in data.notes[-1]
    assert read(text, name, target=column).targets.tolist() == IDS


@pytest.mark.parametrize("gap", ["", "\n", " \n\n"])
def test_whole_numbers_under_another_name_are_a_target_and_empty_lines_may_follow_a_record(read, gap):
    assert read(sdf("acid", IDS).replace("$$$$\n", f"$$$$\n{gap}"), "a.sdf").targets.tolist() == IDS


@pytest.mark.parametrize("header", ["", "SMILES Name logS\n"])
@pytest.mark.parametrize("missing", ["", "NA", "nan"])
def test_names_with_spaces_and_a_missing_value_lose_no_other_target(read, header, missing):
    data = read(smi(lambda k: f"{'ethyl ' * (k % 2)}m{k} {VALUES[k] if k else missing}", header), "a.smi")
    assert (data.targets.tolist(), data.names[:2]) == (VALUES[1:], ["ethyl m1", "m2"])


@pytest.mark.parametrize("header", ["", "SMILES Name logS\n"])
@pytest.mark.parametrize("name", [lambda k: f"PCB {IDS[k]}", lambda k: f"PCB {k}" if k < 3 else f"m{k}"])
def test_the_end_of_a_name_never_stands_in_for_a_missing_value(read, header, name):
    with refused(f"where the name ends in line {3 + bool(header)}"):
        read(smi(lambda k: f"{name(k)} {'' if k == 2 else VALUES[k]}", header), "a.smi")
    assert read(smi(lambda k: f"{name(k)} {VALUES[k]}", header), "a.smi").targets.tolist() == VALUES


@pytest.mark.parametrize(("field", "weight"), [("real", "0,5"), ("real", "0.05D+01"), ("integer", "0.5")])
def test_a_weight_below_one_is_an_edge(read, field, weight):
    text = f"%%MatrixMarket matrix coordinate {field} symmetric\n4 4 3\n2 1 {weight}\n3 2 0\n4 3 2\n"
    assert read(text, "a.mtx").edges.tolist() == [[0, 1], [2, 3]]


def table(columns):
    return pd.DataFrame(NUMBERS, columns=columns).assign(target=VALUES).to_csv(index=False)


@pytest.mark.parametrize("kind", [None, "rows"])
@pytest.mark.parametrize(
    ("columns", "features"),
    [
        ([f"{place} bid" for place in ("1st", "2nd", "3rd", "4th", "5th", "6th")], ("bid",)),
        (["Bid", *(f"Bid.{k}" for k in range(1, 6))], ("Bid",)),
        (["Bid", *(f"Bid {k}" for k in range(2, 7))], ("Bid",)),
        ([f"Bid {k} ($)" for k in range(6)], ("Bid ($)",)),
        ([f"PM2.5_{k}" for k in range(6)], ("PM2.5",)),
        ([f"e{k}_f{j}" for k in (1, 2, 3) for j in (1, 2)], ("e f1", "e f2")),
        ([f"f{j}_e{k}" for k in (1, 2, 3) for j in (1, 2)], ("f1_e", "f2_e")),
    ],
)
def test_every_numbered_column_is_read_in_its_place(read, columns, features, kind):
    data = read(table(columns), kind=kind)
    assert (data.outline.features, data.x.view(12, 6).tolist()) == (features, NUMBERS.tolist())


def test_chosen_columns_correct_the_guess_and_predict_reads_them_alike(read, tmp_path):
    assert read(table(["Bid", "Bid.1", *"abcd"]), features=["Bid", "Bid.1"]).sizes.tolist() == [2] * 12
    columns = np.array([[f"a{j}_b{k}" for k in (1, 2, 3)] for j in (1, 2)])
    run = train(read(table(columns.ravel()), features=columns.T.ravel().tolist()), "deepsets", steps=1)
    assert run.task.read(tmp_path / "data.csv").x.tolist() == NUMBERS.reshape(12, 2, 3).swapaxes(1, 2).tolist()


@pytest.mark.parametrize(
    "cell", [np.array2string, lambda row: ";".join(map(str, row)), lambda row: " ".join(map(with_comma, row))]
)
def test_several_numbers_in_a_cell_are_a_set_unless_a_column_groups_the_rows(read, tmp_path, cell):
    frame = pd.DataFrame({"values": list(map(cell, NUMBERS)), "label": ["no"] * 6 + ["yes"] * 6})
    run = train(read(frame.to_csv(index=False)), "deepsets", steps=1)
    assert run.task.read(tmp_path / "data.csv").x.squeeze(2).tolist() == NUMBERS.tolist()
    assert read(frame.assign(patient=np.arange(12) // 3).to_csv(index=False)).sizes.tolist() == [3] * 4


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("bags.arff", "0.0,-1.5,0.0", "0,0,-1,5,0,0", "bag 1 holds '0,0,-1,5,0,0', but the header names 3 values"),
        ("bags.arff", "0.0,-1.5,0.0", "0.0,-1.5", "bag 1 holds '0.0,-1.5', but"),
        ("bags.arff", '",0\n', '",0,5\n', "row 1 holds .* but the header names 3 values"),
        ("mesh.ply", "float y", "flaot y", "the line 'property flaot y' of its header is damaged"),
        ("mesh.ply", "vertex 4", "vertex four", "the line 'element vertex four'"),
        ("mesh.ply", "float y", "float w", "its header lacks the line with 'y'"),
    ],
)
def test_a_damaged_line_is_named(read, name, old, new, message):
    with refused(message):
        read(FORMS[name][0]().decode().replace(old, new, 1), name)


def test_matlab_variables_that_cannot_be_read_are_named(read):
    bags = np.array([NUMBERS[:2], NUMBERS[:3]], object)
    with refused("'train_bags' and 'test_bags' each hold bags"):
        read(saved(scipy.io.savemat, {"train_bags": bags, "test_bags": bags}), "a.mat")
    with refused("only structs, 'x'"):
        read(saved(scipy.io.savemat, {"x": {"data": NUMBERS}}), "a.mat")


def test_every_possible_target_is_named_in_full(read):
    names = [f"measured log solubility in mols per litre, method {letter}" for letter in "abcdefgh"]
    with refused(".*".join(names)):
        read(pd.DataFrame({"smiles": SMILES} | dict.fromkeys(names, VALUES)).to_csv(index=False))
