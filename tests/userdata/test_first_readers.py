"""A run that a9bc82d stored reads its file as that release did. The folder `a9bc82d` is never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

from first_readers import FILES, TARGETS, answers_of
from permlab import load_run, read_data, train

STORED = Path(__file__).with_name("a9bc82d")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", FILES)
def test_a_stored_run_keeps_its_examples_its_split_and_its_predictions(name, home, tmp_path):
    shutil.copytree(STORED, home)
    content, _, targets = FILES[name]
    (file := tmp_path / name).write_bytes(content())
    run = load_run(Path(name).stem, device="cpu")
    answers, expected = answers_of(run, file), dict(EXPECTED[name])
    assert answers.pop("predictions") == pytest.approx(expected.pop("predictions"), rel=1e-4, abs=1e-5)
    assert answers == expected
    assert read_data(file, targets=targets and TARGETS).outline.checksum != run.task.checksum


def test_a_stored_run_loses_no_molecule_of_another_file(home, tmp_path):
    shutil.copytree(STORED, home)
    (file := tmp_path / "new.smi").write_bytes(FILES["names.smi"][0]())
    assert load_run("names").predict(file)[1:].tolist() == pytest.approx(EXPECTED["names.smi"]["predictions"], rel=1e-4)


@pytest.mark.parametrize("name", ["numbers.xyz", "graphs.zip", "names.smi", "adjacencies.npz", "hidden.xlsx"])
@pytest.mark.sampled(every=2)
def test_a_new_run_reads_its_file_in_the_new_way(name, tmp_path):
    content, model, targets = FILES[name]
    (file := tmp_path / name).write_bytes(content())
    data = read_data(file, targets=targets and TARGETS)
    train(data, "gin" if name.endswith("npz") else model, steps=2, width=4).save(tmp_path / "run")
    run = load_run(tmp_path / "run")
    assert run.predict(file).tolist() == run.predict(data).tolist()
