"""A file that can be read in two ways gives the clean file's result, or a message. Ordinary files are still read."""

import struct

import numpy as np
import pandas as pd
import pytest

from forms import SMILES
from support import refused

NAMES = ["methanol", "ethanol", "propyl alcohol", *(f"{letter}-isomer" for letter in "abcdefghi")]
DECIMALS = [f"{k * k / 7 - 4:.2f}" for k in range(12)]
SHORTEST = ["0.5", "-3", "2.25", "14", "-1.125", "3", "7.5", "0", "-2.75", "11.5", "4.2", "8.75"]
COUNTS = ["0", "1", "3", "12", "2", "40", "0", "7", "250", "1", "5", "0"]
LAYOUTS = {
    "bare": lambda k: SMILES[k],
    "names": lambda k: f"{SMILES[k]} {NAMES[k]}",
    "ids": lambda k: f"{SMILES[k]} ZINC{k}",
    "values": lambda k: f"{SMILES[k]} {NAMES[k]} {DECIMALS[k]}",
    "only values": lambda k: f"{SMILES[k]} {DECIMALS[k]}",
    "tabs": lambda k: f"{SMILES[k]}\t{NAMES[k]}\t{DECIMALS[k]}",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("title", ["NO donors", "CNS drugs of 2020", "CO library", "NO screen\n", "CNS\n"])
def test_a_title_that_is_a_smiles_string_is_no_molecule(read, layout, title):
    text = "\n".join(map(LAYOUTS[layout], range(12)))
    with refused("line 1, .* may be a title or a molecule"):
        read(f"{title}\n{text}", "a.smi")
    assert read(text, "a.smi").chemistry.smiles == read(f"# {title}\n{text}", "a.smi").chemistry.smiles == SMILES


@pytest.mark.parametrize("layout", ["bare", "ids", "only values", "tabs"])
def test_the_layout_shows_a_title_whose_words_do_not(read, layout):
    with refused("may be a title"):
        read("\n".join(["NO screen", *map(LAYOUTS[layout], range(12))]), "a.smi")


def molecules(header, names, values):
    return header + "\n".join(" ".join(row).strip() for row in zip(SMILES, names, values, strict=True))


@pytest.mark.parametrize("header", ["", "smiles name target\n"])
@pytest.mark.parametrize("names", [NAMES, [name.replace(" ", "-") for name in NAMES]], ids=["spaces", "words"])
@pytest.mark.parametrize("values", [DECIMALS, SHORTEST, ["0", "1"] * 6], ids=["decimals", "shortest", "classes"])
def test_the_number_in_a_lone_name_is_no_target(read, header, names, values):
    assert read(molecules(header, names, values), "a.smi").targets.tolist() == pytest.approx(list(map(float, values)))
    values = [value for value in values if value != "14"] + ["1.5"] * ("14" in values)
    with refused("where the name ends"):
        read(molecules(header, [*names[:11], "Aroclor® 1254"], [*values[:11], ""]), "a.smi")
    with refused(f"where the name ends in line {12 + bool(header)}"):
        read(molecules(header, [*names[:11], "Aroclor 1254"], [*values[:11], ""]), "a.smi")


def test_a_class_after_a_space_is_no_part_of_the_name(read):
    text = molecules("", [f"m{k}" for k in range(12)], ["active", "inactive"] * 6)
    with refused("where the name ends"):
        read(text, "a.smi")
    assert read(text.replace(" ", "\t"), "a.smi").targets.tolist() == [0, 1] * 6


@pytest.mark.parametrize("layout", ["ids", "only values"])
def test_molecules_in_a_txt_file_are_no_edges(read, layout):
    text = "\n".join(map(LAYOUTS[layout], range(12)))
    found, clean = read(text, "a.txt"), read(text, "a.smi")
    assert (found.names, str(found.targets)) == (clean.names, str(clean.targets))


def test_a_large_count_among_counts_is_a_target(read):
    assert read(molecules("", NAMES, COUNTS), "a.smi", problem="regression").targets.tolist() == list(map(int, COUNTS))


def elements(**columns):
    numbers = np.random.default_rng(0).integers(1, 99, size=(24, 2)) / 4 + 0.125
    return pd.DataFrame({"set": np.arange(24) // 3, "u": numbers[:, 0], "v": numbers[:, 1], **columns}).astype(object)


def spaced(frame):
    return "".join(f"{line.rstrip()}\n" for line in frame.to_csv(sep=" ", index=False).splitlines())


@pytest.mark.parametrize("labels", [[0, 1], [0.5, 2.5], ["no", "yes"]])
@pytest.mark.parametrize("column", ["u", "v"])
@pytest.mark.parametrize("choices", [{}, {"targets": range(8), "features": ["u", "v"]}], ids=["own", "given"])
def test_a_gap_never_moves_the_target_into_a_feature(read, labels, column, choices):
    frame = elements(label=np.repeat(labels, 12))
    frame.loc[4, column] = ""
    with refused("row 6 has too few cells"):
        read(spaced(frame), "a.txt", **choices)


@pytest.mark.parametrize(
    "frame",
    [
        elements(target=[k / 2 if k % 3 == 0 else "" for k in range(24)]),
        elements(label=["no"] * 12 + ["yes"] * 9 + [""] * 3),
        elements(label=["no"] * 12 + ["yes"] * 12, note=["checked", "", "", "", "", ""] * 4),
        pd.DataFrame([["ab"[k % 2], k + 0.5, 1.25, 9.5 if k % 4 else ""] for k in range(12)]).set_axis(
            ["label", "bid1", "bid2", "bid3"], axis=1
        ),
    ],
    ids=["a target once", "no target", "a note", "smaller sets"],
)
def test_rows_that_plainly_lack_their_last_cells_are_read_as_with_commas(read, frame):
    choices = {"features": ["u", "v"]} if "u" in frame else {}
    clean = read(frame.to_csv(index=False), **choices)
    assert read(spaced(frame), "a.txt", **choices).outline.checksum == clean.outline.checksum


def test_two_spaces_show_a_gap_among_sets_of_several_sizes(read):
    with refused("row 3 has too few cells"):
        read("name target bid1 bid2 bid3\na 1.5 2.5 3.5 4.5\nb  2.5 3.5 4.5\nc 2.5 1.5 0.5 3.5\n", "a.txt")


SETS = np.random.default_rng(0).integers(40, size=(12, 3, 2)) / 4


def rows(pattern, by_feature):
    places = sorted(np.ndindex(3, 2), key=lambda place: place[::-1] if by_feature else place)
    columns = {pattern.format(e=e + 1, f=f + 1): SETS[:, e, f] for e, f in places}
    return pd.DataFrame(columns).assign(label=["no", "yes"] * 6).to_csv(index=False)


@pytest.mark.parametrize("by_feature", [False, True])
@pytest.mark.parametrize("pattern", ["e{e}_f{f}", "f{f}_e{e}", "Point {e} x{f}", "cell{e}.dim{f}", "feature{f}_{e}"])
def test_the_words_say_which_number_counts_the_elements_in_any_order(read, pattern, by_feature):
    assert read(rows(pattern, by_feature)).x.view(12, 3, 2).tolist() == SETS.tolist()


def test_without_such_words_the_names_and_the_order_must_agree(read):
    assert read(rows("x{e}_{f}", by_feature=False)).x.view(12, 3, 2).tolist() == SETS.tolist()
    with refused("do not show which of their numbers counts the elements"):
        read(rows("x{e}_{f}", by_feature=True))
    chosen = [f"x{e + 1}_{f + 1}" for e, f in np.ndindex(3, 2)]
    assert read(rows("x{e}_{f}", by_feature=True), features=chosen).x.view(12, 3, 2).tolist() == SETS.tolist()


@pytest.mark.parametrize("line", ["{smiles},{label}", "{label}\t{smiles}", "{smiles};{label}"])
def test_a_table_without_a_header_keeps_its_first_molecule(read, line):
    text = "\n".join(line.format(smiles=each, label=("active", "inert")[k % 2]) for k, each in enumerate(SMILES))
    for header in ("", line.format(smiles="molecule", label="effect"), line.format(smiles="S", label="target")):
        data = read(f"{header}\n{text}")
        assert (data.chemistry.smiles, data.targets.tolist()) == (SMILES, [0, 1] * 6)


@pytest.mark.parametrize(
    ("comment", "labels", "elements"),
    [("", "O1 H1 H2", ["H", "O"]), ("Atoms. Timestep: 0", "2 1 1", ["type 1", "type 2"]), ("", "2 1 1", ["H", "He"])],
)
def test_a_number_in_the_label_of_an_atom_makes_no_element(read, comment, labels, elements):
    data = read(f"3\n{comment}\n" + "".join(f"{each} {k} 0 1\n" for k, each in enumerate(labels.split())), "a.xyz")
    assert data.outline.features == (*(f"element={each}" for each in elements), "x", "y", "z")
    assert data.x[:, :2].tolist() == [[0, 1], [1, 0], [1, 0]]


def test_arff_may_quote_only_the_values_that_need_it(read):
    text = """@relation r
        @attribute id {a,'b, c',d}
        @attribute bag relational
        @attribute size numeric
        @attribute 'its colour' {red,'light blue'}
        @end bag
        @attribute class {élevé,'no risk'}
        @data
        a,"7,red\\n2,'light blue'\\n",élevé
        'b, c','3,\\'light blue\\'','no risk'
        d, "4, red", élevé"""
    data = read(text, "a.arff")
    assert (list(data.names), data.sizes.tolist()) == (["a", "b, c", "d"], [2, 1, 1])
    assert [data.outline.classes[each] for each in data.targets] == ["élevé", "no risk", "élevé"]
    assert data.x.tolist() == [[7, 0, 1], [2, 1, 0], [3, 1, 0], [4, 0, 1]]
    with refused("bag 3 holds 'green', which the header does not list"):
        read(text.replace("4, red", "4, green"), "a.arff")


@pytest.mark.parametrize(("name", "order"), [("little", "<"), ("big", ">")])
def test_binary_ply_may_mix_triangles_and_squares(read, name, order):
    header = (
        f"ply\nformat binary_{name}_endian 1.0\ncomment from ascii\nelement vertex 4\nproperty float x\n"
        "property float y\nproperty float z\nelement face 2\nproperty list uint16 int vertex_indices\nend_header\n"
    )
    content = header.encode() + struct.pack(f"{order}12fH3iH4i", *range(12), 3, 0, 1, 2, 4, 0, 1, 2, 3)
    assert read(content, "a.ply").x.flatten().tolist() == list(range(12))
    for damaged in (content[:-4], content.replace(b"vertex 4", b"vertex 3")):
        with refused("its header announces .* bytes"):
            read(damaged, "a.ply")
