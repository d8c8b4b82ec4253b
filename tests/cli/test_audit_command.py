"""`permlab audit`, and a user's model on the dashboard's pages."""

import json
import sys

import pytest
import torch
from streamlit.testing.v1 import AppTest
from torch import nn

from audited import Net, adjacency, graphs
from permlab import Graphs, cli
from permlab._core import bundled
from permlab.auditing.own_model import OwnModel
from permlab.cli import launcher

FILE = """
import torch
from neighbour import X
from permlab import Mask

AXES = {"axes": ("b _ n", Mask("b n"))}

def correct():
    print("loading")
    return lambda x: x.sum(1), X

def faulty():
    return torch.nn.ModuleDict({"[red]a": torch.nn.Softmax(0)})["[red]a"], X, "equivariant"

def channels_first():
    return lambda x, mask: x.mean(2), (torch.randn(2, 3, 4), torch.arange(4) < torch.tensor([[4], [2]])), AXES

def broken():
    return 1 / 0

def leaves():
    raise SystemExit(0)

def lonely():
    return torch.tanh
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (tmp_path / "mine.py").write_text(FILE)
    (tmp_path / "neighbour.py").write_text("X = [[1.0, 2.0, 4.0], [0.5, 3.0, 2.5]]")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words):
        monkeypatch.setattr("sys.argv", ["permlab", *words])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_the_exit_status_is_the_verdict(command, tmp_path):
    status, out, _ = command("audit", "mine.py:correct", "--json")
    assert (status, json.loads(out)["passed"]) == (0, True)
    status, out, _ = command("audit", "mine.py:faulty", "--html", "report.html")
    assert (status, "1 finding (batch)" in out) == (1, True)
    assert "Softmax" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_function_declares_the_axes_and_flags_narrow_the_audit(command):
    status, out, _ = command("audit", "mine.py:channels_first", "--json", "--max-calls", "80", "--ordered", "all")
    report = json.loads(out)
    assert (status, [each["kind"] for each in report["findings"]]) == (1, ["padding"])
    assert report["calls"] <= 80 and report["reading"].startswith('axes=("b _ n", permlab.Mask("b n")), ordered="n"')
    assert command("audit", "mine.py:channels_first", "--checks", "order,batch", "--max-size", "6")[0] == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["audit", "mine.py"], "write FILE.py:FUNCTION"),
        (["audit", "yours.py:build"], "there is no file yours.py"),
        (["audit", "mine.py:build"], "has no function 'build'"),
        (["audit", "mine.py:broken"], "line 19 of mine.py raised ZeroDivisionError"),
        (["audit", "mine.py:leaves"], "raised SystemExit"),
        (["audit", "mine.py:lonely"], "return model, inputs"),
        (["audit", "mine.py:correct", "--equivariant"], "a row for each element"),
        (["dashboard", "--model", "mine.py:broken"], "ZeroDivisionError"),
    ],
)
def test_what_cannot_run_exits_with_two(command, words, message):
    status, _, error = command(*words)
    assert status == 2
    assert message in error


def first_of_a_set():
    return Net(lambda s, x: s.phi(x)[:, 0] + x.sum(1), phi=nn.Linear(2, 2)), torch.randn(2, 4, 2)


def first_token():
    table = nn.Embedding(9, 2)
    return lambda ids: table(ids)[:, 0], torch.tensor([[1, 2, 3, 4]])


def dense_nodes():
    return lambda x, adj: (adj @ x).cumsum(1), Graphs(torch.randn(1, 4, 2), adjacency(4)[None]), "equivariant"


def weighted_channels():
    inputs = {"points": torch.randn(2, 3, 4), "weights": torch.rand(2, 4)}
    options = {"axes": {"points": "b _ n", "weights": "b n"}}
    return lambda points, weights: (points.cumsum(2) * weights[:, None]).sum(2), inputs, None, options


def first_node():
    return lambda batch: batch.x[batch.ptr[:-1]], graphs(4, 5)


@pytest.mark.parametrize(
    ("build", "page", "shown"),
    [
        (first_of_a_set, "sensitivity", "Worst change, proven"),
        (first_of_a_set, "permutohedron", "Range over vertices"),
        (first_of_a_set, "lipschitz", "Largest ratio, witnessed"),
        (first_token, "sensitivity", "Worst change, proven"),
        (first_token, "permutohedron", None),
        (dense_nodes, "permutohedron", "Range over vertices"),
        (dense_nodes, "lipschitz", None),
        (weighted_channels, "sensitivity", "Worst change, proven"),
        (weighted_channels, "permutohedron", "Range over vertices"),
        (first_node, "sensitivity", "Worst change, proven"),
    ],
)
@pytest.mark.sampled(every=4)
def test_a_users_model_reaches_the_pages_or_is_told_why_not(monkeypatch, build, page, shown):
    monkeypatch.setattr(launcher, "own_model", OwnModel("mine.py:build", *build()))
    monkeypatch.syspath_prepend(bundled("dashboard"))
    script = f"""
import streamlit as st
from parts import chart, frame
from views import {page}
st.cache_resource.clear()
with frame.messages():
    {page}.show()
"""
    app = AppTest.from_string(script, default_timeout=120).run()
    problems = [each for each in app.get("html") if "notice problem" in each.proto.body]
    assert (list(app.exception), len(problems)) == ([], 0 if shown else 1)
    assert [float(each.value) > 0.01 for each in app.metric if each.label == shown] == ([True] if shown else [])
