import nbformat
import pytest
from nbclient import NotebookClient

from permlab import all_orders
from permlab.lessons import explore
from permlab.lessons.display import PLOTLY
from permlab.locations import bundled

NOTEBOOKS = sorted(bundled("notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_a_notebook_runs_and_draws_every_picture_that_is_stored_with_it(file, tmp_path, monkeypatch):
    monkeypatch.setenv("PERMLAB_STILLS", "1")  # a widget would swallow errors, so drawing functions are called directly

    def pictures(notebook, kind):
        return [sum(kind in output.get("data", {}) for output in cell.get("outputs", [])) for cell in notebook.cells]

    stored = pictures(nbformat.read(file, 4), "image/png")
    notebook = NotebookClient(nbformat.read(file, 4), timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures(notebook, PLOTLY) == stored
    assert sum(stored) > 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_moving_a_control_draws_again_and_bad_input_is_a_message(monkeypatch, capsys):
    shown, drawn = [], []
    monkeypatch.setattr("permlab.lessons.display.display", shown.append)
    explore(lambda n: drawn.append(len(all_orders(n))), n=[2, 3, 30])
    for value in (3, 30):
        shown[0].children[0].value = value
    assert drawn == [2, 6]
    assert "too many to visit" in capsys.readouterr().out
