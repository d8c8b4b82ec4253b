"""In a real kernel, the watcher displays itself and replaces its figures."""

import nbformat
import pytest
from executing import executed

from permlab.lessons.display import PLOTLY

CELL = """
import torch, permlab
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(5, 1))
watcher = permlab.watch(model, torch.randn(4, 5, 1), every=10)
"""
LATER = """
for _ in range(30):
    watcher.step(loss=1.0)
watcher.close()
assert watcher.problems == {}, watcher.problems
"""


@pytest.mark.slow
def test_the_figures_below_the_first_cell_follow_a_loop_in_the_next(monkeypatch):
    monkeypatch.delenv("PERMLAB_STILLS", raising=False)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in (CELL, LATER)])
    first, second = executed(notebook).cells
    shown = [output.data for output in first.outputs]
    assert shown[0]["text/plain"] == "Watched as watched: finished, step 30"
    assert shown[1][PLOTLY]["data"][0]["x"] == [0, 10, 20, 30]
    assert "application/vnd.jupyter.widget-view+json" in shown[-1]
    assert second.outputs == []
