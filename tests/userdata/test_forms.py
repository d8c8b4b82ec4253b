"""Files as people save them: each kind of cell that was once misread, and each form of sets and graphs."""

import gzip
import io
import json
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from forms import FORMS, WITHOUT_TARGETS
from permlab import load_run, read_data, train
from permlab.cli import app
from support import refused


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)


def table(header, row, sets=12, size=2):
    return "\n".join([header, *(row(s, s * size + k) for s in range(sets) for k in range(size))]) + "\n"


def test_prices_and_shares_are_numbers(read):
    prices = read(table("set,x,target", lambda s, k: f'{s},{k % 5},"${1000 + s * s:,}.50"'))
    assert (prices.outline.classes, prices.targets[:3].tolist()) == ((), [1000.5, 1001.5, 1004.5])
    shares = read(table("set,share,label", lambda s, k: f"{s},{k * k % 100}%,{s % 2}"))
    assert shares.x[:4, 0].tolist() == pytest.approx([0, 0.01, 0.04, 0.09])


def test_digits_with_underscores_are_names_also_inside_gzip(read):
    text = table("set,well,label", lambda s, k: f"{s},{('3_14', '31_4', '1_1')[k % 3]},{s % 2}")
    for data in (read(text), read(gzip.compress(text.encode()), "data.csv.gz"), read(text, "wells.data")):
        assert set(data.outline.features) == {"well=3_14", "well=31_4", "well=1_1"}


@pytest.mark.parametrize("missing", ["NA", "", "?", "nan"])
def test_a_missing_label_is_no_class(read, missing):
    data = read(table("set,x,label", lambda s, k: f"{s},{k * k},{missing if s == 4 else 'ab'[s % 2]}"))
    assert (data.outline.classes, len(data)) == (("a", "b"), 11)
    assert "1 of 12 sets" in " ".join(data.notes)


def test_the_finer_of_two_nested_columns_names_the_sets_or_both_are_named(read):
    text = table("mouse,group,weight,outcome", lambda s, k: f"M{s},G{s // 4},{k * k},{s % 2}")
    assert (read(text).outline.set_column, len(read(text))) == ("mouse", 12)
    with refused("either 'sample' or 'mouse'"):
        read(table("mouse,sample,weight,outcome", lambda s, k: f"M{s},G{s // 4},{k * k},{s // 4 % 2}"))


def test_merged_cells_are_carried_down(read):
    data = read(table("set,x,label", lambda s, k: f",{k * k}," if k % 3 else f"{s},{k * k},{s % 2}", size=3))
    assert data.sizes.tolist() == [3] * 12 and "carried down" in data.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        table('"set" "x" "label"', lambda s, k: f'"{k + 1}" {s} {k * k} {s % 2}'),
        table("# set x label", lambda s, k: f"{s:e} {k * k:e} {s % 2:e}"),
    ],
    ids=["R", "savetxt"],
)
def test_the_tables_of_r_and_numpy_are_read(read, text):
    data = read(text, "data.txt")
    assert (data.x[:, 0].tolist(), data.targets.tolist()) == ([k * k for k in range(24)], [0, 1] * 6)


@pytest.mark.parametrize(
    ("name", "text", "nodes", "edges"),
    [
        ("a.edges", "id1,id2\n5,6\n6,7\n", 3, 2),
        ("a.edges", "San Jose\tLas Vegas\nLas Vegas\tReno\n", 3, 2),
        ("a.csv", "source,target\nNull,NA\nNA,Nan\n", 3, 2),
    ],
)
def test_headers_spaces_and_odd_names_in_lists_of_edges(read, name, text, nodes, edges):
    data = read(text, name)
    assert (data.sizes.tolist(), len(data.edges)) == ([nodes], edges)


def test_large_offsets_keep_their_digits_in_features_and_targets_and_in_a_stored_run(tmp_path):
    seconds = np.random.default_rng(0).integers(60, size=(200, 3))
    frame = pd.DataFrame({"set": np.arange(200).repeat(3), "time": 1_700_000_000 + seconds.ravel()})
    frame["target"] = -7_600_000_000.0 + seconds.sum(1).repeat(3) / 10
    train(frame, "deepsets", steps=150, width=16).save(tmp_path / "run")
    errors = load_run(tmp_path / "run").predict(frame).numpy() - frame["target"].to_numpy()[::3]
    assert np.abs(errors).mean() < 0.1 * frame["target"].std()
    assert len(np.unique(frame["target"].to_numpy(np.float32))) == 1


def test_many_items_get_an_embedding_that_learns_and_is_stored(tmp_path):
    generator = np.random.default_rng(0)
    baskets = [[f"item {k}x" for k in generator.choice(300, 4, replace=False)] for _ in range(1500)]
    labels = [sum(int(item[5:-1]) < 60 for item in basket) > 0 for basket in baskets]
    data = read_data(pd.DataFrame({"items": baskets, "label": labels}))
    assert (data.x.shape[1], len(data.outline.vocabularies[0][1])) == (1, 300)
    run = train(data, "deepsets", steps=200, width=16)
    assert run.metrics["test"] > 0.9 > run.metrics["validation_constant"]
    run.save(tmp_path / "run")
    with pytest.warns(UserWarning, match="never seen 'caviar'"):
        answers = load_run(tmp_path / "run").predict([["item 3x", "item 200x"], ["item 250x", "caviar"]])
    assert answers.tolist() == [1, 0]
    with refused("nothing lies between two items"):
        run.model(torch.tensor([[[1.5], [2.0]]]))


def test_one_large_set_pads_no_other_and_leaves_the_batch_its_size():
    sizes = [3] * 300 + [900]
    frame = pd.DataFrame({"set": np.arange(301).repeat(sizes), "x": np.random.default_rng(0).normal(size=1800)})
    data = read_data(frame.assign(label=frame["set"] % 2))
    run = train(data, "deepsets", steps=2)
    assert run.settings.options["batch_size"] == 64
    rows, dataset = torch.arange(237, 301), run.settings.load_data()
    shapes = [dataset.inputs[part].x.shape[:2] for part in run.task.parts(dataset, rows)]
    assert shapes == [(2, 900), (62, 3)]
    assert len(run.predict(data)) == 301


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.sampled(every=4)
def test_each_form_is_inspected_and_trains_and_predicts(name, tmp_path):
    content, summary, model = FORMS[name]
    (file := tmp_path / name).write_bytes(content())
    inspected = CliRunner().invoke(app, ["inspect", str(file), "--no-sweep"])
    assert summary in " ".join(inspected.output.split()), inspected.exception
    if model is None:
        return
    (tmp_path / "targets.txt").write_text("\n".join("ab" * 6))
    targets = ["--targets", str(tmp_path / "targets.txt")] if name in WITHOUT_TARGETS else []
    words = ["train", str(file), model, "--steps", "2", "--out", str(tmp_path / "run"), *targets]
    trained = CliRunner().invoke(app, words)
    assert trained.exit_code == 0, trained.exception
    assert len(load_run(tmp_path / "run").predict(file)) == 12


VARIANTS = {
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "a title": lambda text: "Exported on Monday\n\n" + text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["baskets.csv", "molecules.csv", "cloud.xyz", "lists.jsonl", "graph.gml"])
def test_a_variant_gives_the_clean_result_or_names_its_cause(read, name, variant):
    text = FORMS[name][0]().decode()
    clean = read(text, name)
    is_broken_json = name == "lists.jsonl" and variant in ("semicolons", "tabs", "a title")
    if is_broken_json or (name, variant) == ("graph.gml", "a title"):
        with refused(r"line 1 is not JSON|found 'on' at \(1, 10\)"):
            read(VARIANTS[variant](text), name)
    else:
        assert read(VARIANTS[variant](text), name).outline.checksum == clean.outline.checksum


def test_graphs_in_gml_and_json_equal_those_of_networkx(read):
    graph = nx.karate_club_graph()
    for data in (
        read("\n".join(nx.generate_gml(graph)), "a.gml"),
        read(json.dumps(nx.node_link_data(graph)), "a.json"),
    ):
        assert data.edges.tolist() == sorted(map(sorted, graph.edges))
        assert data.outline.features == ("club=Mr. Hi", "club=Officer")


def test_a_refusal_names_the_real_cause(read):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("notes.docx", "text")
    with refused("it holds 'notes.docx'"):
        read(archive.getvalue(), "a.zip")
    with refused("line 3 holds"):
        read("1 2 3\n4 5 6\n7 8\n", "a.xyz")
    with refused("no target"):
        train(read(FORMS["baskets.csv"][0](), "baskets.csv"), "deepsets")
