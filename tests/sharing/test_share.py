"""`share` and its command. tests/browser/test_shared_files.py opens the files."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from typer.testing import CliRunner

import permlab
from permlab import PermlabError, order_effect, share
from permlab.cli import app
from permlab.reports import effect_page as report
from permlab.runs.watched import read_watched
from permlab.sharing import effect as effect_module, page_of, watched_page
from permlab.watching.writer import MAX_PICTURES, MAX_ROWS

EFFECT = order_effect(lambda items: 0, [["tea", "milk", "jam"]], progress=False)


def test_a_file_is_replaced_only_on_request(tmp_path):
    file = tmp_path / "mine.html"
    file.write_text("my slides")
    with pytest.raises(PermlabError, match="exists already"):
        share(EFFECT, file)
    assert file.read_text() == "my slides"
    assert share(EFFECT, file, replace=True) in file.read_text(encoding="utf-8")


def test_the_command_shares_a_saved_result_and_says_what_the_file_holds(tmp_path):
    saved, file = EFFECT.save(tmp_path / "effect.json"), tmp_path / "effect.html"
    printed = json.loads(CliRunner().invoke(app, ["share", str(saved), "--out", str(file), "--json"]).stdout)
    assert printed["bytes"] == file.stat().st_size and "the text of 1 list" in printed["holds"]
    assert str(tmp_path) not in file.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("subject", "name", "options", "message"),
    [
        ("no-such-run", "a.html", {}, "is no stored run"),
        ("missing.json", "a.html", {}, "cannot read"),
        (EFFECT, "a.json", {}, r"end it in \.html"),
        (EFFECT, "nowhere/a.html", {}, "there is no folder"),
        (EFFECT, "a.html", {"view": "rotations"}, "is for a run"),
        (EFFECT, "a.html", {"n": 4}, "leave it out"),
        ("max-mlp", "a.html", {"view": "lipschitz"}, "has 0 sorting keys"),
        ("max-mlp", "a.html", {"view": "rotations"}, "no points in space"),
        ("max-mlp", "a.html", {"view": "sideways"}, "training"),
        ("fan4", "a.html", {"n": 1000}, "choose n up to 64"),
        (3.5, "a.html", {}, "a float cannot be shared"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, subject, name, options, message):
    with pytest.raises(PermlabError, match=message):
        share(subject, tmp_path / name, **options)
    assert not list(tmp_path.glob("*.*"))


def test_a_run_holds_four_elements_of_one_example_and_no_others():
    x = torch.randperm(900, generator=torch.Generator().manual_seed(0))[:360].view(60, 6, 1).float() + 100
    run = permlab.train((x, x.sum((1, 2))), "deepsets", steps=2)
    page = page_of(run)
    figures = [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', page.body)]
    (names,) = (figure["data"]["names"] for figure in figures if "names" in figure["data"])
    elements = [float(text) for text in names[0].split()]
    assert [row[2:] for row in x[..., 0].tolist()].count(elements) == 1
    assert {text for name in names for text in name.split()} == set(names[0].split())
    assert "up to four elements" in page.statement


def test_why_a_view_is_left_out_is_told_to_the_user_and_not_written_to_the_file(tmp_path, monkeypatch):
    table = shutil.copy(permlab.bundled("data") / "samples" / "shapes.csv", tmp_path)
    permlab.train(permlab.read_data(table), "deepsets", steps=2).save(tmp_path / "run")
    file, home = tmp_path / "run.html", tmp_path / "alice"
    command = [sys.executable, "-m", "permlab", "share", str(tmp_path / "run"), "--out", str(file)]
    monkeypatch.setenv("PERMLAB_HOME", str(home))
    told = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert told.startswith("Warning: the shared file leaves out") and str(home) in told
    written = file.read_text(encoding="utf-8")
    assert "This file leaves out" in written and tmp_path.name not in written


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("/home/alice/tuned", "tuned"),
        ("~/alice/tuned with the template 'a/b'", "tuned with the template 'a/b'"),
        (r"C:\Users\alice\tuned", "tuned"),
        ("google/flan-t5-small", "google/flan-t5-small"),
    ],
)
def test_a_model_is_named_without_its_folders(name, shown):
    page = page_of(replace(EFFECT, name=name))
    assert page.title == f"Order effect of {shown}" and "alice" not in page.to_html()


def test_a_sphere_says_that_it_holds_atoms_and_a_true_answer_only_if_it_does():
    molecule = page_of("ethanol-offsets", "rotations").statement
    cloud = page_of(permlab.orientations(lambda x: x.amax((1, 2)), torch.eye(3)[None], step=90)).statement
    assert all(part in molecule and part not in cloud for part in ("atoms with their elements", "true answer"))


def test_a_run_on_large_sets_has_its_permutohedron_and_stays_under_6_mb():
    x = torch.randn(20, 1024, 3, generator=torch.Generator().manual_seed(0))
    run = permlab.train((x, x.amax((1, 2))), "deepsets", steps=2)
    with pytest.warns(UserWarning, match="leaves out the histogram"):
        page = page_of(run)
    assert 'kind="explorer"' in page.body and len(page.to_bytes()) < 6e6


def test_the_longest_watched_run_stays_under_6_mb():
    x = torch.randn(2, 200, 3, generator=torch.Generator().manual_seed(0))
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(600, 1))
    with permlab.watch(model, x, name="long", group="SO3") as watcher:
        watcher.step()
    run = read_watched(watcher.folder)
    names = ["orbit_variance", *(f"figure {number}" for number in range(50))]
    rows = torch.rand(MAX_ROWS, len(names), dtype=torch.float64).tolist()
    history = [dict(zip(names, row, strict=True)) | {"step": 10**6 * place} for place, row in enumerate(rows)]
    pictures = [replace(run.pictures[-1], step=10**7 * place) for place in range(MAX_PICTURES)]
    page = page_of(replace(run, history=history, pictures=pictures))
    assert 'kind="turntable"' in page.body and len(page.to_bytes()) < 6e6


def test_lists_whose_answer_changes_come_first_when_not_all_fit(monkeypatch):
    lists = [["right", "b", "c"], ["right", "e", "f"], ["g", "h", "i"]]
    effect = order_effect(lambda items: items.index("right") if "right" in items else 0, lists, progress=False)
    monkeypatch.setattr(effect_module, "_MOST_CHARACTERS", 1)
    body = page_of(effect).body
    assert "⇄ 3: g, h, i" in body and body.count("<permlab-figure") == 1 and "The menu has 1 of 3 lists" in body


def test_a_watched_run_keeps_the_curves_that_were_laid_over_it():
    loops = {}
    for name, steps in (("short", 2), ("long", 4)):
        model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4, 1))
        with permlab.watch(model, torch.rand(2, 4, 1), name=name, every=1) as watcher:
            for _ in range(steps):
                watcher.step()
        loops[name] = read_watched(watcher.folder)
    page = watched_page(loops["short"], "short", compared=loops)
    first = json.loads(re.search(r'<script type="application/json">(.*?)</script>', page.body)[1])
    assert [trace["x"][-1] for trace in first["data"]["data"]] == [2, 4]
    pale_from = [variant["layout"]["shapes"][0]["x0"] for variant in first["variants"]]
    assert pale_from[0] < 2 and pale_from[-1] == 4
    assert "other runs" in page.statement and "other runs" not in watched_page(loops["short"], "short").statement


def test_a_list_result_counts_from_1_as_the_dashboard_does_and_leaves_the_users_numbers():
    def ask(items):
        return 1 / 0 if "fails" in items else 0

    effect = order_effect(ask, [["[7, 8]", "b"], ["c", "fails"]], gold=[1, 0], progress=False)
    body = page_of(effect).body
    assert set(re.findall(r"<tr><td>(\d+)</td>", body)) == set(re.findall(r">(\d+)</text>", body)) == {"1", "2"}
    assert all(text in body for text in ("<td>1: [7, 8], b", "[7, 8] | b", "list 2: ")) and "from 0" not in body
    assert "<tr><td>0</td>" in report.page(effect)  # Python's own report counts as Python does.


def test_long_orders_and_rankings_count_from_1_too():
    items = [letter * 200 for letter in "abc"]
    effect = order_effect(lambda x: sorted(range(3), key=lambda i: x[i] != items[0]), [items], returns="ranking")
    cells = re.findall(r"<td>[(\[](\d), (\d), (\d)[)\]]</td>", page_of(effect).body)
    assert len(cells) == 4 and all(sorted(cell) == ["1", "2", "3"] for cell in cells)


@pytest.mark.parametrize(("ask", "style"), [(lambda items: 0, "verdict changes"), (lambda x: x.index("a"), "verdict")])
def test_the_top_verdict_has_the_colour_of_what_it_says(ask, style):
    body = page_of(order_effect(ask, [["a", "b"]], progress=False)).body
    assert re.findall(r'class="(verdict[^"]*)"', body) == [style] * 2


def test_a_sphere_offers_each_output_and_says_how_many_it_leaves_out():
    def body(entries):
        def model(x):
            return {"heights": x[:, :1, 2] * torch.arange(entries), "top": x[..., 2].amax(1)}

        return page_of(permlab.orientations(model, torch.eye(3)[None], step=90)).body

    assert re.findall(r"<option.*?>(.*?)<", body(2)) == ["heights, entry 1", "top", "heights, entry 2"]
    assert "The menu has" not in body(2) and "The menu has 50 of 71" in body(70) and ">top<" in body(70)
