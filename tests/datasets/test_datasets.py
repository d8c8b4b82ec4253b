import gzip
import itertools
import threading
import zipfile
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from permlab._core.parsing import parse_matrix, parse_numbers
from permlab.datasets import tu
from permlab.datasets.examples import sizes_of
from permlab.datasets.files import DataFile
from permlab.datasets.tasks import TASKS
from permlab.datasets.typed import format_example, parse_example
from permlab.training.settings import Settings
from support import random_batch, refused


@pytest.mark.parametrize(
    ("task", "answer"), [("max", max), ("variance", np.var), ("first-large", lambda numbers: numbers[0] > 49)]
)
def test_integer_targets(task, answer):
    data = TASKS[task].load(0, n=10)
    sets = data.inputs.x[:200, :, 0].tolist()
    assert np.allclose(data.targets[:200], [answer(numbers) for numbers in sets])
    assert all(numbers == sorted(numbers) for numbers in sets) == (task == "max")


@pytest.mark.parametrize("n", [2, 5, 6])
def test_the_half_range_ignores_exactly_the_orders_that_keep_its_halves(n):
    task, middle = TASKS["half-range"], n // 2
    data = task.load(0, n=n)
    x, targets = data.inputs.x[:200, :, 0], data.targets[:200]
    assert targets.tolist() == [max(numbers[:middle]) - min(numbers[middle:]) for numbers in x.tolist()]
    for order in itertools.permutations(range(n)):
        assert torch.equal(task.rule(x[:, order]), targets) == (max(order[:middle]) < middle)


def test_digits_hold_every_inked_pixel_and_the_split_is_a_partition():
    data, images = Settings.of("digits", "sort").load_data(), load_digits().images
    for row in (0, 900):
        image = np.zeros((8, 8))
        for x, y, ink in data.inputs[row].trimmed().x[0].long().tolist():
            image[7 - y, x] = ink
        assert np.array_equal(image, images[row])
    assert torch.cat([data.train, data.validation, data.test]).sort().values.tolist() == list(range(1797))


@pytest.mark.parametrize("family", ["one-cycle", "many-cycles"])
def test_cycle_labels_agree_with_networkx_and_counts_say_nothing(family):
    data = TASKS["cycles"].load(0, family=family)
    for row in range(300):
        graph = nx.from_numpy_array(data.inputs[row].trimmed().adj[0].numpy())
        assert any(len(cycle) == 8 for cycle in nx.simple_cycles(graph, 8)) == bool(data.targets[row])
        assert nx.is_connected(graph) and (len(nx.cycle_basis(graph)) == 1) == (family == "one-cycle")
    counts = torch.stack([sizes_of(data.inputs), data.inputs.adj.sum((1, 2)).long()], 1)
    for part in (data.train, data.validation, data.test):
        without, with_one = (Counter(map(tuple, counts[part][data.targets[part] == c].tolist())) for c in (0, 1))
        assert without == with_one


def test_proteins_has_the_published_counts(proteins):
    graphs, labels = tu.read_tu(tu.PROTEINS.find())
    assert labels.bincount().tolist() == [663, 450]
    assert sizes_of(graphs).sum() == 43_471
    assert sum(adjacency.sum() for adjacency in graphs.adjacencies) == 2 * 81_044


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """A server on loopback that holds one small archive."""
    monkeypatch.delenv("PERMLAB_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    members = {
        "A": "1, 2\n2, 1\n",
        "graph_indicator": "1\n1\n2\n",
        "graph_labels": "2\n1\n",
        "node_attributes": "1\n2\n3\n",
    }
    with zipfile.ZipFile(tmp_path / "T.zip", "w") as archive:
        for name, text in members.items():
            archive.writestr(f"T//T_{name}.txt", text)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_is_downloaded_once_with_a_progress_bar(upstream, tmp_path, capsys):
    file = DataFile("tu/T.zip", f"{upstream}/T.zip")
    graphs, labels = tu.read_tu(file.fetch())
    assert (labels.tolist(), graphs.adjacencies[0].tolist()) == ([1, 0], [[0, 1], [1, 0]])
    assert "100%" in capsys.readouterr().err
    (tmp_path / "T.zip").unlink()
    assert file.fetch().is_file()


def test_downloads_are_packed_as_the_data_folder_has_them(upstream, tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text(name)
    assert gzip.decompress(DataFile("a.csv.gz", f"{upstream}/a.csv").fetch().read_bytes()) == b"a.csv"
    with zipfile.ZipFile(DataFile("both.zip", f"{upstream}/", ("a.csv", "b.csv")).fetch()) as archive:
        assert [archive.read(name) for name in archive.namelist()] == [b"a.csv", b"b.csv"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
def test_without_a_download_the_message_says_which_file_goes_where(upstream, home, tmp_path, monkeypatch):
    file = DataFile("T.zip", f"{upstream}/missing.zip")
    with refused(f"missing.zip and save it as {home}/data/T.zip, or set PERMLAB_DATA"):
        file.fetch()
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))
    assert file.fetch() == tmp_path / "T.zip"


def test_a_damaged_archive_is_named(tmp_path, monkeypatch):
    (tmp_path / "tu").mkdir()
    (tmp_path / tu.PROTEINS.path).write_text("<html>Not found</html>")
    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))
    with refused("PROTEINS_full.zip is damaged"):
        tu.proteins(0)


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5 -2\n0 1 1",
        "1,0.5,-2\r\n\r\n0,1,1\r\n",
        "1;0,5;-2\n0;1;1",
        "1\t0,5\t−2\n0\t1\t1",
        "[[1, 0.5, -2], [0, 1, 1]]",
        "[[ 1.   0.5 -2. ]\n [ 0.   1.   1. ]]",
        "1 0,5 -2; 0 1 1",
    ],
)
def test_a_matrix_reads_the_same_however_it_is_typed(text):
    assert parse_matrix(text) == [[1, 0.5, -2], [0, 1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 nan", "NaN"),
        ("1 2\n3", "row 2"),
        ("1 x", "'x', which is not a number"),
        (" ", "empty"),
        ("1,0; 0,1", "one number or two"),
    ],
)
def test_unreadable_text_is_named(text, message):
    with refused(message):
        parse_matrix(text)


def test_examples_survive_being_typed():
    for kind, features in (("sets", 1), ("sets", 3), ("graphs", 2)):
        example = random_batch(kind, features, [5], 7).to("cpu", torch.float32)
        typed = parse_example(format_example(example), example)
        torch.testing.assert_close(typed.values, example.trimmed().values, rtol=1e-5, atol=1e-6)
    assert parse_numbers("3\n1\n2") == [3, 1, 2]
    with refused("'1,5' could be one number or two"):
        parse_numbers("1,5\n2")
    with refused("two nodes from 1 to 5"):
        parse_example("0 1", example)
