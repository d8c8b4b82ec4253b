import json
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from permlab import Birkhoff, Graphs, Sets, load_run, train
from permlab.runs.store import find_run, stored_runs
from permlab.training import storage
from support import refused

SETS = torch.tensor([[3, 1, 4, 1, 5, 9, 2, 6, 53, 58]])
FORMAT_1 = Path(__file__).parents[1] / "format-1"


@pytest.fixture(scope="module")
def run():
    return train("max", "transformer", penalty=Birkhoff(2, scheme="center"), steps=12, width=4, device="cpu")


@pytest.fixture
def saved(run, home):
    run.save(home / "runs" / "mine")
    return home / "runs" / "mine"


def test_a_run_comes_back_whole(run, saved):
    loaded = load_run(saved, device="cpu")
    for name in ("settings", "steps", "metrics", "history", "snapshots", "hardware"):
        assert getattr(loaded, name) == getattr(run, name)
    assert torch.equal(loaded.predict(SETS), run.predict(SETS))
    assert {file.suffix for file in saved.iterdir()} == {".json", ".safetensors"}


def test_a_snapshot_is_the_model_as_it_stood():
    seen = {}
    run = train("max", "mlp", steps=30, progress=lambda run: seen.update({run.steps: run.predict(SETS)}))
    assert len(run.snapshots) > 5
    for step in run.snapshots:
        assert torch.equal(run.at(step).predict(SETS), seen[step])
    assert (run.at(0).steps, run.at(30).steps) == (1, 30)


@pytest.mark.parametrize("folder", sorted(FORMAT_1.glob("*/")), ids=lambda folder: folder.name)
def test_runs_stored_in_format_1_keep_their_answers(folder):
    """These folders are never rewritten. Each holds a run, an input, and the scores that it gave when it was saved."""
    probe, run = json.loads((folder / "probe.json").read_text()), load_run(folder, device="cpu")
    inputs = (Graphs if len(probe["inputs"]) == 2 else Sets)(*probe["inputs"])
    assert_close(run.scores(inputs), torch.tensor(probe["scores"]), rtol=1e-4, atol=1e-4)
    assert run.history == json.loads((folder / "run.json").read_text())["history"]


def test_a_save_that_is_cut_short_leaves_the_last_checkpoint(run, saved, monkeypatch):
    def killed(path, content):
        raise KeyboardInterrupt

    monkeypatch.setattr(storage, "write_json", killed)
    with pytest.raises(KeyboardInterrupt):
        run.at(1).save(saved, replace=True)
    assert load_run(saved).steps == 12


def edit(change):
    def damage(folder):
        record = json.loads((folder / "run.json").read_text())
        change(record)
        (folder / "run.json").write_text(json.dumps(record))

    return damage


def weights(folder):
    return folder / json.loads((folder / "run.json").read_text())["weights"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "run.json is missing"),
        (lambda folder: (folder / "run.json").write_text("{"), "damaged: run.json cannot be read"),
        (lambda folder: (folder / "run.json").write_text("[]"), "no format version"),
        (lambda folder: weights(folder).unlink(), "safetensors cannot be read"),
        (lambda folder: weights(folder).write_bytes(weights(folder).read_bytes()[:-1]), "checksum"),
        (edit(lambda record: record.update(format=99)), "upgrade permlab"),
        (edit(lambda record: record.update(weights="../other")), "names no weights file"),
        (edit(lambda record: record.pop("metrics")), "no entry 'metrics'"),
        (edit(lambda record: record.update(history=[3])), "wrong value"),
        (edit(lambda record: record["settings"]["options"].update(width=8)), "do not fit its settings"),
    ],
)
def test_damage_is_named_and_hides_no_other_run(saved, damage, message):
    damage(saved)
    with refused(message):
        load_run(saved)
    assert find_run("recorded-max-mlp") in stored_runs()


def test_every_recorded_run_loads():
    runs = stored_runs()
    assert len(runs) >= 5
    assert all(run.state == "recorded" and load_run(run.folder).metrics for run in runs)
