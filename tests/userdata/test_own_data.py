"""Readers of users' sets. Every form of one small table must give the same numbers, which are spelt out here."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from permlab import read_data
from permlab.userdata import limits
from permlab.userdata.facts import facts_of
from support import refused

CLEAN = "set,x,y,target\na,1.5,1200.25,yes\na,-2.25,3,yes\nb,0.125,4500,no\nb,3,0.5,no\nb,7,8,no\n"
X = [[1.5, 1200.25], [-2.25, 3], [0.125, 4500], [3, 0.5], [7, 8]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SHAPES = ["ring", "ring", "rnig", *(["cross"] * 3 + ["ring"] * 3) * 6]
MISTYPED = "set,x,shape\n" + "".join(f"{k // 3},{k % 7 / 4},{shape}\n" for k, shape in enumerate(SHAPES))
FRAME = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture
def read(tmp_path):
    def read(content, name="sets.csv", **choices):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / name, **choices)

    return read


def numbers(data):
    return data.x.tolist(), data.sizes.tolist(), data.targets.tolist(), data.outline.classes


def saved(save, *arguments, **named):
    file = io.BytesIO()
    save(file, *arguments, **named)
    return file.getvalue()


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200").replace("4500", "4.500"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\nb,3", "\n\n \t \n,,,\nb,3") + ",,,\n",
    "title": "Results, March\n\n" + GERMAN,
    "title as Excel saves it": "Results,,,\n,,,\n" + CLEAN,
    "headers in another case": CLEAN.replace("set,x,y,target", " Set ID , X , Y ,TARGET "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,9.375,5711.75,\n",
    "rows that are not adjacent": "\n".join(CLEAN.splitlines()[i] for i in (0, 1, 3, 4, 2, 5)),
    "target stated once": CLEAN.replace("3,yes", "3,").replace("5,no", "5,").replace("8,no", "8,"),
    "pandas index": FRAME.to_csv(),
    "no header": CLEAN.split("\n", 1)[1],
    "other names": CLEAN.replace("set,x,y,target", "patient,dose,y,recovered"),
    "a target that could name sets": CLEAN.replace("set,x,y,target", "sample,x,y,group"),
    "class in another case": CLEAN.replace("8,no", "8,No."),
    "that, under any name": CLEAN.replace("8,no", "8,No.").replace("target", "recovered"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_people_save_it_gives_the_clean_numbers(read, form):
    text = FORMS[form].replace("no", "nay").replace("No", "Nay")
    assert numbers(read(text)) == (X, [2, 3], [1, 0], ("nay", "yes"))


def test_every_format_gives_the_same_numbers(read):
    def workbook(file):
        with pd.ExcelWriter(file, engine="openpyxl") as book:
            pd.DataFrame({"About": ["made up"]}).to_excel(book, sheet_name="Notes")
            FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)

    padded = np.array([[*X[:2], [np.nan] * 2], X[2:]])
    labels, columns = np.array(["yes", "no"]), {name: np.array(FRAME[name].tolist()) for name in FRAME}
    found = [
        read_data(FRAME),
        read(saved(workbook), "a.XLSX"),
        read(saved(FRAME.set_index("set").to_parquet), "a.parquet"),
        read(saved(np.savez, x=np.nan_to_num(padded), y=labels, mask=~np.isnan(padded[..., 0])), "a.npz"),
        read(saved(np.savez, np.nan_to_num(padded), labels, sizes=[2, 3]), "a.npz"),
        read(saved(np.savez, **columns), "a.npz"),
        read(saved(np.save, padded), "a.npy", targets=labels),
        read(saved(np.save, np.rec.fromarrays(columns.values(), names=list(columns))), "a.npy"),
    ]
    assert [numbers(data) for data in found] == [(X, [2, 3], [1, 0], ("no", "yes"))] * len(found)
    table = np.column_stack([[5, 5, 9, 9, 9], X, [1, 1, 0, 0, 0]])
    assert numbers(read(saved(np.save, table), "a.npy")) == (X, [2, 3], [1, 0], ("0", "1"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-2.25", ""), "row 3 of column 'x' has no value"),
        (CLEAN.replace("-2.25", "n/a"), "row 3 of column 'x' has no value"),
        ("Title\n\n" + CLEAN.replace("-2.25", "#DIV/0!"), "row 5 of column 'x' holds '#DIV/0!', which is not a number"),
        (CLEAN.replace("-2.25", "inf"), "too large"),
        (CLEAN.replace("8,no", "8,yes"), "varies within set 'b': row 6 of column 'target' holds 'yes', after 'no'"),
        (CLEAN.replace("b,3", ",3"), "row 5 of column 'set' is empty"),
        (CLEAN.replace(".", ","), "row 2 has more cells than the header.*decimal commas"),
        ("set;x;target\na;1,234;1\na;5;1\n", "'1,234', where the comma may mark decimals or thousands"),
        ("set,x,p,q\na,1,1,5\na,2,1,5\nb,3,2,6\nb,5,2,6\n", "any of the columns 'p' and 'q' could be the target"),
        ("a,b,c\n1,2,3\n4,5,6\n", "which set a row belongs to"),
        (CLEAN.replace("x,y", "x,x"), "several columns are named 'x'"),
        (CLEAN.replace("yes", "sí").encode("cp1252"), "not UTF-8 text.*save it as UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8 text"),
        ("set,x,target\n", "no rows of data"),
        ("", "it is empty"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, message):
    with refused(f"in sets.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("set;x;target\na;1.200;1\na;2.500;1\n", "point in '1.200' is read as a decimal mark"),
        ("set,x,label,copy\na,1,0,n\na,3,0,n\nb,2,1,y\n", "constant within each example: 'copy'"),
        (MISTYPED, "constant within nearly every example: see row 4 of column 'shape'"),
        (CLEAN.replace("b,3", "B,3"), "'b' and 'B' are read as different"),
        ("set,x\n" + "".join(f"{k},5\n" for k in [*range(9), "#REF!"]), "holds numbers, and also '#REF!'"),
        ("set,x,mass\n" + "".join(f"a,{k % 2},{k * k} kg\n" for k in range(12)), "without their unit 'kg'"),
        (CLEAN.replace(",yes", ","), "for having no target: 1 of 2 sets"),
        (CLEAN.replace("yes", "NA").replace("no", "0"), "for having no target: 1 of 2 sets"),
    ],
)
def test_a_doubtful_reading_gets_a_note(read, content, note):
    assert note in " ".join(read(content).notes)
    assert read(CLEAN).notes == ()


def test_each_guess_can_be_corrected(read):
    text = "set;pair;x;p;q\na;u;1,234;1;5\na;u;2,000;1;5\na;v;3,500;2;6\na;v;4,250;2;6\n"
    choices = {"set_column": "PAIR", "target": "q", "features": ["x"]}
    assert numbers(read(text, **choices, decimal="point")) == (
        [[1234], [2000], [3500], [4250]],
        [2, 2],
        [0, 1],
        ("5", "6"),
    )
    data = read(text, **choices, decimal="comma", problem="regression")
    assert numbers(data) == ([[pytest.approx(1.234)], [2], [3.5], [4.25]], [2, 2], [5, 6], ())
    with refused("unknown target 'qq' .did you mean 'q'"):
        read(text, set_column="pair", target="qq")


def test_the_set_column_is_the_finest_that_holds_a_target():
    rows = np.arange(24)
    frame = pd.DataFrame({"group": rows // 12, "id": rows % 3 + 5, "sample": rows // 3, "x": np.sin(rows)})
    assert (read_data(frame).outline.set_column, read_data(frame).outline.target) == ("sample", "group")
    frame = pd.DataFrame({"rise": rows // 3 / 4, "x": np.sin(rows), "week": rows // 3})
    assert (read_data(frame).outline.set_column, read_data(frame).outline.target) == ("week", "rise")


def test_text_becomes_one_feature_a_value_and_what_would_leak_the_order_is_left_out():
    frame = pd.DataFrame({"set": np.arange(30) // 3, "position": np.arange(30) % 3, "atom": ["Na", "Co", "CO"] * 10})
    data = read_data(frame.assign(name=[f"n{i}" for i in range(30)], label=frame["set"] % 2))
    assert data.outline.features == ("atom=CO", "atom=Co", "atom=Na")
    assert data.x[:3].tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]
    assert ["'position'" in data.notes[0], "'name'" in data.notes[1]] == [True, True]
    assert read_data(frame, features=["position"]).outline.features == ("position",)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_a_pickle_is_never_loaded(read, tmp_path, name, save):
    with refused("pickled Python objects"):
        read(saved(save, np.array([Trap(tmp_path / "sprung")])), name)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy", ".npz", ".graphml", ".g6", ".zip", ".edges", ".pkl"])
def test_a_file_that_is_not_what_its_name_says_gets_a_message(read, suffix):
    with refused(f"in a{suffix}: "):
        read("set,x,y,target\n1,2,3,4\n", "a" + suffix)


def test_each_limit_refuses(read, monkeypatch):
    with refused("6,001 elements in set '1', and the limit is 6,000"):
        read(saved(np.save, np.zeros((1, 6001))), "a.npy")
    monkeypatch.setattr(limits, "MAX_MEGABYTES", 1)
    with refused("2 MB, and the limit is 1"):
        read(CLEAN + "\n" * 10**6)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(3 * 10**6))
    for name in ("a.xlsx", "a.npz", "a.zip"):
        with refused("3 MB when unpacked"):
            read(packed.getvalue(), name)
    monkeypatch.setattr(limits, "MAX_CELLS", 15)
    for name, content in {"a.csv": CLEAN, "a.xlsx": saved(FRAME.to_excel), "a.pq": saved(FRAME.to_parquet)}.items():
        with refused("cells, and the limit is 15"):
            read(content, name)


def test_the_facts_equal_a_count_by_hand(read):
    random = np.random.default_rng(0)
    x, y = random.integers(4, size=(300, 3, 2)), random.integers(2, size=300)
    facts = facts_of(read(saved(np.savez, x=x, y=y), "a.npz"))
    sets = [sorted(map(tuple, points)) for points in x.tolist()]
    assert facts.with_duplicates == sum(len(set(points)) < 3 for points in sets)
    assert facts.with_ties == sum(any(len(set(values)) < 3 for values in zip(*p, strict=True)) for p in sets)
    assert facts.repeated == sum(sets.index(points) < i for i, points in enumerate(sets)) > 0
    assert facts.conflicting == sum(y[sets.index(points)] != y[i] for i, points in enumerate(sets))
    assert (facts.sorted_by, facts.sorted_by_target) == ((), False)

    x[..., 1] = -np.sort(-x[..., 1])
    facts = facts_of(read(saved(np.savez, x=x, y=np.sort(y)), "a.npz"))
    assert [(found.by, found.direction, found.share) for found in facts.sorted_by] == [("x2", "descending", 1)]
    assert facts.sorted_by_target
    assert facts_of(read(saved(np.save, random.random((200, 2))), "a.npy")).sorted_by == ()  # half are, by chance
