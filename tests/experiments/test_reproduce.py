import json
import runpy
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from scipy import stats

from permlab.datasets.examples import Dataset
from permlab.datasets.files import DataFile
from permlab.experiments import catalogue
from permlab.experiments.catalogue import ENTRIES
from permlab.experiments.matching import count_matches, is_matched
from permlab.experiments.reproduction import load_reproduction, results_folder
from permlab.experiments.tables.measuring import absence
from permlab.figures.results import plot_figure
from permlab.runs.sweeps.scoring import voted_accuracy
from permlab.symmetry.batches import Sets
from permlab.training.run import Run
from permlab.training.settings import Settings
from support import refused
from sweeping import permlab_command, stamps, stand_ins

ROOT = Path(__file__).parents[2]
TABLES = {name: entry.table for name, entry in ENTRIES.items() if entry.table}


@pytest.fixture(autouse=True)
def downloads(monkeypatch, tmp_path):
    """There is no data, and every download is noted and fails."""
    asked = []

    def download(file, packed):
        asked.append(file.path)
        raise ConnectionError

    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(DataFile, "_download", download)
    return asked


@pytest.mark.slow
def test_the_tiny_budget_runs_every_entry_and_goes_on_where_data_is_absent(capsys, home, tmp_path, downloads):
    stand_ins(tmp_path / "data")
    code, out, _ = permlab_command(capsys, "reproduce", "all", "--budget", "tiny", "--workers", 1, "--json")
    report = json.loads(out)
    assert (code, list(report), downloads) == (0, list(ENTRIES), [])
    assert list(report["universal-keys"]) == ["title", "rows", "notes"]
    for name, table in TABLES.items():
        result = load_reproduction(name, "tiny")
        assert result.rows == report[name]["rows"] and result.cpu_seconds > 0
        assert {row["task"] for row in result.rows if row["mean"] is None} <= {"cora", "pubmed"}
        saved = pd.read_csv(results_folder("tiny") / f"{name}.csv").dropna(subset="mean")
        assert list(saved["mean"]) == pytest.approx([row["mean"] for row in result.rows if row["mean"] is not None])
        page = (results_folder("tiny") / f"{name}.html").read_text(encoding="utf-8")
        assert page.count('<permlab-figure kind="chart"') == len(result.plots) >= min(len(table.plots) - 2, 9)
        assert result.title in (results_folder("tiny") / f"{name}.md").read_text(encoding="utf-8")

    before = stamps(home / "sweeps" / "runs")
    out = permlab_command(capsys, "reproduce", "graphsage", "--budget", "tiny")[1]
    assert "cora is unmeasured" in out and "0.860 (0.009)" in out
    assert stamps(home / "sweeps" / "runs") == before


def test_other_budgets_try_to_download_unless_told_not_to(capsys, downloads):
    assert "was not downloaded" in absence("ppi", download=False) and not downloads
    code, out, _ = permlab_command(capsys, "reproduce", "proteins", "--json")
    assert (code, downloads) == (0, ["tu/PROTEINS_full.zip"])
    assert "could not download" in json.loads(out)["unmeasured"][0]


def test_the_paper_budget_prints_its_estimate_before_it_trains(capsys, monkeypatch, home):
    def interrupted(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr("permlab.runs.sweeps.estimate._step_seconds", lambda *_: 0.03)
    monkeypatch.setattr("permlab.experiments.reproduction.measure", interrupted)
    code, _, err = permlab_command(capsys, "reproduce", "csl", "--budget", "paper", "--workers", 3)
    assert code != 0 and err.index("10 minutes with 3 worker(s)") < err.index("Finished runs are kept")


@pytest.mark.parametrize(
    ("name", "label", "expected"),
    [
        ("arithmetic", "GRU, MLP readout", (15, 2000 * (100_000 // 128), 128)),
        ("molecules", "Duvenaud", (5, 100 * (32_901 // 96), 96)),
        ("graphsage", "mean", (30, 100, 256)),
        ("breg-max", "Transformer", (5, 10_000, 32_000)),
        ("proteins", "ordering, d = 50", (5, 300 * (813 // 128), 128)),
    ],
)
def test_the_paper_budget_has_the_published_repeats_epochs_and_batches(name, label, expected):
    trials = {arm.label: arm.planned_runs("paper") for arm in reversed(TABLES[name].arms("paper"))}[label]
    assert (len(trials), *(trials[0].settings.options[option] for option in ("steps", "batch_size"))) == expected


def test_the_vote_takes_the_commonest_rounded_output_and_not_the_mean():
    class First(torch.nn.Module):
        input_mean = torch.zeros(1)

        def forward(self, x, mask=None):
            return x[:, 0, 0] + 0.3

    x = torch.tensor([[2.0] * 8 + [90, 99]] * 40)[..., None]
    data = Dataset(Sets(x), torch.full((40,), 2.0), *[torch.arange(40)] * 3)
    run = Run(Settings.of("sum", "gru"), First(), "")
    assert voted_accuracy(run, data) == 1
    assert (run.scores(x, 20).round() == 2).double().mean() < 0.2


@pytest.mark.parametrize("name", TABLES)
def test_a_shipped_table_is_of_its_declared_budget(name):
    result, table = load_reproduction(name), TABLES[name]
    declared = [(arm, figure) for arm in table.all_arms(table.shipped) for figure in arm.rows]
    assert (result.notes, result.cuts, result.differences) == (
        table.method,
        table.cuts[table.shipped],
        [*table.differences],
    )
    assert all(plot_figure(plot).data for plot in result.plots) and result.differences
    assert all(arm.planned_runs("paper") for arm in table.arms("paper"))
    for row, (arm, figure) in zip(result.rows, declared, strict=True):
        assert (row["published"], row["published_sd"]) == (arm.rows[figure] or (None, None))
        if arm.task == "ppi" and row["mean"] is None:
            continue
        assert Settings.from_json(row["settings"]) == arm.planned_runs(table.shipped)[0].settings, "run make results"
        mean, error = stats.tmean(row["values"]), pd.Series(row["values"]).sem()
        assert len(row["values"]) == arm.seeds and row["mean"] == pytest.approx(mean)
        low = pytest.approx(max(0, mean - stats.t.ppf(0.975, arm.seeds - 1) * error))
        assert row["low"] == (low if arm.seeds > 1 else None)


@pytest.mark.parametrize("name", TABLES)
def test_the_standard_budget_has_three_seeds_for_each_row_and_all_the_molecules(name):
    assert TABLES[name].cuts["standard"]
    for arm in TABLES[name].arms("standard"):
        runs = arm.planned_runs("standard")
        assert len(runs) >= 3 or not arm.rows
        assert runs[0].settings.options.get("molecules", 0) >= {"qm9": 130_000, "hiv": 41_127, "muv": 93_087}.get(
            arm.task, 0
        )


@pytest.mark.parametrize(
    ("task", "figure", "ours", "published", "deviation", "verdict"),
    [
        ("proteins", "holdout", 0.745, 0.765, None, True),
        ("proteins", "holdout", 0.744, 0.765, None, False),
        ("proteins", "holdout", 0.99, 0.765, None, True),
        ("muv", "test", 0.75, 0.798, 0.025, True),
        ("muv", "test", 0.747, 0.798, 0.025, False),
        ("qm9", "holdout", 0.22, 0.2, None, True),
        ("qm9", "holdout", 0.221, 0.2, None, False),
        ("qm9", "holdout", 0.01, 0.2, None, True),
        ("variance", "test", 1.6, 0.42, 0.62, True),
        ("qm9", "training", 0.2, 0.2, None, None),
        ("max", "encoding variance", 0.2, 0.2, 0.1, None),
        ("ppi", "test", None, 0.5, 0.1, None),
        ("csl", "test", 0.5, None, None, None),
    ],
)
def test_a_figure_is_matched_within_the_stated_margins(task, figure, ours, published, deviation, verdict):
    row = {"task": task, "figure": figure, "mean": ours, "published": published, "published_sd": deviation}
    assert is_matched(row) is verdict


def test_114_of_the_shipped_figures_count():
    assert count_matches(row for name in ENTRIES for row in load_reproduction(name).rows)[1] == 114


def test_the_manual_shows_the_shipped_tables():
    page = runpy.run_path(str(ROOT / "benchmarks" / "results.py"))["page"]()
    assert page == (ROOT / "docs" / "results.md").read_text(encoding="utf-8"), "run make results ARGS=--page"
    assert all(f"\n## {name}\n" in page for name in ENTRIES)


def test_bad_names_folders_and_files_are_refused(capsys, tmp_path, monkeypatch):
    assert "did you mean 'qm9'" in permlab_command(capsys, "reproduce", "qm8")[2]
    assert "tiny, quick, standard, paper" in permlab_command(capsys, "reproduce", "csl", "--budget", "huge")[2]
    titles = json.loads(permlab_command(capsys, "reproduce", "--json")[1])
    assert titles == {name: entry.title for name, entry in ENTRIES.items()}
    (tmp_path / "file").touch()
    entry = replace(ENTRIES["universal-keys"], compute=lambda: [{"n": 2}])
    monkeypatch.setitem(catalogue.ENTRIES, "universal-keys", entry)
    assert "cannot write to" in permlab_command(capsys, "reproduce", "universal-keys", "--out", tmp_path / "file")[2]
    results_folder("quick").mkdir(parents=True)
    (results_folder("quick") / "csl.json").write_text('{"format": 2}')
    with refused("has format 2"):
        load_reproduction("csl", "quick")


def test_a_table_is_trained_on_a_worker_and_saved_and_a_second_call_trains_nothing(capsys, home):
    words = ["reproduce", "csl", "--budget", "tiny", "--workers", 1, "--device", "cpu", "--json"]
    code, out, _ = permlab_command(capsys, *words)
    made = stamps(home / "sweeps" / "runs")
    assert (code, len(made)) == (0, 3) and all(0 <= row["mean"] <= 1 for row in json.loads(out)["rows"])
    assert permlab_command(capsys, *words)[1] == out and stamps(home / "sweeps" / "runs") == made
    assert (home / "results" / "tiny" / "csl.html").is_file()
