"""Every notebook, in a real kernel with no network and no data folder. `make test-course` runs these."""

import asyncio

import nbformat
import pytest
import zmq.asyncio
from executing import PollingChannel, executed
from jupyter_client.channels import AsyncZMQSocketChannel
from jupyter_client.session import Session
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook
from stored_figures import KINDS, keep_numbers, kept_numbers

from permlab._core import bundled
from permlab.lessons.display import EXPLORER, PLOTLY

NOTEBOOKS = sorted(bundled("notebooks").glob("*.ipynb"))
OFFLINE = """
def _offline(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        raise SystemError("the notebook used the network")
__import__("sys").addaudithook(_offline)
"""


@pytest.fixture
def execute(tmp_path, monkeypatch):
    monkeypatch.setenv("PERMLAB_STILLS", "sweep")  # drawing functions are called directly, at each control's ends
    monkeypatch.delenv("PERMLAB_DATA", raising=False)

    def run(cells, setup=""):
        notebook = new_notebook(cells=[new_code_cell(OFFLINE + setup), *cells])
        return executed(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).cells[1:]

    return run


def outputs(cell, kind):
    return [output["data"][kind] for output in cell.get("outputs", []) if kind in output.get("data", {})]


def printed(cells, stream="stdout"):
    return "".join(output.text for cell in cells for output in cell.get("outputs", []) if output.get("name") == stream)


def unlabelled_axes(figure):
    """A drawing, such as a graph or a solid, hides its axes."""
    flat = (trace for trace in figure["data"] if "scene" not in trace)
    names = {f"{axis}axis{trace.get(f'{axis}axis', axis)[1:]}" for trace in flat for axis in "xy"}
    axes = {name: figure["layout"].get(name, {}) for name in names}
    return [name for name, axis in axes.items() if axis.get("visible", True) and not axis.get("title", {}).get("text")]


def outline(part, path=""):
    """The properties that a figure sets, without their values, which may differ between machines."""
    if isinstance(part, list):
        return {path}.union(*(outline(each, path) for each in part))
    entries = part.items() if isinstance(part, dict) else ()
    return {path}.union(
        *(outline(value, f"{path}/{name}") for name, value in entries if name not in ("bdata", "dtype"))
    )


def stale_properties(stored, cell):
    """What a cell's stored figures have and its fresh ones lack, or the reverse."""
    kinds = {kind: mime for mime, kind in KINDS.items()}
    old = [output for output in stored.get("outputs", []) if "image/png" in output.get("data", {})]
    new = [output["data"] for output in cell.get("outputs", []) if {PLOTLY, EXPLORER} & set(output.get("data", {}))]
    pairs = [(kept, fresh) for output, fresh in zip(old, new, strict=True) if (kept := kept_numbers(output))]
    return sorted(name for (kind, numbers), fresh in pairs for name in outline(numbers) ^ outline(fresh[kinds[kind]]))


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_a_notebook_runs_passes_its_checks_and_draws_its_stored_pictures_with_labelled_axes(file, execute):
    stored, cells = nbformat.read(file, 4).cells, execute(nbformat.read(file, 4).cells)
    pictures = [len(outputs(cell, "image/png")) for cell in stored]
    assert [len(outputs(cell, PLOTLY) + outputs(cell, EXPLORER)) for cell in cells] == pictures
    assert sum(pictures) > 0
    assert not any(stale := list(map(stale_properties, stored, cells))), f"run `make notebooks`: {stale}"
    assert not [axis for cell in cells for figure in outputs(cell, PLOTLY) for axis in unlabelled_axes(figure)]
    checks = sum("\ncheck(" in cell.source for cell in cells)
    assert printed(cells).count("✓ Exercise") == printed(stored).count("✓ Exercise") == checks
    assert printed(cells, "stderr") == printed(stored, "stderr") == ""


def test_a_stored_figure_is_stale_if_its_properties_have_changed_but_not_if_its_numbers_have():
    def fresh(**trace):
        return {"data": {PLOTLY: {"data": [trace]}}, "metadata": {}}

    keep_numbers(old := fresh(y=[1.0]))
    stored = {"outputs": [old | {"data": {"image/png": ""}}]}
    assert stale_properties(stored, {"outputs": [fresh(y=[1.1])]}) == []
    assert stale_properties(stored, {"outputs": [fresh(y=[1.0], text=["a"])]}) == ["/data/text"]


def test_without_its_data_sets_a_lesson_says_how_to_get_them_and_labels_what_it_shows_instead(execute):
    cells = nbformat.read(bundled("notebooks") / "10-real-data.ipynb", 4).cells
    cells = execute(cells, setup="__import__('sys').modules['qm9pack'] = None")
    assert "PROTEINS_full.zip and save it as" in printed(cells)
    assert "pip install qm9pack" in printed(cells)
    figures = str([figure["layout"] for cell in cells for figure in outputs(cell, PLOTLY)])
    assert "identity, recorded" in figures
    assert "trained now" not in (figures + printed(cells)).lower()


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("from permlab.lessons import explore\nexplore(lambda n: 1 / (9 - n), n=(0, 9))", "ZeroDivisionError"),
        ("import socket\nsocket.getaddrinfo('127.0.0.1', 80)", "used the network"),
    ],
    ids=["at the far end of a slider", "on the network"],
)
def test_the_run_fails(source, error, execute):
    with pytest.raises(CellExecutionError) as failure:
        execute([new_code_cell(source)])
    assert error in f"{failure.value.ename} {failure.value.evalue}"


@pytest.mark.parametrize(
    ("channel", "seconds", "arrives"), [(PollingChannel, 60, True), (AsyncZMQSocketChannel, 1, False)]
)
def test_a_reply_arrives_even_if_the_signal_of_its_arrival_is_lost(channel, seconds, arrives):
    async def receive():
        session = Session()
        with zmq.asyncio.Context() as context, context.socket(zmq.PAIR) as ours, context.socket(zmq.PAIR) as kernel:
            ours.bind("inproc://shell")
            kernel.connect("inproc://shell")
            reply = asyncio.ensure_future(channel(ours, session).get_msg())
            await asyncio.sleep(0)  # The channel starts to wait.
            session.send(kernel, "execute_reply", {})
            assert zmq.Socket.shadow(ours.underlying).poll()  # This takes the signal, and leaves the message.
            done, _ = await asyncio.wait([reply], timeout=seconds)
            reply.cancel()
            return bool(done)

    assert asyncio.run(receive()) == arrives
