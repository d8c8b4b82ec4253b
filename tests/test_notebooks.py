import nbformat
import pytest
from nbclient import NotebookClient

from permlab.lessons.display import PLOTLY
from permlab.locations import bundled

NOTEBOOKS = sorted(bundled("notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_a_notebook_runs_and_each_of_its_controls_draws(file, tmp_path):
    stored = nbformat.read(file, 4)
    assert any("image/png" in output.get("data", {}) for cell in stored.cells for output in cell.get("outputs", []))
    notebook = NotebookClient(stored, resources={"metadata": {"path": tmp_path}}).execute()
    (widgets,) = notebook.metadata.widgets.values()
    # An error inside a widget does not stop the notebook, so look at what each one holds.
    panels = [
        widget["state"]["outputs"] for widget in widgets["state"].values() if widget["model_name"] == "OutputModel"
    ]
    assert panels
    for outputs in panels:
        assert not [output for output in outputs if output["output_type"] == "error"]
        assert any(PLOTLY in output.get("data", {}) for output in outputs)
