"""Tables with a set in each row, and a round trip of random sets through every layout."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
import scipy.io

from forms import saved, spaced, zipped
from permlab import load_run, train
from support import refused

BIDS = np.random.default_rng(0).integers(40, size=(12, 3)) / 4
LABELS = ["no"] * 6 + ["yes"] * 6


def table(columns, **others):
    return pd.DataFrame(BIDS, columns=columns).assign(**others).to_csv(index=False)


@pytest.mark.parametrize("pattern", ["Bid {}", "x{}", "Reading {}", "dose_{}_mg", "{}", "y{}"])
@pytest.mark.parametrize("target", ["y", "sold"])
def test_numbered_columns_are_the_elements_whatever_they_are_called(read, pattern, target):
    data = read(table([pattern.format(k) for k in (1, 2, 3)], id=list("abcdefghijkl"), **{target: LABELS}))
    assert (data.x.view(12, 3).tolist(), data.targets.tolist()) == (BIDS.tolist(), [0] * 6 + [1] * 6)
    assert data.names == list("abcdefghijkl")


def test_several_families_are_the_features_of_each_element(read):
    data = read("x1,y1,x2,y2,x3,y3,label\n1,5,3,9,,,a\n2,4,8,7,6,0,b\n")
    assert (data.x.tolist(), data.sizes.tolist()) == ([[1, 5], [3, 9], [2, 4], [8, 7], [6, 0]], [2, 3])


def test_short_rows_below_numbered_columns_are_no_baskets(read):
    data = read("Card 1,Card 2,Card 3\nace\nking,ace\nace,jack,king\njack,king\n")
    assert (data.sizes.tolist(), data.outline.features) == ([1, 2, 3, 2], ("Card=ace", "Card=jack", "Card=king"))


@pytest.mark.parametrize("name", ["set", "patient"])
def test_numbered_columns_are_features_where_another_column_groups_the_rows(read, name):
    text = table(["x1", "x2", "x3"], **{name: np.arange(12) // 3}, label=LABELS)
    assert (read(text).x.tolist(), len(read(text))) == (BIDS.tolist(), 4)
    assert read(text, kind="rows").sizes.tolist() == [3] * 12


def test_with_targets_from_elsewhere_a_last_column_that_comes_in_runs_names_the_sets(read):
    assert read(table(["x1", "x2", "x3"], patient=LABELS), targets=[0, 1]).sizes.tolist() == [6, 6]


def test_a_correction_chooses_the_columns_and_predict_uses_it_again(read, tmp_path):
    text = table(["Mon", "Tue", "Wed"], label=["a", "b"] * 6)
    with refused("choose the kind 'rows'"):
        read(text)
    assert read(text, kind="rows").x.view(12, 3).tolist() == BIDS.tolist()
    data = read(text, kind="rows", features=["Mon", "Wed"])
    assert data.x.view(12, 2).tolist() == BIDS[:, ::2].tolist()
    train(data, "deepsets", steps=2).save(tmp_path / "run")
    run = load_run(tmp_path / "run")
    assert run.task.read(tmp_path / "data.csv").x.squeeze(2).tolist() == BIDS[:, ::2].tolist()


def test_a_new_table_may_have_more_numbered_columns(read):
    run = train(read(table(["Bid 1", "Bid 2", "Bid 3"], label=LABELS)), "deepsets", steps=2)
    new = pd.DataFrame([[4.0, 1.0, 3.0, 8.0]], columns=[f"Bid {k}" for k in range(1, 5)])
    assert run.task.read(new).x.tolist() == [[[4], [1], [3], [8]]]


def delimited(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def long_rows(sets, labels):
    return [["set", "item", "label"], *([k, item, labels[k]] for k, items in enumerate(sets) for item in items)]


def wide_rows(sets, labels, name="card"):
    header = [f"{name} {place}" for place in range(1, 6)]
    return [[*header, "label"], *([*items, *[""] * (5 - len(items)), labels[k]] for k, items in enumerate(sets))]


def frame(sets, labels):
    return pd.DataFrame({"things": sets, "label": labels})


def workbook(rows):
    return saved(pd.DataFrame(rows).to_excel, header=False, index=False)


TEXT_LAYOUTS = {
    "long.csv": lambda *data: delimited(long_rows(*data)),
    "long-semicolons.csv": lambda *data: delimited(long_rows(*data), ";"),
    "long.tsv": lambda *data: delimited(long_rows(*data), "\t"),
    "long.xlsx": lambda *data: workbook(long_rows(*data)),
    "wide.csv": lambda *data: delimited(wide_rows(*data)),
    "wide-items.csv": lambda *data: delimited(wide_rows(*data, "item")),
    "wide.xlsx": lambda *data: workbook(wide_rows(*data)),
    "lists.csv": lambda *data: frame(*data).to_csv(index=False),
    "lists.parquet": lambda *data: frame(*data).to_parquet(),
    "lists.json": lambda *data: frame(*data).to_json(),
    "lists.jsonl": lambda *data: frame(*data).to_json(orient="records", lines=True),
    "array.jsonl": lambda *data: json.dumps(frame(*data).to_dict("records"), indent=1),
    "baskets.csv": lambda sets, _: delimited(sets),
}
PIECES = ("tea", "rye bread", ",", ", ", '"', "'", "\n", ";", "7", "1,5", "2.50", "é", "|", "#", "[a]")


def random_sets(seed):
    generator = np.random.default_rng(seed)
    items = [f"w{k}{''.join(generator.choice(PIECES, 3))}z" for k in range(8)]
    sets = [[items[place] for place in generator.integers(8, size=size)] for size in generator.integers(1, 6, 15)]
    return sets, ["no", "yes", *map(str, generator.choice(["no", "yes"], 13))]


@pytest.mark.parametrize("name", TEXT_LAYOUTS)
def test_random_sets_of_texts_come_back_as_they_were_written(read, name):
    """A model's features have single spaces in their names, where a text has a line break."""
    for seed in range(12):
        sets, labels = random_sets(seed)
        data = read(TEXT_LAYOUTS[name](sets, labels), name, targets=labels if name == "baskets.csv" else None)
        items = [feature.partition("=")[2] for feature in data.outline.features]
        found = [[items[place] for place in part.argmax(1)] for part in data.x.split(data.sizes.tolist())]
        assert found == [[" ".join(item.split()) for item in each] for each in sets], seed
        assert [data.outline.classes[target] for target in data.targets] == labels, seed


def arff(sets, labels):
    header = "@relation r\n@attribute b relational\n" + "".join(f"@attribute {axis} real\n" for axis in "xyz")
    bags = (delimited(points).strip().replace("\r\n", "\\n") for points in sets)
    return f"{header}@end b\n@attribute class {{0,1}}\n@data\n" + delimited(zip(bags, labels, strict=True))


def stacked(sets, labels):
    return {"x": np.concatenate(sets), "bag": np.repeat(range(len(sets)), list(map(len, sets))), "y": labels}


def meshes(suffix, header):
    def write(sets, labels):
        return zipped({f"{labels[k]}/{k}{suffix}": header.format(len(x)) + spaced(x) for k, x in enumerate(sets)})

    return write


PLY = "ply\nformat ascii 1.0\nelement vertex {}\nproperty double x\nproperty double y\nproperty double z\nend_header\n"
NUMBER_LAYOUTS = {
    "a.arff": arff,
    "a.mat": lambda *data: saved(scipy.io.savemat, stacked(*data)),
    "a.npz": lambda *data: saved(np.savez, **stacked(*data)),
    "a.extxyz": lambda sets, labels: "".join(
        f"{len(x)}\nProperties=pos:R:3 label={labels[k]}\n{spaced(x)}" for k, x in enumerate(sets)
    ),
    "xyz.zip": meshes(".xyz", ""),
    "ply.zip": meshes(".ply", PLY),
    "off.zip": meshes(".off", "OFF\n{} 0 0\n"),
}


@pytest.mark.parametrize("name", NUMBER_LAYOUTS)
def test_random_sets_of_points_come_back_as_they_were_written(read, name):
    for seed in range(5):
        generator, labels = np.random.default_rng(seed), [0] * 6 + [1] * 6
        sets = [
            generator.normal(size=(size, 3)) * 10.0 ** generator.integers(-6, 6)
            for size in generator.integers(1, 6, 12)
        ]
        data = read(NUMBER_LAYOUTS[name]([x.tolist() for x in sets], labels), name)
        assert data.x.tolist() == np.concatenate(sets).astype(np.float32).tolist(), seed
        assert (data.sizes.tolist(), data.targets.tolist()) == (list(map(len, sets)), labels), seed
