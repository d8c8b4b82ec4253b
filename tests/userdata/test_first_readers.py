"""A run that a9bc82d stored reads its file as that release did. The folders `a9bc82d*` are never rewritten."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from first_readers import FILES, MORE_FILES, TARGETS, answers_of
from forms import FORMS, SMILES
from permlab import PermlabError, load_run, read_data, train

STORES = dict.fromkeys(FILES, "a9bc82d") | dict.fromkeys(MORE_FILES, "a9bc82d-tables")
WARNINGS = {"names.smi": "only 11 of the 12 molecules, from line 2 on", "hidden.xlsx": "the hidden sheet 'hidden'"}


@pytest.mark.parametrize("name", STORES)
def test_a_stored_run_keeps_its_examples_its_split_and_its_predictions(name, home, tmp_path):
    shutil.copytree(Path(__file__).with_name(STORES[name]), home)
    content, _, targets = (FILES | MORE_FILES)[name]
    (file := tmp_path / f"another-{name}").write_bytes(content())
    run, expected = load_run(Path(name).stem, device="cpu"), json.loads((home / "expected.json").read_text())[name]
    with pytest.warns(UserWarning, match=WARNINGS[name]) if name in WARNINGS else nullcontext():
        answers = answers_of(run, file)
    assert answers.pop("predictions") == pytest.approx(expected.pop("predictions"), rel=1e-4, abs=1e-5)
    assert answers == expected
    try:  # The control: the present readers give something else.
        present = read_data(file, targets=targets and TARGETS).outline
    except PermlabError:
        present = None
    assert not present or (present.checksum, present.set_column) != (run.task.checksum, run.task.outline.set_column)


def test_a_stored_run_reads_every_molecule_below_a_header_and_formats_that_are_new(home, tmp_path):
    shutil.copytree(Path(__file__).with_name("a9bc82d"), home)
    run, expected = load_run("names"), json.loads((home / "expected.json").read_text())["names.smi"]["predictions"]
    (tmp_path / "new.smi").write_bytes(b"smiles name\n" + FILES["names.smi"][0]())
    (tmp_path / "new.sdf").write_bytes(FORMS["molecules.sdf"][0]())
    for name in ("new.smi", "new.sdf"):
        assert run.predict(tmp_path / name)[1:].tolist() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("has_copy", [True, False])
def test_a_stored_run_loses_no_molecule_of_a_new_file(has_copy, home, tmp_path):
    shutil.copytree(Path(__file__).with_name("a9bc82d"), home)
    if not has_copy:
        shutil.rmtree(home / "data")
    run, smiles = load_run("names"), [*SMILES[-1:], *SMILES[:-1]]
    files = {
        "new.smi": "".join(f"{text} name\n" for text in smiles),
        "spaces.smi": "".join(f"{text} a name{' too' * (k % 2)}\n" for k, text in enumerate(smiles)),
        "values.smi": "".join(f"{text} {k}.5\n" for k, text in enumerate(smiles)),
        "new.csv": "".join(f"{text},active\n" for text in smiles),
        "second.csv": "".join(f"vitamin C,{text}\n" for text in smiles),
        "last.smi": "smiles name\n" + " name\n".join(smiles),
        "header.smi": "molecule kind\n" + "".join(f"{text} acid\n" for text in smiles),
    }
    if has_copy:
        files["names.smi"] = files["new.smi"]
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        assert run.predict(tmp_path / name).tolist() == pytest.approx(run.predict(smiles).tolist(), rel=1e-4), name
    (tmp_path / "names.smi").write_bytes(FILES["names.smi"][0]())
    with pytest.warns(UserWarning, match=WARNINGS["names.smi"]):  # The control is its own file.
        assert len(run.predict(tmp_path / "names.smi")) == 11


@pytest.mark.parametrize("name", ["numbers.xyz", "graphs.zip", "names.smi", "adjacencies.npz", "hidden.xlsx"])
@pytest.mark.sampled(every=2)
def test_a_new_run_reads_its_file_in_the_new_way(name, tmp_path):
    content, model, targets = FILES[name]
    (file := tmp_path / name).write_bytes(content())
    data = read_data(file, targets=targets and TARGETS)
    train(data, "gin" if name.endswith("npz") else model, steps=2, width=4).save(tmp_path / "run")
    run = load_run(tmp_path / "run")
    assert run.predict(file).tolist() == run.predict(data).tolist()
